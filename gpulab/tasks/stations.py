"""What a lane keeps on its device from task to task: a queue, events, buffers and bindings."""

import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Buffer, Queue
from gpulab.tasks.task import Spans

SMALLEST_DOCK, LARGEST_DOCK, ALIGNMENT = 2**20, 2**28, 256
MOST_SPARE_BYTES, MOST_BINDINGS = 2**28, 64


class Station:
    def __init__(self, parent: Queue) -> None:
        self.parent, self.queue = parent, parent.fork()
        self.bindings: dict[Hashable, Any] = {}
        self.waited_for: set[int | None] = set()  # other libraries' streams, since the batch began
        self._events: list[Any] = []
        self._spares: dict[int, list[Buffer]] = defaultdict(list)
        self._spare_bytes = 0
        self._dock: Buffer | None = None
        self._far_side: Buffer | None = None
        self._docked = 0
        self._marks: list[Any] = []  # since nothing was in flight
        self._began = 0.0
        self._timed: tuple[Any, float] = None, 0.0
        self.last_end: Any = None  # a mark that nothing has been queued after

    def settle_down(self) -> None:
        """Nothing is in flight any more."""
        self._events += self._marks
        self._docked, self._marks, self.last_end = 0, [], None
        if len(self.bindings) > MOST_BINDINGS:
            self.bindings.clear()

    def mark(self) -> Any:
        if is_first := not self._marks:
            self._began = time.perf_counter()  # the queue is idle, so it is stamped at once
        self._marks.append(mark := self.queue.mark(self._events.pop() if self._events else None))
        if is_first:
            self._timed = mark, self._began
        self.last_end = mark
        return mark

    def spans(self, marks: Sequence[Any]) -> Spans:
        """From two marks or four, which have passed."""
        times = []
        for mark in marks:
            if mark is not self._timed[0]:
                self._timed = mark, self._began + self.queue.seconds_since(self._marks[0], mark)
            times.append(self._timed[1])
        if len(times) == 2:
            return [("run", times[0], times[1])]
        return [*zip(("copy in", "run", "copy out"), times, times[1:], strict=False)]

    def has_dock_room(self, nbytes: int) -> bool:
        return not (self._dock and self._docked) or self._docked + nbytes <= self._dock.nbytes

    def dock(self, nbytes: int) -> NDArray[np.uint8]:
        """Host memory that copies without blocking, until nothing is in flight."""
        if self._dock is None or nbytes > self._dock.nbytes:
            self._dock = self._far_side = None
            self._dock = self.queue.allocate_shared(max(nbytes, SMALLEST_DOCK))
            self._host = np.frombuffer(self._dock.handle, np.uint8)
        self._docked += nbytes
        return self._host[self._docked - nbytes : self._docked]

    def far_side(self, docked: NDArray[np.uint8]) -> int:
        """An address on the device with room for what `dock` just gave."""
        self._far_side = self._far_side or self.queue.allocate(len(self._host))
        return self._far_side.address + self._docked - len(docked)

    def borrow(self, nbytes: int) -> Buffer:
        if spares := self._spares.get(nbytes):
            self._spare_bytes -= nbytes
            return spares.pop()
        return self.queue.allocate(nbytes)

    def give_back(self, buffer: Buffer) -> None:
        if (
            self._spare_bytes + buffer.nbytes > MOST_SPARE_BYTES
            or len(self._spares) > MOST_BINDINGS
        ):
            self._spares.clear()
            self._spare_bytes = 0
        self._spares[buffer.nbytes].append(buffer)
        self._spare_bytes += buffer.nbytes


def aligned(nbytes: int) -> int:
    return nbytes + -nbytes % ALIGNMENT
