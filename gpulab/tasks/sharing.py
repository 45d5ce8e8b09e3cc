"""Finds the first hit in a range, with workers of any speed, which may come and go.

Each worker gets pieces that take it the same short time, so shares follow observed speed. At the
end, an idle worker does again what a slower one still holds.
"""

import heapq
import math
import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

SMALLEST_PIECE, FIRST_PIECE, LARGEST_PIECE, GROWTH = 2**10, 2**16, 2**32, 16
IN_FLIGHT = 2  # for each worker, so that it never waits for its next piece
GLANCE_SECONDS, LONG_SECONDS, COURTESY_SECONDS = 0.1, 0.01, 0.001
# In a short race a far slower device only hinders: the CPU's threads delay those that drive a GPU.
SHORT_RACE_SECONDS, FAR_SLOWER = 0.4, 8


class Pace:
    """How much to ask of a worker, so that it takes `seconds`."""

    def __init__(self, seconds: float, largest: int = LARGEST_PIECE) -> None:
        self.seconds, self.size, self._largest = seconds, FIRST_PIECE, largest
        self.is_new = True  # and may be far faster than it seems

    @property
    def rate(self) -> float:
        return self.size / self.seconds

    def learn(self, count: int, seconds: float) -> None:
        """A piece cut short says little, since much of its time is overhead."""
        if 2 * count > self.size or seconds > self.seconds:
            fitting = min(count * self.seconds / seconds, GROWTH * self.size, self._largest)
            self.is_new = fitting == GROWTH * self.size
            self.size = max(int(fitting), SMALLEST_PIECE)


class Piece(NamedTuple):
    """Nothing before `stop` is a hit, except that the last index is if `hit` is not None."""

    stop: int
    hit: Any = None


class Worker(ABC):
    name: str
    pace: Pace

    @abstractmethod
    def submit(self, start: int, stop: int) -> Future[Piece]:
        """It may stop early. It cancels the future to give the piece back."""


@dataclass
class _Loan:
    worker: Worker
    start: int
    due: float


class Race:
    """`position` is the lowest index not yet ruled out. `team()` gives the present workers."""

    def __init__(
        self, start: int, stop: int, team: Callable[[], Sequence[Worker]], largest: int
    ) -> None:
        self.position, self.limit, self._team, self._largest = start, stop, team, largest
        self.hit: Any = None
        self._began = time.perf_counter()
        self.shares: Counter[str] = Counter()
        self._free = [(start, stop)]
        self._lent: dict[int, int] = {}  # stops by start, as is the next
        self._done: dict[int, tuple[int, str]] = {}
        self._loans: dict[Future[Piece], _Loan] = {}

    def run(self, report: Callable[[], None]) -> None:
        """`report` is called whenever `position` has moved."""
        try:
            while self.position < self.limit:
                self._lend(self._team())
                if not self._loans:
                    time.sleep(GLANCE_SECONDS)
                before, lent = self.position, time.perf_counter()
                for future in wait(self._loans, GLANCE_SECONDS, FIRST_COMPLETED).done:
                    self._take_back(future)
                if self._loans and self.hit is None and time.perf_counter() - lent > LONG_SECONDS:
                    time.sleep(COURTESY_SECONDS)  # a worker needs the GIL now, for its next launch
                while self.position < self.limit and self.position in self._done:
                    stop, name = self._done.pop(self.position)
                    self.shares[name] += stop - self.position
                    self.position = min(stop, self.limit)  # which stays on a hit
                if self.position > before:
                    report()
            if self.hit is not None and self.position in self._done:
                self.shares[self._done[self.position][1]] += 1
        finally:
            for future in self._loans:
                future.cancel()

    def _lend(self, team: Sequence[Worker]) -> None:
        for future, loan in list(self._loans.items()):
            if loan.worker not in team:
                future.cancel()
                self._take_back(future)
        if time.perf_counter() - self._began < SHORT_RACE_SECONDS:
            fastest = max((worker.pace.rate for worker in team), default=0)
            team = [
                each for each in team if each.pace.rate * FAR_SLOWER > fastest or each.pace.is_new
            ]
        total = sum(worker.pace.rate for worker in team)
        for busy in range(IN_FLIGHT):
            for worker in team:
                dues = [loan.due for loan in self._loans.values() if loan.worker is worker]
                if len(dues) > busy:
                    continue
                begins = max([time.perf_counter(), *dues])
                start = self._next_piece(worker, total) if self._has_free() else None
                start = self._straggler(worker) if start is None and not dues else start
                if start is not None:
                    due = begins + (self._lent[start] - start) / worker.pace.rate
                    self._loans[worker.submit(start, self._lent[start])] = _Loan(worker, start, due)

    def _has_free(self) -> bool:
        return bool(self._free) and self._free[0][0] < self.limit

    def _next_piece(self, worker: Worker, total_rate: float) -> int:
        start, stop = heapq.heappop(self._free)
        fair = math.ceil((self.limit - start) * worker.pace.rate / total_rate)
        end = min(start + min(worker.pace.size, self._largest, max(fair, FIRST_PIECE)), stop)
        if end < stop:
            heapq.heappush(self._free, (end, stop))
        self._lent[start] = end
        return start

    def _straggler(self, idle: Worker) -> int | None:
        """A piece that the idle worker would finish sooner, or that is long overdue."""
        now, holders = time.perf_counter(), defaultdict(list)
        for loan in self._loans.values():
            if loan.start in self._lent and loan.start < self.limit:
                holders[loan.start].append(loan)
        for start, loans in sorted(holders.items()):
            margin = 2 * max((self._lent[start] - start) / idle.pace.rate, idle.pace.seconds)
            if all(
                idle.pace.rate > 2 * each.worker.pace.rate or abs(each.due - now) > margin
                for each in loans
            ):
                return start
        return None

    def _take_back(self, future: Future[Piece]) -> None:
        loan = self._loans.pop(future)
        if loan.start not in self._lent:  # another worker was quicker
            return
        if future.cancelled() or not future.done():
            if all(other.start != loan.start for other in self._loans.values()):
                heapq.heappush(self._free, (loan.start, self._lent.pop(loan.start)))
            return
        piece, asked = future.result(), self._lent.pop(loan.start)
        self._done[loan.start] = piece.stop, loan.worker.name
        if piece.hit is not None and piece.stop <= self.limit:
            self.limit, self.hit = piece.stop - 1, piece.hit
        elif piece.stop < asked:
            heapq.heappush(self._free, (piece.stop, asked))
