"""Puzzles in which the threads of a block work together, through barriers and shared memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from gpulab.errors import BoundsError, RaceError, UninitializedError
from gpulab.puzzles.budgets import WRITE_ONCE, per_block, per_thread, spread_out
from gpulab.puzzles.cases import Array, Case, blocks_for, integers, line_case, pieces, unwritten
from gpulab.puzzles.puzzle import puzzle
from gpulab.puzzles.rules import Mistake, Unwritten

_LOAD_ONCE = "Let each thread copy its element to shared memory, and work from there."
_NO_QUEUE = "Atomics on one cell take turns, so that is a loop in disguise."


def _rotate_cases(random: Generator) -> Iterator[Case]:
    for n in (8, 1, 2, 33, 63, 64):
        yield line_case(n, 64, x=random.permutation(n).astype(np.int32) + 10)


@puzzle(
    idea="A barrier",
    task="Move every element of `x` one place to the left, and the first to the end. There is no "
    "second array.",
    launch="one block of 64 threads, for up to 64 elements.",
    hints=(
        "Your thread overwrites an element that its neighbour needs. What must everyone have done "
        "before anyone writes?",
        "Read `x[(i + 1) % x.size]` into a variable, call `cuda.syncthreads()`, then write `x[i]`. "
        "Guard the read and the write, and leave the barrier outside the guards.",
    ),
    make_cases=_rotate_cases,
    outputs=("x",),
    budget=(spread_out(4),),
    mistakes=(
        Mistake(lambda x: np.roll(x, 1), "The elements moved to the right, not to the left."),
        Mistake(lambda x: np.append(x[1:], x[-1]), "The first element must go round to the end."),
    ),
    causes={BoundsError: "spare threads need a guard, and the last element's neighbour is x[0]."},
)
def rotate(x: Array) -> None:
    x[:] = np.roll(x, -1)


def _ranks_cases(random: Generator) -> Iterator[Case]:
    for n in (8, 1, 33, 63, 64):
        yield line_case(n, 64, x=integers(random, n, -n, n), out=unwritten(n))


@puzzle(
    idea="Shared memory",
    task="For each element of `x`, count the elements that are smaller.",
    launch="one block of 64 threads, for up to 64 elements.",
    hints=(
        "Every thread needs all of `x`, but may fetch only its own element. Where can it leave "
        "that for the others?",
        "Make `cuda.shared.array(64, np.int32)`. Each thread copies one element into it. After a "
        "barrier, each loops over the first `x.size` cells and counts.",
    ),
    make_cases=_ranks_cases,
    budget=(
        WRITE_ONCE,
        per_thread("global", "read", 3, _LOAD_ONCE),
    ),
    mistakes=(
        Mistake(
            lambda x, out: (x <= x[:, None]).sum(axis=1),
            "Equal elements are counted too, and so is the element itself. Use <.",
        ),
        Mistake(lambda x, out: (x > x[:, None]).sum(axis=1), "That counts the larger elements."),
        Mistake(
            lambda x, out: (np.pad(x, (0, 64 - x.size)) < x[:, None]).sum(axis=1),
            "The zeros that spare threads stored are counted too. Stop the loop at x.size.",
        ),
    ),
    causes={UninitializedError: "the loop runs past x.size, or the barrier before it is missing."},
)
def ranks(x: Array, out: Array) -> None:
    for i in range(x.size):
        out[i] = np.sum(x < x[i])


def _window_sums_cases(random: Generator) -> Iterator[Case]:
    for n in (10, 1, 31, 32, 33, 66, 100, 1000):
        yield line_case(n, 32, x=integers(random, n, 1, 9), out=unwritten(n))


def _sums_of_seven(x: Array, before: Any = "constant", after: Any = "constant") -> Array:
    """`before` and `after` say what lies beyond the ends, as modes of `np.pad`."""
    padded = np.pad(np.pad(x, (3, 0), before), (0, 3), after)
    return np.convolve(padded, np.ones(7, int), "valid")


@puzzle(
    idea="A stencil with a halo",
    task="Add up each element of `x` and the three on either side of it. Beyond the ends, count 0.",
    launch="blocks of 32 threads that cover `x`.",
    hints=(
        "A block's 32 sums need 38 elements, so a few threads must load a second one. Work out "
        "which element of `x` the first cell of the shared array stands for.",
        "Let `tile[k]` be `x[first + k]`, where `first` is 3 before the block's own elements, or 0 "
        "if that is outside `x`. Thread `t` fills `k` in `range(t, 38, 32)`. After a barrier, its "
        "window is `tile[t]` to `tile[t + 6]`.",
    ),
    make_cases=_window_sums_cases,
    pictured_case=6,
    budget=(
        WRITE_ONCE,
        per_block("global", "read", 80, f"A block needs only 38 elements. {_LOAD_ONCE}"),
        spread_out(10),
    ),
    mistakes=(
        Mistake(
            lambda x, out: np.concatenate([_sums_of_seven(piece) for piece in pieces(x, 32)]),
            "The sums stop at the edges of each block. The halo must hold the neighbouring "
            "blocks' elements, and 0 only beyond the ends of x.",
        ),
        Mistake(
            lambda x, out: _sums_of_seven(x, "edge", "edge"),
            "Beyond the ends of x, count 0 instead of repeating the end.",
        ),
        Mistake(
            lambda x, out: _sums_of_seven(x, "wrap"),
            "The first sums include the end of x. A negative index is no error, but counts from "
            "the end, so guard against it.",
        ),
        Mistake(
            lambda x, out: _sums_of_seven(x) - np.pad(x, (0, 3))[3:],
            "The window lacks its last element. A range stops before its end.",
        ),
    ),
    causes={
        UninitializedError: "the halo, or the cells past the end of x, were not filled with 0, or "
        "the barrier is missing.",
        BoundsError: "the halo reaches past both ends of x, and the shared array needs 38 cells.",
    },
)
def window_sums(x: Array, out: Array) -> None:
    for i in range(x.size):
        out[i] = x[max(i - 3, 0) : i + 4].sum()


def _block_sums_cases(random: Generator) -> Iterator[Case]:
    for n in (10, 1, 127, 128, 129, 1000):
        yield line_case(n, 128, x=integers(random, n), out=unwritten(blocks_for(n, 128)))


@puzzle(
    idea="A reduction",
    task="Let each block add up its 128 elements of `x`, and store the sum in its element of "
    "`out`. The last block may have fewer.",
    launch="blocks of 128 threads that cover `x`.",
    hints=(
        "64 threads can turn 128 numbers into 64 with the same sum, in one step. And then?",
        "Load a shared array, with 0 past the end of `x`. For `half` = 64, 32, … 1: a barrier, "
        "then each thread `t < half` adds cell `t + half` to cell `t`. Thread 0 stores cell 0.",
    ),
    make_cases=_block_sums_cases,
    pictured_case=3,
    budget=(
        per_thread("global", "read", 4, _LOAD_ONCE),
        per_thread(
            "shared",
            "read",
            32,
            "One thread adds while the rest wait. Add in pairs, and halve the number of sums in "
            "each round.",
        ),
        per_block(None, "atomic", 4, f"{_NO_QUEUE} Add in pairs."),
    ),
    mistakes=(
        Mistake(
            lambda x, out: [piece[::2].sum() for piece in pieces(x, 128)],
            "Only the even elements are in the sum: the last round, at distance 1, is missing.",
        ),
        Mistake(
            lambda x, out: [piece[:64].sum() for piece in pieces(x, 128)],
            "Only a block's first 64 elements are in its sum: the round at distance 64 is missing.",
        ),
    ),
    causes={
        UninitializedError: "threads past the end of x must store 0, and a barrier must follow.",
        RaceError: "every round needs a barrier, and only one thread of a block may write to out.",
        Unwritten: "each block stores its sum at its own index, cuda.blockIdx.x.",
    },
)
def block_sums(x: Array, out: Array) -> None:
    for block in range(out.size):
        out[block] = x[128 * block : 128 * (block + 1)].sum()


def _running_totals_cases(random: Generator) -> Iterator[Case]:
    for n in (8, 1, 33, 129, 255, 256):
        yield line_case(n, 256, x=integers(random, n, 1, 9), out=unwritten(n))


@puzzle(
    idea="A scan",
    task="Store in `out[i]` the sum of all elements of `x` up to and including `x[i]`.",
    launch="one block of 256 threads, for up to 256 elements.",
    hints=(
        "Suppose that every cell holds the sum of the 4 elements that end there. Which one cell "
        "must a thread add to its own to have the sum of 8?",
        "For `reach` = 1, 2, 4, … 128, each thread `t >= reach` adds cell `t - reach` to cell `t`. "
        "A cell is both read and written in a round, so as in `rotate`: read, barrier, write, and "
        "another barrier.",
    ),
    make_cases=_running_totals_cases,
    budget=(
        per_thread("global", "read", 4, _LOAD_ONCE),
        per_thread(
            "shared",
            "read",
            64,
            "A thread is adding elements one at a time. Build on the sums that other threads "
            "have made, so that each round doubles the number of elements covered.",
        ),
        per_thread("shared", "atomic", 16, _NO_QUEUE),
    ),
    mistakes=(
        Mistake(
            lambda x, out: np.cumsum(x) - x,
            "That is the exclusive scan, which leaves out x[i] itself. This one is inclusive.",
        ),
        Mistake(
            lambda x, out: np.convolve(x, np.ones(128, int))[: x.size],
            "Each sum reaches back only 128 elements: one more round is needed.",
        ),
    ),
    causes={
        RaceError: "a round needs two barriers: one after its reads, and one after its writes.",
        UninitializedError: "a thread with t < reach has nothing to add. A negative index is no "
        "error, but counts from the end.",
    },
)
def running_totals(x: Array, out: Array) -> None:
    out[:] = np.cumsum(x)


PUZZLES = rotate, ranks, window_sums, block_sums, running_totals
