"""The AES S-box as a circuit of xors and ands, worked out from its definition.

The inverse of x is x¹⁶ / x¹⁷, and x¹⁷ lies in GF(16), where inverting is a small job. A product in
GF(16) takes nine ands, by Karatsuba's trick twice over. All between those layers is linear, and is
solved for on truth tables: each wire is known by its 256 values, as the bits of an integer.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, reduce
from operator import and_, xor
from typing import Any

# The logarithms of two directions in the field. Most pairs will do, and these make few gates.
DIRECTIONS = 15, 143
AFFINE_CONSTANT = 0x63
POWERS = [*itertools.accumulate(range(254), lambda x, _: x ^ x << 1 ^ (x >> 7) * 0x11B, initial=1)]
LOGARITHMS = {power: exponent for exponent, power in enumerate(POWERS)}


def _power(x: int, exponent: int, times: int = 0) -> int:
    """x to the exponent, times the generator to the `times`."""
    return x and POWERS[(LOGARITHMS[x] * exponent + times) % 255]


def _table(bit: Callable[[int], int]) -> int:
    return sum((bit(x) & 1) << x for x in range(256))


def _factors(value: Callable[[int], int]) -> list[int]:
    """Of a value in GF(16), the nine sums of bits that Karatsuba's products take."""
    values = [*map(value, range(256))]
    return [_table(lambda x: _power(values[x], 1, 17 * k)) for k in range(15) if k % 5 < 3]  # noqa: B023


def _terms(target: int, wires: Sequence[int]) -> set[int]:
    """Wires whose xor is the target, by Gaussian elimination."""
    rows: list[tuple[int, set[int]]] = []
    for table, terms in [*((wire, {wire}) for wire in wires), (target, set())]:
        for row, its_terms in rows:
            table, terms = (
                (table ^ row, terms ^ its_terms) if table ^ row < table else (table, terms)
            )
        rows += [(table, terms)] * bool(table)
    assert not table
    return terms


class _Circuit:
    def __init__(self) -> None:
        self.inputs = [_table(lambda x, bit=bit: x >> bit) for bit in range(8)]  # type: ignore[misc]
        self.gates: dict[int, tuple[Any, int, int]] = {}

    def gate(self, operation: Any, a: int, b: int) -> int:
        if (wire := operation(a, b)) not in self.inputs:
            self.gates.setdefault(wire, (operation, a, b))
        return int(wire)

    def products(self, first: Sequence[int], second: Sequence[int]) -> list[int]:
        return [self.gate(and_, a, b) for a, b in zip(first, second, strict=True)]

    def sums(self, targets: Sequence[int], wires: Sequence[int]) -> list[int]:
        """Make the targets: first any that is one xor away, else the commonest pair of wires."""
        wanted = {target: _terms(target, wires) for target in targets}
        while True:
            made = dict.fromkeys([*self.inputs, *self.gates])
            if not (wanted := {t: terms for t, terms in wanted.items() if t not in made}):
                return list(targets)
            near = ((a, a ^ target) for target in wanted for a in made if a ^ target in made)
            pairs = Counter(
                p for terms in wanted.values() for p in itertools.combinations(sorted(terms), 2)
            )
            a, b = next(near, None) or pairs.most_common(1)[0][0]
            self.gate(xor, a, b)
            wanted = {
                t: terms ^ {a, b, a ^ b} if {a, b} <= terms else terms
                for t, terms in wanted.items()
            }


def _linear_part(x: int) -> int:
    y = _power(x, 254) * 0x101
    return reduce(xor, (y >> 8 - count for count in range(5))) & 0xFF


def _circuit() -> tuple[_Circuit, list[int]]:
    circuit = _Circuit()
    halves = [_factors(lambda x, k=k: _power(x, 1, k) ^ _power(x, 16, 16 * k)) for k in DIRECTIONS]  # type: ignore[misc]
    circuit.sums(halves[0] + halves[1], circuit.inputs)
    norm = _factors(lambda x: _power(x, 17))
    linear = [*circuit.inputs, *circuit.gates]
    bits = circuit.sums([norm[at] for at in (0, 3, 1, 4)], circuit.products(*halves) + linear)
    monomials = list(bits)
    for count in (2, 3):
        for *others, last in itertools.combinations(bits, count):
            monomials.append(circuit.gate(and_, reduce(and_, others), last))
    inverse = _factors(lambda x: _power(x, -17))
    circuit.sums(inverse, circuit.sums([inverse[at] for at in (0, 3, 1, 4)], monomials))
    products = [wire for half in halves for wire in circuit.products(half, inverse)]
    outputs = [_table(lambda x, bit=bit: _linear_part(x) >> bit) for bit in range(8)]  # type: ignore[misc]
    return circuit, circuit.sums(outputs, products)


@cache
def _steps() -> tuple[list[tuple[Any, int, int]], list[int]]:
    """With the wires numbered: the inputs, and then each gate's."""
    circuit, outputs = _circuit()
    numbers = {wire: at for at, wire in enumerate([*circuit.inputs, *circuit.gates])}
    gates = [(operation, numbers[a], numbers[b]) for operation, a, b in circuit.gates.values()]
    return gates, [numbers[wire] for wire in outputs]


def substitute(bits: Sequence[Any]) -> list[Any]:
    """Each of the eight words holds one bit of many bytes, the lowest first."""
    (gates, outputs), wires = _steps(), list(bits)
    for operation, a, b in gates:
        wires.append(operation(wires[a], wires[b]))
    return [
        ~wires[at] if AFFINE_CONSTANT >> bit & 1 else wires[at] for bit, at in enumerate(outputs)
    ]
