"""Covers a program's logic on 32-bit words with as few three-input gates as it can find.

A GPU and AVX-512 both have one instruction for any function of three words. Their own compilers
group the logic of a bit-sliced hash into about a fifth more of them.
"""

import itertools
import operator
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from gpulab.compiler.word_programs import WordProgram, needs
from gpulab.compiler.words import Word

LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
ONES, COLUMNS, PASSES = 2**32 - 1, (0xF0, 0xCC, 0xAA), 2
Cut = frozenset[Word]


class Gate(NamedTuple):
    inputs: list[Word]
    table: int


def is_logic(word: Word) -> bool:
    return word.op in LOGIC and word.bits == 32


def _leaf(word: Word) -> Cut:
    """A constant serves for its complement too."""
    value = min(word.value, ONES - word.value)
    return frozenset([word] if word.known else [Word(value)] if value else [])


def _table(word: Word, columns: dict[Word, int]) -> int:
    if not word.known:
        return sum(columns[each] for each in _leaf(word)) ^ 0xFF * (word.value > ONES // 2)
    if word in columns:
        return columns[word]
    return int(LOGIC[word.op](*(_table(each, columns) for each in word.operands)))


def cover(program: WordProgram) -> dict[Word, Gate]:
    """A gate for each step of logic that is still needed."""
    steps = [step for scope in program.steps.values() for step in scope]
    logic = sorted(filter(is_logic, steps), key=lambda word: word.serial)
    fanout = Counter(each for step in steps for each in needs(step))
    cuts: dict[Word, list[Cut]] = {}
    chosen: dict[Word, Cut] = {}
    shares: dict[Word, float] = {}  # of the gates behind a word, for each of its users
    for word in logic:
        options = ([_leaf(each), *cuts.get(each, ())] for each in word.operands)
        merged = dict.fromkeys(a | b for a, b in itertools.product(*options))
        cuts[word] = [cut for cut in merged if len(cut) <= 3]
        costs = {cut: 1 + sum(shares.get(leaf, 0) for leaf in cut) for cut in cuts[word]}
        chosen[word] = min(costs, key=costs.__getitem__)
        shares[word] = costs[chosen[word]] / max(fanout[word], 1)
    users: Counter[Word] = Counter()

    def use(words: Iterable[Word], change: int) -> int:
        """Gives how many gates that wakes, or puts out of use."""
        count, waiting = 0, [each for each in words if each in chosen]
        while waiting:
            users[word := waiting.pop()] += change
            if users[word] == (change > 0):
                count += 1
                waiting += [each for each in chosen[word] if each in chosen]
        return count

    def price(cut: Cut) -> int:
        count = use(cut, 1)
        use(cut, -1)
        return count

    use([program.result, *(each for s in steps if not is_logic(s) for each in needs(s))], 1)
    for word in (each for each in logic * PASSES if users[each] and len(cuts[each]) > 1):
        use(chosen[word], -1)
        chosen[word] = min(reversed(cuts[word]), key=price)
        use(chosen[word], 1)
    gates = {}
    for word in (each for each in logic if users[each]):
        inputs = sorted(chosen[word], key=lambda each: (each.serial, each.value))
        gates[word] = Gate(inputs, _table(word, dict(zip(inputs, COLUMNS, strict=False))))
    return gates
