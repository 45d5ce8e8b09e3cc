"""What can be registered with a queue, and the work for a plain Python function."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Device, Grid
from gpulab.tasks.stations import Station
from gpulab.tasks.task import Spans, Work


class Command(ABC):
    devices: Sequence[Device]
    choose: Callable[[], Device]  # among several

    @abstractmethod
    def prepare(self, arguments: Sequence[Any], grid: Grid) -> Work:
        """Compile and check in the submitting thread, so that mistakes are raised there."""


class Call(Work):
    def __init__(
        self, device: Device, function: Callable[..., Any], arguments: Sequence[Any]
    ) -> None:
        self.device, self._function, self._arguments = device, function, arguments

    def uses(self) -> Iterator[tuple[int, int, bool]]:
        for value in self._arguments:
            is_on_host = isinstance(value, np.ndarray)
            if array := Placed.on_host(value) if is_on_host else getattr(value, "_placed", None):
                yield array.span.start, array.span.stop, True

    def fits(self, station: Station) -> bool:
        return False

    def start(self, station: Station) -> None:
        began, result = time.perf_counter(), self._function(*self._arguments)
        self._outcome = result, [("run", began, time.perf_counter())]

    def finish(self, station: Station) -> tuple[Any, Spans]:
        return self._outcome
