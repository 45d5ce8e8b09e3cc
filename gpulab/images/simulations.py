"""`@simulation`: a grid of numbers that stays on its device, and a rule that moves it on a step."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends import discovery
from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Device, Queue
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.images.animations import SCREEN_SIZE, Animation
from gpulab.images.arrays import ArrayType
from gpulab.images.canvas import Canvas
from gpulab.images.formula import CellFormula, Formula, Formulas
from gpulab.images.parameters import (
    Control,
    Mouse,
    check_mouse,
    check_size,
    check_values,
    real_number,
)
from gpulab.images.sources import Frame, Request, ShaderSource, Source

PLANES = ("now", "before")
MOST_STEPS = 10**8
LIVE_SECONDS = 0.012  # of stepping for one frame. A device that needs longer plays in slow motion
STEPS_BETWEEN_WAITS = 16
_PLANE = ArrayType(np.dtype(np.float32), 2, None, is_packed=True, is_plane=True)


def _at_rest() -> float:
    return 0.0


class Simulation(Animation):
    """Made by `@gpulab.simulation`. It takes `rate` steps for each unit of `t`, from 0."""

    is_sequential = True

    def __init__(
        self,
        step: Callable[..., Any],
        look: Callable[..., Any],
        start: Callable[..., Any],
        rate: float,
        fastmath: bool,
    ) -> None:
        super().__init__(1.0)
        if not real_number("rate", rate) > 0:
            raise ArgumentError(f"rate is {rate!r}; it must be above 0.")
        self.rate, planes = float(rate), dict.fromkeys(PLANES, _PLANE)
        self.start = Formulas(start, fastmath, CellFormula)
        self.step = Formulas(step, fastmath, CellFormula, planes)
        self.look = Formulas(look, fastmath, Formula, planes)
        for name in ("__name__", "__module__", "__doc__"):
            setattr(self, name, getattr(self.step.function, name))
        controls: dict[str, Control] = {}
        for part in (self.step, self.start, self.look):
            for name in filter(lambda name: name not in part.fixed, part.controls):
                if controls.setdefault(name, part.controls[name]).kind != part.controls[name].kind:
                    raise ArgumentTypeError(f"{name} is two kinds of control in {self.__name__}.")
        self.controls = controls

    def source(self, values: Mapping[str, Any], is_live: bool = False) -> "SimulationSource":
        return SimulationSource(self, values, LIVE_SECONDS if is_live else math.inf)

    def _run(self, t: Any, size: Any, mouse: Any, device: Any, given: Any) -> Any:
        size = check_size(size, self.controls)
        values = check_values(self.controls, given, size)
        place = discovery.device(device)
        source = self.source(values)
        request = Request(real_number("t", t), size, place, check_mouse(mouse, size), values)
        return source, source.draw(request)

    def render(
        self,
        /,
        t: float = 0.0,
        size: tuple[int, int] = SCREEN_SIZE,
        *,
        mouse: tuple[float, float] | None = None,
        device: str | Device | None = None,
        controls: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> NDArray[np.uint8]:
        """Run from the start until `t`, and draw that frame, as a shader's `render` does."""
        return np.array(self._run(t, size, mouse, device, {**(controls or {}), **values})[1].pixels)

    def state(
        self,
        /,
        t: float = 0.0,
        size: tuple[int, int] = SCREEN_SIZE,
        *,
        mouse: tuple[float, float] | None = None,
        device: str | Device | None = None,
        controls: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> NDArray[np.float32]:
        """As `render`, but gives the cells' numbers, of shape (height, width)."""
        source, _ = self._run(t, size, mouse, device, {**(controls or {}), **values})
        return np.array(source.planes()[0].to_host())


class SimulationSource(Source):
    """Three canvases take turns: each step reads two of them, and writes the third."""

    stage, has_state = "kernels", True

    def __init__(self, simulation: Simulation, values: Mapping[str, Any], patience: float) -> None:
        self.name, self.controls = simulation.__name__, simulation.controls
        self._rate, self._patience = simulation.rate, patience
        self._start, self._step = simulation.start.of(values), simulation.step.of(values)
        self._look = ShaderSource(simulation.look.of(values))
        self.takes = self._look.takes | {"mouse"} & {*self._step.wanted}
        self._ring: list[Canvas] = []  # the newest first
        self._parked: list[NDArray[np.float32]] = []  # the planes, while it has no device memory
        self._steps = 0
        self._last: Request | None = None

    def compile_for(self, device: Device) -> None:
        self._start.kernel_for(device)
        self._step.kernel_for(device)
        self._look.compile_for(device)

    def planes(self) -> list[Placed]:
        return [canvas.as_array(np.dtype(np.float32)) for canvas in self._ring]

    def release(self) -> None:
        self._look.release()
        if self._ring and self._ring[0].is_usable:
            self._parked = [np.array(plane.to_host()) for plane in self.planes()[:2]]
        self._ring = []

    def abandon(self) -> None:
        self._patience = -math.inf
        self._look.abandon()
        for canvas in self._ring:
            canvas.launch.abandon()

    def draw(self, request: Request) -> Frame:
        device, last = request.device, self._last or request
        if not 0 <= (goal := math.floor(request.t * self._rate + 1e-6)) <= MOST_STEPS:
            raise ArgumentError(
                f"t is {request.t:g}; {self.name} runs from 0 to {MOST_STEPS / self._rate:g}."
            )
        self.compile_for(device)
        if goal < self._steps or request.size != last.size:
            self._ring, self._parked = [], []
        elif self._ring and not (device is last.device and self._ring[0].is_usable):
            self.release()
        with device.use() as queue:
            if not self._ring:
                self._begin(request, queue)
            began = time.perf_counter()
            self._advance(request, queue, goal, last.mouse)
            seconds, self._last = time.perf_counter() - began, request
        values = {**request.values, **dict(zip(PLANES, self.planes(), strict=False))}
        frame = self._look.draw(replace(request, t=self._steps / self._rate, values=values))
        reached = self._steps / self._rate if self._steps < goal else None
        return replace(frame, draw_seconds=frame.draw_seconds + seconds, reached=reached)

    def _begin(self, request: Request, queue: Queue) -> None:
        if not self._parked:
            start = Canvas(self._start, request.device, queue, request.size)
            start.set(request.mouse, request.values)
            start.launch.start()
            self._parked, self._steps = [start.read_last()] * 2, 0  # type: ignore[list-item]
        ring = [Canvas(self._step, request.device, queue, request.size) for _ in range(3)]
        for canvas, plane in zip(ring, self._parked, strict=False):
            queue.write(canvas.buffer, plane)
        self._ring, self._parked = ring, []

    def _advance(self, request: Request, queue: Queue, goal: int, mouse_was: Mouse) -> None:
        planes, mouse = self.planes(), request.mouse
        values = self._step.with_arrays_on(request.device, queue, request.values)
        for at, canvas in enumerate(self._ring):
            canvas.set(mouse, values | {"now": planes[at - 2], "before": planes[at - 1]})
        first, began = self._steps, time.perf_counter()
        is_stroke = mouse.pressed and mouse_was.pressed and mouse != mouse_was
        while self._steps < goal and time.perf_counter() - began < self._patience:
            for step in range(self._steps, min(self._steps + STEPS_BETWEEN_WAITS, goal)):
                canvas = self._ring[-1]
                if is_stroke:  # or a quick one would be a row of dots
                    share = min((step + 1 - first) / min(goal - first, STEPS_BETWEEN_WAITS), 1)
                    canvas.point(
                        *(a + share * (b - a) for a, b in zip(mouse_was, mouse, strict=True))
                    )
                canvas.time.value = step / self._rate
                canvas.launch.start()
                self._ring, self._steps = [canvas, *self._ring[:2]], step + 1
            queue.finish()


def simulation(
    *unnamed: Any,
    look: Callable[..., Any] | None = None,
    start: Callable[..., Any] = _at_rest,
    rate: float = 60,
    fastmath: bool = False,
) -> Callable[[Callable[..., Any]], Simulation]:
    """Make a simulation from a function that gives one cell's next value.

    That, `look` and `start` are written as shaders are. The first two may also ask for `now` and
    `before`: the cells after the last step and the one before it, as float32 arrays. `look` gives
    a cell's colour, and `start` its first value.
    """
    if unnamed or look is None:
        raise ArgumentTypeError(
            "Write @gpulab.simulation(look=…), with a function for the colours."
        )
    if not callable(start):
        raise ArgumentTypeError(
            "start is a function of x and y. For an array, write "
            "lambda x, y, first=array: gpulab.pixel(first, x, y)."
        )
    return lambda step: Simulation(step, look, start, rate, fastmath)
