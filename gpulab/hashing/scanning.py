"""Hashes a header's nonces on a device, in ascending order, a short launch at a time."""

import struct
import time
from dataclasses import dataclass
from functools import cache, lru_cache

from gpulab.backends.contract import Device
from gpulab.compiler.sweeps import Sweep
from gpulab.compiler.targets.sweeping import OFFSET_BITS
from gpulab.compiler.words import Word, WordProgram
from gpulab.errors import DeviceError
from gpulab.hashing.algorithms import Algorithm
from gpulab.hashing.headers import Header
from gpulab.hashing.targets import Target
from gpulab.tasks.sharing import SMALLEST_PIECE, Pace

LAUNCH_SECONDS = 0.025  # far below a desktop's watchdog, and short enough to answer a slider
LARGEST_LAUNCH = 2**30


@cache
def _pace(algorithm: Algorithm, device: Device) -> Pace:
    return Pace(LAUNCH_SECONDS, LARGEST_LAUNCH)


def longest_piece(target: Target) -> int:
    """An easy target is all but sure to be met within this."""
    return max(int(16 * target.expected_hashes), SMALLEST_PIECE)


@cache
def sweep_for(algorithm: Algorithm) -> tuple[WordProgram, Sweep]:
    def top_word(nonce: Word, inputs: list[Word]) -> Word:
        """All that may pass tie at the target's top word, and a tie goes to the smallest nonce.

        So the least result is the first candidate or, if there is none, the best hash.
        """
        *header, target_top = inputs
        return algorithm.on_words([*header, nonce])[7].at_least(target_top)

    program = WordProgram(top_word, 20)
    return program, Sweep(program)


@lru_cache(maxsize=8)
def _job(program: WordProgram, first_76_bytes: bytes, target_top: int) -> tuple[int, ...]:
    return program.argument_values([*struct.unpack("<19I", first_76_bytes), target_top])


@dataclass(frozen=True)
class Stretch:
    """Nonces from `start` up to `stop`. None but `nonce`, whose hash is the best, can pass."""

    start: int
    stop: int
    nonce: int
    hash: int
    passes: bool


class Scanner:
    def __init__(self, algorithm: Algorithm, device: Device) -> None:
        self._algorithm, self.device, self.pace = algorithm, device, _pace(algorithm, device)
        self._program, self._sweep = sweep_for(algorithm)
        self._sweep.kernel_for(device)

    def scan(self, header: Header, target: Target, start: int, stop: int) -> Stretch:
        """One launch, from `start` towards `stop`. It ends early at the first candidate."""
        count, top = min(self.pace.size, stop - start, longest_piece(target)), target.words[7]
        with self.device.use() as queue:
            began, prefix = time.perf_counter(), bytes(header)[:76]
            job = _job(self._program, prefix, top)
            result = self._sweep.run(self.device, queue, start, start + count, (*job, top))
        word, nonce = result >> OFFSET_BITS, start + result % 2**OFFSET_BITS
        digest = self._algorithm.on_bytes(prefix + struct.pack("<I", nonce % 2**32))
        value = int.from_bytes(digest, "little")
        if word != max(value >> 224, top):
            raise DeviceError(f"{self.device} and hashlib disagree on the hash of nonce {nonce:,}.")
        if word != top:
            self.pace.learn(count, time.perf_counter() - began)
        end = nonce + 1 if word == top else start + count
        return Stretch(start, end, nonce, value, value <= target.value)
