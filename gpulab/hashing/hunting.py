"""A search that is driven step by step, and whose target may change on the way."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

from gpulab.hashing.headers import Header
from gpulab.hashing.parsing import NONCES
from gpulab.hashing.scanning import LAUNCH_SECONDS, Scanner, Stretch
from gpulab.hashing.targets import Target


@dataclass(frozen=True)
class Attempt:
    """The `number`th hash, from 1, and the search's time up to it."""

    header: Header
    hash: int
    number: int
    seconds: float

    @property
    def nonce(self) -> int:
        return self.header.nonce


@dataclass(frozen=True)
class _Record:
    """A stretch that held a hash whose top word was as low as any before."""

    stretch: Stretch
    attempt: Attempt
    seconds_before: float


def measure_rate(scanner: Scanner) -> float:
    """Hashes a second, once launches have grown to their full length."""
    header = Header.from_text("")
    for _ in range(2):
        began, computed = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < 2 * LAUNCH_SECONDS:
            computed += scanner.scan(header, Target(0), 0, NONCES).stop
    return computed / seconds


class Hunt:
    """If it `rolls`, it goes on after the last nonce with the header's time one later."""

    def __init__(self, header: Header, scanner: Scanner, rolls: bool) -> None:
        self._first_header, self._rolls = header, rolls
        self._scanner = scanner
        self._records: list[_Record] = []
        self.tried, self.seconds = 0, 0.0
        self.best: Attempt | None = None

    @property
    def is_exhausted(self) -> bool:
        return not self._rolls and self.tried == NONCES

    def _header(self, tried: int) -> Header:
        return replace(self._first_header, time=self._first_header.time + tried // NONCES)

    def advance(self, target: Target) -> Attempt | None:
        """One launch further. Gives the attempt that passes, if there is one."""
        header, start = self._header(self.tried), self.tried % NONCES
        began, before = time.perf_counter(), self.seconds
        stretch = self._scanner.scan(header, target, start, NONCES)
        self.seconds += time.perf_counter() - began
        number = self.tried + stretch.nonce - start + 1
        self.tried += stretch.stop - start
        if self.best and stretch.top > max(self.best.hash >> 224, target.words[7]):
            return None  # without the host's time over a hash that nobody will see
        attempt = Attempt(header.with_nonce(stretch.nonce), stretch.hash, number, self.seconds)
        if self.best is None or stretch.hash >> 224 <= self.best.hash >> 224:
            self._records.append(_Record(stretch, attempt, before))
        if self.best is None or stretch.hash < self.best.hash:
            self.best = attempt
        return attempt if stretch.passes else None

    def look_back(self, target: Target) -> Attempt | None:
        """The first attempt so far that passes. Only a record's stretch can hold it."""
        for record in self._records:
            best, start = record.attempt, record.stretch.start
            while best.hash >> 224 <= target.words[7] and start < record.stretch.stop:
                again = self._scanner.scan(best.header, target, start, record.stretch.stop)
                if again.passes:
                    number = best.number + again.nonce - best.nonce
                    share = (again.stop - record.stretch.start) / (
                        record.stretch.stop - record.stretch.start
                    )
                    seconds = record.seconds_before + share * (best.seconds - record.seconds_before)
                    return Attempt(best.header.with_nonce(again.nonce), again.hash, number, seconds)
                start = again.stop
        return None

    def sample(self, target: Target, most: int, go_on: Callable[[], bool]) -> list[int]:
        """The attempts of up to `most` searches, each starting where the last ended."""
        numbers = [self.tried]
        while len(numbers) <= most and not self.is_exhausted and go_on():
            if found := self.advance(target):
                numbers.append(found.number)
        return [after - before for before, after in pairwise(numbers)]
