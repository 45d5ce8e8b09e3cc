"""One launch of a puzzle, the arrays that go into it, and what came of it."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

from gpulab.kernels.checking.report import CheckReport

# Fills the outputs. No answer is near it, and float32 holds it exactly with an answer added.
MARKER = -999_999

Array = NDArray[Any]
Arguments = dict[str, Any]
Shape = int | tuple[int, int]


@dataclass(frozen=True)
class Case:
    about: str
    grid: Shape
    block: Shape
    arguments: Arguments

    def fresh_arguments(self) -> Arguments:
        return copy.deepcopy(self.arguments)

    def __str__(self) -> str:
        return f"{self.about}, launched as [{self.grid}, {self.block}]"


@dataclass(frozen=True)
class Run:
    """A case's arguments after the kernel (`got`) and after the specification (`expected`)."""

    case: Case
    got: Arguments
    expected: Arguments
    report: CheckReport


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def blocks_for(length: int, block: int) -> int:
    return -(-length // block)


def line_case(length: int, block: int, *, grid: int | None = None, **arguments: Any) -> Case:
    """By default the grid has a thread for each element."""
    return Case(counted(length, "element"), grid or blocks_for(length, block), block, arguments)


def grid_over(rows: int, columns: int, side: int) -> tuple[Shape, Shape]:
    """The grid and the square block that give a thread to each element of a matrix."""
    return (blocks_for(columns, side), blocks_for(rows, side)), (side, side)


def unwritten(shape: Shape, dtype: DTypeLike = np.int32) -> Array:
    return np.full(shape, MARKER, dtype)


def integers(random: Generator, shape: Shape, low: int = 1, high: int = 99) -> Array:
    return random.integers(low, high, shape, np.int32, endpoint=True)


def around_zero(random: Generator, length: int) -> Array:
    """Even a short one has negative, zero and positive elements."""
    values = np.array([3, -2, 0, 7, -5, 4, -8, 1, 9, -1, 6], np.int32)
    return random.permutation(np.resize(values, length))


def halves(random: Generator, shape: Shape) -> Array:
    """Floats whose sums and products are exact, so that the order of adding cannot matter."""
    return (integers(random, shape, -5, 4) + 0.5).astype(np.float32)


def pieces(values: Array, length: int) -> list[Array]:
    return [values[start : start + length] for start in range(0, values.size, length)]
