"""A frame of each gallery example, or a simulation's step, as gpulab and its peers get it."""

import cmath
import math

import numpy as np
from matplotlib import colormaps

from benchmarks.measuring import check_picture
from gpulab import gallery
from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Device, Queue
from gpulab.images.canvas import Canvas
from gpulab.images.parameters import check_mouse, check_values

T = 5.0
NAMES = [name for name in gallery.EXAMPLES if name != "wave"]
COLOURS = colormaps["twilight_shifted"](np.arange(510), bytes=True).view(np.uint32).ravel()


def steady_values(name: str, width: int, height: int) -> tuple[int, list[float]]:
    """A loop's most turns, and what all pixels have in common, with the controls' defaults."""

    def plane(x: float, y: float, span: float) -> list[float]:
        step = span / min(width, height)
        return [x - width / 2 * step, y + height / 2 * step, step]

    def parts(z: complex) -> list[float]:
        return [z.real, z.imag]

    centre, frequency = [width / 2, height / 2], math.tau * 0.6 / 26
    camera = [-width / 2 / height, 0.5 - 1.1 / 5, 1 / height, math.sin(T / 4), math.cos(T / 4)]
    torch = [width * (0.5 + 0.35 * math.sin(2 * T)), height * (0.5 + 0.35 * math.sin(3.1 * T))]
    push = 1.2 * frequency * math.sin(frequency * 360 * T)
    return {
        "ripple": (0, [*centre, 0.1, T / 7, 1]),
        "checkerboard": (
            0,
            [*centre, *parts(cmath.rect(1 / 60, T / 10)), 60 / math.pi, T / 20, 0.7],
        ),
        "mandelbrot": (200, plane(-0.6, 0, 2.5)),
        "julia": (200, plane(0, 0, 2) + parts(-0.8 + 0.156j + cmath.rect(0.008, T / 2))),
        "newton": (50, plane(0, 0, 2.6) + parts(cmath.rect(1 / 3, 0.3 * math.sin(T / 2)))),
        "spheres": (3, [*camera, 1.8, 0.25]),
        "heat": (0, [*torch, 1 / 24, 0.2, 1 - 0.3 / 960]),
        "double_slit": (0, [width, height, width / 4, height / 2, 55, 9, width // 8, push]),
    }[name]


def planes(size: tuple[int, int]) -> np.ndarray:
    """`now` and `before`."""
    return np.random.default_rng(6).random((2, size[1], size[0]), np.float32)


def canvas_for(name: str, device: Device, queue: Queue, size: tuple[int, int]) -> Canvas:
    example = gallery.EXAMPLES[name]
    values = check_values(example.controls, {})
    formulas = example.step if example.is_sequential else example.formulas
    canvas = Canvas(formulas.of(values), device, queue, size)
    state = dict(zip(("now", "before"), map(Placed.on_host, planes(size)), strict=True))
    canvas.set(check_mouse(None, size), values | state)
    canvas.time.value = T
    return canvas


def check(name: str, peer: str, words: np.ndarray, ours: np.ndarray) -> None:
    if not gallery.EXAMPLES[name].is_sequential:
        return check_picture(f"{peer}'s {name}", words.view(np.uint8), ours, name != "ripple")
    if not np.allclose(words.view(np.float32).ravel(), ours.view(np.float32).ravel(), atol=1e-3):
        raise SystemExit(f"{peer}'s {name} took another step than gpulab's.")
    return None
