"""Numbers as people type them on a command line."""

import argparse
import re
from fractions import Fraction


def whole_number(text: str) -> int:
    spelling = text.strip().lower().replace("_", "")
    if re.fullmatch(r"0x[0-9a-f]+", spelling):
        return int(spelling, 16)
    if re.fullmatch(r"\d+|\d{1,3}(,\d{3})+", spelling):
        return int(spelling.replace(",", ""))
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, in decimal or after 0x")


def difficulty(text: str) -> Fraction:
    if not re.fullmatch(r"\s*[-+]?(\d+/0*[1-9]\d*|(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?)\s*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.5, 1e-3 or 1/256")
    return Fraction(text)


def size(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"\s*(\d+)\s*(?:[xX×,*]\s*(\d+)\s*)?", text):
        return int(match[1]), int(match[2] or match[1])
    raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 960 or 1920x1080")
