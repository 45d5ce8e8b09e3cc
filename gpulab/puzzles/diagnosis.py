"""Says what is wrong with a kernel's output, and why if the pattern is clear."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpulab.puzzles.cases import MARKER, Array, Case, Run
from gpulab.puzzles.rules import Rules, Unwritten

MOST_LISTED = 16
EDGE = 4  # elements at each end of a block


def what_is_wrong(rules: Rules, run: Run) -> str | None:
    for name, before in run.case.arguments.items():
        if name not in rules.outputs and not np.array_equal(run.got[name], before):
            at = _first(run.got[name] != before)
            return (
                f"The kernel changed its input: {_element(name, at)} was {_show(before[at])}, and "
                f"is now {_show(run.got[name][at])}. Write only to {' and '.join(rules.outputs)}."
            )
    if rules.compare:
        return rules.compare(run)
    (name,) = rules.outputs
    return _difference(name, run.got[name], run.expected[name])


def why(rules: Rules, failed: Run, runs: Sequence[Run]) -> list[str]:
    """A known mistake must explain all the runs, since one could match by chance."""
    name = rules.outputs[0]
    got, expected = failed.got[name], failed.expected[name]
    if np.array_equal(got, expected):
        return []
    for mistake in rules.mistakes:
        if all(
            np.array_equal(run.got[name], mistake.result(**run.case.fresh_arguments()))
            for run in runs
        ):
            return [mistake.explanation]
    if rules.compare:
        return []
    if np.array_equal(got, expected + MARKER):
        return [
            f"The right values were added to what {name} already held, and it does not start at "
            "zero. Sum in a variable, and assign that."
        ]
    if (got == MARKER).any():
        return _gap(name, got != MARKER, failed.case) + rules.usual_cause(Unwritten)
    return _misplacement(got, expected) or _where_wrong(name, runs)


def listing(rules: Rules, run: Run) -> list[str]:
    """The whole case, if it is short."""
    before = run.case.arguments
    inputs = {name: value for name, value in before.items() if name not in rules.outputs}
    rows = inputs or {f"{name}, before": value for name, value in before.items()}
    for name in rules.outputs:
        rows |= {f"{name}, expected": run.expected[name], f"{name}, yours": run.got[name]}
    if any(np.ndim(value) > 1 or np.size(value) > MOST_LISTED for value in rows.values()):
        return []
    cells = {label: list(map(_show, np.atleast_1d(value))) for label, value in rows.items()}
    width = 2 + max(len(cell) for row in cells.values() for cell in row)
    margin = max(map(len, cells))
    lines = [
        f"  {label:<{margin}}" + "".join(cell.rjust(width) for cell in row)
        for label, row in cells.items()
    ]
    return ["\n".join(lines)]


def _show(value: Any) -> str:
    return "·" if value == MARKER else str(value).removesuffix(".0")


def _first(mask: Array) -> tuple[int, ...]:
    return tuple(np.argwhere(mask)[0].tolist())


def _element(name: str, at: tuple[int, ...]) -> str:
    return f"{name}{list(at)}"


def _difference(name: str, got: Array, expected: Array) -> str | None:
    if not (wrong := got != expected).any():
        return None
    at = _first(wrong)
    found = "was never written" if got[at] == MARKER else f"is {_show(got[at])}"
    text = f"{_element(name, at)} {found}, but should be {_show(expected[at])}."
    if got.size > 1:
        verb = "is" if wrong.sum() == 1 else "are"
        text += f" Of {got.size:,} elements, {wrong.sum():,} {verb} wrong."
    return text


def _gap(name: str, written: Array, case: Case) -> list[str]:
    """Describes the written part, if it is one stretch or rectangle."""
    if not written.any():
        return [f"Nothing was written to {name}."]
    places = np.argwhere(written)
    starts, stops = places.min(axis=0), places.max(axis=0) + 1
    if np.prod(stops - starts) != len(places):
        return []
    if len(places) == 1:
        return [f"Only {_element(name, _first(written))} was written."]
    part = ", ".join(f"{start}:{stop}" for start, stop in zip(starts, stops, strict=True))
    only = f"Only {name}[{part}] was written"
    if starts.any():
        return [f"{only}: the start is missing."]
    if np.array_equal(stops[::-1], np.atleast_1d(case.block)) and np.prod(case.grid) > 1:
        return [f"{only}: the first block's elements, and no others."]
    if len(places) == np.prod(case.grid) * np.prod(case.block):
        return [f"{only}: one element for each thread, but there are more elements than threads."]
    return [f"{only}: the tail is missing."]


def _misplacement(got: Array, expected: Array) -> list[str]:
    """Right values in wrong places. A few equal values could be chance."""
    if np.unique(expected).size < 4:
        return []
    if got.ndim == 2:
        is_transposed = np.array_equal(got, expected.T)
        return ["The result is transposed: rows and columns have changed places."] * is_transposed
    patterns = {
        "shifted by one: each is a place too late": (got[1:], expected[:-1]),
        "shifted by one: each is a place too early": (got[:-1], expected[1:]),
        "in reverse order": (got, expected[::-1]),
    }
    return [f"The values are {how}." for how, pair in patterns.items() if np.array_equal(*pair)]


def _where_wrong(name: str, runs: Sequence[Run]) -> list[str]:
    """Where in their blocks the wrong elements lie, in all the runs with several blocks."""
    blocks, from_edge = set(), set()
    for run in runs:
        if isinstance(size := run.case.block, int) and run.got[name].size > size:
            block, thread = np.divmod(np.flatnonzero(run.got[name] != run.expected[name]), size)
            blocks.update(block.tolist())
            from_edge.update(np.minimum(thread, size - 1 - thread).tolist())
    if len(blocks) > 1 and max(from_edge) < EDGE:
        return ["Only elements near the edges of blocks are wrong."]
    if blocks and 0 not in blocks:
        return ["The first block is right. Is an index within the block used for the whole array?"]
    return []
