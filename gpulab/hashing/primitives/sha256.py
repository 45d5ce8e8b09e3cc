"""SHA-256 as its standard (FIPS 180-4) gives it, on words that can be traced for any device."""

from collections.abc import Sequence

from gpulab.compiler.words import Word
from gpulab.hashing.primitives.constants import PRIMES, root_fraction

INITIAL_STATE = [Word(root_fraction(prime, 2, 32)) for prime in PRIMES[:8]]
ROUND_CONSTANTS = [root_fraction(prime, 3, 32) for prime in PRIMES]


def compress(state: Sequence[Word], block: Sequence[Word]) -> list[Word]:
    """Stir 16 words of a message into the 8 words of the state."""
    w = list(block)
    a, b, c, d, e, f, g, h = state
    for i, k in enumerate(ROUND_CONSTANTS):
        if i >= 16:
            x, y = w[i - 15], w[i - 2]
            sigma0 = x.rotate_right(7) ^ x.rotate_right(18) ^ x >> 3
            sigma1 = y.rotate_right(17) ^ y.rotate_right(19) ^ y >> 10
            w.append(w[i - 16] + sigma0 + w[i - 7] + sigma1)
        choice = g ^ e & (f ^ g)  # f where e is set, else g
        majority = a & b | c & (a | b)
        sum1 = e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25)
        sum0 = a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22)
        t = h + sum1 + choice + k + w[i]
        a, b, c, d, e, f, g, h = t + sum0 + majority, a, b, c, d + t, e, f, g
    return [old + new for old, new in zip(state, (a, b, c, d, e, f, g, h), strict=True)]


def sha256(message: Sequence[Word]) -> list[Word]:
    """The digest of a whole number of big-endian words."""
    zeros = [0] * (-(len(message) + 3) % 16)
    padded = [*message, *map(Word, [0x80000000, *zeros, 0, 32 * len(message)])]
    state = INITIAL_STATE
    for start in range(0, len(padded), 16):
        state = compress(state, padded[start : start + 16])
    return state


def double_sha256(message: Sequence[Word]) -> list[Word]:
    """Bitcoin's hash, from little-endian words to little-endian words."""
    digest = sha256(sha256([word.swap_bytes() for word in message]))
    return [word.swap_bytes() for word in digest]
