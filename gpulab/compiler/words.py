"""Words whose operators either compute, on constants, or record what to compute.

So a hash written once on `Word` gives digests on the host, and kernels for every device.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
from functools import total_ordering
from typing import Any, NoReturn, TypeGuard

from gpulab.errors import ArgumentError, ArgumentTypeError

LARGEST_TABLE = 2**16
_MASKS = {32: 2**32 - 1, 64: 2**64 - 1}
_PLAIN: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "xor": operator.xor,
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shift": operator.rshift,
    "max": max,
    "udiv": operator.floordiv,
    "urem": operator.mod,
}
_serials = itertools.count(1)


def compute(op: str, bits: int, data: Any, *values: int) -> int:
    """An operation on integers. What lies beyond `bits` is still to be cut off."""
    match op:
        case "rotate" | "funnel":
            return (values[-2] << bits | values[0]) >> values[-1]
        case "swap":
            return int.from_bytes(values[0].to_bytes(bits // 8, "big"), "little")
        case "resize":
            return values[0]
        case "look_up":
            return int(data[values[0]])
    return _PLAIN[op](*values)


class Known(IntEnum):
    """When a word's value is known."""

    NOW = 0
    AT_LAUNCH = 1
    PER_INDEX = 2


@dataclass(eq=False)
class Scope:
    """A loop's body or a branch's arm. What depends on its `inputs` is worked out within it."""

    depth: int = 0
    inputs: list[Word] = field(default_factory=list)
    outputs: list[Word] = field(default_factory=list)
    is_over: bool = False


OUTERMOST = Scope()
is_tracing = ContextVar("is_tracing", default=False)
Operator = Callable[["Word", "Word | int"], "Word"]


def _operator(op: str, neutral: int | None = None, reflected: bool = False) -> Operator:
    plainly = _PLAIN[op]
    carries = 8 if op in ("add", "sub") else 0  # integers may be summed before they meet a word

    def method(self: Word, other: Word | int) -> Word:
        if type(other) is not Word or other.bits != self.bits:
            other = self._like(other, carries)
        a, b = (other, self) if reflected else (self, other)
        if not (a.known or b.known):
            return _wrapped(plainly(a.value, b.value), a.bits)
        for constant, word in ((b, a), (a, b))[: 1 if op == "sub" else 2]:
            if not constant.known and constant.value == neutral:
                return word
            if not constant.known and constant.value == 0 and op in ("and", "mul"):
                return constant
        return record(op, a.bits, a, b)

    return method


def _both_ways(op: str, neutral: int | None) -> tuple[Operator, Operator]:
    return _operator(op, neutral), _operator(op, neutral, reflected=True)


