"""A queue's accounts: what is outstanding, who waits for what, and completions not handed over.

A completion is kept until `poll` takes it. The one exception lets those who never poll run in flat
memory: if its future has been asked, and then dropped, it may be forgotten.
"""

import itertools
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError, _base
from functools import partial
from operator import attrgetter
from typing import Any

from gpulab.errors import DeviceError, QueueClosed, QueueFull
from gpulab.tasks.task import Spans, Task

KEPT = 1024
GLANCE_SECONDS = 0.005
Outcome = tuple[Task, Any, Spans, BaseException | None]
CANCELLED = CancelledError()


class Ledger:
    """No future's own lock is ever taken under `lock`: `wait` takes the two the other way round."""

    def __init__(self, depth: int) -> None:
        self.depth, self.lock = depth, threading.RLock()
        self.is_closed = self.is_shut = False  # the first still lets callbacks submit
        self.open: dict[int, Task] = {}
        self.lane_threads: set[int] = set()
        self._changed = threading.Condition(self.lock)
        self._ids = itertools.count()
        self._ending: list[Task] = []  # open, while their futures are being set
        self._calling_back = 0
        self._unseen: dict[int, Task] = {}
        self._seen: dict[int, weakref.ref[Task]] = {}
        self._recent: deque[Task] = deque(maxlen=KEPT)
        self._was_polled = False

    def refuse_lanes(self) -> None:
        if threading.get_ident() in self.lane_threads:
            raise DeviceError("A task or its callback cannot wait for its own queue.")

    def outstanding(self) -> int:
        with self.lock:
            self._sweep()
            return len(self.open)

    def admit(self, task: Task, wait: bool) -> None:
        """With the lock held."""
        while len(self.open) >= self.depth and not self.is_closed:
            if self.outstanding() < self.depth:
                break
            if not wait or threading.get_ident() in self.lane_threads:
                raise QueueFull(f"The queue holds {self.depth} tasks, which is its depth.")
            self._changed.wait(GLANCE_SECONDS)
        if self.is_closed and (self.is_shut or threading.get_ident() not in self.lane_threads):
            raise QueueClosed("The queue is closed.")
        task.id, task.queued = next(self._ids), time.perf_counter()
        self.open[task.id] = task

    def begin(self, task: Task) -> bool:
        """Gives whether it is still to be run."""
        with self.lock:
            if not task._has_outcome:
                task._state = _base.RUNNING
            return not task._has_outcome

    def settle(self, outcomes: Iterable[Outcome]) -> list[Task]:
        """Gives the tasks that must go to `call_back`. A task takes only its first outcome."""
        asked = []
        with self.lock:
            for task, result, spans, error in outcomes:
                if task._has_outcome or (error is CANCELLED and task._state != _base.PENDING):
                    continue
                task._has_outcome, task._spans = True, spans
                task._result, task._exception = result, None if error is CANCELLED else error
                state = _base.CANCELLED_AND_NOTIFIED if error is CANCELLED else _base.FINISHED
                if task._own_condition:
                    asked.append((task, state))
                    self._ending.append(task)
                    self._calling_back += 1
                else:
                    task._state = state
                    self._file(task)
            self._wake()
        for task, state in asked:
            task._announce(state)
        return [task for task, _ in asked]

    def call_back(self, tasks: Sequence[Task]) -> None:
        if not tasks:
            return
        try:
            for task in tasks:
                task._call_back()
        finally:
            with self.lock:
                self._calling_back -= len(tasks)
                self._sweep()
                self._wake()

    def cancel(self, task: Task) -> bool:
        self.call_back(self.settle([(task, None, (), CANCELLED)]))
        return task._state == _base.CANCELLED_AND_NOTIFIED

    def _sweep(self) -> None:
        """Whoever has seen a future done must find it counted as done."""
        for task in [
            each for each in self._ending if each._state not in (_base.PENDING, _base.RUNNING)
        ]:
            self._ending.remove(task)
            self._file(task)

    def _file(self, task: Task) -> None:
        del self.open[task.id]
        if task._is_seen and not self._was_polled:
            self._keep_lightly(task)
        else:
            self._unseen[task.id] = task

    def _wake(self) -> None:
        # Waking a submitter for each free place would cost more than a small task does.
        if len(self.open) <= self.depth // 2:
            self._changed.notify_all()

    def _keep_lightly(self, task: Task) -> None:
        # A WeakValueDictionary's callback is Python code, where an interrupt would be lost.
        self._seen[task.id] = weakref.ref(task, partial(self._seen.pop, task.id))
        if task._result is None and task._exception is None:  # which might be large
            self._recent.append(task)

    def note_seen(self, task: Task) -> None:
        """With the lock held. The last task of a list speaks for the others."""
        for each in (*task._leaders, task):
            each._is_seen = True
            if not self._was_polled and each.id in self._unseen:
                self._keep_lightly(self._unseen.pop(each.id))
        task._leaders = ()

    def poll(self) -> list[Task]:
        with self.lock:
            self._sweep()
            tasks, self._unseen = [*self._unseen.values()], {}
            if not self._was_polled:
                tasks += filter(None, (seen() for seen in self._seen.copy().values()))
                self._seen.clear()
                self._recent.clear()
                self._was_polled = True
        return sorted(tasks, key=attrgetter("id"))

    def wait_for_all(self, timeout: float | None) -> bool:
        """And for their callbacks, which may submit more."""
        self.refuse_lanes()
        with self.lock:
            return self._changed.wait_for(
                lambda: not self.open and (self.is_shut or not self._calling_back), timeout
            )

    def close(self, for_good: bool) -> None:
        with self.lock:
            self.is_closed, self.is_shut = True, self.is_shut or for_good
            self._changed.notify_all()
