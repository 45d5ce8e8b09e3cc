"""A task: a future with an id and times, and the work that it stands for."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NamedTuple

from gpulab.backends.contract import Device

if TYPE_CHECKING:
    from gpulab.tasks.ledger import Ledger
    from gpulab.tasks.stations import Station


class Stage(NamedTuple):
    """ "copy in", "run" or "copy out", in the seconds of `time.perf_counter()`."""

    name: str
    start: float
    end: float


class Work(ABC):
    """What a lane does for a task. `start` queues it, and `finish` follows once it `is_done`."""

    device: Device
    uses: Sequence[tuple[int, int, bool]] = ()  # stretches of memory, and whether it writes them
    copied_bytes = 0

    def fits(self, station: Station) -> bool:
        """Whether it can start beside the work that is in flight."""
        return True

    @abstractmethod
    def start(self, station: Station) -> None: ...

    def is_done(self, station: Station) -> bool:
        return True

    @abstractmethod
    def finish(self, station: Station) -> tuple[Any, tuple[Stage, ...]]:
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
    stages: tuple[Stage, ...] = ()
    # The rest is for the queue.
    _follows: Sequence[Task] = ()
    _lane: Any = None
    _is_through = False  # its lane has got past it, which a cancelled task's may not have
    _is_seen = False
    _servant = 0

    def __init__(self, ledger: Ledger, command: str | int, work: Work) -> None:
        super().__init__()
        self.command, self.device = command, work.device
        self._ledger, self._work = ledger, work

    @property
    def started(self) -> float | None:
        return self.stages[0].start if self.stages else None

    @property
    def finished(self) -> float | None:
        return self.stages[-1].end if self.stages else None

    @property
    def _condition(self) -> threading.Condition:
        """Every way of asking a future goes through this, `wait` and `as_completed` too."""
        if not self._is_seen and threading.get_ident() != self._servant:
            self._ledger.note_seen(self)
        return self._own_condition

    @_condition.setter
    def _condition(self, condition: threading.Condition) -> None:
        self._own_condition = condition

    def cancel(self) -> bool:
        return self._ledger.cancel(self)

    def _invoke_callbacks(self) -> None:
        """Not while the ledger is locked. It calls `_call_back` afterwards."""

    def _call_back(self) -> None:
        super()._invoke_callbacks()  # type: ignore[misc]

    def __repr__(self) -> str:
        state = "failed" if self._exception else self._state.lower().partition("_")[0]
        return f"<Task {self.id}, {self.command!r} on {self.device.id}: {state}>"
