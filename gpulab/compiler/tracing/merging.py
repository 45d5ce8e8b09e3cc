"""Joins the values that a name has on different paths into one."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np

from gpulab.compiler.maths.complexes import Complex, is_complex, is_number
from gpulab.compiler.maths.reals import Real, as_node, common_kind, kind_of, select
from gpulab.compiler.maths.vectors import LARGEST_VECTOR, vector
from gpulab.compiler.program import Block, Kind, Node, current_program

UNSET: Any = type("Unset", (), {})()  # on a path that never assigns the name; counts as zero


class Opaque:
    """May hold traced numbers out of sight, so it cannot be merged with anything but itself."""

    @property
    def hides(self) -> bool:
        return True


class Unusable(Opaque):
    """What merging opaque values gives. It is an error only if the code goes on to use it."""


@dataclass(eq=False)
class OneOf:
    """Values of different shapes, such as a grey or a colour, each with when it applies."""

    options: list[tuple[Any, Any]]

    @classmethod
    def by_index(cls, index: Real, values: Sequence[Any]) -> Any:
        """`values[index]`, for constants of any type."""
        if not all(kind_of(value) is not None for value in values):
            return cls([(index == at, value) for at, value in enumerate(values)])
        return select(index, values)


class LocalList(list[Any]):
    """A list that the traced code made in block number `born`, and so may change."""

    born = -1


def _shape(value: Any) -> Hashable:
    if is_number(value):
        return "number"
    if isinstance(value, tuple | list):
        return list if isinstance(value, list) else type(value), len(value)
    if isinstance(value, dict):
        return dict, tuple(value)
    if isinstance(value, np.ndarray) and 0 < value.size <= LARGEST_VECTOR and value.ndim:
        return np.ndarray, value.shape
    if isinstance(value, MethodType):
        return MethodType, value.__func__
    return value if isinstance(value, str) else id(value)


def _options(value: Any) -> dict[Hashable, tuple[Any, Any]]:
    if value is UNSET:
        return {}
    options = value.options if isinstance(value, OneOf) else [(True, value)]
    return {_shape(option): (applies, option) for applies, option in options}


def merge(values: Sequence[Any], join: Callable[[list[Any]], Any], always: bool = False) -> Any:
    """One value for `values`, with `join` called on each set of real numbers within them.

    Unless `always`, a value that is the same on every path is kept as it is.
    """
    given = [value for value in values if value is not UNSET]
    if not given:
        return UNSET
    first = given[0]
    same = all(value is first for value in values)
    if same and not always:
        return first
    if any(isinstance(v, slice) or (isinstance(v, Opaque) and v.hides) for v in given):
        return first if same else Unusable()

    def part(take: Callable[[Any], Any]) -> Any:
        return merge([UNSET if value is UNSET else take(value) for value in values], join, always)

    if any(isinstance(value, OneOf) or _shape(value) != _shape(first) for value in given):
        return _merge_shapes([_options(value) for value in values], join, always)
    if any(map(is_complex, given)):
        return Complex(part(_real_part), part(_imaginary_part))
    if is_number(first):
        return join([False if value is UNSET else value for value in values])
    if isinstance(first, dict):
        return {key: part(lambda value, key=key: value[key]) for key in first}  # type: ignore[misc]
    if isinstance(first, MethodType):
        return MethodType(first.__func__, part(lambda method: method.__self__))
    if isinstance(first, np.ndarray) and _shape(first) != id(first):
        return vector(part(lambda array: array.tolist()))
    if not isinstance(first, tuple | list):
        return first
    parts = [part(lambda value, i=i: value[i]) for i in range(len(first))]  # type: ignore[misc]
    if isinstance(first, tuple):
        return tuple.__new__(type(first), parts)
    for value in given:
        if isinstance(value, LocalList):
            value.born = -1  # a change to it would not show in the merged list
    return parts


def _real_part(value: Any) -> Any:
    return value if isinstance(value, Real) else value.real


def _imaginary_part(value: Any) -> Any:
    return value.imag if is_complex(value) else 0.0


def _merge_shapes(
    paths: list[dict[Hashable, tuple[Any, Any]]], join: Callable[[list[Any]], Any], always: bool
) -> OneOf:
    options = []
    for shape in dict.fromkeys(shape for path in paths for shape in path):
        applies, values = zip(*(path.get(shape, (False, UNSET)) for path in paths), strict=True)
        options.append((merge(applies, join, always), merge(values, join, always)))
    return OneOf(options)


def split(value: Any) -> list[tuple[Any, Any, bool]]:
    """For the first `OneOf` in `value` or its tuples: (when, `value` then, is the option None)."""
    if isinstance(value, OneOf):
        return [(applies, option, option is None) for applies, option in value.options]
    for at, part in enumerate(value if isinstance(value, tuple) else ()):
        if options := split(part):
            return [
                (applies, tuple.__new__(type(value), (*value[:at], option, *value[at + 1 :])), none)
                for applies, option, none in options
            ]
    return []


def phi(block: Block, values: Sequence[Any], kind: Kind | None = None) -> Real:
    """A number that is `values[i]` on arriving from `block.sources[i]`."""
    kind = common_kind(*values) if kind is None else kind
    sources = zip(values, block.sources, strict=True)
    return Real(block.add(Node("phi", kind, [as_node(v, kind, source) for v, source in sources])))


def join_paths(ends: Sequence[Block]) -> Callable[[Sequence[Any]], Any]:
    """Go on from all of `ends`. Gives a function that merges one value from each."""
    program = current_program()
    if len(ends) == 1:
        program.resume(ends[0])
        return lambda values: values[0]
    block = program.new_block(*ends)
    return lambda values: merge(values, lambda numbers: phi(block, numbers))
