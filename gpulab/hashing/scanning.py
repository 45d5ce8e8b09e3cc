"""Hashes a header's nonces on a device, in ascending order, a short launch at a time."""

import math
import struct
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Device, Queue
from gpulab.compiler.sweeps import Sweep, WordSweep
from gpulab.compiler.words import Word
from gpulab.errors import ArgumentError, DeviceError
from gpulab.hashing import checks
from gpulab.hashing.algorithms import Algorithm
from gpulab.hashing.chains import DIGEST_WORDS, HEADER_WORDS, digest_of
from gpulab.hashing.headers import Header
from gpulab.hashing.stages import Rows, Stages
from gpulab.hashing.targets import Target
from gpulab.tasks.progress import Progress
from gpulab.tasks.sharing import SMALLEST_PIECE, Pace

LAUNCH_SECONDS = 0.025  # far below a desktop's watchdog, and short enough to answer a slider
LARGEST_LAUNCH, MOST_ROWS = 2**30, 2**22
OWN_AUDITS = 2  # launches of a user's hash, which may not trace as it runs on the host
_paces: weakref.WeakKeyDictionary[Sweep, dict[Any, Pace]] = weakref.WeakKeyDictionary()


def longest_piece(target: Target) -> int:
    """An easy target is all but sure to be met within this."""
    return max(int(16 * target.expected_hashes), SMALLEST_PIECE)


def one_kernel(algorithm: Algorithm) -> WordSweep:
    def top_word(nonce: Word, inputs: list[Word]) -> Word:
        """All that may pass tie at the target's top word, and a tie goes to the smallest nonce.

        So the least result is the first candidate or, if there is none, the best hash.
        """
        *header, target_top = inputs
        return digest_of(algorithm.function, [*header, nonce])[7].at_least(target_top)

    if "branching" not in algorithm.traced:
        algorithm.traced["branching"] = WordSweep.of(top_word, [32] * HEADER_WORDS)
    sweep: WordSweep = algorithm.traced["branching"]
    return sweep


def stages_of(algorithm: Algorithm) -> Stages:
    if "staged" not in algorithm.traced:
        algorithm.traced["staged"] = Stages(algorithm)
    stages: Stages = algorithm.traced["staged"]
    return stages


def traced(algorithm: Algorithm, form: str | None) -> Stages | WordSweep:
    return stages_of(algorithm) if algorithm.form(form) == "staged" else one_kernel(algorithm)


@dataclass(frozen=True)
class Stretch:
    """Nonces from `start` up to `stop`. None but `nonce`, whose hash is the best, can pass.

    The device said that its `top` word is this or, if that is the target's, no more.
    """

    start: int
    stop: int
    nonce: int
    top: int
    is_audited: bool  # its best hash is worked out again, even if it cannot pass
    _origin: tuple[Algorithm, Header, Target, Device]

    @cached_property
    def hash(self) -> int:
        """From the host, which takes a while over a long hash."""
        algorithm, header, target, device = self._origin
        value = int.from_bytes(algorithm.on_bytes(bytes(header.with_nonce(self.nonce))), "little")
        if self.top != max(value >> 224, target.words[7]):
            facts = f"{device} and the host disagree on the hash of nonce {self.nonce:,}."
            if algorithm.is_built_in:
                raise DeviceError(facts)
            raise ArgumentError(
                f"{facts} {algorithm.name} must depend on its words alone, and the functions "
                "that it gives to repeat() or branch() must change nothing outside them."
            )
        return value

    @property
    def passes(self) -> bool:
        _, _, target, _ = self._origin
        is_worth_hashing = self.top == target.words[7] or self.is_audited
        return is_worth_hashing and self.hash <= target.value


class Scanner:
    """Making one compiles, with a bar if that lasts and `progress` is true."""

    def __init__(
        self, algorithm: Algorithm, device: Device, form: str | None = None, progress: bool = False
    ) -> None:
        self._algorithm, self.device = algorithm, device
        self._rows: Rows | None = None
        self._kernels = traced(algorithm, form)
        self._audits_left = (
            math.inf if algorithm.reference else OWN_AUDITS * (not algorithm.is_built_in)
        )
        sweeps: Sequence[Sweep]
        if isinstance(self._kernels, Stages):
            sweeps = [*self._kernels.sweeps, checks.ROWS]
            largest = min(MOST_ROWS, device.memory_bytes // 1024)
        else:
            sweeps, largest = [self._kernels], LARGEST_LAUNCH
        name = f"Compiling {algorithm.name} for {device.id}"
        with Progress(progress, len(sweeps), "kernel", lambda: name) as bar:
            for number, sweep in enumerate(sweeps):
                if sweep.is_slow_to_compile(device):
                    bar.reach(number, at_once=True)
                sweep.kernel_for(device)
        paces = _paces.setdefault(sweeps[0], {})
        self.pace = paces.setdefault((device, *sweeps[1:]), Pace(LAUNCH_SECONDS, largest))

    def scan(self, header: Header, target: Target, start: int, stop: int) -> Stretch:
        """One launch, from `start` towards `stop`. It ends early at the first candidate."""
        count, top = min(self.pace.size, stop - start, longest_piece(target)), target.words[7]
        with self.device.use() as queue:
            began = time.perf_counter()
            if isinstance(stages := self._kernels, Stages):
                rows = self._rows_for(queue, count)
                hashes = stages.run(rows, _before_nonce(header), start, count)
                passing = checks.check_hashes(hashes, target, device=self.device)
                word, row = stages.least(rows, count) if passing is None else (top, passing)
            else:
                inputs = *_before_nonce(header), top
                word, row = stages.run_on(
                    self.device, queue, start, start + count, inputs, least=top
                )
        if word != top or isinstance(stages, Stages):  # else the kernel may have stopped early
            self.pace.learn(count, time.perf_counter() - began)
        end = start + row + 1 if word == top else start + count
        self._audits_left -= 1
        origin = self._algorithm, header, target, self.device
        return Stretch(start, end, start + row, word, self._audits_left >= 0, origin)

    def _rows_for(self, queue: Queue, count: int) -> Rows:
        if not (self._rows and self._rows.queue is queue and self._rows.count >= count):
            self._rows = None  # first, so that both are never held
            self._rows = Rows(self.device, queue, 1 << (count - 1).bit_length())
        return self._rows

    def digests(self, header: Header, start: int, count: int) -> NDArray[np.uint8]:
        """Rows of 32 bytes, on the host."""
        if reference := self._algorithm.reference:
            prefix = bytes(header)[:76]
            each = (
                reference(prefix + n.to_bytes(4, "little")) for n in range(start, start + count)
            )
            return np.frombuffer(b"".join(each), np.uint8).reshape(count, 32)
        with self.device.use() as queue:
            stages = stages_of(self._algorithm)
            hashes = stages.run(self._rows_for(queue, count), _before_nonce(header), start, count)
            return np.array(hashes.to_host()[:, :DIGEST_WORDS], order="C").view(np.uint8)


def _before_nonce(header: Header) -> tuple[int, ...]:
    return struct.unpack("<19I4x", bytes(header))
