"""Iterating over, indexing and searching ranges, tuples and constant arrays in traced code."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gpulab.compiler.maths.complexes import is_number
from gpulab.compiler.maths.primitives import record
from gpulab.compiler.maths.reals import (
    Real,
    as_integer,
    clamp,
    common_kind,
    convert,
    describe,
    kind_of,
    minimum,
    select,
    where,
)
from gpulab.compiler.program import Kind, Node, Untraceable
from gpulab.compiler.tracing.merging import OneOf, Opaque, merge

MOST_ITEMS = 4096  # in a sequence that is written out item by item
LARGEST_TABLE = 2**20  # numbers in a constant that is indexed at run time


def _as_word(value: Any) -> Real | None:
    if not isinstance(value, Real):
        return convert(value, Kind.WORD) if -(2**31) <= value < 2**31 else None
    is_widened = value.node.op == "convert" and value.node.operands[0].kind is Kind.WORD
    return Real(value.node.operands[0]) if is_widened else None


@dataclass(eq=False)
class Limits:
    """An object, so that a loop does not carry them round as it does a tuple's numbers."""

    stop: Any
    step: Any


class Counter(NamedTuple):
    """What is left of a range, in a loop that runs on the device."""

    start: Any
    limits: Limits

    def advance(self) -> tuple[Any, Any, "Counter"]:
        """The next item, whether there is one, and what is left after it."""
        start, stop, step = self.start, self.limits.stop, self.limits.step
        more = where(step > 0, start < stop, start > stop)
        more = more & (step != 0) if isinstance(step, Real) or not step else more
        item = convert(start, Kind.INT) if isinstance(start, Real) else start
        return item, more, self._replace(start=start + step)

    def narrowed(self) -> "Counter":
        """In 32 bits if it cannot leave them: a GPU takes two instructions for 64."""
        start, stop, step = _as_word(self.start), _as_word(self.limits.stop), self.limits.step
        if start is None or stop is None or isinstance(step, Real) or abs(step) != 1:
            return self
        return Counter(start, Limits(stop, step))

    @property
    def fixed(self) -> range | None:
        parts = self.start, self.limits.stop, self.limits.step
        return None if any(isinstance(part, Real) for part in parts) else range(*parts)


@dataclass(eq=False)
class Items(Opaque):
    """What is left of a sequence, in a loop that is written out turn by turn."""

    items: Sequence[Any]
    position: int = 0

    def advance(self) -> tuple[Any, bool, "Items"]:
        more = self.position < len(self.items)
        return (
            self.items[self.position] if more else None,
            more,
            Items(self.items, self.position + 1),
        )


@dataclass(eq=False)
class Range(Opaque):
    """A range whose ends are known only at run time."""

    counter: Counter

    def __iter__(self) -> Any:
        raise Untraceable("a range that depends on the pixel or a control needs a plain for loop.")

    __reversed__ = __len__ = __iter__


def make_range(*limits: Any) -> Range:
    range(*[1] * len(limits))  # Python's own complaint about their number
    limits = tuple(map(as_integer, limits))
    if common_kind(*limits) is Kind.FLOAT:
        raise Untraceable("range() needs integers, and got a float. Use int().")
    start, stop, step = (0, limits[0], 1) if len(limits) == 1 else (*limits, 1)[:3]
    return Range(Counter(+start, Limits(+stop, +step)))


def items_of(iterable: Any) -> tuple[Any, ...]:
    if not isinstance(iterable, Iterable):
        raise Untraceable(f"a tuple is needed here, not {describe(iterable)}.")
    items = tuple(islice(iterable, MOST_ITEMS + 1))
    if len(items) > MOST_ITEMS:
        raise Untraceable(f"this has over {MOST_ITEMS:,} items. Loop with range() and an index.")
    return items


def iterate(iterable: Any) -> Counter | Items:
    if isinstance(iterable, Counter | Items):
        return iterable
    if isinstance(iterable, range):
        return Counter(iterable.start, Limits(iterable.stop, iterable.step))
    return iterable.counter if isinstance(iterable, Range) else Items(items_of(iterable))


def unpack(iterable: Any, count: int) -> tuple[Any, ...]:
    items = items_of(iterable)
    if len(items) != count:
        raise Untraceable(f"{len(items)} values cannot be unpacked into {count} names.")
    return items


def equal(a: Any, b: Any) -> Any:
    if any(isinstance(a, kind) and isinstance(b, kind) for kind in (tuple, list)):
        return len(a) == len(b) and reduce(operator.and_, map(equal, a, b), True)
    if isinstance(a, OneOf) or isinstance(b, OneOf):
        raise Untraceable("these lists hold values whose type differs between paths.")
    return a == b


