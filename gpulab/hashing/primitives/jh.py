"""JH-512, for a message of 64 bytes.

JH works on 256 nibbles. Here they are bit-sliced: four words hold the four bits of 32 nibbles, so
an S-box is a little logic on whole words. The nibbles are not moved as the definition says. Only
the odd ones are, just enough to meet their next partners, and the constants are moved to suit.
"""

from collections.abc import Sequence
from functools import cache
from operator import xor
from typing import Any

from gpulab.compiler.word_flow import repeat
from gpulab.compiler.words import Word
from gpulab.hashing.primitives import one_block
from gpulab.hashing.primitives.constants import root_fraction

ROUNDS, CYCLE = 42, 7


def _substitute(x0: Any, x1: Any, x2: Any, x3: Any, choice: Any) -> list[Any]:
    """The definition's circuit for S0, or S1 where `choice` is set. x0 is the highest bit."""
    x3 = ~x3
    x0 ^= choice & ~x2
    t = choice ^ x0 & x1
    x0 ^= x2 & x3
    x3 ^= ~x1 & x2
    x1 ^= x0 & x2
    x2 ^= x0 & ~x3
    x0 ^= x1 | x3
    x3 ^= x1 & x2
    return [x0, x1 ^ t & x0, x2 ^ t, x3]


def _mix(a: Sequence[Any], b: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """b ^= 2a and then a ^= 2b, in GF(16)."""
    b = [b[0] ^ a[1], b[1] ^ a[2], b[2] ^ a[3] ^ a[0], b[3] ^ a[0]]
    return [a[0] ^ b[1], a[1] ^ b[2], a[2] ^ b[3] ^ b[0], a[3] ^ b[0]], b


def _permute(items: Sequence[Any]) -> list[Any]:
    """The definition's order of the nibbles after a round."""
    items = [items[at ^ (at % 4 >= 2)] for at in range(len(items))]
    items = [*items[::2], *items[1::2]]
    return [items[at ^ (2 * at >= len(items))] for at in range(len(items))]


@cache
def _constants() -> list[list[int]]:
    """For each cycle, 8 words a round. Each constant is the last after a round of 64 nibbles."""
    first = root_fraction(2, 2, 256)
    nibbles = [[first >> 255 - 4 * at - bit & 1 for bit in range(4)] for at in range(64)]
    places, words = [128 * (at % 2) + at // 2 for at in range(256)], []
    for round in range(ROUNDS):
        bits = (bit & 1 for nibble in nibbles for bit in nibble)
        # The definition counts a byte's bits from the top.
        sliced = sum(bit << (place ^ 7) for bit, place in zip(bits, places, strict=True))
        words += [sliced >> 32 * at & 0xFFFFFFFF for at in range(8)]
        boxed = [_substitute(*nibble, 0) for nibble in nibbles]  # type: ignore[call-arg]
        nibbles = _permute([each for pair in map(_mix, boxed[::2], boxed[1::2]) for each in pair])
        places = _permute([place ^ (place >= 128) << round % CYCLE for place in places])
    return [words[at : at + 8 * CYCLE] for at in range(0, len(words), 8 * CYCLE)]


def _swapped(row: Sequence[Word], distance: int) -> list[Word]:
    """Of its 128 bits, each changes places with the one at this distance."""
    if distance >= 32:
        return [row[at ^ distance // 32] for at in range(4)]
    if distance == 16:
        return [word.rotate_right(16) for word in row]
    lower = 0xFFFFFFFF // ((1 << distance) + 1)
    return [word >> distance & lower | word << distance & ~lower for word in row]


def _cycle(state: list[Word], *constants: Word) -> list[Word]:
    """Eight rows of four words. The even rows hold the even nibbles, and the odd rows the odd."""
    rows = [state[at : at + 4] for at in range(0, 32, 4)]
    for round in range(CYCLE):
        for at in range(4):
            halves = (
                _substitute(*(row[at] for row in rows[odd::2]), constants[8 * round + 4 * odd + at])  # type: ignore[call-arg]
                for odd in (0, 1)
            )
            for odd, half in enumerate(_mix(*halves)):
                for row, word in zip(rows[odd::2], half, strict=True):
                    row[at] = word
        rows[1::2] = [_swapped(row, 1 << round) for row in rows[1::2]]
    return [word for row in rows for word in row]


def compress(state: Sequence[Word], block: Sequence[Word]) -> list[Word]:
    state = repeat(_cycle, [*map(xor, state, block), *state[16:]], _constants())
    return [*state[:16], *map(xor, state[16:], block)]


@cache
def _initial_state() -> list[Word]:
    return compress([Word(0x02), *[Word(0)] * 31], [Word(0)] * 16)


def jh512(message: Sequence[Word]) -> list[Word]:
    message = one_block("jh512", message, 16, least=16)
    padding = [Word(0x80), *[Word(0)] * 14, Word(512).swap_bytes()]
    return compress(compress(_initial_state(), message), padding)[16:]
