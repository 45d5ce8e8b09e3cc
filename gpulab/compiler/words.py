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
from typing import Any, NoReturn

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


OUTERMOST = Scope()
_scope = ContextVar("scope", default=OUTERMOST)
Operator = Callable[["Word", "Word | int"], "Word"]


def _operator(op: str, neutral: int | None = None, reflected: bool = False) -> Operator:
    plainly = _PLAIN[op]

    def method(self: Word, other: Word | int) -> Word:
        other = other if type(other) is Word and other.bits == self.bits else self._like(other)
        a, b = (other, self) if reflected else (self, other)
        if not (a.known or b.known):
            return Word(plainly(a.value, b.value), a.bits)
        for constant, word in ((b, a), (a, b))[: 1 if op == "sub" else 2]:
            if not constant.known and constant.value == neutral:
                return word
            if not constant.known and constant.value == 0 and op in ("and", "mul"):
                return constant
        return record(op, a.bits, a, b)

    return method


def _both_ways(op: str, neutral: int | None) -> tuple[Operator, Operator]:
    return _operator(op, neutral), _operator(op, neutral, reflected=True)


class Word:
    """An unsigned number of 32 or 64 bits, whose arithmetic wraps.

    It has `+ - * ^ & | ~`, and `<<` and `>>` by constants. An int beside it takes its width.
    """

    op, known, scope, serial = "constant", Known.NOW, OUTERMOST, 0
    operands: Sequence[Word] = ()
    data: Any = None  # an input's position, a table, or the scopes of a loop or a branch
    __array_ufunc__ = None  # NumPy's integers leave the operation to this class

    def __init__(self, value: int, bits: int = 32) -> None:
        try:
            self.value, self.bits = operator.index(value) & _MASKS[bits], bits
        except KeyError:
            raise ArgumentError(f"A word has 32 or 64 bits, not {bits!r}.") from None

    def _like(self, other: Any) -> Word:
        if isinstance(other, Word):
            raise ArgumentTypeError(
                f"A word of {self.bits} bits meets one of {other.bits}. Use resized() on one."
            )
        if not hasattr(other, "__index__"):
            raise ArgumentTypeError(f"Words work with words and integers, not with {other!r}.")
        if not -(2 ** (self.bits - 1)) <= int(other) <= _MASKS[self.bits]:
            raise ArgumentError(f"{other:#x} does not fit a word of {self.bits} bits.")
        return Word(other, self.bits)

    def _count(self, count: Any) -> Word:
        if isinstance(count, Word) and count.known:
            raise ArgumentTypeError("A word is shifted or rotated by a constant, not by a word.")
        if operator.index(count) < 0:
            raise ArgumentError(f"A word cannot be shifted by {count}.")
        return Word(count, self.bits)

    def _apply(self, op: str, *others: Word, bits: int = 0, data: Any = None) -> Word:
        operands, bits = (self, *others), bits or self.bits
        if any([each.known for each in operands]):  # noqa: C419  (a list is quicker)
            return record(op, bits, *operands, data=data)
        return Word(compute(op, bits, data, *[each.value for each in operands]), bits)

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

    def _shifted(self, op: str, count: int) -> Word:
        if (by := self._count(count)).value >= self.bits:
            return Word(0, self.bits)
        return self._apply(op, by) if by.value else self

    def __lshift__(self, count: int) -> Word:
        return self._shifted("shl", count)

    def __rshift__(self, count: int) -> Word:
        return self._shifted("shift", count)

    def rotate_right(self, count: int) -> Word:
        return self._shifted("rotate", count if isinstance(count, Word) else count % self.bits)

    def rotate_left(self, count: int) -> Word:
        return self.rotate_right(count if isinstance(count, Word) and count.known else -int(count))

    def shift_in(self, above: Word, count: int) -> Word:
        """Shifted right by less than its width, with the low bits of `above` coming in."""
        by = self._count(count % self.bits)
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
        index = self.resized(32) & len(table) - 1
        data = tuple(Word(0, bits)._like(each).value for each in table) if index.known else table
        return index._apply("look_up", bits=bits, data=data)

    def __index__(self) -> int:
        return self._unknown() if self.known else self.value

    def __bool__(self) -> bool:
        return int(self) != 0

    def __eq__(self, other: Any) -> bool:
        """By value. Traced words have none, and are equal only to themselves."""
        return self is other or (hasattr(other, "__index__") and int(self) == int(other))

    def __hash__(self) -> int:
        return id(self) if self.known else hash(self.value)

    def _unknown(self, *_: object) -> NoReturn:
        raise ArgumentTypeError(
            "This word's value is known only on the device. To choose by it, use hashes.branch; "
            "to index a table with it, word.look_up(table)."
        )

    def __repr__(self) -> str:
        return (
            f"<Word of {self.bits} bits>" if self.known else f"Word({self.value:#x}, {self.bits})"
        )


