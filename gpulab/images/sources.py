"""Where a live view's frames come from: a shader, or any function of time."""

import inspect
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gpulab.backends import discovery
from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Device
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.images.canvas import Canvas
from gpulab.images.figures import drawn_if_figure, without_pyplot
from gpulab.images.formula import Formula
from gpulab.images.parameters import Control, Mouse, check_size, control_for, signature_of
from gpulab.images.stopwatch import Stopwatch


@dataclass(frozen=True)
class Request:
    t: float
    size: tuple[int, int]
    device: Device
    mouse: Mouse
    values: Mapping[str, Any]


@dataclass(frozen=True)
class Frame:
    """`pixels` is uint8 of shape (height, width, 1, 3 or 4). The next draw may change it."""

    pixels: NDArray[np.uint8]
    channels: int  # that matter: a grey shader's RGBA frame has 1
    device: str
    draw_seconds: float
    copy_seconds: float
    reached: float | None = None  # its time, if a simulation has not caught up with the request


class Source(ABC):
    name: str
    controls: Mapping[str, Control]
    stage: str  # what the readout calls the drawing
    takes: set[str]  # which of "size", "device" and "mouse" change its frames
    has_state = False

    @abstractmethod
    def draw(self, request: Request) -> Frame: ...

    def compile_for(self, device: Device) -> None:  # noqa: B027
        """Ahead of the first draw there."""

    def release(self) -> None:  # noqa: B027
        """Give up any memory. The next draw takes it again."""

    def abandon(self) -> None:  # noqa: B027
        """From another thread, stop a draw that may never end."""


class ShaderSource(Source):
    stage = "kernel"

    def __init__(self, formula: Formula) -> None:
        self.name, self.controls, self._formula = formula.name, formula.controls, formula
        self.takes = {"size", "device"} | {"mouse"} & {*formula.wanted}
        self._tools: tuple[Canvas, Stopwatch] | None = None
        self._is_abandoned = False

    def compile_for(self, device: Device) -> None:
        self._formula.kernel_for(device)

    def draw(self, request: Request) -> Frame:
        device, tools = request.device, self._tools
        self.compile_for(device)
        with device.use() as queue:
            if not (tools and tools[0].queue is queue and tools[0].size == request.size):
                tools = Canvas(self._formula, device, queue, request.size), Stopwatch(device, queue)
                self._tools = tools
            canvas, stopwatch = tools
            if self._is_abandoned:  # before it had this launch
                canvas.launch.abandon()
            canvas.set(request.mouse, request.values)
            seconds = stopwatch.draw(canvas, request.t)
            drawn = time.perf_counter()
            pixels = canvas.read_last()
        copying = time.perf_counter() - drawn
        return Frame(pixels, self._formula.channels, str(device), seconds, copying)

    def release(self) -> None:
        self._tools = None

    def abandon(self) -> None:
        self._is_abandoned = True
        if tools := self._tools:
            tools[0].launch.abandon()


class FunctionSource(Source):
    """Calls `function(t)`, and passes `width`, `height`, `mouse` and controls by name."""

    stage = "source"

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            kind = type(function).__name__
            raise ArgumentTypeError(f"live() needs a shader or a function of t, not a {kind}.")
        self.name = getattr(function, "__name__", type(function).__name__)
        self._function, self.controls = function, {}
        parameters = dict(signature_of(function).parameters)
        self._supplied = [name for name in ("width", "height", "mouse") if name in parameters]
        if {"x", "y"} <= parameters.keys() and parameters["x"].default is inspect.Parameter.empty:
            raise ArgumentTypeError(f"{self.name} takes x and y: put @gpulab.shader above it.")
        others = [each for name, each in parameters.items() if name not in self._supplied]
        self._time = parameters.get("t") or next(iter(others), None)
        for parameter in others:
            if parameter is self._time or parameter.kind.name.startswith("VAR_"):
                continue
            if parameter.default is parameter.empty:
                raise ArgumentTypeError(
                    f"{self.name}'s parameter {parameter.name} needs a default."
                )
            with suppress(ArgumentTypeError):  # anything else keeps its default
                if (control := control_for(parameter)).kind != "array":
                    self.controls[parameter.name] = control
        self.takes = {"mouse" if name == "mouse" else "size" for name in self._supplied}

    def _call(self, request: Request) -> Any:
        known = {"width": request.size[0], "height": request.size[1], "mouse": request.mouse}
        keywords = {name: known[name] for name in self._supplied} | dict(request.values)
        if self._time is None:
            return self._function(**keywords)
        if self._time.kind in (self._time.POSITIONAL_OR_KEYWORD, self._time.KEYWORD_ONLY):
            return self._function(**keywords, **{self._time.name: request.t})
        return self._function(request.t, **keywords)

    def draw(self, request: Request) -> Frame:
        began = time.perf_counter()
        with without_pyplot():
            image = drawn_if_figure(self._call(request))
        if on_gpu := Placed.on_gpu(image):
            on_gpu.wait()
            drawn, device, image = time.perf_counter(), on_gpu.device, on_gpu.to_host()
        else:
            drawn, device = time.perf_counter(), discovery.device("cpu")
        pixels = as_pixels(image, self.name)
        copying = time.perf_counter() - drawn
        return Frame(pixels, pixels.shape[2], str(device), drawn - began, copying)


def as_pixels(image: Any, origin: str) -> NDArray[np.uint8]:
    """Integers count from 0 to 255, floats and booleans from 0 to 1."""
    array = np.asarray(image.convert("RGBA") if isinstance(image, Image.Image) else image)
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or array.dtype.kind not in "buif":
        given = f"{array.dtype} of shape {array.shape}" if array.ndim else repr(image)
        raise ArgumentTypeError(
            f"{origin} returned {given}. An image is an array of numbers of shape (height, width), "
            "(height, width, 3) or (height, width, 4)."
        )
    check_size(array.shape[1::-1])
    if array.dtype.kind == "f" and np.count_nonzero(array > 2) > array.size / 2:
        raise ArgumentError(
            f"{origin} returned floats up to {np.nanmax(array):.3g}, so most of the picture is "
            "white. Floats count from 0 to 1: scale them."
        )
    if array.dtype.kind in "bf":
        array = 255 * np.fmin(np.fmax(array, 0), 1)  # fmax turns NaN into 0
    elif array.dtype != np.uint8 and not 0 <= array.min() <= array.max() <= 255:
        raise ArgumentError(
            f"{origin} returned integers from {array.min()} to {array.max()}. "
            "Give integers from 0 to 255, or floats from 0 to 1."
        )
    return np.ascontiguousarray(array, np.uint8)
