"""What can be registered with a queue, and the work for a plain Python function."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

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
    def __init__(self, device: Device, function: Callable[[], Any]) -> None:
        self.device, self._function = device, function

    def fits(self, station: Station) -> bool:
        return False

    def start(self, station: Station) -> None:
        began, result = time.perf_counter(), self._function()
        self._outcome = result, [("run", began, time.perf_counter())]

    def finish(self, station: Station) -> tuple[Any, Spans]:
        return self._outcome
