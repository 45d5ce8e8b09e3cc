"""Puzzles in which many threads make one result, through shuffles and atomics."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from gpulab.errors import BarrierError, BoundsError, RaceError, UninitializedError
from gpulab.puzzles.budgets import per_block, per_thread, spread_out
from gpulab.puzzles.cases import (
    MARKER,
    Array,
    Case,
    Run,
    around_zero,
    blocks_for,
    counted,
    integers,
    line_case,
    pieces,
    unwritten,
)
from gpulab.puzzles.puzzle import puzzle
from gpulab.puzzles.rules import Mistake, Unwritten

_USE_SHUFFLES = "Pass the values from lane to lane with cuda.shfl_down_sync instead."


def _warp_minima_cases(random: Generator) -> Iterator[Case]:
    for n in (10, 1, 31, 32, 33, 64, 65, 1000):
        yield line_case(n, 64, x=integers(random, n, 1, 999), out=unwritten(blocks_for(n, 32)))


@puzzle(
    idea="Warp shuffles",
    task="Let each warp find the smallest of its 32 elements of `x`, with no shared memory and "
    "no atomics.",
    launch="blocks of 64 threads, which is two warps, that cover `x`.",
    hints=(
        "It is the tree of `block_sums`, with a variable in place of each shared cell. A lane "
        "past the end of `x` must still take part. With what value?",
        "Give spare lanes a copy of the last element. For `distance` = 16, 8, 4, 2, 1, keep the "
        "`min` of `least` and `cuda.shfl_down_sync(0xFFFFFFFF, least, distance)`. Lane 0 then "
        "stores it in `out[i // 32]`, if its warp has any element.",
    ),
    make_cases=_warp_minima_cases,
    pictured_case=5,
    budget=(
        spread_out(2),
        per_thread("shared", "read", 0, _USE_SHUFFLES),
        per_block(None, "atomic", 0, _USE_SHUFFLES),
    ),
    mistakes=(
        Mistake(
            lambda x, out: [piece.min() * (piece.size == 32) for piece in pieces(x, 32)],
            "Lanes past the end of x spoil the result. All 32 must take part in every shuffle, "
            "the spare ones with a value that cannot win. For a minimum that is not 0.",
        ),
        Mistake(
            lambda x, out: [piece[::2].min() for piece in pieces(x, 32)],
            "Only the even lanes count: the shuffle at distance 1 is missing.",
        ),
        Mistake(
            lambda x, out: [piece[:16].min() for piece in pieces(x, 32)],
            "Only lanes 0 to 15 count: the shuffle at distance 16 is missing.",
        ),
        Mistake(
            lambda x, out: x[::32],
            "Lane 0 only ever sees its own value. It receives from higher lanes by shuffling "
            "down, not up.",
        ),
    ),
    causes={
        BarrierError: "all 32 lanes must shuffle, even those past the end of x.",
        BoundsError: "the last block's second warp may have no element of x, and so none of out.",
        RaceError: "only lane 0 of each warp should write, and each warp to its own element.",
        Unwritten: "a block has two warps, and lane 0 of each must write.",
    },
)
def warp_minima(x: Array, out: Array) -> None:
    for warp in range(out.size):
        out[warp] = x[32 * warp : 32 * (warp + 1)].min()


def _histogram_cases(random: Generator) -> Iterator[Case]:
    def case(x: Array) -> Case:
        return line_case(x.size, 128, x=x, counts=np.zeros(16, np.int32))

    for n in (12, 1, 127, 129):
        yield case(integers(random, n, 0, 15))
    yield case(np.full(300, 15, np.int32))
    yield case(integers(random, 2000, 0, 15))


_HISTOGRAM_LAUNCH = "blocks of 128 threads that cover `x`."
_SUMS_NOT_COUNTS = Mistake(
    lambda x, counts: np.bincount(x, x, 16), "The bins hold sums of the values. Add 1 for each."
)


@puzzle(
    idea="An atomic",
    task="Count how often each of the values 0 to 15 occurs in `x`. `counts` starts at zero.",
    launch=_HISTOGRAM_LAUNCH,
    hints=(
        "Two threads may hold the same value, and `+=` is a read and then a write.",
        "`cuda.atomic.add(array, index, amount)` does both in one step. The index is the "
        "thread's element of `x`.",
    ),
    make_cases=_histogram_cases,
    outputs=("counts",),
    budget=(spread_out(20),),
    mistakes=(_SUMS_NOT_COUNTS,),
    causes={BoundsError: "spare threads need a guard, and the bin is x[i], not i."},
)
def histogram(x: Array, counts: Array) -> None:
    counts += np.bincount(x, minlength=16)


@puzzle(
    idea="Atomics in shared memory",
    task="Make the same histogram, but let each block touch each element of `counts` only once.",
    launch=_HISTOGRAM_LAUNCH,
    hints=(
        "Give each block a histogram of its own. What is in a shared array before you write to it?",
        "Three steps, with barriers between: 16 threads zero the shared bins; all count into them "
        "atomically; 16 threads add one bin each to `counts`, atomically too.",
    ),
    make_cases=_histogram_cases,
    outputs=("counts",),
    budget=(
        per_block(
            "global",
            "atomic",
            16,
            "Threads of all blocks are queueing for the same 16 cells. Count in shared memory "
            "first, then add each bin to counts once.",
        ),
        spread_out(4),
        per_thread("shared", "read", 32, "Let each thread count its own element, with an atomic."),
    ),
    mistakes=(
        _SUMS_NOT_COUNTS,
        Mistake(
            lambda x, counts: np.full(16, blocks_for(x.size, 128)),
            "Each block adds 1 to every bin. It should add its own count for that bin.",
        ),
    ),
    causes={
        UninitializedError: "the shared bins must be set to 0 first, with a barrier after that.",
        RaceError: "zeroing, counting and handing in need barriers between them, and the last two "
        "need atomics.",
    },
)
def shared_histogram(x: Array, counts: Array) -> None:
    counts += np.bincount(x, minlength=16)


def _compact_cases(random: Generator) -> Iterator[Case]:
    inputs = [around_zero(random, n) for n in (10, 1, 63, 65)]
    inputs += [integers(random, 100, -9, 0), integers(random, 128), integers(random, 1000, -9, 9)]
    for x in inputs:
        yield line_case(x.size, 64, x=x, out=unwritten(x.size), count=np.zeros(1, np.int32))


def _compare_in_any_order(run: Run) -> str | None:
    count, wanted = int(run.got["count"][0]), int(run.expected["count"][0])
    if count != wanted:
        text = f"count[0] is {count}, but x has {counted(wanted, 'positive element')}."
        return text + " Zero is not positive." * (count == int(np.sum(run.got["x"] >= 0)))
    got, expected = (Counter(each["out"][:count].tolist()) for each in (run.got, run.expected))
    if MARKER in got:
        gap = run.got["out"].tolist().index(MARKER)
        return (
            f"out[{gap}] was never written, but the kept elements must fill out[:{count}]. "
            "A thread's place is the value that cuda.atomic.add returns: the count before it."
        )
    for value in expected - got:
        return (
            f"The value {value} is in out[:{count}] {counted(got[value], 'time')}, but in x "
            f"{counted(expected[value], 'time')}."
        )
    return None


@puzzle(
    idea="An atomic's result",
    task="Pack the positive elements of `x` at the front of `out`, **in any order**, and leave "
    "their number in `count[0]`, which starts at zero.",
    launch="blocks of 64 threads that cover `x`.",
    hints=(
        "A thread with an element to keep needs a place that no other thread gets, like a ticket "
        "from a machine in a shop.",
        "`cuda.atomic.add(count, 0, 1)` returns what `count[0]` was before. Use it as the index.",
    ),
    make_cases=_compact_cases,
    outputs=("out", "count"),
    compare=_compare_in_any_order,
    budget=(spread_out(4),),
    causes={
        RaceError: "count[0] may change again at any moment. Do not read it: use the value that "
        "cuda.atomic.add returns."
    },
)
def compact(x: Array, out: Array, count: Array) -> None:
    kept = x[x > 0]
    out[: kept.size] = kept
    count[0] = kept.size


PUZZLES = warp_minima, histogram, shared_histogram, compact
