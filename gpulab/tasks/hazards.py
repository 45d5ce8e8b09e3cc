"""Finds the tasks that a task must follow: those that write what it uses, or the reverse."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from gpulab.tasks.task import Task

FEWEST_SWEPT = 256


@dataclass(slots=True)
class _Stretch:
    """Its last writer and its last reader in each lane, which runs the earlier ones first."""

    start: int
    stop: int
    writers: dict[Any, Task] = field(default_factory=dict)
    readers: dict[Any, Task] = field(default_factory=dict)

    @property
    def is_idle(self) -> bool:
        return all(task._is_through for task in (*self.writers.values(), *self.readers.values()))


class Hazards:
    def __init__(self) -> None:
        self._stretches: list[_Stretch] = []  # in order, and apart
        self._exact: dict[int, _Stretch] = {}  # by start
        self._sweep_at = FEWEST_SWEPT
        self._is_needed = False
        self._only_lane: Any = None

    def earlier_than(self, task: Task, outstanding: Iterable[Task]) -> list[Task]:
        """Note the task, which has its lane. One lane that copies nothing is in order by itself."""
        if not self._is_needed:
            self._only_lane = self._only_lane or task._lane
            if task._lane is self._only_lane and not task._work.copied_bytes:
                return []
            self._is_needed = True
            for other in outstanding:
                if other is not task and not other._is_through:
                    self._note(other)
        return self._note(task)

    def _note(self, task: Task) -> list[Task]:
        if len(self._stretches) > self._sweep_at:
            self._stretches = [each for each in self._stretches if not each.is_idle]
            self._exact = {each.start: each for each in self._stretches}
            self._sweep_at = max(2 * len(self._stretches), FEWEST_SWEPT)
        earlier: list[Task] = []
        for start, stop, writes in task._work.uses():
            if start == stop:
                continue
            stretch = self._exact.get(start)
            if stretch is None or stretch.stop != stop:
                stretch = self._covering(start, stop)
            earlier += stretch.writers.values()
            if writes:
                earlier += stretch.readers.values()
                stretch.writers, stretch.readers = {task._lane: task}, {}
            else:
                stretch.readers[task._lane] = task
        return [each for each in earlier if not each._is_through and each is not task]

    def _covering(self, start: int, stop: int) -> _Stretch:
        """One stretch in place of all that overlap. Those in use lend it their length."""
        low = bisect_right(self._stretches, start, key=attrgetter("stop"))
        high = bisect_left(self._stretches, stop, key=attrgetter("start"))
        whole = _Stretch(start, stop)
        for part in self._stretches[low:high]:
            del self._exact[part.start]
            if not part.is_idle:
                whole.start, whole.stop = min(whole.start, part.start), max(whole.stop, part.stop)
                for mine, its in ((whole.writers, part.writers), (whole.readers, part.readers)):
                    for lane, task in its.items():
                        mine[lane] = max(task, mine.get(lane, task), key=attrgetter("id"))
        self._stretches[low:high], self._exact[whole.start] = [whole], whole
        return whole
