"""A queue's accounts: what is outstanding, who waits for what, and completions not handed over.

A completion is kept until `poll` takes it. The one exception lets those who never poll run in flat
memory: if its future has been asked, and then dropped, it is forgotten after `KEPT` later ones.
"""

import itertools
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, _base
from operator import attrgetter
from typing import Any

from gpulab.errors import DeviceError, QueueClosed, QueueFull
from gpulab.tasks.task import LOCK, Spans, Task

KEPT = 1024
GLANCE_SECONDS = 0.005
Outcome = tuple[Task, Any, Spans, BaseException | None]


class Ledger:
    def __init__(self, depth: int) -> None:
        self.depth, self.is_closed = depth, False
        self._changed = threading.Condition(LOCK)
        self._ids = itertools.count()
        self.open: dict[int, Task] = {}
        self._unseen: dict[int, Task] = {}
        self._seen: weakref.WeakValueDictionary[int, Task] = weakref.WeakValueDictionary()
        self._recent: deque[Task] = deque(maxlen=KEPT)
        self._was_polled = False
        self.lane_threads: set[int] = set()

    def admit(self, task: Task, wait: bool) -> None:
        """With the lock held."""
        while len(self.open) >= self.depth and not self.is_closed:
            if not wait or threading.get_ident() in self.lane_threads:
                raise QueueFull(f"The queue holds {self.depth} tasks, which is its depth.")
            self._changed.wait(GLANCE_SECONDS)
        if self.is_closed:
            raise QueueClosed("The queue is closed.")
        task.id, task.queued = next(self._ids), time.perf_counter()
        self.open[task.id] = task

    def begin(self, task: Task) -> bool:
        """Gives whether it is still to be run."""
        with LOCK:
            if is_open := task.id in self.open:
                task._state = _base.RUNNING
            return is_open

    def settle(self, outcomes: Iterable[Outcome]) -> list[Task]:
        """Futures and counts change together. Gives the tasks, whose callbacks are still to run."""
        settled = []
        with LOCK:
            for task, result, spans, error in outcomes:
                if self.open.pop(task.id, None):
                    task._spans = spans
                    task._end(result, error)
                    settled.append(task)
            self._file(settled)
        return settled

    def cancel(self, task: Task) -> bool:
        with LOCK:
            if task.id not in self.open or task._state != _base.PENDING:
                return task._state == _base.CANCELLED_AND_NOTIFIED
            del self.open[task.id]
            if task._own_condition:
                Future.cancel(task)
                task.set_running_or_notify_cancel()  # which wakes `concurrent.futures.wait`
            task._state = _base.CANCELLED_AND_NOTIFIED
            self._file([task])
        task._call_back()
        return True

    def _file(self, tasks: list[Task]) -> None:
        for task in tasks:
            if task._own_condition and not self._was_polled:
                self._keep_lightly(task)
            else:
                self._unseen[task.id] = task
        # Waking a submitter for each free place would cost more than a small task does.
        if len(self.open) <= self.depth // 2:
            self._changed.notify_all()

    def _keep_lightly(self, task: Task) -> None:
        self._seen[task.id] = task
        self._recent.append(task)

    def note_seen(self, task: Task) -> None:
        if not self._was_polled and task.id in self._unseen:
            self._keep_lightly(self._unseen.pop(task.id))

    def poll(self) -> list[Task]:
        with LOCK:
            tasks, self._unseen = [*self._unseen.values()], {}
            if not self._was_polled:
                tasks += self._seen.values()
                self._seen.clear()
                self._recent.clear()
                self._was_polled = True
        return sorted(tasks, key=attrgetter("id"))

    def wait_for_all(self, timeout: float | None) -> bool:
        if threading.get_ident() in self.lane_threads:
            raise DeviceError("A task or its callback cannot wait for its own queue.")
        with LOCK:
            return self._changed.wait_for(lambda: not self.open, timeout)

    def close(self) -> None:
        with LOCK:
            self.is_closed = True
            self._changed.notify_all()
