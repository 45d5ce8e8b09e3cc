"""The launches that `tune` may try: block shapes, crossed with the user's own parameters."""

import difflib
import inspect
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpulab.analysis.climbing import Point
from gpulab.analysis.coverage import Sizes, dimensions_in
from gpulab.analysis.jobs import Job
from gpulab.backends.contract import Grid
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.kernels.grids import as_written, read_brackets
from gpulab.kernels.kernel import Kernel

MOST_CANDIDATES = 100_000
SIDES = ("block x", "block y", "block z")


@dataclass(frozen=True)
class Candidate:
    block: Sizes
    parameters: dict[str, Any]

    def __str__(self) -> str:
        named = (f"{name}={value!r}" for name, value in self.parameters.items())
        return ", ".join([f"block {as_written(self.block)}", *named])


def _shape(given: Any) -> Sizes:
    return read_brackets((1, given))[0].threads


def _listed(name: str, given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = [given]
    values = [*dict.fromkeys(itertools.islice(given, MOST_CANDIDATES + 1))]
    values = [each.item() if isinstance(each, np.integer) else each for each in values]
    if not values:
        raise ArgumentError(f"{name} has no values to try.")
    return sorted(values) if all(isinstance(each, numbers.Real) for each in values) else values


def _asked_by(*rules: Any) -> set[str]:
    return {name for rule in rules if callable(rule) for name in inspect.signature(rule).parameters}


def _call(name: str, function: Callable[..., Any], known: Mapping[str, Any]) -> Any:
    wanted = inspect.signature(function).parameters
    if odd := [n for n, each in wanted.items() if n not in known and each.default is each.empty]:
        raise ArgumentTypeError(
            f"{name}= asks for {odd[0]}. It can have {', '.join(known) or 'nothing'}."
        )
    given = {each: known[each] for each in wanted if each in known}
    try:
        return function(**given)
    except TypeError as error:
        raise ArgumentTypeError(f"{name}= fails on {given}: {error}.") from error


def with_parameters(
    names: Sequence[str], arguments: Sequence[Any], parameters: Mapping[str, Any]
) -> list[Any]:
    """With the parameters that are the kernel's own in their places. Those may be left out."""
    tuned = [name for name in names if name in parameters]
    if len(arguments) == len(names) - len(tuned):
        rest = iter(arguments)
        return [parameters[name] if name in tuned else next(rest) for name in names]
    filled = list(arguments)
    for at, old in enumerate(arguments[: len(names)]):
        if names[at] in tuned:  # a float32 stays one
            new = parameters[names[at]]
            filled[at] = type(old)(new) if isinstance(old, np.floating) else new
    return filled


class Space:
    """A point has an index for each of a block's sides, and then for each parameter."""

    def __init__(
        self,
        subject: Any,
        arguments: Sequence[Any],
        parameters: Mapping[str, Any],
        block: Any,
        grid: Any,
        shared_bytes: Any,
    ) -> None:
        self._variants, given_grid, self._home = Job.take_apart(subject)
        self._derived = {name: rule for name, rule in parameters.items() if callable(rule)}
        self._values = {n: _listed(n, parameters[n]) for n in parameters if n not in self._derived}
        outside = self._variants.source.outside_names() - {*self._variants.names}
        self._constants = [name for name in parameters if name in outside]
        asked = _asked_by(block, grid, shared_bytes, *self._derived.values())
        self._refuse_unknown(parameters.keys() - asked, [*self._variants.names, *sorted(outside)])
        self._grid, self._shared_bytes = grid, shared_bytes
        self._kernels: dict[tuple[Any, ...], Kernel] = {}
        middles = self._named([(len(values) - 1) // 2 for values in self._values.values()])
        is_whole = len(arguments) == len(self._variants.names)
        self.arguments = (
            arguments if is_whole else with_parameters(self._variants.names, arguments, middles)
        )
        # As it stands, with its own constants.
        self.given = Job(self._variants, self.arguments, given_grid, self._home)
        self._blocks = None if callable(block) else self._block_shapes(block)
        self._block = block
        compiled = {*self._constants} | _asked_by(*map(self._derived.get, self._constants))
        self.axes = self._values | {
            name: sorted({block[axis] for block in self._blocks})
            for axis, name in enumerate(SIDES)
            if self._blocks
        }
        self.candidates = self._candidates()
        self.dear = [False] * 3 + [name in compiled for name in self._values]

    def _named(self, setting: Sequence[int]) -> dict[str, Any]:
        named = {
            name: self._values[name][at] for name, at in zip(self._values, setting, strict=True)
        }
        for name, rule in self._derived.items():
            named[name] = _call(name, rule, named)
        return named

    def _refuse_unknown(self, names: set[str], known: list[str]) -> None:
        for name in sorted(names - {*known}):
            close = difflib.get_close_matches(name.lower(), [each.lower() for each in known], 1)
            hint = [f" Did you mean {each}?" for each in known if [each.lower()] == close]
            raise ArgumentError(
                f"{self._variants.name} has no parameter, and reads no constant, named {name}."
                + "".join(hint[:1])
            )

    def _block_shapes(self, block: Any) -> list[Sizes]:
        if block is None:
            return self.given.block_shapes()
        is_one = isinstance(block, tuple) and len(block) <= 3 and not any(map(np.ndim, block))
        if is_one or not isinstance(block, Iterable):
            return [_shape(block)]
        return [*map(_shape, _listed("block", (tuple(b) if np.ndim(b) else b for b in block)))]

    def _candidates(self) -> dict[Point, Candidate]:
        """The likeliest first."""
        lengths = [len(values) for values in self._values.values()]
        if (count := math.prod(lengths) * len(self._blocks or [0])) > MOST_CANDIDATES:
            raise ArgumentError(f"That is {count:,} candidates; the most is {MOST_CANDIDATES:,}.")
        settings = sorted(
            itertools.product(*map(range, lengths)),
            key=lambda at: sum(abs(a - (n - 1) // 2) for a, n in zip(at, lengths, strict=True)),
        )
        sides = [self.axes.get(name, []) for name in SIDES]
        found = {}
        for setting in settings:
            named = self._named(setting)
            if self._blocks is None:
                found[0, 0, 0, *setting] = Candidate(
                    _shape(_call("block", self._block, named)), named
                )
            for block in self._blocks or ():
                found[*map(list.index, sides, block), *setting] = Candidate(block, named)
        return found

    def kernel(self, candidate: Candidate) -> Kernel:
        constants = {name: candidate.parameters[name] for name in self._constants}
        if (key := tuple(constants.values())) not in self._kernels:
            self._kernels[key] = made = Kernel(self._variants.source.frozen(constants))
            if not constants:
                made._variants = self._variants
        return self._kernels[key]

    def one_for_each_kernel(self) -> list[Point]:
        """The likeliest point of each that must be compiled for itself."""
        firsts: dict[Point, Point] = {}
        for point in self.candidates:
            firsts.setdefault(tuple(itertools.compress(point, self.dear)), point)
        return [*firsts.values()]

    def job(self, candidate: Candidate, grid: Grid | None = None) -> Job:
        filled = with_parameters(self._variants.names, self.arguments, candidate.parameters)
        job = Job(self.kernel(candidate)._variants, filled, grid, self._home)
        if grid:
            return job
        given, block = self.given.grid, candidate.block
        dimensions = dimensions_in(
            self._blocks or [each.block for each in self.candidates.values()]
        )
        known = {
            "block": block[:dimensions] if dimensions > 1 else block[0],
            **candidate.parameters,
        }
        shared = given.shared_bytes if given and self._shared_bytes is None else self._shared_bytes
        shared = _call("shared_bytes", shared, known) if callable(shared) else shared or 0
        blocks: Any
        if self.is_covering:
            if not (blocks := job.covering(block)):
                raise job.unknown_grid()
        elif self._grid is None:
            assert given
            sides = zip(given.blocks, given.threads, block, strict=True)
            blocks = [-(-count * threads // side) for count, threads, side in sides]
        else:
            blocks = _call("grid", self._grid, known) if callable(self._grid) else self._grid
        job.grid = read_brackets((blocks, block, 0, shared))[0]
        return job

    @cached_property
    def is_covering(self) -> bool:
        """Whether grids follow from the arrays. If not, a given launch keeps its threads."""
        given = self.given.grid
        return self._grid is None and (
            not given or self.given.covering(given.threads) == given.blocks
        )
