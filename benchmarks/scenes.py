"""What the browser benchmark's notebook shows. Each frame carries its time and a slider's value."""

import math
import time
from typing import Annotated

import ipywidgets
import numpy as np
from IPython.display import display

import gpulab
from benchmarks.formulas import ripple

SIDE, CELL = (
    960,
    32,
)  # the stamp is a row of cells: 12 bits of time, 8 of the slider, 6 of their sum


def _escape_times() -> np.ndarray:
    """A detailed corner of the Mandelbrot set, worked out once: the link is what is timed."""
    axis = np.linspace(-0.008, 0.008, SIDE)
    c = (-0.745 + 0.113j + axis + 1j * axis[:, None]).ravel()
    times, left, z = np.zeros(c.size, np.float32), np.arange(c.size), np.zeros_like(c)
    for turn in range(250):
        z = z * z + c[left]
        gone = abs(z) > 4
        times[left[gone]] = turn - np.log2(np.log(abs(z[gone])))
        z, left = z[~gone], left[~gone]
    return times.reshape(SIDE, SIDE)


def _stamped(picture):
    def scene(x, y, t, width, height, level: Annotated[int, gpulab.Slider(0, 255)] = 0):
        if y >= CELL:
            return picture(x, y, t, width, height)
        tick = int(t * 500) % 4096
        return (tick | level << 12 | (tick + level + 5) % 61 << 20) >> int(x / CELL) & 1

    return gpulab.shader(scene)


def _scene(name: str) -> gpulab.Shader:
    if name == "wave":
        return _stamped(lambda x, y, t, width, height: gpulab.wave(x, y, t, width))
    if name == "ripple":
        return _stamped(lambda x, y, t, width, height: ripple(x, y, 30 * t, width, height))
    times = _escape_times()

    def fractal(x, y, t, width, height):
        phase = 0.15 * times[int(y), int(x)] + 4 * t
        return tuple(0.5 + 0.5 * math.sin(phase + shift) for shift in (0, 2, 4))

    return _stamped(fractal)


def show_gpulab(name: str) -> None:
    display(_scene(name).live(size=(SIDE, SIDE), device="cpu"))


def show_rfb(name: str, frames_in_flight: int) -> None:
    from jupyter_rfb import RemoteFrameBuffer

    scene, slider, began = _scene(name), ipywidgets.IntSlider(0, 0, 255), time.monotonic()

    class View(RemoteFrameBuffer):
        def get_frame(self) -> np.ndarray:
            self.request_draw()
            t = time.monotonic() - began
            return scene.render(t, (SIDE, SIDE), device="cpu", level=slider.value)

    side = f"{SIDE}px"
    display(slider, View(css_width=side, css_height=side, max_buffered_frames=frames_in_flight))
