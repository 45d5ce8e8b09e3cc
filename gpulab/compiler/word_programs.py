"""A function on words, traced and split between the host and a kernel."""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

from gpulab.compiler.words import OUTERMOST, Known, Scope, Word, compute, is_tracing, record
from gpulab.errors import CompileError

MOST_STEPS = 100_000


def load(address: Word, index: Word) -> Word:
    """The 32-bit word at an index from an address, which is an input."""
    return record("load", 32, address, index, known=Known.PER_INDEX)


def stored(address: Word, places: Iterable[tuple[Word, Word]]) -> Word:
    """Zero, once each word has been stored at its index."""
    stores = [record("store", 32, address, *each, known=Known.PER_INDEX) for each in places]
    return record("after", 32, *stores)


def needs(word: Word) -> list[Word]:
    scopes = word.data[0] if word.op in ("repeat", "branch") else ()
    return [*word.operands, *(output for scope in scopes for output in scope.outputs)]


def _in_order(ends: Iterable[Word]) -> list[Word]:
    """The traced words that `ends` are made from, each after its operands."""
    found, waiting = set(), list(ends)
    while waiting:
        if (word := waiting.pop()).known and word not in found:
            found.add(word)
            waiting += needs(word)
    return sorted(found, key=lambda word: word.serial)


class WordProgram:
    """`function(index, inputs)`, for inputs of these widths. Two that compute alike are equal.

    The host works out, once, all that does not depend on the index, and passes those `arguments`
    to a kernel that carries out the `steps` of each scope.
    """

    def __init__(self, function: Callable[[Word, list[Word]], Word], widths: Sequence[int]) -> None:
        inputs = [record("input", n, data=at, known=Known.AT_LAUNCH) for at, n in enumerate(widths)]
        self.index = record("index", 32, known=Known.PER_INDEX)
        token = is_tracing.set(True)
        try:
            self.result = function(self.index, inputs)
        finally:
            is_tracing.reset(token)
        self._gather_sums()
        self._words = words = _in_order([self.result])
        if len(words) > MOST_STEPS:
            raise CompileError(
                f"Written out, the hash has {len(words):,} operations; the most is {MOST_STEPS:,}. "
                "Loop over its rounds with hashes.repeat."
            )
        varying = [word for word in words if word.known is Known.PER_INDEX]
        self.steps: dict[Scope, list[Word]] = defaultdict(list)
        for word in varying:
            self.steps[word.scope] += [word] * (word.op not in ("index", "given"))
        used = [self.result, *(each for word in varying for each in needs(word))]
        self.arguments = [*dict.fromkeys(word for word in used if word.known is Known.AT_LAUNCH)]
        self._host_steps = _in_order(self.arguments)

    def _gather_sums(self) -> None:
        """Make each chain of additions one sum, with all its early terms added up beforehand."""
        words = _in_order([self.result])
        uses = Counter(each for word in words for each in needs(word) if each.known)
        for word in words:
            if word.op != "add" or word.known is not Known.PER_INDEX:
                continue
            terms: list[Word] = []
            for term in word.operands:
                is_part = term.op == "add" and uses[term] == 1 and term.scope is word.scope
                terms += term.operands if is_part else [term]
            early = [term for term in terms if term.known is not Known.PER_INDEX]
            early = [reduce(operator.add, early)] if early else []
            late = sorted((t for t in terms if t.known is Known.PER_INDEX), key=lambda t: t.serial)
            word.operands = [term for term in early if term.known or term.value] + late

    def cost(self, scope: Scope = OUTERMOST) -> int:
        """The operations for one index, if it takes both arms of each branch."""
        total = len(self.steps[scope])
        for step in self.steps[scope]:
            if step.op in ("repeat", "branch"):
                scopes, turns = step.data
                total += sum(map(self.cost, scopes)) * len(turns or [0])
        return total

    def argument_values(self, inputs: Sequence[int]) -> tuple[int, ...]:
        """As signed 64-bit integers."""
        values: dict[Word, int] = {}
        for word in self._host_steps:
            known = (values[each] if each.known else each.value for each in word.operands)
            value = (
                compute(word.op, word.bits, word.data, *known)
                if word.operands
                else inputs[word.data]
            )
            values[word] = value % 2**word.bits
        return tuple((values[word] + 2**63) % 2**64 - 2**63 for word in self.arguments)

    @cached_property
    def form(self) -> tuple[Any, ...]:
        numbers = {word: at for at, word in enumerate(self._words)}

        def name(word: Word) -> Any:
            return numbers.get(word) if word.known else (word.value, word.bits)

        def details(word: Word) -> Any:
            if word.op not in ("repeat", "branch"):
                return word.data
            return word.data[1], *((*map(name, scope.inputs),) for scope in word.data[0])

        steps = ((w.op, w.bits, details(w), *map(name, needs(w))) for w in self._words)
        return name(self.result), *steps

    @cached_property
    def _hash(self) -> int:
        return hash(self.form)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, WordProgram) and self.form == other.form)
