"""BLAKE-512, for a message of one block: up to 108 bytes."""

from collections.abc import Sequence

from gpulab.compiler.words import Word, halved, joined
from gpulab.hashing.primitives import one_block
from gpulab.hashing.primitives.constants import PRIMES, pi_fraction, root_fraction

INITIAL_STATE = [Word(root_fraction(prime, 2, 64), 64) for prime in PRIMES[:8]]
_PI = pi_fraction(1024)
CONSTANTS = [Word((_PI >> 960 - 64 * at) % 2**64, 64) for at in range(16)]
SCHEDULE = [
    [int(digit, 16) for digit in row]
    for row in (
        *("0123456789abcdef", "ea489fd61c02b753", "b8c052fdae367194", "7931dcbe265a40f8"),
        *("905724afe1bc683d", "2c6a0b834d75fe19", "c51fed4a0763928b", "db7ec13950f4862a"),
        *("6fe9b308c2d714a5", "a2847615fb9e3cd0"),
    )
]
# The columns of a 4 × 4 matrix, and then its diagonals.
QUARTETS = [
    [4 * row + (at + slant * row) % 4 for row in range(4)] for slant in (0, 1) for at in range(4)
]


def blake512(message: Sequence[Word]) -> list[Word]:
    message = one_block("blake512", message, 27)
    length = 32 * len(message)
    padding = [0x80, *[0] * (27 - len(message))]
    padding[-1] |= 0x01 << 24
    m = [word.swap_bytes() for word in joined([*message, *map(Word, padding)])]
    m += [Word(0, 64), Word(length, 64)]
    v = [
        *INITIAL_STATE,
        *CONSTANTS[:4],
        *(each ^ length for each in CONSTANTS[4:6]),
        *CONSTANTS[6:8],
    ]
    for round in range(16):
        order = SCHEDULE[round % 10]
        for (a, b, c, d), first, second in zip(QUARTETS, order[::2], order[1::2], strict=True):
            for x, y, p, q in ((first, second, 32, 25), (second, first, 16, 11)):
                v[a] += v[b] + (m[x] ^ CONSTANTS[y])
                v[d] = (v[d] ^ v[a]).rotate_right(p)
                v[c] += v[d]
                v[b] = (v[b] ^ v[c]).rotate_right(q)
    return halved([(INITIAL_STATE[i] ^ v[i] ^ v[i + 8]).swap_bytes() for i in range(8)])
