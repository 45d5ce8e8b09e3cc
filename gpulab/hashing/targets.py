"""`Target`: the 256-bit number that a hash must not exceed, in each of its spellings."""

import math
import struct
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from numbers import Rational, Real
from typing import Any, Self

from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.hashing.parsing import hex_digits, integer

LARGEST = 2**256 - 1
DIFFICULTY_ONE = 0xFFFF << 208
_SIGN = 0x00800000


@dataclass(frozen=True, order=True, repr=False)
class Target:
    """A hash passes when, read as a little-endian number, it is at most `value`."""

    value: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", integer("The target", self.value, LARGEST))

    @classmethod
    def from_hex(cls, text: str) -> Self:
        """From 64 digits, the most significant first."""
        digits = hex_digits("The target", text)
        if len(digits) != 64:
            raise ArgumentError(
                f"The target has {len(digits)} hex digits; it needs 64, since fewer could be its "
                "start or its end. For compact bits such as 1d00ffff, use from_bits."
            )
        return cls(int(digits, 16))

    @classmethod
    def from_bits(cls, bits: int | str) -> Self:
        """From a header's compact form: a byte for the length, then the first three bytes."""
        bits = compact_bits(bits)
        value = (bits & _SIGN - 1) << 8 * (bits >> 24) >> 24
        if value and bits & _SIGN:
            raise ArgumentError(f"bits {bits:#010x} is negative: its bit {_SIGN:#010x} is set.")
        if value > LARGEST:
            raise ArgumentError(
                f"bits {bits:#010x} overflows: it is {value.bit_length()} bits long."
            )
        return cls(value)

    @classmethod
    def from_zero_bits(cls, count: int) -> Self:
        """Passed by just the hashes that begin with `count` zero bits."""
        return cls(LARGEST >> integer("The number of zero bits", count, 256))

    @classmethod
    def from_difficulty(cls, difficulty: float | Fraction | Decimal) -> Self:
        """The target of difficulty 1 over `difficulty`, rounded down. 0.1 means one tenth."""
        if not isinstance(difficulty, Real | Decimal):
            raise ArgumentTypeError(f"The difficulty is {difficulty!r}; it must be a number.")
        is_finite = (
            difficulty.is_finite()
            if isinstance(difficulty, Decimal)
            else abs(difficulty) < math.inf
        )
        if not is_finite or difficulty <= 0:
            raise ArgumentError(f"The difficulty is {difficulty}; it must be finite and above 0.")
        exact = _as_written(difficulty)
        if (value := DIFFICULTY_ONE // exact) > LARGEST:
            if float(exact) < cls(LARGEST).difficulty:
                raise ArgumentError(
                    f"The difficulty is {float(exact):g}; the least is {cls(LARGEST).difficulty}, "
                    "at which every hash passes."
                )
            value = LARGEST
        return cls(value)

    @property
    def hex(self) -> str:
        return f"{self.value:064x}"

    @property
    def bits(self) -> int:
        """The compact form, which keeps only the first two or three bytes."""
        length = (self.value.bit_length() + 8) // 8 if self.value else 0  # with room for the sign
        return length << 24 | self.value << 24 >> 8 * length

    @property
    def zero_bits(self) -> int:
        return 256 - self.value.bit_length()

    @property
    def difficulty(self) -> float:
        return DIFFICULTY_ONE / self.value if self.value else math.inf

    @property
    def expected_hashes(self) -> float:
        """The mean number of attempts until one passes."""
        return 2**256 / (self.value + 1)

    @cached_property
    def words(self) -> tuple[int, ...]:
        """Eight 32-bit words, the least significant first, as in a row of hashes."""
        return struct.unpack("<8I", self.value.to_bytes(32, "little"))

    def __repr__(self) -> str:
        return f"<Target {self.hex}, difficulty {self.difficulty:.6g}>"


def compact_bits(bits: int | str) -> int:
    if isinstance(bits, str):
        if len(digits := hex_digits("bits", bits)) != 8:
            raise ArgumentError(f"bits {bits!r} has {len(digits)} hex digits; it needs 8.")
        return int(digits, 16)
    return integer("bits", bits, 2**32 - 1)


def _as_written(number: Any) -> Fraction:
    """A float means its short decimal spelling if it has one, and else its exact binary value."""
    if isinstance(number, Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    if isinstance(number, Decimal):
        return Fraction(number)
    number = float(number)
    is_short = float(f"{number:.15g}") == number and math.frexp(number)[0] != 0.5
    return Fraction(repr(number)) if is_short else Fraction(number)


def as_target(target: Any) -> Target:
    if isinstance(target, Target):
        return target
    raise ArgumentTypeError(
        f"target is {target!r}; it must be a Target, so that its meaning is plain: Target(value), "
        "or Target.from_difficulty, from_bits, from_hex or from_zero_bits."
    )
