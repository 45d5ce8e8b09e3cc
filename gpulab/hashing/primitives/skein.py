"""Skein-512-512, version 1.3, for a message of one block: up to 64 bytes."""

from collections.abc import Sequence
from functools import reduce
from operator import xor

from gpulab.compiler.words import Word, halved, joined
from gpulab.hashing.primitives import one_block

ROTATIONS = [
    *((46, 36, 19, 37), (33, 27, 14, 42), (17, 49, 36, 39), (44, 9, 54, 56)),
    *((39, 30, 34, 24), (13, 50, 10, 17), (25, 29, 39, 43), (8, 35, 56, 22)),
]
SHUFFLE, KEY_PARITY = (2, 1, 4, 7, 6, 5, 0, 3), 0x1BD11BDAA9FC1A22
CONFIGURATION, MESSAGE, OUTPUT = 4, 48, 63  # kinds of block


def threefish(key: Sequence[Word], tweak: Sequence[int], block: Sequence[Word]) -> list[Word]:
    keys, tweaks = [*key, reduce(xor, key) ^ KEY_PARITY], [*tweak, tweak[0] ^ tweak[1]]

    def with_subkey(x: Sequence[Word], s: int) -> list[Word]:
        extras = [0] * 5 + [tweaks[s % 3], tweaks[(s + 1) % 3], s]
        return [x[i] + keys[(s + i) % 9] + extras[i] for i in range(8)]

    x = list(block)
    for round in range(72):
        x = with_subkey(x, round // 4) if round % 4 == 0 else x
        for j, count in enumerate(ROTATIONS[round % 8]):
            x[2 * j] += x[2 * j + 1]
            x[2 * j + 1] = x[2 * j + 1].rotate_left(count) ^ x[2 * j]
        x = [x[at] for at in SHUFFLE]
    return with_subkey(x, 18)


def _chain(key: Sequence[Word], data: Sequence[Word], kind: int) -> list[Word]:
    """The tweak has the length and the kind, and says that the block is both first and last."""
    block = joined([*data, *[Word(0)] * (16 - len(data))])
    return [*map(xor, threefish(key, (4 * len(data), kind << 56 | 3 << 62), block), block)]


_SETTINGS = [int.from_bytes(b"SHA3", "little"), 1, 512, 0, 0, 0, 0, 0]
INITIAL_STATE = _chain([Word(0, 64)] * 8, [*map(Word, _SETTINGS)], CONFIGURATION)


def skein512(message: Sequence[Word]) -> list[Word]:
    message = one_block("skein512", message, 16)
    return halved(_chain(_chain(INITIAL_STATE, message, MESSAGE), [Word(0)] * 2, OUTPUT))