def contains(container: Any, item: Any) -> Any:
    if isinstance(container, str) or (isinstance(container, range) and isinstance(item, int)):
        return item in container
    return reduce(operator.or_, (equal(item, other) for other in items_of(container)), False)


def subscript(container: Any, index: Any) -> Any:
    indices = index if isinstance(index, tuple) else (index,)
    if not any(isinstance(part, Real) for part in indices):
        return container[index]
    if isinstance(container, dict):
        position = 0
        for at, key in enumerate(container):
            position = where(equal(index, key), at, position)
        return _pick(items_of(container.values()), position)
    if not isinstance(container, np.ndarray):
        items = items_of(container)
        return _pick(items, position_in(index, len(items)))
    if any(isinstance(part, slice) for part in indices):
        taken = [at for at, part in enumerate(indices) if not isinstance(part, slice)]
        sliced = container[tuple(p if isinstance(p, slice) else slice(None) for p in indices)]
        moved = np.moveaxis(sliced, taken, range(len(taken)))
        return subscript(moved, tuple(indices[at] for at in taken))
    if len(indices) > container.ndim:
        raise Untraceable(f"{len(indices)} indices are too many for shape {container.shape}.")
    if container.size > LARGEST_TABLE:
        raise Untraceable(
            f"this array has {container.size:,} items; the most is {LARGEST_TABLE:,}."
        )
    position = 0
    for part, length in zip(indices, container.shape, strict=False):
        position = position * length + position_in(part, length)
    return _pick(container.reshape(-1, *container.shape[len(indices) :]), position)


def whole_pixels(value: Any) -> tuple[Node, int] | None:
    """If it is a pixel's column or row, give or take a few: that as a word, and the few."""
    match value.node if isinstance(value, Real) else None:
        case Node("convert", Kind.FLOAT, [word]) if word.kind is Kind.WORD:
            return word, 0
        case Node("add" | "sub" as op, _, [start, Node("constant", data=shift)]):
            found = whole_pixels(Real(start))
            if found and abs(shift) < 2**16 and shift == int(shift):
                return found[0], getattr(operator, op)(found[1], int(shift))
    return None


def nearest_position(value: Any, length: Any) -> Any:
    """That of the item which covers a coordinate, or of the nearer end. NaN gives 0."""
    if not isinstance(value, Real) and not isinstance(length, Real):
        return int(min(value, length - 1)) if value > 0 else 0
    if whole := whole_pixels(value):
        return clamp(Real(whole[0]) + whole[1], 0, length - 1)
    inside = where(value > 0, convert(value, Kind.FLOAT), 0.0)
    last = convert(length - 1, Kind.FLOAT)
    position = Real(record("to_int", Kind.WORD, convert(minimum(inside, last), Kind.FLOAT).node))
    # Past 2**24, float32 may round the last position up.
    return position if isinstance(length, int) and length < 2**24 else minimum(position, length - 1)


def position_in(index: Any, length: Any) -> Any:
    """Negative indices count from the end. Those out of range take the nearest item."""
    index = as_integer(index)
    if kind_of(index) is Kind.WORD:  # from nearest_position
        return index
    if kind_of(index) not in (Kind.INT, Kind.BOOL):
        raise Untraceable("an index must be an integer. Use int().")
    if not isinstance(length, Real) and length == 0:
        raise Untraceable("an empty sequence cannot be indexed.")
    length = convert(length, Kind.INT) if isinstance(length, Real) else length
    position = clamp(where(index < 0, index + length, +index), 0, length - 1)
    if not isinstance(position, Real):
        return position
    return Real(record("convert", Kind.WORD, position.node))


def _pick(items: Any, position: Any) -> Any:
    def choose(numbers: Any) -> Any:
        if isinstance(numbers, np.ndarray):
            kind = common_kind(numbers[0], at_least=Kind.INT)
        elif any(isinstance(number, Real) for number in numbers):
            return select(position, numbers)
        else:
            kind = common_kind(*numbers, at_least=Kind.INT)
        table = np.array(numbers, np.float32 if kind is Kind.FLOAT else np.int64)
        if kind is Kind.INT and np.array_equal(narrow := table.astype(np.int32), table):
            table = narrow
        found = Real(record("lookup", kind, position.node, data=table))
        return found != 0 if np.asarray(numbers).dtype == bool else found

    if not isinstance(items, np.ndarray):
        return merge(items, choose)
    if items.ndim > 1:
        columns = [_pick(column, position) for column in items_of(items.swapaxes(0, 1))]
        return np.array(columns, object)
    if items.dtype.kind in "cO" or not is_number(items[0]):
        return _pick(items.tolist(), position)
    return choose(items)
