"""Keccak-512 as it was before SHA-3 changed its padding, for one block: up to 68 bytes."""

from collections.abc import Iterator, Sequence

from gpulab.compiler.word_flow import repeat
from gpulab.compiler.words import Word, halved, joined
from gpulab.hashing.primitives import one_block


def _rotations() -> dict[tuple[int, int], int]:
    found, (x, y) = {(0, 0): 0}, (1, 0)
    for t in range(24):
        found[x, y], (x, y) = (t + 1) * (t + 2) // 2, (y, (2 * x + 3 * y) % 5)
    return found


def _round_constants() -> Iterator[int]:
    """Seven bits each, from the shift register of x⁸ + x⁶ + x⁵ + x⁴ + 1."""
    register = 1
    for _ in range(24):
        constant = 0
        for j in range(7):
            constant |= (register & 1) << (1 << j) - 1
            register = register << 1 ^ (register >> 7) * 0x171
        yield constant


ROTATIONS, ROUND_CONSTANTS = _rotations(), [*_round_constants()]


def _round(a: list[Word], constant: Word) -> list[Word]:
    """Lane (x, y) is a[x + 5 * y]."""
    parity = [a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20] for x in range(5)]
    turned = [each.rotate_left(1) for each in parity]
    b = {
        (y, (2 * x + 3 * y) % 5): (a[x + 5 * y] ^ parity[x - 1] ^ turned[x - 4]).rotate_left(count)
        for (x, y), count in ROTATIONS.items()
    }
    a = [b[x, y] ^ ~b[(x + 1) % 5, y] & b[(x + 2) % 5, y] for y in range(5) for x in range(5)]
    return [a[0] ^ constant, *a[1:]]


def keccak512(message: Sequence[Word]) -> list[Word]:
    message = one_block("keccak512", message, 17)
    padding = [0x01, *[0] * (17 - len(message))]
    padding[-1] |= 0x80 << 24
    state = joined([*message, *map(Word, padding + [0] * 32)])
    return halved(repeat(_round, state, ROUND_CONSTANTS)[:8])
