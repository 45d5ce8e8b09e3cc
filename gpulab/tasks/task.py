"""A task: a future with an id and times, and the work that it stands for."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, _base
from typing import TYPE_CHECKING, Any, NamedTuple

from gpulab.backends.contract import Device

if TYPE_CHECKING:
    from gpulab.tasks.ledger import Ledger
    from gpulab.tasks.stations import Station

# One for all queues and their futures: `concurrent.futures.wait` locks futures in an order of its
# own, and would deadlock with any second lock.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )
Spans = Sequence[tuple[str, float, float]]


class Stage(NamedTuple):
    """Its name is "copy in", "run" or "copy out". Times are those of `time.perf_counter()`."""

    name: str
    start: float
    end: float


class Work(ABC):
    """What a lane does for a task. `start` queues it, and `finish` follows once it `is_done`."""

    device: Device
    copied_bytes = 0

    def uses(self) -> Iterable[tuple[int, int, bool]]:
        """Stretches of memory, and whether it writes them."""
        return ()

    def fits(self, station: Station) -> bool:
        """Whether it can start beside the work that is in flight."""
        return True

    @abstractmethod
    def start(self, station: Station) -> None: ...

    def is_done(self, station: Station) -> bool:
        return True

    @abstractmethod
    def finish(self, station: Station) -> tuple[Any, Spans]:
        """Gives the task's result and its stages."""

    def abandon(self) -> None:  # noqa: B027
        """From any thread, stop it if the device can."""


class Task(Future[Any]):
    """A future for submitted work. A kernel's results are in its arrays, so `result()` is None.

    `queued`, `started` and `finished` are seconds on the scale of `time.perf_counter()`. The last
    two come from the device's own events, and are None until it has run.
    """

    id: int
    queued: float
    # What `Future.__init__` would set. The rest of that waits until somebody asks the future.
    _state, _result, _exception = _base.PENDING, None, None
    _own_condition: threading.Condition | None = None
    # For the queue.
    _spans: Spans = ()
    _follows: Sequence[Task] = ()
    _lane: Any = None
    _is_through = False  # its lane has got past it, which a cancelled task's may not have

    def __init__(self, ledger: Ledger, command: str | int, work: Work) -> None:
        self.command, self.device, self._ledger, self._work = command, work.device, ledger, work

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(map(Stage._make, self._spans))

    @property
    def started(self) -> float | None:
        return self._spans[0][1] if self._spans else None

    @property
    def finished(self) -> float | None:
        return self._spans[-1][2] if self._spans else None

    @property
    def _condition(self) -> threading.Condition:  # type: ignore[override]
        """Every way of asking a future begins here, `wait` and `as_completed` too."""
        with LOCK:
            if self._own_condition is None:
                self._waiters, self._done_callbacks = [], []  # type: ignore[var-annotated]
                self._own_condition = threading.Condition(LOCK)
                self._ledger.note_seen(self)
            return self._own_condition

    def _end(self, result: Any, error: BaseException | None) -> None:
        if self._own_condition is None:
            self._state, self._result, self._exception = _base.FINISHED, result, error
        elif error is None:
            self.set_result(result)
        else:
            self.set_exception(error)

    def cancel(self) -> bool:
        return self._ledger.cancel(self)

    def _invoke_callbacks(self) -> None:
        """Not under the lock. `_call_back` follows."""

    def _call_back(self) -> None:
        if self._own_condition:
            super()._invoke_callbacks()  # type: ignore[misc]

    def __repr__(self) -> str:
        state = "failed" if self._exception else self._state.lower().partition("_")[0]
        return f"<Task {self.id}, {self.command!r} on {self.device.id}: {state}>"
