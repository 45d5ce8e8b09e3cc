"""Places in a user's source."""

import ast
import inspect
import linecache
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType

import numba


def is_numbas(file: str) -> bool:
    """numba-cuda's folder lies beside Numba's, and its name begins alike."""
    return os.path.abspath(file).startswith(os.path.dirname(numba.__file__))


@dataclass(frozen=True)
class Site:
    """A statement of the user's. `name` is the array that it indexes or makes, or what it calls."""

    file: str
    line: int
    function: str
    branch: range | None  # the lines of the branch around it, if that ends with `return`
    name: str = ""
    text_of_its_own: str = ""  # an exception's message, or the format for `print`
    kinds: str = ""  # for each index or printed item: i, u, f or b
    axes: tuple[int, ...] = ()  # that the integer indices are for
    is_for_all: bool = False  # only a `return` in the kernel excuses a thread from a barrier here
    shape: tuple[int, ...] = ()  # of a shared array that it makes

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        is_cell = "ipykernel" in self.file or self.file.startswith("<")
        file = "" if is_cell else Path(self.file).name
        place = f"{self.function} ({file})" if self.function and file else self.function or file
        return (
            f"line {self.line}"
            + f" of {place}" * bool(place)
            + (f": {self.text}" if self.text else "")
        )


@dataclass(frozen=True)
class Returns:
    """A function's `return` statements, other than a last one. Bytecode does not tell them."""

    lines: set[int]
    branches: list[range]  # that end with one, inner ones first

    @classmethod
    def of(cls, function: FunctionType) -> "Returns | None":
        try:
            lines, start = inspect.getsourcelines(function)
            tree = ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), start - 1)
        except (OSError, SyntaxError):
            return None
        nodes, last = [*ast.walk(tree)], getattr(tree.body[0], "body", [None])[-1]
        early = {node.lineno for node in nodes if isinstance(node, ast.Return) and node is not last}
        arms = [
            arm for node in nodes if isinstance(node, ast.If) for arm in (node.body, node.orelse)
        ]
        ends = [arm for arm in arms if arm and isinstance(arm[-1], ast.Return)]
        return cls(
            early, sorted((range(arm[0].lineno, arm[-1].lineno + 1) for arm in ends), key=len)
        )
