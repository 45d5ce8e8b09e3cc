"""Blue Midnight Wish, BMW-512, for a message of one block: up to 116 bytes."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import xor

from gpulab.compiler.words import Word, halved, joined
from gpulab.hashing.primitives import one_block

INITIAL_STATE = [Word(int.from_bytes(bytes(range(at, at + 8))), 64) for at in range(128, 256, 8)]
FINAL_STATE = [Word(0xAAAAAAAAAAAAAAA0 + at, 64) for at in range(16)]
# Which words each of the first 16 sums adds and subtracts.
SUMS = [
    [(sign == "+", int(at)) for sign, at in re.findall(r"([-+])(\d+)", terms)]
    for terms in (
        *("+5-7+10+13+14", "+6-8+11+14-15", "+0+7+9-12+15", "+0-1+8-10+13"),
        *("+1+2+9-11-14", "+3-2+10-12+15", "+4-0-3-11+13", "+1-4-5-12-14"),
        *("+2-5-6+13-15", "+0-3+6-7+14", "+8-1-4-7+15", "+8-0-2-5+9"),
        *("+1+3-6-9+10", "+2+4+7+10+11", "+3-5+8-11-12", "+12-4-6-9+13"),
    )
]
MIXES = [(1, 3, 4, 37), (1, 2, 13, 43), (2, 1, 19, 53), (2, 2, 28, 59)]
ROTATIONS = [5, 11, 27, 32, 37, 43, 53]
# Of the folding at the end: left if positive.
HIGH_SHIFTS = [(5, -5), (-7, 8), (-5, 5), (-1, 5), (-3, 0), (6, -6), (-4, 6), (-11, 2)]
LOW_SHIFTS = [8, -6, 6, 4, -3, -4, -7, -2]


def _s(which: int, x: Word) -> Word:
    if which >= 4:
        return x >> which - 3 ^ x
    right, left, first, second = MIXES[which]
    return x >> right ^ x << left ^ x.rotate_left(first) ^ x.rotate_left(second)


def _shift(x: Word, count: int) -> Word:
    return x << count if count >= 0 else x >> -count


def compress(h: Sequence[Word], m: Sequence[Word]) -> list[Word]:
    x, q = [*map(xor, m, h)], []
    for j, terms in enumerate(SUMS):
        w = Word(0, 64)
        for adds, at in terms:
            w = w + x[at] if adds else w - x[at]
        q.append(_s(j % 5, w) + h[(j + 1) % 16])
    r = [word.rotate_left(at + 1) for at, word in enumerate(m)] * 3
    for j in range(16, 32):
        total = r[j] + r[j + 3] - r[j + 10] + j * 0x0555555555555555 ^ h[(j + 7) % 16]
        if j < 18:
            parts = [_s((k + 1) % 4, q[j - 16 + k]) for k in range(16)]
        else:
            parts = [q[j - 15 + 2 * k].rotate_left(count) for k, count in enumerate(ROTATIONS)]
            parts += [*q[j - 16 : j - 2 : 2], _s(4, q[j - 2]), _s(5, q[j - 1])]
        q.append(sum(parts, total))
    low = reduce(xor, q[16:24])
    high = reduce(xor, q[24:], low)
    n = [
        (_shift(high, a) ^ _shift(q[16 + i], b) ^ m[i]) + (low ^ q[24 + i] ^ q[i])
        for i, (a, b) in enumerate(HIGH_SHIFTS)
    ]
    for i, count in enumerate(LOW_SHIFTS, 8):
        rest = (high ^ q[16 + i] ^ m[i]) + (_shift(low, count) ^ q[16 + (i - 1) % 8] ^ q[i])
        n.append(n[(i - 4) % 8].rotate_left(i + 1) + rest)
    return n


def bmw512(message: Sequence[Word]) -> list[Word]:
    message = one_block("bmw512", message, 29)
    padding = [0x80, *[0] * (29 - len(message)), 32 * len(message), 0]
    state = compress(INITIAL_STATE, joined([*message, *map(Word, padding)]))
    return halved(compress(FINAL_STATE, state)[8:])
