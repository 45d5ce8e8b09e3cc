"""Hex and whole numbers, as people paste them."""

import operator
import re
from typing import Any

from gpulab.errors import ArgumentError, ArgumentTypeError

NONCES = 2**32
_QUOTES = "'\"`\u2018\u2019\u201c\u201d"


def hex_digits(name: str, text: Any) -> str:
    """Without spaces, line breaks, surrounding quotes and `0x`, in lower case."""
    if not isinstance(text, str):
        raise ArgumentTypeError(
            f"{name} must be a string of hex digits, not {type(text).__name__}."
        )
    pieces = text.lower().replace("\ufeff", "").strip().strip(_QUOTES).split()
    digits = "".join(piece.removeprefix("0x") for piece in pieces)
    if stray := re.search("[^0-9a-f]", digits):
        raise ArgumentError(f"{name} has {stray[0]!r} after {stray.start()} hex digits.")
    return digits


def integer(name: str, value: Any, highest: int) -> int:
    """From 0 to `highest`. A float such as 1e9 will do if it is exact."""
    if type(value) is int and 0 <= value <= highest:
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    if isinstance(value, bool | float):
        raise ArgumentTypeError(f"{name} is {value!r}; it must be an int.")
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} is {value!r}; it must be an int.") from None
    if not 0 <= number <= highest:
        limit = f"{highest:,}" if highest <= NONCES else f"2**{highest.bit_length()} - 1"
        shown = f"{number:,}" if abs(number) < 2**64 else f"{number:#x}"
        raise ArgumentError(f"{name} is {shown}; it must be from 0 to {limit}.")
    return number
