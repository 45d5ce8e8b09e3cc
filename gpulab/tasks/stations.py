"""What a lane keeps on its device from task to task: a queue, events, buffers and bindings."""

import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Buffer, Queue
from gpulab.tasks.task import Spans

SMALLEST_DOCK, LARGEST_DOCK = 2**20, 2**28
MOST_SPARE_BYTES, MOST_BINDINGS = 2**28, 64


class Station:
    def __init__(self, parent: Queue) -> None:
        self.parent, self.queue = parent, parent.fork()
        self.bindings: dict[Hashable, Any] = {}
        self.waited_for: set[int | None] = set()  # other libraries' streams, since the batch began
        self._events: list[Any] = []
        self._spares: dict[int, list[Buffer]] = defaultdict(list)
        self._spare_bytes = 0
        self._dock: tuple[Buffer, Buffer] | None = None
        self._dock_bytes = self._docked = 0
        self._origin: Any = None
        self._began = 0.0

    def settle_down(self) -> None:
        """Nothing is in flight any more."""
        if self._origin is not None:
            self._events.append(self._origin)
        self._docked, self._origin = 0, None
        if len(self.bindings) > MOST_BINDINGS:
            self.bindings.clear()

    def mark(self) -> Any:
        event = self._events.pop() if self._events else None
        if self._origin is not None:
            return self.queue.mark(event)
        self._began = time.perf_counter()  # the queue is idle, so the event is stamped at once
        self._origin = self.queue.mark(event)
        return self._origin

    def spans(self, marks: Sequence[Any]) -> Spans:
        """From two marks or four, which have passed, and are then free for other tasks."""
        times = []
        for mark in marks:
            if mark is self._origin:
                times.append(self._began)
            else:
                times.append(self._began + self.queue.seconds_since(self._origin, mark))
                self._events.append(mark)
        if len(times) == 2:
            return [("run", times[0], times[1])]
        return [*zip(("copy in", "run", "copy out"), times, times[1:], strict=False)]

    def has_dock_room(self, nbytes: int) -> bool:
        return not self._docked or self._docked + nbytes <= self._dock_bytes

    def dock(self, nbytes: int) -> tuple[NDArray[np.uint8], int]:
        """Host memory that copies without blocking, and the address of as much on the device."""
        if self._dock is None or nbytes > self._dock_bytes:
            self._dock, size = None, max(nbytes, SMALLEST_DOCK)
            self._dock = self.queue.allocate_shared(size), self.queue.allocate(size)
            self._dock_bytes, self._host = size, np.frombuffer(self._dock[0].handle, np.uint8)
        start, self._docked = self._docked, self._docked + nbytes
        return self._host[start : self._docked], self._dock[1].address + start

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
