"""`@shader`: a per-pixel function that renders, benchmarks and plays on any device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends import discovery
from gpulab.backends.contract import Device
from gpulab.errors import ArgumentTypeError
from gpulab.images.benchmark import Benchmark, run_benchmark
from gpulab.images.canvas import Canvas
from gpulab.images.formula import Formula
from gpulab.images.parameters import (
    check_mouse,
    check_size,
    check_values,
    read_controls,
    real_number,
    signature_of,
)
from gpulab.tasks.bands import Bands
from gpulab.tasks.choosing import Choice, for_python

if TYPE_CHECKING:
    from gpulab.widgets.view import LiveView

SUPPLIED = ("x", "y", "t", "width", "height", "mouse")
CLASSIC_SIZE = (960, 960)


class Shader:
    """A compiled per-pixel function. Calling it runs the plain Python, for one pixel."""

    __name__: str

    def __init__(self, function: Callable[..., Any]) -> None:
        function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise ArgumentTypeError(f"A shader is made from a plain function, not {function!r}.")
        functools.update_wrapper(self, function)
        self.py_func = function
        self.controls = read_controls(signature_of(function), SUPPLIED)
        self._formula: Formula | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.py_func(*arguments, **keywords)

    def __repr__(self) -> str:
        defaults = (f"{name}={control.default!r}" for name, control in self.controls.items())
        return f"<Shader {self.__name__}({', '.join(defaults)})>"

    def formula(self) -> Formula:
        """The function as traced, afresh if a helper or global that it reads has changed."""
        if self._formula is None or self._formula.is_stale():
            self._formula = Formula(self.py_func, self.controls)
        return self._formula

    def render(
        self,
        /,
        t: float = 0.0,
        size: tuple[int, int] = CLASSIC_SIZE,
        *,
        mouse: tuple[float, float] | None = None,
        device: Choice = None,
        controls: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> NDArray[np.uint8]:
        """Draw one frame of `size` (width, height), as uint8 RGBA of shape (height, width, 4).

        Controls are set by keyword, or in `controls` if their names clash with this call's own.
        With a list of devices, or "all", they share the rows.
        """
        t, size = real_number("t", t), check_size(size, self.controls)
        values = check_values(self.controls, {**(controls or {}), **values})
        pointer, devices = check_mouse(mouse, size), for_python(device, "shaders")
        formula = self.formula()
        for each in devices:
            formula.kernel_for(each)

        def draw(device: Device, rows: range | None = None) -> NDArray[np.uint8]:
            with device.use() as queue:
                canvas = Canvas(formula, device, queue, size, rows=rows)
                canvas.set(pointer, values)
                canvas.time.value = t
                canvas.launch.start()
                return canvas.read_last()

        def draw_band(device: Device, rows: range, frame: NDArray[np.uint8]) -> None:
            frame[rows.start : rows.stop] = draw(device, rows)

        if len(devices) == 1:
            return draw(devices[0])
        if (key := (*devices, size)) not in formula.bands:
            formula.bands = dict([*formula.bands.items()][-8:]) | {key: Bands(devices, size[1])}
        bands: Bands = formula.bands[key]
        return bands.draw(draw, lambda: np.empty((size[1], size[0], 4), np.uint8), draw_band)

    def benchmark(
        self,
        /,
        frames: int = 1000,
        mode: str = "sync",
        size: tuple[int, int] = CLASSIC_SIZE,
        *,
        device: str | Device | None = None,
        controls: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> Benchmark:
        """Time `frames` frames, which stay on the device.

        Mode "sync" waits for each frame; "pipelined" queues them in batches.
        """
        size = check_size(size, self.controls)
        values = check_values(self.controls, {**(controls or {}), **values})
        return run_benchmark(self.formula(), discovery.device(device), size, values, frames, mode)

    def live(self, /, **options: Any) -> LiveView:
        """A widget that plays this shader under its controls. See `gpulab.live` for the options."""
        from gpulab.widgets.view import live

        return live(self, **options)


def shader(function: Callable[..., Any]) -> Shader:
    """Make a shader from a function that gives one pixel's grey, RGB or RGBA in 0..1.

    It asks by name for what it needs of `x`, `y`, `t`, `width`, `height` and `mouse`. Every other
    parameter needs a default, and becomes a control.
    """
    return Shader(function)
