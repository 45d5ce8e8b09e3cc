"""A chain as one kernel for each hash, over rows that stay on the device.

Before a choice, the rows' numbers are compacted into a vector: those of one arm at its front, and
those of the other at its back. Each arm then runs on its own part, with every lane at work.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Buffer, Device, Queue
from gpulab.compiler.memory import load_word, store_word, take_tickets
from gpulab.compiler.sweeps import Sweep, WordSweep
from gpulab.compiler.word_programs import load, stored
from gpulab.compiler.words import Word
from gpulab.errors import ArgumentError
from gpulab.hashing.algorithms import Algorithm
from gpulab.hashing.chains import DIGEST_WORDS, HEADER_WORDS, ROW_WORDS, Either, Hash, digest_of

BRIEF = 2**16  # rows, for which the host does not go to sleep
GROUP = 16  # rows that one thread sorts, for two atomic additions
_WIDTHS = (64, 64, 32)  # of the rows' address, the vector's, and the words in a plane


class _Sorting(NamedTuple):
    hashes: int
    rows: int
    mask: int
    vector: int
    counters: int


def _sort_group(group: int, job: _Sorting) -> int:
    """Gives how many of its rows go to the front."""
    first = GROUP * group
    count, chosen, takers = min(GROUP, job.rows - first), 0, 0
    for at in range(count):
        takes = int(load_word(job.hashes + 4 * (first + at)) & job.mask != 0)
        chosen, takers = chosen | takes << at, takers + takes
    front = take_tickets(job.counters, takers)
    back = job.rows - take_tickets(job.counters + 4, count - takers) - (count - takers)
    for at in range(count):
        takes = chosen >> at & 1
        store_word(job.vector + 4 * (front if takes else back), first + at)
        front, back = front + takes, back + 1 - takes
    return takers


SORTING = Sweep(_sort_group, _Sorting(0, 0, 0, 0, 0), adds=True, size=GROUP)


def _store_row(hashes: Word, plane: Word, row: Word, digest: list[Word]) -> Word:
    return stored(hashes, [(row + at * plane, word) for at, word in enumerate(digest)])


def _least_top_word(row: Word, inputs: list[Word]) -> Word:
    hashes, _, plane = inputs
    return load(hashes, row + (DIGEST_WORDS - 1) * plane)


class Stages:
    """The kernels of an algorithm's steps. A hash that comes twice has one."""

    def __init__(self, algorithm: Algorithm) -> None:
        first, *later = algorithm.steps
        self._width = 0  # of the last digest traced
        self._first = WordSweep.of(partial(self._begin, first), (*_WIDTHS, *[32] * HEADER_WORDS))
        self._later: list[tuple[int, list[WordSweep]]] = []
        known: dict[tuple[int, int], tuple[WordSweep, int]] = {}
        for step in later:
            given, arms = (
                self._width,
                (step.if_set, step.if_zero) if isinstance(step, Either) else (step,),
            )
            for arm in (arm for arm in arms if (id(arm), given) not in known):
                known[id(arm), given] = (
                    WordSweep.of(partial(self._go_on, arm, given), _WIDTHS),
                    self._width,
                )
            sweeps, widths = zip(*(known[id(arm), given] for arm in arms), strict=True)
            if len({*widths}) > 1:
                raise ArgumentError("Both hashes of an Either must give as many bytes.")
            self._width = widths[0]
            self._later.append((step.mask if isinstance(step, Either) else 0, [*sweeps]))
        self._least = WordSweep.of(_least_top_word, _WIDTHS)
        self.sweeps = [self._first, *(sweep for sweep, _ in known.values()), self._least]
        self.sweeps += [SORTING] * any(len(arms) > 1 for _, arms in self._later)  # type: ignore[list-item]

    def _begin(self, step: Hash, row: Word, inputs: list[Word]) -> Word:
        hashes, vector, plane, *header, start = inputs
        digest = digest_of(step, [*header, start + row])
        self._width = len(digest)
        return _store_row(hashes, plane, row, digest) | stored(vector, [(row, row)])

    def _go_on(self, step: Hash, width: int, place: Word, inputs: list[Word]) -> Word:
        hashes, vector, plane = inputs
        row = load(vector, place)
        digest = digest_of(step, [load(hashes, row + at * plane) for at in range(width)])
        self._width = len(digest)
        return _store_row(hashes, plane, row, digest)

    def run(self, rows: "Rows", header: tuple[int, ...], start: int, count: int) -> Placed:
        """The hashes of `count` nonces. `header` has the 19 words before the nonce."""
        device, queue, inputs = rows.device, rows.queue, rows.inputs
        self._first.start(device, queue, 0, count, (*inputs, *header, start))
        for mask, (sweep, *otherwise) in self._later:
            split = count
            if otherwise:
                queue.fill(rows.counters, 0)
                queue.finish(resting=count > BRIEF)
                job = inputs[0], count, mask, inputs[1], rows.counters.address
                split = SORTING.run(device, queue, 0, -(-count // GROUP), job)
            for arm, first, stop in zip(
                (sweep, *otherwise), (0, split), (split, count), strict=False
            ):
                if first < stop:
                    arm.start(device, queue, first, stop, inputs)
        queue.finish(resting=count > BRIEF)
        shape, strides = (count, self._width), (4, 4 * rows.plane)
        return Placed(device, rows.hashes.address, shape, strides, np.dtype("<u4"), rows.hashes)

    def least(self, rows: "Rows", count: int) -> tuple[int, int]:
        """The lowest top word among the last run's hashes, and its first row."""
        return self._least.run_on(rows.device, rows.queue, 0, count, rows.inputs)


class Rows:
    """Room for 64-byte hashes, with each word in a plane of its own, and for a vector of rows."""

    def __init__(self, device: Device, queue: Queue, count: int) -> None:
        self.device, self.queue, self.count = device, queue, count
        self.plane = 64 * (-(-count // 64) | 1)  # a power of two would compete for a cache's sets
        self.hashes: Buffer = queue.allocate(4 * ROW_WORDS * self.plane)
        self._vector, self.counters = queue.allocate(4 * count), queue.allocate(8)
        self.inputs = self.hashes.address, self._vector.address, self.plane
