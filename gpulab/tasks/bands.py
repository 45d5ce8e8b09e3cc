"""Divides a frame's rows among devices, for as long as that beats the best one alone."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from itertools import accumulate, pairwise
from typing import TypeVar

from gpulab.backends.contract import Device, gigaflops_of
from gpulab.tasks.local import lab_queue

THRIFT = 50  # trying the slower way again may take one part in this many of the time
Result = TypeVar("Result")


class Bands:
    """For one job at one size, with the best device first. Ratings set only the first split."""

    def __init__(self, devices: Sequence[Device], rows: int) -> None:
        self._rows = rows
        self._speeds = {device: gigaflops_of(device.rating) for device in devices}
        self._seconds = {True: 0.0, False: 0.0}  # that the last frame took, split or not
        self._since_other_way, self._frames = 0.0, 0

    def division(self) -> dict[Device, range]:
        """Each gets a row if there are enough, so that its speed stays known."""
        total, spare = sum(self._speeds.values()), max(self._rows - len(self._speeds), 0)
        sums = enumerate(accumulate(self._speeds.values(), initial=0.0))
        edges = [min(at + round(spare * speed / total), self._rows) for at, speed in sums]
        bands = zip(self._speeds, pairwise(edges), strict=True)
        return {device: range(*ends) for device, ends in bands if ends[0] < ends[1]}

    def draw(
        self,
        whole: Callable[[Device], Result],
        result: Callable[[], Result],
        band: Callable[[Device, range, Result], None],
    ) -> Result:
        """Either gives `whole`, or has `band` fill in a `result`."""
        best = next(iter(self._speeds))
        splits = self._seconds[True] <= self._seconds[False]
        loss = abs(self._seconds[True] - self._seconds[False])
        if self._frames < 4:  # the first of each way also pays for loading and memory
            splits = self._frames % 2 == 0
        elif self._since_other_way > THRIFT * max(loss, 0.1 * self._seconds[splits]):
            splits, self._since_other_way = not splits, 0.0
        began = time.perf_counter()
        frame = self._split(best, result(), band) if splits else whole(best)
        self._seconds[splits] = seconds = time.perf_counter() - began
        self._since_other_way += seconds
        self._frames += 1
        return frame

    def _split(
        self, own: Device, frame: Result, band: Callable[[Device, range, Result], None]
    ) -> Result:
        def speed_of(device: Device, rows: range) -> float:
            began = time.perf_counter()
            band(device, rows, frame)
            return len(rows) / (time.perf_counter() - began)

        division = self.division()
        own = own if own in division else next(iter(division))
        others = {
            d: lab_queue().call(d, speed_of, d, rows)
            for d, rows in division.items()
            if d is not own
        }
        try:
            speeds = {own: speed_of(own, division[own])}
            wait(others.values())
        finally:
            for task in others.values():
                task.cancel()
        speeds |= {device: task.result() for device, task in others.items()}
        if len(speeds) == len(self._speeds):
            self._speeds = {device: speeds[device] for device in self._speeds}
        return frame
