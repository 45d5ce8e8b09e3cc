"""`Real`: a bool, int or float known only at run time. Its operators follow Python's rules."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from gpulab.compiler.maths.primitives import constant, record, to_int, widen
from gpulab.compiler.program import Block, Kind, Node, Untraceable, current_program

Operator = Callable[[Any, Any], Any]


def kind_of(value: Any) -> Kind | None:
    """The kind of a traced or plain real number; None for anything else."""
    if isinstance(value, Real):
        return value.node.kind
    if isinstance(value, bool | np.bool_):
        return Kind.BOOL
    if isinstance(value, int | np.integer):
        return Kind.INT
    return Kind.FLOAT if isinstance(value, float | np.floating) else None


def common_kind(*values: Any, at_least: Kind = Kind.BOOL) -> Kind:
    kinds = []
    for value in values:
        if (kind := kind_of(value)) is None:
            raise Untraceable(f"a real number is needed here, not {describe(value)}.")
        kinds.append(kind)
    if Kind.WORD in kinds and Kind.FLOAT not in kinds:
        return Kind.WORD
    return max(at_least, *kinds)


def describe(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"a {'list' if isinstance(value, list) else 'tuple'} of {len(value)}"
    if kind_of(value) is not None:
        return "a number"
    if type(value).__name__ == "OneOf":
        return "a value whose type differs between paths"
    return "None" if value is None else f"a {type(value).__name__.lower()}"


def as_node(value: Any, kind: Kind, block: Block | None = None) -> Node:
    return widen(value.node, kind, block) if isinstance(value, Real) else constant(value, kind)


def _is_one(node: Node) -> bool:
    return bool(node.op == "constant" and node.data == 1)


def apply(op: str, *values: Any, at_least: Kind = Kind.FLOAT, gives: Kind | None = None) -> Real:
    """Record `op` on the values, converted to their common kind."""
    kind = common_kind(*values, at_least=at_least)
    nodes = [as_node(value, kind) for value in values]
    if op == "mul" and nodes[0].op != "constant" and _is_one(nodes[1]):
        return Real(nodes[0])
    if op == "mul" and nodes[1].op != "constant" and _is_one(nodes[0]):
        return Real(nodes[1])
    return Real(record(op, kind if gives is None else gives, *nodes))


def convert(value: Any, kind: Kind) -> Real:
    common_kind(value)
    return Real(as_node(value, kind))


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    if not isinstance(condition, Real):
        return if_true if condition else if_false
    kind = common_kind(if_true, if_false)
    choices = as_node(if_true, kind), as_node(if_false, kind)
    return Real(record("select", kind, condition.truth().node, *choices))


def select(index: Any, numbers: Sequence[Any]) -> Any:
    """`numbers[index]`, by comparing the index with each position."""
    chosen = numbers[0]
    for at, number in enumerate(numbers[1:], 1):
        chosen = where(index == at, number, chosen)
    return chosen


def estimate(instruction: str, exact: Any, *operands: Any, times: float = 1.0) -> Any:
    """`exact`, or with fastmath on a GPU, `times` what that instruction makes of the operands."""
    if not (isinstance(exact, Real) and exact.is_float and current_program().fastmath):
        return exact
    nodes = [as_node(each, Kind.FLOAT) for each in (exact, *operands)]
    return Real(record("estimate", Kind.FLOAT, *nodes, data=(instruction, times)))


def minimum(first: Any, second: Any) -> Any:
    return estimate("min", where(second < first, second, first), first, second)


def maximum(first: Any, second: Any) -> Any:
    return estimate("max", where(second > first, second, first), first, second)


def clamp(value: Any, low: Any, high: Any) -> Any:
    """NaN stays NaN."""
    return minimum(maximum(value, low), high)


def fma(a: Any, b: Any, c: Any) -> Real:
    return apply("fma", a, b, c)


def _divide(a: Any, b: Any) -> Any:
    if not current_program().fastmath or (not isinstance(b, Real) and b == 0):
        return _divide_exactly(a, b)
    if not isinstance(b, Real):
        return apply("mul", a, 1 / b)
    is_root = b.node.op == "estimate" and b.node.data[0] == "sqrt"
    instruction, of = ("rsqrt", Real(b.node.operands[1])) if is_root else ("rcp", b)
    reciprocal = estimate(instruction, apply("div", 1, b), of)
    return apply("mul", a, reciprocal)


def _divide_exactly(a: Any, b: Any) -> Any:
    if not isinstance(b, Real) and abs(math.frexp(b)[0]) == 0.5:
        return apply("mul", a, 1 / b)  # exact for a power of two
    a, b = convert(a, Kind.FLOAT), convert(b, Kind.FLOAT)
    if a.node.steady or not b.node.steady:
        return apply("div", a, b)
    # Division is slow, and the reciprocal of b is needed only once. Markstein's correction makes
    # the product as exact as the quotient. The excess is NaN when either is infinite.
    reciprocal = apply("div", 1, b)
    quotient = a * reciprocal
    excess = fma(quotient, b, -a)
    return where(abs(excess) > 0, fma(-excess, reciprocal, quotient), quotient)


def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    if common_kind(a, b) is Kind.FLOAT:
        quotient = apply("floor", _divide_exactly(a, b))
        remainder = where(quotient == 0, a, fma(-quotient, b, a))
    elif not isinstance(b, Real) and b > 0 and b & (b - 1) == 0:
        return a >> (int(b).bit_length() - 1), a & (b - 1)
    else:
        safe = where((b == 0) | (b == -1), 1, b)  # the processor traps on both
        quotient = where(b == -1, -a, apply("quotient", a, safe, at_least=Kind.INT))
        remainder = apply("remainder", a, safe, at_least=Kind.INT)
    overshot = where(b < 0, remainder > 0, remainder < 0)
    return where(overshot, quotient - 1, quotient), where(overshot, remainder + b, remainder)


def _bitwise(op: str, at_least: Kind = Kind.BOOL) -> Operator:
    def operate(a: Any, b: Any) -> Real:
        if common_kind(a, b) is Kind.FLOAT:
            raise Untraceable("bit operators need integers, and x, y and t are floats. Use int().")
        return apply(op, a, b, at_least=at_least)

    return operate


def _shift_left(a: Any, count: Any) -> Any:
    return where(count > 63, 0, _bitwise("shl", Kind.INT)(a, clamp(count, 0, 63)))


def _shift_right(a: Any, count: Any) -> Any:
    return _bitwise("ashr", Kind.INT)(a, clamp(count, 0, 63))


def repeated_product(base: Any, exponent: int) -> Any:
    """`base ** exponent` by squaring, for a whole exponent."""
    if exponent <= 0:
        return 1 / repeated_product(base, -exponent) if exponent else 1
    factors = []
    while exponent:
        factors += [base] * (exponent & 1)
        base, exponent = base * base, exponent >> 1
    return reduce(operator.mul, factors)


def _power(base: Any, exponent: Any) -> Any:
    from gpulab.compiler.maths.elementary import power  # which is built on this module

    return power(base, exponent)


def as_integer(value: Any) -> Any:
    """Where only an integer will do, a power of integers is taken to be one."""
    return value.whole[1] if isinstance(value, Real) and value.whole else value


def _on_powers(operate: Operator, a: Any, b: Any) -> Any:
    plain = [Real(each.node) if isinstance(each, Real) else each for each in (a, b)]
    if common_kind(as_integer(a), as_integer(b)) is Kind.FLOAT:
        return operate(*plain)
    exact = operate(as_integer(a), as_integer(b))
    try:
        rough = operate(*plain)
    except Untraceable:  # a bit operator
        return exact
    applies = reduce(operator.and_, (x.whole[0] for x in (a, b) if getattr(x, "whole", None)))

    def either(exact: Any, rough: Any) -> Any:
        if kind_of(rough) is not Kind.FLOAT:
            return where(applies, exact, rough)
        fits = applies & (abs(rough) < 2.0**62)
        return Real(convert(where(fits, exact, rough), Kind.FLOAT).node, (fits, as_integer(exact)))

    return tuple(map(either, exact, rough)) if isinstance(exact, tuple) else either(exact, rough)


def _method(operate: Operator, reflected: bool = False) -> Operator:
    def method(self: Real, other: Any) -> Any:
        if kind_of(other) is None:
            return NotImplemented
        if isinstance(other, np.generic):
            other = other.item()
        a, b = (other, self) if reflected else (self, other)
        if operate is _divide or not (self.whole or getattr(other, "whole", None)):
            return operate(a, b)
        return _on_powers(operate, a, b)

    return method


def _both_ways(operate: Operator) -> tuple[Operator, Operator]:
    return _method(operate), _method(operate, reflected=True)


def _arithmetic(op: str) -> tuple[Operator, Operator]:
    return _both_ways(lambda a, b: apply(op, a, b, at_least=Kind.INT))


def _comparison(op: str) -> Any:
    return _method(lambda a, b: apply(op, a, b, at_least=Kind.INT, gives=Kind.BOOL))


class Real:
    __array_ufunc__ = None  # NumPy's scalars leave the operation to this class

    def __init__(self, node: Node, whole: tuple[Any, Any] | None = None) -> None:
        self.node = node
        # `2 ** n` is an int or a float by the sign of n. It is kept as a float, and `whole` holds
        # when it is an int, and that int, for the operations that need it exactly.
        self.whole = whole

    __add__, __radd__ = _arithmetic("add")
    __sub__, __rsub__ = _arithmetic("sub")
    __mul__, __rmul__ = _arithmetic("mul")
    __truediv__, __rtruediv__ = _both_ways(_divide)
    __divmod__, __rdivmod__ = _both_ways(_divmod)
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: _divmod(a, b)[0])
    __mod__, __rmod__ = _both_ways(lambda a, b: _divmod(a, b)[1])
    __pow__, __rpow__ = _both_ways(_power)
    __and__, __rand__ = _both_ways(_bitwise("and"))
    __or__, __ror__ = _both_ways(_bitwise("or"))
    __xor__, __rxor__ = _both_ways(_bitwise("xor"))
    __lshift__, __rlshift__ = _both_ways(_shift_left)
    __rshift__, __rrshift__ = _both_ways(_shift_right)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = _comparison("eq"), _comparison("ne")

    @property
    def is_float(self) -> bool:
        return self.node.kind is Kind.FLOAT

    def truth(self) -> Any:
        return self if self.node.kind is Kind.BOOL else self != 0

    def __neg__(self) -> Any:
        return apply("neg", self) if self.is_float and not self.whole else 0 - self

    def __pos__(self) -> Any:
        return self + 0 if self.node.kind is Kind.BOOL else self

    def __invert__(self) -> Any:
        """On a truth value, as NumPy's. Python's own, which gives -2, is deprecated."""
        return self ^ (True if self.node.kind is Kind.BOOL else -1)

    def __abs__(self) -> Any:
        return apply("abs", self) if self.is_float else where(self < 0, -self, self)

    def _whole(self, rounding: str) -> Any:
        if not self.is_float:
            return +self
        rounded = Real(to_int(apply(rounding, self).node))
        return where(*self.whole, rounded) if self.whole else rounded

    def __floor__(self) -> Any:
        return self._whole("floor")

    def __ceil__(self) -> Any:
        return self._whole("ceil")

    def __trunc__(self) -> Any:
        return self._whole("trunc")

    def __round__(self, digits: Any = None) -> Any:
        if digits is None:
            return self._whole("rint")
        rounded = apply("rint", self * 10.0**digits) / 10.0**digits
        return rounded if self.is_float else where(digits >= 0, self, round(rounded))

    @property
    def real(self) -> Any:
        return +self

    imag = 0

    def _unknown(self, *_: object) -> NoReturn:
        raise Untraceable("this needs a constant, but its value is known only when drawing.")

    __bool__ = __float__ = __index__ = __hash__ = _unknown
