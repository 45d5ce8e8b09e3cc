"""Puzzles on matrices, where the way through memory decides the speed."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from gpulab.errors import BarrierError, BoundsError, RaceError, UninitializedError
from gpulab.puzzles.budgets import WRITE_ONCE, bank_ways, coalescing, per_thread, spread_out
from gpulab.puzzles.cases import MARKER, Array, Case, blocks_for, grid_over, halves, unwritten
from gpulab.puzzles.course.threads import SWAPPED_AXES
from gpulab.puzzles.puzzle import puzzle
from gpulab.puzzles.rules import Mistake, Unwritten

_PRODUCT_SIZES = (4, 4, 4), (1, 1, 1), (3, 7, 5), (8, 16, 8), (9, 17, 7), (7, 3, 18), (20, 40, 30)
_PRODUCT_LAUNCH = "blocks of (8, 8) threads that cover `out`, across its columns and down its rows."


def _product_cases(random: Generator) -> Iterator[Case]:
    for rows, depth, columns in _PRODUCT_SIZES:
        a, b = halves(random, (rows, depth)), halves(random, (depth, columns))
        yield Case(
            f"matrices of {rows} × {depth} and {depth} × {columns}",
            *grid_over(rows, columns, 8),
            {"a": a, "b": b, "out": unwritten((rows, columns), np.float32)},
        )


def _product_over(a: Array, b: Array, part: slice) -> Array:
    product: Array = a[:, part] @ b[part]
    return product


@puzzle(
    idea="A sum in a register",
    task="Multiply two matrices. An element of `out` is a row of `a` times a column of `b`, "
    "added up.",
    launch=_PRODUCT_LAUNCH,
    hints=(
        "Find the thread's element as in `times_table`. What do `a` and `b` have in common, to "
        "loop over?",
        "Start a variable at 0. For `k` in `range(a.shape[1])`, add `a[row, k] * b[k, column]`. "
        "Store it after the loop.",
    ),
    make_cases=_product_cases,
    budget=(WRITE_ONCE, spread_out(100)),
    mistakes=(
        Mistake(
            lambda a, b, out: _product_over(a, b, slice(-1, None)),
            "Only the last product is kept. Add each to a total that starts before the loop.",
        ),
        Mistake(
            lambda a, b, out: _product_over(a, b, slice(len(a))),
            "The loop runs over the rows of a. It must run over its columns, a.shape[1].",
        ),
    ),
    causes={
        BoundsError: "the matrices need not be square. Guard by out.shape, loop over a.shape[1], "
        "and read a[row, k] and b[k, column].",
        Unwritten: SWAPPED_AXES,
    },
)
def matmul(a: Array, b: Array, out: Array) -> None:
    out[:] = a @ b


_ALL_MUST_LOAD = (
    "every thread must load its cell of both tiles, with 0 outside the matrices, and reach both "
    "barriers. That includes threads with no element of out."
)


@puzzle(
    idea="Tiles",
    task="Multiply the matrices again, with an eighth of the reads from global memory.",
    launch=_PRODUCT_LAUNCH,
    hints=(
        "The 8 threads in a row of the block all read the same row of `a`. Let the block fetch an "
        "8 × 8 tile of each matrix, one element to a thread, use them up, and move on.",
        "For `start` in `range(0, a.shape[1], 8)`, thread `(tx, ty)` loads `a[row, start + tx]` "
        "and `b[start + ty, column]` into `[ty, tx]` of the tiles, or 0 if outside. Then a "
        "barrier, 8 products from the tiles, and another barrier.",
    ),
    make_cases=_product_cases,
    pictured_case=3,
    budget=(
        per_thread(
            "global",
            "read",
            16,
            "Threads are fetching elements that their neighbours fetch too. Load a tile of both "
            "matrices into shared memory, one element to a thread, and multiply from there.",
        ),
        WRITE_ONCE,
    ),
    mistakes=(
        Mistake(
            lambda a, b, out: _product_over(a, b, slice(len(b) // 8 * 8)),
            "The last, partial tile is left out. Round the number of tiles up.",
        ),
        Mistake(
            lambda a, b, out: _product_over(a, b, slice(8)),
            "Only the first tile is in the sum. Loop over the tiles along a.shape[1].",
        ),
        Mistake(
            lambda a, b, out: _product_over(a, b, slice((len(b) - 1) // 8 * 8, None)),
            "Only the last tile is in the sum. Set the total to 0 once, before the first tile.",
        ),
    ),
    causes={
        RaceError: "a tile needs two barriers: one before it is used, and one before it is "
        "replaced.",
        UninitializedError: _ALL_MUST_LOAD,
        BarrierError: _ALL_MUST_LOAD,
        BoundsError: "tiles hang over the edges. Guard each load by the shape of its own matrix.",
        Unwritten: SWAPPED_AXES,
    },
)
def tiled_matmul(a: Array, b: Array, out: Array) -> None:
    out[:] = a @ b


def _transpose_cases(random: Generator) -> Iterator[Case]:
    # The last has rows of whole sectors, so that full coalescing is possible.
    for rows, columns in ((6, 6), (1, 1), (5, 12), (64, 64), (31, 33), (65, 7), (72, 104)):
        a = (random.permutation(rows * columns) + 0.5).astype(np.float32).reshape(rows, columns)
        arguments = {"a": a, "out": unwritten((columns, rows), np.float32)}
        yield Case(f"a matrix of {rows} × {columns}", *grid_over(rows, columns, 32), arguments)


def _tiles_turned_in_place(a: Array, out: Array) -> Array:
    tiles = blocks_for(max(a.shape), 32)
    padded = np.pad(a, [(0, 32 * tiles - side) for side in a.shape], constant_values=MARKER)
    turned = padded.reshape(tiles, 32, tiles, 32).swapaxes(1, 3).reshape(padded.shape)
    return turned[: out.shape[0], : out.shape[1]]


@puzzle(
    idea="Coalescing and banks",
    task="Transpose `a`, so that each warp reads along a row of `a` and writes along a row of "
    "`out`.",
    launch="blocks of (32, 32) threads that cover `a`, across its columns and down its rows.",
    hints=(
        "A thread need not write the element that it read. Load the block's tile into shared "
        "memory by rows, and take it out by columns.",
        "With the tile's corner at `a[top, left]`, load `a[top + ty, left + tx]` into "
        "`tile[ty, tx]`. After a barrier, store `tile[tx, ty]` in `out[left + ty, top + tx]`. "
        "Each step has its own guard. Then think about the tile's width.",
    ),
    make_cases=_transpose_cases,
    pictured_case=2,
    budget=(
        spread_out(4),
        coalescing(
            0.9,
            "On that line a warp goes down a column. In global memory, cuda.threadIdx.x should "
            "always be in the last index: do the turning in a shared tile.",
        ),
        bank_ways(
            1,
            "In a tile 32 wide, a whole column lies in one of the 32 banks. What width would put "
            "each row one bank further on?",
        ),
    ),
    mistakes=(
        Mistake(
            _tiles_turned_in_place,
            "Each tile is turned, but stays where it was. The tile at a[top, left] goes to "
            "out[left, top].",
        ),
    ),
    causes={
        UninitializedError: "the store needs a guard of its own, by the shape of out, and a "
        "barrier before it.",
        BoundsError: "a and out have different shapes, so the load and the store need different "
        "guards. The tile at a[top, left] goes to out[left, top].",
        Unwritten: "a thread with nothing to load may still have something to store, and the tile "
        "at a[top, left] goes to out[left, top].",
    },
)
def transpose(a: Array, out: Array) -> None:
    out[:] = a.T


PUZZLES = matmul, tiled_matmul, transpose
