"""A puzzle as the learner meets it: its card, its grader, its hints and its solution."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpulab.errors import ArgumentError
from gpulab.puzzles import grading, solutions
from gpulab.puzzles.rules import Rules


@dataclass(frozen=True, repr=False)
class Text:
    """Markdown, which a notebook renders and a terminal prints."""

    markdown: str

    def __repr__(self) -> str:
        return self.markdown

    def _repr_markdown_(self) -> str:
        return self.markdown


@dataclass(frozen=True, repr=False, eq=False)
class Puzzle:
    """Show it for its task, and give your kernel to `grade`."""

    idea: str
    task: str
    launch: str
    _hints: tuple[str, str]
    _rules: Rules

    @property
    def name(self) -> str:
        return self._rules.name

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self._rules.parameters)

    def grade(self, kernel: Callable[..., Any]) -> grading.Passed:
        """Try a function, a `@cuda.jit` kernel or a `gpulab.Kernel`. Raises `PuzzleError`."""
        return grading.grade(self._rules, kernel)

    def hint(self, level: int = 1) -> Text:
        """A nudge, or at level 2 the outline of an answer."""
        if level not in (1, 2):
            raise ArgumentError(f"There is no hint {level!r}. Ask for hint() or hint(2).")
        hint, more = (self._hints[0], "hint(2)") if level == 1 else (self._hints[1], "solution()")
        return Text(f"**Hint {level}.** {hint}\n\nStill stuck? `puzzles.{self.name}.{more}`")

    def solution(self) -> Text:
        """One right answer, as source that can be pasted into a cell."""
        return Text(self._code(getattr(solutions, self.name)))

    def _code(self, function: Callable[..., None]) -> str:
        """Without the decorator and the annotations, which a learner has no use for."""
        body = re.split(r"\)(?: -> None)?:\n", inspect.getsource(function), maxsplit=1)[1]
        return f"```python\ndef {self._rules.signature}:\n{body}```"

    def __repr__(self) -> str:
        return f"<Puzzle {self.name}: {self.idea}>"

    def __str__(self) -> str:
        rules, last = self._rules, self._rules.cases()[-1]
        types = ", ".join(f"`{name}` {_type_of(last.arguments[name])}" for name in self.parameters)
        limits = "".join(f"    - {limit.label}: {limit.allowed}\n" for limit in rules.budget)
        return (
            f"**{self.name}.** {self.task} In NumPy:\n\n{self._code(rules.specification)}\n\n"
            f"- **Arguments:** {types}.\n"
            f"- **Launch:** {self.launch}\n"
            f"- **Budget**, with {last.about}:\n{limits}\n"
            f"Stuck? Run `puzzles.{self.name}.hint()` in a new cell."
        )

    def _repr_markdown_(self) -> str:
        return str(self)


def _type_of(value: Any) -> str:
    array = np.asarray(value)
    return f"{array.dtype}[{', '.join(':' * array.ndim)}]" if array.ndim else str(array.dtype)


def puzzle(
    *, idea: str, task: str, launch: str, hints: tuple[str, str], **rules: Any
) -> Callable[[Callable[..., None]], Puzzle]:
    """Makes a puzzle of its specification. The other keywords are the fields of `Rules`."""
    return lambda function: Puzzle(
        idea, task, launch, hints, Rules(specification=function, **rules)
    )
