"""Measures the time that a device spends on one launch, without the time to queue it."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import cast

from gpulab.backends.contract import Device, Queue
from gpulab.images.canvas import Canvas
from gpulab.images.formula import Formula


def _dawdle(t: float) -> float:
    """Some 100 µs on a GPU."""
    for _ in range(40_000):
        t = t * t + 0.125
    return t


@cache
def _dawdling() -> Formula:
    return Formula(cast(FunctionType, _dawdle), {}, {})


class Stopwatch:
    """An idle GPU takes a time stamp at once and then waits, for longer than a small frame takes,
    until the host has queued the launch. So it is kept busy until all three are in its queue.
    """

    def __init__(self, device: Device, queue: Queue) -> None:
        self._queue = queue
        self._lead_in = Canvas(_dawdling(), device, queue, (1, 1)) if queue.runs_ahead else None

    def draw(self, canvas: Canvas, t: float) -> float:
        canvas.time.value = t
        return self.time(canvas.launch.start)

    def time(self, start: Callable[[], None]) -> float:
        """Start a launch, wait, and give the device's seconds."""
        if self._lead_in:
            self._lead_in.launch.start()
        first = self._queue.mark()
        start()
        return self._queue.seconds_between(first, self._queue.mark())