@total_ordering
class Word:
    """An unsigned number of 32 or 64 bits, whose arithmetic wraps.

    It has `+ - * ^ & | ~ << >>`, and `//` and `%` by constants. An int beside it takes its width.
    """

    op, known, scope, serial = "constant", Known.NOW, OUTERMOST, 0
    operands: Sequence[Word] = ()
    data: Any = None  # an input's position, a table, or the scopes of a loop or a branch
    __array_ufunc__ = None  # NumPy's integers leave the operation to this class

    def __init__(self, value: int, bits: int = 32) -> None:
        if bits not in _MASKS:
            raise ArgumentError(f"A word has 32 or 64 bits, not {bits!r}.")
        self.value, self.bits = _fitted(value, bits), bits

    def _like(self, other: Any, carries: int = 0) -> Word:
        if isinstance(other, Word):
            raise ArgumentTypeError(
                f"A word of {self.bits} bits meets one of {other.bits}. Use resized() on one."
            )
        return _wrapped(_fitted(other, self.bits, carries), self.bits)

    def _apply(self, op: str, *others: Word, bits: int = 0, data: Any = None) -> Word:
        operands, bits = (self, *others), bits or self.bits
        if any([each.known for each in operands]):  # noqa: C419  (a list is quicker)
            return record(op, bits, *operands, data=data)
        return _wrapped(compute(op, bits, data, *[each.value for each in operands]), bits)

    __add__, __radd__ = _both_ways("add", 0)
    __sub__, __rsub__ = _both_ways("sub", 0)
    __mul__, __rmul__ = _both_ways("mul", 1)
    __xor__, __rxor__ = _both_ways("xor", 0)
    __or__, __ror__ = _both_ways("or", 0)
    __and__, __rand__ = _both_ways("and", None)
    at_least = _operator("max", 0)

    def __invert__(self) -> Word:
        return self ^ Word(-1, self.bits)

    def __neg__(self) -> Word:
        return 0 - self

    def _shifted(self, op: str, count: Word | int) -> Word:
        if _is_traced(count):  # in two steps, since hardware has no shift by the whole width
            by = (~(~count).at_least(~self.bits)).resized(self.bits)
            return self._apply(op, half := by >> 1)._apply(op, by - half)
        if (places := operator.index(count)) < 0:
            raise ArgumentError(f"A word cannot be shifted by {count}.")
        if places >= self.bits:
            return Word(0, self.bits)
        return self._apply(op, _wrapped(places, self.bits)) if places else self

    def __lshift__(self, count: Word | int) -> Word:
        return self._shifted("shl", count)

    def __rshift__(self, count: Word | int) -> Word:
        return self._shifted("shift", count)

    def __rlshift__(self, other: int) -> Word:
        return self._like(other) << self

    def __rrshift__(self, other: int) -> Word:
        return self._like(other) >> self

    def _divided(self, op: str, divisor: int) -> Word:
        if _is_traced(divisor) or (divisor := operator.index(divisor)) <= 0:
            raise ArgumentError(f"A word is divided by a positive constant, not by {divisor!r}.")
        if divisor > _MASKS[self.bits]:
            return self if op == "urem" else Word(0, self.bits)
        return self._apply(op, Word(divisor, self.bits))

    def __floordiv__(self, divisor: int) -> Word:
        return self._divided("udiv", divisor)

    def __mod__(self, divisor: int) -> Word:
        return self._divided("urem", divisor)

    def rotate_right(self, count: Word | int) -> Word:
        if _is_traced(count):
            by, last = count.resized(self.bits), self.bits - 1
            return self._apply("shift", by & last) | self._apply("shl", -by & last)
        return self._shifted("rotate", operator.index(count) % self.bits)

    def rotate_left(self, count: Word | int) -> Word:
        return self.rotate_right(-count if _is_traced(count) else -operator.index(count))

    def shift_in(self, above: Word, count: int) -> Word:
        """Shifted right by less than its width, with the low bits of `above` coming in."""
        by = Word(operator.index(count) % self.bits, self.bits)
        return self._apply("funnel", above ^ Word(0, self.bits), by) if by.value else self

    def swap_bytes(self) -> Word:
        return self._apply("swap")

    def resized(self, bits: int) -> Word:
        """Its low 32 bits, or itself with 32 zeros above."""
        return self if bits == self.bits else self._apply("resize", bits=Word(0, bits).bits)

    def look_up(self, table: Sequence[int], bits: int = 32) -> Word:
        """The entry that its low bits number. The table's length is a power of two."""
        if len(table).bit_count() != 1 or len(table) > LARGEST_TABLE:
            raise ArgumentError(
                f"The table has {len(table):,} entries; it needs a power of two, up to 65,536."
            )
        if any(map(_is_traced, table if self.known else ())):
            raise ArgumentTypeError("A table holds constants, not words that come of the header.")
        index = self.resized(32) & len(table) - 1
        data = tuple(_fitted(each, bits) for each in table) if index.known else table
        return index._apply("look_up", bits=bits, data=data)

    def __index__(self) -> int:
        return self._unknown() if self.known else self.value

    def __bool__(self) -> bool:
        return int(self) != 0

    def __eq__(self, other: Any) -> bool:
        """By value. Traced words have none, and are equal only to themselves."""
        return self is other or (hasattr(other, "__index__") and int(self) == int(other))

    def __hash__(self) -> int:
        """A hash that is being traced cannot look for a word in a dict or a set."""
        return id(self) if self.known and not is_tracing.get() else hash(int(self))

    def __lt__(self, other: Word | int) -> bool:
        return int(self) < int(other)

    def __format__(self, form: str) -> str:
        return format(self.value, form) if form and not self.known else repr(self)

    def _unknown(self, *_: object) -> NoReturn:
        raise ArgumentTypeError(
            "This word's value is known only on the device. To choose by it, use hashes.branch; "
            "to index a table with it, word.look_up(table); to widen it, word.resized(64); and "
            "for the larger of two, word.at_least(other)."
        )

    def __repr__(self) -> str:
        return (
            f"<Word of {self.bits} bits>" if self.known else f"Word({self.value:#x}, {self.bits})"
        )


def _is_traced(value: Any) -> TypeGuard[Word]:
    return isinstance(value, Word) and value.known is not Known.NOW


def _fitted(value: Any, bits: int, carries: int = 0) -> int:
    """An integer's two's complement. It may be too long by `carries` bits."""
    if not hasattr(value, "__index__"):
        raise ArgumentTypeError(f"Words work with words and integers, not with {value!r}.")
    if (number := operator.index(value)) >> bits + carries not in (0, -1):
        raise ArgumentError(
            f"{number:#x} does not fit a word of {bits} bits. Mask it, or use words of 64 bits: "
            "Word(value, 64) and word.resized(64)."
        )
    return number & _MASKS[bits]


def _wrapped(value: int, bits: int) -> Word:
    word = object.__new__(Word)
    word.value, word.bits = value & _MASKS[bits], bits
    return word


def record(op: str, bits: int, *operands: Word, data: Any = None, known: Known = Known.NOW) -> Word:
    if any(each.scope.is_over for each in operands):
        raise ArgumentError(
            "A word that was made within repeat() or branch() is used after it. Return it instead."
        )
    word = _wrapped(0, bits)
    word.op, word.operands, word.data, word.serial = op, operands, data, next(_serials)
    word.known = max([known, *(each.known for each in operands)])
    word.scope = max([OUTERMOST, *(each.scope for each in operands)], key=lambda each: each.depth)
    return word


def as_word(given: Any, bits: int = 32) -> Word:
    return given if isinstance(given, Word) else Word(given, bits)


def as_words(given: Any, what: str) -> list[Word]:
    """Plain integers count as 32 bits."""
    if not isinstance(given, list | tuple):
        raise ArgumentTypeError(f"{what} is {given!r}; it must be a list of words.")
    return [*map(as_word, given)]


def joined(words: Sequence[Word]) -> list[Word]:
    """32-bit words as 64-bit ones, the low half first."""
    wide = [word.resized(64) for word in as_words(words, "What joined() is given")]
    if len(wide) % 2:
        raise ArgumentError(f"joined() takes pairs, and is given {len(wide)} words.")
    return [low | high << 32 for low, high in zip(wide[::2], wide[1::2], strict=True)]


def halved(words: Sequence[Word]) -> list[Word]:
    """As 32-bit words, the low half of a 64-bit one first."""
    return [
        (word >> shift).resized(32)
        for word in map(as_word, words)
        for shift in range(0, word.bits, 32)
    ]
