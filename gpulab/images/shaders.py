"""`@shader`: a per-pixel function that renders, benchmarks and plays on any device."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from gpulab.backends import discovery
from gpulab.backends.contract import Device
from gpulab.images.animations import Animation
from gpulab.images.benchmark import Benchmark, run_benchmark
from gpulab.images.canvas import Canvas
from gpulab.images.formula import Formulas
from gpulab.images.parameters import check_mouse, check_size, check_values, real_number
from gpulab.images.sources import ShaderSource
from gpulab.tasks.bands import Bands
from gpulab.tasks.choosing import Choice, for_python

CLASSIC_SIZE = (960, 960)


class Shader(Animation):
    """A compiled per-pixel function. Calling it runs the plain Python, for one pixel."""

    def __init__(
        self, function: Callable[..., Any], fastmath: bool = False, speed: float = 1.0
    ) -> None:
        super().__init__(speed)
        formulas = Formulas(function, fastmath)
        functools.update_wrapper(self, formulas.function)
        self.formulas, self.py_func, self.controls = formulas, formulas.function, formulas.controls

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.py_func(*arguments, **keywords)

    def source(self, values: Mapping[str, Any], is_live: bool = False) -> ShaderSource:
        return ShaderSource(self.formulas.of(values))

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
        values = check_values(self.controls, {**(controls or {}), **values}, size)
        pointer, devices = check_mouse(mouse, size), for_python(device, "shaders")
        formula = self.formulas.of(values)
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
        formula = self.formulas.of(values)
        return run_benchmark(formula, discovery.device(device), size, values, frames, mode)


@overload
def shader(function: Callable[..., Any], *, fastmath: bool = ..., speed: float = ...) -> Shader: ...
@overload
def shader(
    *, fastmath: bool = ..., speed: float = ...
) -> Callable[[Callable[..., Any]], Shader]: ...
def shader(function: Any = ..., *, fastmath: bool = False, speed: float = 1.0) -> Any:
    """Make a shader from a function that gives one pixel's grey, RGB or RGBA in 0..1.

    It asks by name for what it needs of `x`, `y`, `t`, `width`, `height` and `mouse`. Every other
    parameter needs a default, and becomes a control. `fastmath` gives up the last bits of divisions
    and of `math`, for speed. `speed` is how far `t` moves in a second of playing.
    """
    make = functools.partial(Shader, fastmath=fastmath, speed=speed)
    return make if function is ... else make(function)
