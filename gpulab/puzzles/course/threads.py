"""Puzzles in which each thread works alone, and only has to find its own elements."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from gpulab.errors import BoundsError, RaceError
from gpulab.puzzles.budgets import coalescing, spread_out
from gpulab.puzzles.cases import (
    Array,
    Case,
    around_zero,
    grid_over,
    halves,
    integers,
    line_case,
    unwritten,
)
from gpulab.puzzles.puzzle import puzzle
from gpulab.puzzles.rules import Mistake, Unwritten


def _squares_cases(random: Generator) -> Iterator[Case]:
    for n in (8, 1, 33, 100):
        yield line_case(n, n, x=integers(random, n, -12, 12), out=unwritten(n))


@puzzle(
    idea="A thread for each element",
    task="Store the square of each element of `x` in `out`.",
    launch="one block, with exactly one thread for each element.",
    hints=(
        "Write no loop. All the threads run your function, and only `cuda.threadIdx.x` differs.",
        "Call the thread's index `i`. Then one assignment, to `out[i]`, is all that is left.",
    ),
    make_cases=_squares_cases,
    budget=(spread_out(4),),
    mistakes=(
        Mistake(lambda x, out: x ^ 2, "In Python, ^ is exclusive or. A power is written **."),
        Mistake(lambda x, out: np.arange(x.size) ** 2, "That squares the index i, not x[i]."),
    ),
    causes={RaceError: "every thread writes the same elements. Each should write only its own."},
)
def squares(x: Array, out: Array) -> None:
    out[:] = x**2


def _differences_cases(random: Generator) -> Iterator[Case]:
    for n in (9, 2, 32, 33, 30):
        yield line_case(n, 32, grid=1, x=integers(random, n), out=unwritten(n - 1))


@puzzle(
    idea="A guard for spare threads",
    task="Store the step from each element of `x` to the next. `out` is one shorter than `x`.",
    launch="one block of 32 threads, for 1 to 32 steps.",
    hints=(
        "Some threads have no element. What must be true of `i` for all your indices to exist?",
        "Put the assignment under an `if` that compares the thread's index with `out.size`.",
    ),
    make_cases=_differences_cases,
    budget=(spread_out(4),),
    mistakes=(
        Mistake(lambda x, out: -np.diff(x), "The signs are flipped: take x[i] from the next."),
        Mistake(
            lambda x, out: (x - np.roll(x, 1))[:-1],
            "The values are shifted by one: that is the step from the element before. For thread "
            "0, the index -1 is no error, but counts from the end.",
        ),
    ),
    causes={
        BoundsError: "a thread with no element got past the guard. The last index of out is "
        "out.size - 1, which is x.size - 2.",
        Unwritten: "the guard turns away a thread that has an element.",
    },
)
def differences(x: Array, out: Array) -> None:
    out[:] = x[1:] - x[:-1]


def _scale_and_add_cases(random: Generator) -> Iterator[Case]:
    for n, block in ((6, 32), (1, 32), (31, 32), (33, 32), (128, 64), (1000, 64)):
        a, x, y = np.float32(random.integers(2, 9)), halves(random, n), halves(random, n)
        yield line_case(n, block, a=a, x=x, y=y, out=unwritten(n, np.float32))


@puzzle(
    idea="Many blocks",
    task="Multiply `x` by the number `a`, and add `y`.",
    launch="blocks of 32 or 64 threads, as many as it takes to cover `out`.",
    hints=(
        "`cuda.threadIdx.x` starts from 0 in every block. How many threads come before this block?",
        "`cuda.blockIdx.x` blocks come before it, with `cuda.blockDim.x` threads each. Add the "
        "thread's index to that, and keep the guard: the last block has spare threads.",
    ),
    make_cases=_scale_and_add_cases,
    budget=(spread_out(4),),
    mistakes=(Mistake(lambda a, x, y, out: a * (x + y), "Only x is to be multiplied by a."),),
    causes={
        RaceError: "threads of different blocks work out the same index. cuda.threadIdx.x starts "
        "from 0 in every block, and blocks are not always of one size: use cuda.blockDim.x.",
        BoundsError: "the last block has spare threads, which need a guard.",
        Unwritten: "the index must count the threads of all the blocks before this one.",
    },
)
def scale_and_add(a: float, x: Array, y: Array, out: Array) -> None:
    out[:] = a * x + y


def _rectify_cases(random: Generator) -> Iterator[Case]:
    for n, grid in ((8, 2), (1, 2), (64, 2), (65, 2), (200, 2), (500, 3), (1280, 2)):
        yield line_case(n, 32, grid=grid, x=around_zero(random, n), out=unwritten(n))


@puzzle(
    idea="A grid-stride loop",
    task="Copy `x` to `out`, with 0 in place of every negative element.",
    launch="2 or 3 blocks of 32 threads, however long `x` is.",
    hints=(
        "Each thread needs a loop. When all have done one element, which is the first not done?",
        "Loop over a `range` that starts at `cuda.grid(1)`, stops at `x.size`, and steps by "
        "`cuda.gridsize(1)`. The range is its own guard.",
    ),
    make_cases=_rectify_cases,
    pictured_case=4,
    budget=(
        spread_out(64),
        coalescing(
            0.5,
            "Neighbouring threads are using elements far apart. Instead of a stretch for each "
            "thread, let them take one element each, side by side, and all step on together.",
        ),
    ),
    mistakes=(Mistake(lambda x, out: abs(x), "A negative element becomes 0, not its size."),),
    causes={
        RaceError: "the loop's step is not the number of threads in the whole grid.",
        Unwritten: "a thread must go on to further elements, in steps of the grid's size, and "
        "write each of them, even with a 0.",
    },
)
def rectify(x: Array, out: Array) -> None:
    out[:] = np.maximum(x, 0)


def _times_table_cases(random: Generator) -> Iterator[Case]:
    for rows, columns in ((5, 5), (1, 1), (3, 7), (9, 7), (8, 17), (30, 50)):
        x, y = integers(random, rows, 2, 12), integers(random, columns, 2, 12)
        arguments = {"x": x, "y": y, "out": unwritten((rows, columns))}
        yield Case(f"a table of {rows} × {columns}", *grid_over(rows, columns, 8), arguments)


SWAPPED_AXES = "cuda.grid(2) gives the column first, but an array takes the row first."


@puzzle(
    idea="A grid in two dimensions",
    task="Fill in a times table, with a row for each element of `x` and a column for each of `y`.",
    launch="blocks of (8, 8) threads that cover `out`. The grid's first axis runs across the "
    "columns, and its second down the rows.",
    hints=(
        "`cuda.grid(2)` gives two numbers: across, then down. Which of them is the row?",
        "Unpack `column, row = cuda.grid(2)`, and guard both: `out.shape` is (rows, columns).",
    ),
    make_cases=_times_table_cases,
    budget=(spread_out(4),),
    causes={
        BoundsError: "both axes need a guard: the row against out.shape[0], and the column "
        "against out.shape[1].",
        Unwritten: SWAPPED_AXES,
    },
)
def times_table(x: Array, y: Array, out: Array) -> None:
    out[:] = np.outer(x, y)


PUZZLES = squares, differences, scale_and_add, rectify, times_table
