"""The puzzles in the order of the course, with a module for each chapter."""

from gpulab.puzzles.course import combining, hashes, sharing, threads, tiles
from gpulab.puzzles.puzzle import Puzzle


class Course(tuple[Puzzle, ...]):
    def _repr_markdown_(self) -> str:
        rows = (f"| {n} | `{each.name}` | {each.idea} |" for n, each in enumerate(self, 1))
        return "\n".join(["| | Puzzle | New idea |", "|--:|:--|:--|", *rows])


ALL = Course(
    puzzle for module in (threads, sharing, tiles, combining, hashes) for puzzle in module.PUZZLES
)
