"""The digits of famous numbers, which hashes use to show that their constants hide nothing."""

import math

PRIMES = [n for n in range(2, 312) if all(n % divisor for divisor in range(2, n))]


def root_fraction(number: int, degree: int, bits: int) -> int:
    """The first bits after the point of a square or cube root."""
    root = 0
    for bit in reversed(range(bits + math.ceil(number.bit_length() / degree))):
        if (root | 1 << bit) ** degree <= number << bits * degree:
            root |= 1 << bit
    return root % (1 << bits)


def pi_fraction(bits: int) -> int:
    """The first bits after the point of π, which is 16 atan(1/5) - 4 atan(1/239)."""
    one = 1 << bits + 32

    def arctangent(inverse: int) -> int:
        return sum(
            (1 - n % 4 // 2 * 2) * (one // (n * inverse**n)) for n in range(1, bits // 2 + 16, 2)
        )

    return (16 * arctangent(5) - 4 * arctangent(239)) % one >> 32
