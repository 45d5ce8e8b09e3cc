"""A course of GPU puzzles: `ALL` lists them, and each is an attribute, such as `puzzles.rotate`."""

from gpulab.errors import ArgumentError
from gpulab.puzzles.course import ALL
from gpulab.puzzles.grading import Passed, PuzzleError
from gpulab.puzzles.puzzle import Puzzle

__all__ = ["ALL", "Passed", "Puzzle", "PuzzleError", "named"]

_BY_NAME = {puzzle.name: puzzle for puzzle in ALL}


def named(name: str) -> Puzzle:
    if name not in _BY_NAME:
        raise ArgumentError(f"No puzzle is named {name!r}. There are: {', '.join(_BY_NAME)}.")
    return _BY_NAME[name]


def __getattr__(name: str) -> Puzzle:
    try:
        return named(name)
    except ArgumentError as error:
        raise AttributeError(str(error)) from None


def __dir__() -> list[str]:
    return [*__all__, *_BY_NAME]