def record(op: str, bits: int, *operands: Word, data: Any = None, known: Known = Known.NOW) -> Word:
    word = Word(0, bits)
    word.op, word.operands, word.data, word.serial = op, operands, data, next(_serials)
    word.known = max([known, *(each.known for each in operands)])
    word.scope = max([OUTERMOST, *(each.scope for each in operands)], key=lambda each: each.depth)
    return word


def as_words(given: Any, what: str) -> list[Word]:
    """Plain integers count as 32 bits."""
    if not isinstance(given, list | tuple):
        raise ArgumentTypeError(f"{what} is {given!r}; it must be a list of words.")
    return [each if isinstance(each, Word) else Word(0)._like(each) for each in given]


def _trace(function: Callable[..., Any], widths: Sequence[int], count: int) -> Scope:
    """`function` gets `count` words as a list, and then the others one by one."""
    scope = Scope(_scope.get().depth + 1)
    scope.inputs = [record("given", bits, known=Known.PER_INDEX) for bits in widths]
    for word in scope.inputs:
        word.scope = scope
    token = _scope.set(scope)
    try:
        scope.outputs = as_words(
            function(scope.inputs[:count], *scope.inputs[count:]), "Its result"
        )
    finally:
        _scope.reset(token)
    return scope


def _results(
    op: str, operands: Sequence[Word], data: Any, like: Sequence[Word], *scopes: Scope
) -> list[Word]:
    widths = [word.bits for word in like]
    if any([word.bits for word in scope.outputs] != widths for scope in scopes):
        rule = "what it is given" if op == "repeat" else "the other"
        raise ArgumentError(f"In {op}(), a function must give as many words as {rule}, as wide.")
    whole = record(op, 32, *operands, data=(scopes, data), known=Known.PER_INDEX)
    whole.scope = _scope.get()
    return [record("result", bits, whole, data=at) for at, bits in enumerate(widths)]


def repeat(
    step: Callable[..., Sequence[Word]], state: Sequence[Word], constants: Sequence[Any]
) -> list[Word]:
    """For each item of `constants`, `state = step(state, item)`, as one loop on the device.

    An item is an integer, or a tuple of them that is passed spread out. They arrive as words, as
    wide as the state's first. A Python loop does the same, but is written out turn by turn.
    """
    state = as_words(state, "The state")
    items = (each if isinstance(each, tuple | list) else [each] for each in constants)
    rows = [[state[0]._like(each) for each in item] for item in items]
    if not (rows and any(word.known for word in state)):
        for row in rows:
            state = as_words(step(list(state), *row), "Its result")
        return state
    if len({*map(len, rows)}) > 1:
        raise ArgumentError("In repeat(), every turn needs as many constants.")
    table = tuple(tuple(word.value for word in row) for row in rows)
    widths = [word.bits for word in (*state, *rows[0])]
    return _results("repeat", state, table, state, _trace(step, widths, len(state)))


def branch(
    condition: Word,
    if_set: Callable[[list[Word]], Sequence[Word]],
    if_zero: Callable[[list[Word]], Sequence[Word]],
    words: Sequence[Word],
) -> list[Word]:
    """`if_set(words)` where the condition is not zero, and `if_zero(words)` where it is."""
    words = as_words(words, "words")
    if not (isinstance(condition, Word) and condition.known):
        return as_words((if_set if condition else if_zero)(words), "Its result")
    arms = [_trace(arm, [word.bits for word in words], len(words)) for arm in (if_set, if_zero)]
    return _results("branch", [condition, *words], None, arms[0].outputs, *arms)


def joined(words: Sequence[Word]) -> list[Word]:
    """32-bit words as 64-bit ones, the low half first."""
    wide = [word.resized(64) for word in words]
    return [low | high << 32 for low, high in zip(wide[::2], wide[1::2], strict=True)]


def halved(words: Sequence[Word]) -> list[Word]:
    """As 32-bit words, the low half of a 64-bit one first."""
    return [(word >> shift).resized(32) for word in words for shift in range(0, word.bits, 32)]
