"""Grøstl-512, for a message of one block: up to 116 bytes.

Its state is 8 rows of 16 bytes. Here it is bit-sliced: word 8 * i + b holds bit b of rows i and
i + 4, a column to a bit and a row to each half. So the S-box is logic on whole words.
"""

from collections.abc import Sequence
from functools import partial
from operator import xor

from gpulab.compiler.word_flow import repeat
from gpulab.compiler.words import Word
from gpulab.hashing.primitives import one_block
from gpulab.hashing.primitives.sbox import substitute

ROUNDS, LOW_HALF = 14, 0xFFFF
P_SHIFTS, Q_SHIFTS = (0, 1, 2, 3, 4, 5, 6, 11), (1, 3, 5, 11, 0, 2, 4, 6)
Row = list[Word]  # the eight bits of a pair of rows


def _transposed(words: Sequence[Word]) -> list[Word]:
    """As a matrix of 32 × 32 bits."""
    words = list(words)
    for distance in (16, 8, 4, 2, 1):
        lower = 0xFFFFFFFF // ((1 << distance) + 1)
        for at in (at for at in range(32) if not at & distance):
            a, b = words[at], words[at + distance]
            words[at] = a & lower | b << distance & ~lower
            words[at + distance] = a >> distance & lower | b & ~lower
    return words


def _sliced(block: Sequence[Word]) -> list[Word]:
    """A column is two words of the block, with its first four rows in the first."""
    return _transposed([*block[::2], *block[1::2]])


def _round_constants(is_q: bool) -> list[list[int]]:
    """Column c gets 16c ^ r: in row 0 for P, and in row 7 for Q."""
    return [
        [sum(((16 * c ^ r) >> bit & 1) << c + 16 * is_q for c in range(16)) for bit in range(8)]
        for r in range(ROUNDS)
    ]


CONSTANTS = {is_q: _round_constants(is_q) for is_q in (False, True)}


def _halves_rotated(word: Word, low: int, high: int) -> Word:
    swapped = word.rotate_right(16)
    lower = swapped.shift_in(word, 16 + low) if low else word
    return lower & LOW_HALF | word.shift_in(swapped, high) & ~LOW_HALF


def _add(*rows: Row) -> Row:
    return [*map(xor, rows[0], _add(*rows[1:]))] if rows[1:] else rows[0]


def _doubled(x: Row) -> Row:
    """In GF(2⁸), modulo x⁸ + x⁴ + x³ + x + 1."""
    return [x[7], x[0] ^ x[7], x[1], x[2] ^ x[7], x[3] ^ x[7], x[4], x[5], x[6]]


def _all_eight(rows: list[Row]) -> list[Row]:
    """Row i + 4 is row i with its halves swapped. They repeat, so that indices may run on."""
    return (rows + [[word.rotate_right(16) for word in row] for row in rows]) * 2


def _mixed(rows: list[Row]) -> list[Row]:
    """Each row becomes the sum of those from itself on, times 2, 2, 3, 4, 5, 3, 5 and 7."""
    a = _all_eight(rows)
    t = _all_eight([_add(a[i], a[i + 1]) for i in range(4)])
    y = [_add(t[i + 4], t[i + 6], a[i + 2]) for i in range(4)]
    w = _all_eight([_add(_doubled(_add(t[i], t[i + 3])), y[i]) for i in range(4)])
    return [_add(_doubled(w[i + 3]), y[i]) for i in range(4)]


def _round(is_q: bool, state: list[Word], *constant: Word) -> list[Word]:
    rows = [[~word if is_q else word for word in state[at : at + 8]] for at in range(0, 32, 8)]
    rows[-is_q] = _add(rows[-is_q], list(constant))
    shifts = Q_SHIFTS if is_q else P_SHIFTS
    rows = [
        [_halves_rotated(word, shifts[i], shifts[i + 4]) for word in substitute(row)]
        for i, row in enumerate(rows)
    ]
    return [word for row in _mixed(rows) for word in row]


def _permuted(state: Sequence[Word], is_q: bool = False) -> list[Word]:
    return repeat(partial(_round, is_q), state, CONSTANTS[is_q])


INITIAL_STATE = _sliced([*[Word(0)] * 31, Word(512).swap_bytes()])


def groestl512(message: Sequence[Word]) -> list[Word]:
    message = one_block("groestl512", message, 29)
    padding = [Word(0x80), *[Word(0)] * (30 - len(message)), Word(1).swap_bytes()]
    m = _sliced([*message, *padding])
    h = _add(_permuted(_add(INITIAL_STATE, m)), _permuted(m, is_q=True), INITIAL_STATE)
    words = _transposed(_add(_permuted(h), h))
    return [word for column in range(8, 16) for word in words[column::16]]
