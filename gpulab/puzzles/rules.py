"""All that the grader knows of a puzzle."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from gpulab.puzzles.budgets import Limit
from gpulab.puzzles.cases import Case, Run


class Unwritten:
    """Stands in `Rules.causes` for elements of the output that no thread wrote."""


@dataclass(frozen=True)
class Mistake:
    """A common misunderstanding. `result` gives the output it leads to, from the arguments."""

    result: Callable[..., Any]
    explanation: str


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The first case is small enough to print, and the budget is measured on the last.

    `specification` has the kernel's parameters, and does its job in NumPy. `causes` gives the
    usual cause, in this puzzle, of each kind of fault. `compare` is for a puzzle with more than
    one right output: it says what is wrong with a run, or gives None.
    """

    specification: Callable[..., None]
    make_cases: Callable[[Generator], Iterable[Case]]
    budget: tuple[Limit, ...]
    outputs: tuple[str, ...] = ("out",)
    mistakes: tuple[Mistake, ...] = ()
    causes: Mapping[type, str] = field(default_factory=dict)
    compare: Callable[[Run], str | None] | None = None
    pictured_case: int = 0

    @property
    def name(self) -> str:
        return self.specification.__name__

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.specification).parameters)

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})"

    def cases(self) -> list[Case]:
        """The same on every call, so that a learner can fix the failure that they were shown."""
        return list(self.make_cases(np.random.default_rng(list(self.name.encode()))))

    def usual_cause(self, fault: type) -> list[str]:
        return [f"The usual cause here: {self.causes[fault]}"] if fault in self.causes else []
