"""Integers that rise evenly from lane to lane, such as most indices, kept as one scalar.

Sums and multiples of such lines are lines again. Quotients, comparisons and the like are only
guessed to be, and come with a test of the guess.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gpulab.compiler.simt.graph import Op, bits_of

LONGEST_STRIDE = 2**40
_SHIFTS = ("lshr", "ashr")
_QUOTIENTS = ("floordiv", "sdiv", "udiv")
_REMAINDERS = ("mod", "srem", "urem")
_UNSIGNED = ("lshr", "udiv", "urem", "and", "zext")


class Shape(NamedTuple):
    """What a value gains from one lane to the next, or None if it follows no rule."""

    stride: int | None
    sure: bool = True


UNIFORM, VARYING = Shape(0), Shape(None)


class Line(NamedTuple):
    """Lane 0's value, and for a guess the test that says whether the other lanes follow."""

    start: Any
    holds: Any = None


def shape_of(op: Op, shapes: Sequence[Shape], lanes: int) -> Shape:
    if all(shape == UNIFORM for shape in shapes):
        return UNIFORM
    strides = [shape.stride for shape in shapes if shape.stride is not None]
    if len(strides) < len(shapes) or any(each.type[0] != "i" for each in (op, *op.operands)):
        return VARYING
    stride, sure = _rule(op, strides, lanes)
    if stride and abs(stride) * lanes > min(LONGEST_STRIDE, 2 ** (bits_of(op.type) - 2)):
        return VARYING
    return VARYING if stride is None else Shape(stride, sure and all(s.sure for s in shapes))


def _rule(op: Op, strides: list[int], lanes: int) -> Shape:
    if not any(strides):
        return UNIFORM
    stride, last = strides[0], op.operands[-1]
    fixed: Any = last.data if last.name == "constant" else None
    span = abs(stride) * lanes
    match op.name:
        case "add":
            return Shape(sum(strides))
        case "sub":
            return Shape(stride - strides[1])
        case "mul" if fixed is not None:
            return Shape(stride * fixed)
        case "shl" if fixed in range(bits_of(op.type)):
            return Shape(stride << fixed)
        case "trunc":
            return Shape(stride)
        case "sext" | "zext":
            return Shape(stride, op.operands[0].name == "register")
        case "icmp":
            return Shape(0, False)
        case "select" if strides[1] == strides[2] or not (strides[1] and strides[2]):
            return Shape(strides[1] or strides[2], strides[1] == strides[2])
        case name if name in _SHIFTS and fixed in range(bits_of(op.type)):
            if stride % 2**fixed == 0 or span <= 2**fixed:
                return Shape(int(stride / 2**fixed), False)
        case "and" if fixed is not None and fixed & (fixed + 1) == 0 and span <= fixed + 1:
            return Shape(stride, False)
        case "and" if fixed is not None and fixed | (fixed - 1) == -1 and span <= -fixed:
            return Shape(0, False)
        case name if name in _QUOTIENTS + _REMAINDERS and not strides[1]:
            if fixed is None or span <= abs(fixed):
                return Shape(stride if name in _REMAINDERS else 0, False)
    return VARYING


def all_of(builder: Any, tests: Sequence[Any]) -> Any:
    result = None
    for test in tests:
        if test is not None:
            result = test if result is None else builder.and_(result, test)
    return result


def follow(
    builder: Any,
    op: Op,
    stride: int,
    operands: Sequence[tuple[Line, int]],
    lanes: int,
    compute: Callable[[list[Any]], Any],
) -> Line:
    """The line of an operation's result, from the lines and strides of its operands."""
    starts, strides = [line.start for line, _ in operands], [each for _, each in operands]
    tests, start = [line.holds for line, _ in operands], compute(starts)
    is_exact = op.name in ("add", "sub", "mul", "shl", "trunc") or not any(strides)
    if op.name == "select":
        if strides[1] != strides[2]:
            tests.append(starts[0] if strides[1] else builder.not_(starts[0]))
    elif not (is_exact or (op.name.endswith("ext") and op.operands[0].name == "register")):
        # These only ever rise or only ever fall, so what holds at both ends holds in between.
        ends = [
            builder.add(first, first.type(each * (lanes - 1)))
            for first, each in zip(starts, strides, strict=True)
        ]
        unsigned = op.name in _UNSIGNED or (op.name == "icmp" and op.data[0] == "u")
        compare = builder.icmp_unsigned if unsigned else builder.icmp_signed
        for first, last, each in zip(starts, ends, strides, strict=True):
            tests.append(compare("<" if each > 0 else ">", first, last) if each else None)
        if op.data in ("eq", "ne"):
            for way in "<>":
                tests.append(compare("==", compare(way, *starts), compare(way, *ends)))
        else:
            expected = builder.add(start, start.type(stride * (lanes - 1)))
            tests.append(compare("==", compute(ends), expected))
    return Line(start, all_of(builder, tests))
