"""A task: a future with an id and times, and the work that it stands for."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, _base
from typing import TYPE_CHECKING, Any, NamedTuple

from gpulab.backends.contract import Device

if TYPE_CHECKING:
    from gpulab.tasks.ledger import Ledger
    from gpulab.tasks.stations import Station

LOCK_SECONDS = 0.5
Spans = Sequence[tuple[str, float, float]]


class Stage(NamedTuple):
    """Its name is "copy in", "run" or "copy out". Times are those of `time.perf_counter()`."""

    name: str
    start: float
    end: float


class Work:
    """What a lane does for a task. `start` queues it, and `finish` follows once it `is_done`."""

    copied_bytes = 0

    def __init__(self, device: Device) -> None:
        self.device = device

    def uses(self) -> Iterable[tuple[int, int, bool]]:
        """Stretches of memory, and whether it writes them."""
        return ()

    def fits(self, station: Station) -> bool:
        """Whether it can start beside the work that is in flight."""
        return True

    def start(self, station: Station) -> None:
        raise NotImplementedError

    def is_done(self, station: Station) -> bool:
        return True

    def finish(self, station: Station) -> tuple[Any, Spans]:
        """Gives the task's result and its stages."""
        raise NotImplementedError

    def abandon(self) -> None:
        """From any thread, stop it if the device can."""


class Task(Future[Any]):
    """A future for submitted work. A kernel's results are in its arrays, so `result()` is None.

    `queued`, `started` and `finished` are seconds on the scale of `time.perf_counter()`. The last
    two come from the device's own events, and are None until it has run.
    """

    id: int
    queued: float
    # What `Future.__init__` would set. The rest of that waits until somebody asks the future.
    _state = _base.PENDING
    _result: Any = None
    _exception: BaseException | None = None
    _own_condition: threading.Condition | None = None
    # For the queue.
    _spans: Spans = ()
    _follows: Sequence[Task] = ()
    _leaders: Sequence[Task] = ()  # the rest of the list that it ends
    _lane: Any = None
    _has_outcome = _is_seen = False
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
        if self._own_condition is None:
            with self._ledger.lock:
                if self._own_condition is None:
                    self._waiters: list[Any] = []
                    self._done_callbacks: list[Any] = []
                    self._own_condition = threading.Condition()
                    self._ledger.note_seen(self)
        return self._own_condition

    def _announce(self, state: str) -> None:
        """Set the state, and wake all who wait for it."""
        condition = self._condition
        # An interrupt inside `concurrent.futures` can leave the lock held for good.
        if not any(condition.acquire(timeout=LOCK_SECONDS) for _ in range(2)):
            self._own_condition = condition = threading.Condition()
            condition.acquire()
        try:
            self._state = state
            news = (
                "cancelled"
                if state != _base.FINISHED
                else "exception"
                if self._exception
                else "result"
            )
            for waiter in self._waiters:
                getattr(waiter, f"add_{news}")(self)
            condition.notify_all()
        finally:
            condition.release()

    def _call_back(self) -> None:
        callbacks, self._done_callbacks = self._done_callbacks, []
        for callback in callbacks:
            try:
                callback(self)
            except KeyboardInterrupt:
                raise
            except BaseException:
                _base.LOGGER.exception("exception calling callback for %r", self)

    def cancel(self) -> bool:
        if is_cancelled := self._ledger.cancel(self):
            with self._ledger.lock:  # its lane still passes it, but needs none of its arrays
                self._work = self._work and Work(self.device)
        return is_cancelled

    def result(self, timeout: float | None = None) -> Any:
        if not self._has_outcome:
            self._ledger.refuse_lanes()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if not self._has_outcome:
            self._ledger.refuse_lanes()
        return super().exception(timeout)

    def __repr__(self) -> str:
        state = "failed" if self._exception else self._state.lower().partition("_")[0]
        return f"<Task {self.id}, {self.command!r} on {self.device.id}: {state}>"
