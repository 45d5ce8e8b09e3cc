"""Runs an answer on a puzzle's cases under the checker, then holds it to the budget."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from gpulab.errors import CompileError, GpuLabError, KernelError
from gpulab.kernels.checking.report import CheckReport
from gpulab.kernels.kernel import Kernel, kernel
from gpulab.puzzles import diagnosis
from gpulab.puzzles.cases import Case, Run
from gpulab.puzzles.rules import Rules

_GREEN = "var(--jp-success-color1,green)"


class PuzzleError(GpuLabError):
    """An answer does not solve its puzzle. If the checker stopped it, that is the `__cause__`."""


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    shown: str
    allowed: str


@dataclass(frozen=True, repr=False)
class Passed:
    """`figures` are from the last of the `cases`, and `report` is the checker's on `pictured`."""

    puzzle: str
    cases: tuple[str, ...]
    figures: tuple[Figure, ...]
    pictured: str
    report: CheckReport

    def _verdict(self) -> str:
        return f"{self.puzzle} is solved: right in all {len(self.cases)} cases, and within budget."

    def __repr__(self) -> str:
        return f"<Passed {self.puzzle}: {len(self.cases)} cases>"

    def __str__(self) -> str:
        lines = [f"  {each.label}: {each.shown} (budget: {each.allowed})" for each in self.figures]
        return "\n".join([self._verdict(), *lines])

    def _repr_html_(self) -> str:
        def row(tag: str, *cells: str) -> str:
            html = (f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(html)}</tr>"

        rows = [row("th", f"With {self.cases[-1]}", "Yours", "Budget")]
        rows += [row("td", each.label, each.shown, each.allowed) for each in self.figures]
        return (
            f'<p><b style="color:{_GREEN}">✓ {escape(self._verdict())}</b></p>'
            f'<table style="margin-left:0">{"".join(rows)}</table>'
            f"<p>Which thread touched what, with {escape(self.pictured)}:</p>"
            f"{self.report.picture()}"
        )


def grade(rules: Rules, answer: Callable[..., Any]) -> Passed:
    compiled, cases = kernel(answer), rules.cases()
    _check_parameters(rules, compiled)
    runs, fault = _run_until_fault(rules, compiled, cases)
    if runs and not fault and not any(run.report.accesses for run in runs):
        raise PuzzleError(
            f"{rules.name} is not attempted yet: it reads and writes nothing.\n"
            f"Fill it in, and run the cell again. For a nudge: puzzles.{rules.name}.hint()"
        )

    def failure(at: int, *paragraphs: str) -> PuzzleError:
        heading = f"{rules.name} fails case {at + 1} of {len(cases)}: {cases[at]}."
        return PuzzleError("\n\n".join([heading, *paragraphs]))

    for at, run in enumerate(runs):
        if wrong := diagnosis.what_is_wrong(rules, run):
            explained = "\n".join([wrong, *diagnosis.why(rules, run, runs)])
            raise failure(at, explained, *diagnosis.listing(rules, run))
    if fault:
        raise failure(len(runs), str(fault), *rules.usual_cause(type(fault))) from fault
    figures, pictured = _hold_to_budget(rules, runs[-1]), runs[rules.pictured_case]
    return Passed(rules.name, tuple(map(str, cases)), figures, str(pictured.case), pictured.report)


def _check_parameters(rules: Rules, answer: Kernel) -> None:
    given, wanted = list(inspect.signature(answer).parameters), rules.parameters
    if len(given) != len(wanted):
        problem = f"it needs {len(wanted)}, and has {len(given)}"
    elif given != wanted and set(given) == set(wanted):
        problem = "they are in another order"
    else:
        return
    raise PuzzleError(
        f"The parameters of {answer.__name__}({', '.join(given)}) do not fit: {problem}. "
        f"The grader calls {rules.signature}."
    )


def _run_until_fault(
    rules: Rules, answer: Kernel, cases: Sequence[Case]
) -> tuple[list[Run], KernelError | None]:
    runs: list[Run] = []
    for case in cases:
        got, expected = case.fresh_arguments(), case.fresh_arguments()
        rules.specification(**expected)
        try:
            report = answer.check[case.grid, case.block](*map(got.get, rules.parameters))
        except KernelError as fault:
            return runs, fault
        except CompileError as error:
            raise PuzzleError(str(error)) from error
        runs.append(Run(case, got, expected, report))
    return runs, None


def _hold_to_budget(rules: Rules, run: Run) -> tuple[Figure, ...]:
    figures = []
    for limit in rules.budget:
        value, culprit = limit.read(run.report)
        if not limit.allows(value):
            where = f"\n  above all at line {culprit.line}: {culprit.source}" if culprit else ""
            raise PuzzleError(
                f"{rules.name} gives the right numbers, but misses its budget with {run.case}.\n\n"
                f"{limit.label}: {limit.show(value)}. The budget is {limit.allowed}.{where}\n"
                f"{limit.advice}"
            )
        figures.append(Figure(limit.label, value, limit.show(value), limit.allowed))
    return tuple(figures)
