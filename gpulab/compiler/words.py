"""32-bit words whose operators either compute, on constants, or record what to compute.

So a hash written once on `Word` gives digests on the host, and kernels for every device.
"""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import reduce

MASK = 2**32 - 1
_ON_INTEGERS: dict[str, Callable[..., int]] = {
    "add": lambda *terms: sum(terms) & MASK,
    "xor": operator.xor,
    "and": operator.and_,
    "or": operator.or_,
    "shift": operator.rshift,
    "rotate": lambda word, count: (word >> count | word << 32 - count) & MASK,
    "swap": lambda word: int.from_bytes(word.to_bytes(4, "big"), "little"),
    "max": max,
}
_serials = itertools.count()


class Known(IntEnum):
    """When a word's value is known."""

    NOW = 0
    AT_LAUNCH = 1
    PER_INDEX = 2


class Word:
    """`value` is a constant's value, or an input's position."""

    def __init__(
        self,
        value: int,
        op: str = "constant",
        operands: Sequence[Word] = (),
        known: Known = Known.NOW,
    ) -> None:
        self.value, self.op, self.operands, self.known = value, op, list(operands), known
        self.serial = next(_serials)

    def _with(self, op: str, *others: Word | int) -> Word:
        operands = [
            self,
            *(Word(each & MASK) if isinstance(each, int) else each for each in others),
        ]
        if known := max(operand.known for operand in operands):
            return Word(0, op, operands, known)
        return Word(_ON_INTEGERS[op](*(operand.value for operand in operands)))

    def __add__(self, other: Word | int) -> Word:
        return self._with("add", other)

    def __xor__(self, other: Word | int) -> Word:
        return self._with("xor", other)

    def __and__(self, other: Word | int) -> Word:
        return self._with("and", other)

    def __or__(self, other: Word | int) -> Word:
        return self._with("or", other)

    def __rshift__(self, count: int) -> Word:
        return self._with("shift", count)

    def rotate_right(self, count: int) -> Word:
        return self._with("rotate", count)

    def swap_bytes(self) -> Word:
        return self._with("swap")

    def at_least(self, other: Word | int) -> Word:
        return self._with("max", other)


def _in_order(ends: Iterable[Word]) -> list[Word]:
    """The words that `ends` are made from, each after its operands."""
    found, waiting = set(), list(ends)
    while waiting:
        if (word := waiting.pop()) not in found:
            found.add(word)
            waiting += word.operands
    return sorted(found, key=lambda word: word.serial)


class WordProgram:
    """`function(index, inputs)` split in two.

    The host works out, once, all that does not depend on the index, and passes those `arguments`
    to a kernel that carries out the `steps`.
    """

    def __init__(self, function: Callable[[Word, list[Word]], Word], input_count: int) -> None:
        inputs = [Word(at, "input", known=Known.AT_LAUNCH) for at in range(input_count)]
        self.index = Word(0, "index", known=Known.PER_INDEX)
        self.result = function(self.index, inputs)
        self._gather_sums()
        varying = (word for word in _in_order([self.result]) if word.known is Known.PER_INDEX)
        self.steps = [word for word in varying if word is not self.index]
        used = (operand for step in self.steps for operand in step.operands)
        self.arguments = [word for word in dict.fromkeys(used) if word.known is Known.AT_LAUNCH]
        self._host_steps = _in_order(self.arguments)

    def _gather_sums(self) -> None:
        """Make each chain of additions one sum, with all its early terms added up beforehand."""
        words = _in_order([self.result])
        uses = Counter(operand for word in words for operand in word.operands)
        for word in words:
            if word.op != "add" or word.known is not Known.PER_INDEX:
                continue
            terms: list[Word] = []
            for term in word.operands:
                terms += term.operands if term.op == "add" and uses[term] == 1 else [term]
            early = [term for term in terms if term.known is not Known.PER_INDEX]
            early = [reduce(operator.add, early)] if early else []
            late = sorted((t for t in terms if t.known is Known.PER_INDEX), key=lambda t: t.serial)
            word.operands = [term for term in early if term.known or term.value] + late

    def argument_values(self, inputs: Sequence[int]) -> tuple[int, ...]:
        values: dict[Word, int] = {}
        for word in self._host_steps:
            if word.operands:
                values[word] = _ON_INTEGERS[word.op](*[values[each] for each in word.operands])
            else:
                values[word] = inputs[word.value] if word.op == "input" else word.value
        return tuple(values[word] for word in self.arguments)
