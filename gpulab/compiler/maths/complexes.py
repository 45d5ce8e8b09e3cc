"""`Complex`: a complex number known only at run time, and the functions of `cmath`."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpulab.compiler.maths import elementary
from gpulab.compiler.maths.reals import Operator, Real, convert, kind_of, repeated_product, where
from gpulab.compiler.program import Kind, current_program


def is_complex(value: Any) -> bool:
    return isinstance(value, Complex | complex | np.complexfloating)


def is_number(value: Any) -> bool:
    return is_complex(value) or kind_of(value) is not None


def _multiply(a: Any, b: Any) -> Complex:
    if not is_complex(a):
        a, b = b, a
    if not is_complex(b):
        return Complex(a.real * b, a.imag * b)
    if a is b:
        return Complex(a.real * a.real - a.imag * a.imag, (a.real + a.real) * a.imag)
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _divide(a: Any, b: Any) -> Complex:
    if not is_complex(b):
        return Complex(a.real / b, a.imag / b)
    if current_program().fastmath:
        return _divide(_multiply(b.conjugate(), a), b.real * b.real + b.imag * b.imag)
    # Scaled first: the square of b's size would overflow float32 long before the quotient.
    scale = abs(b.real) + abs(b.imag)
    unit = Complex(b.real / scale, -b.imag / scale)
    return _divide(_multiply(unit, a), b.real * unit.real - b.imag * unit.imag)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int | float) and abs(exponent) <= 64 and exponent == int(exponent):
        return repeated_product(base, int(exponent))
    result, at_zero = exp(log(base) * exponent), base == 0
    return Complex(where(at_zero, exponent == 0, result.real), where(at_zero, 0.0, result.imag))


def _both_ways(operate: Operator) -> tuple[Operator, Operator]:
    return (
        lambda self, other: operate(self, other) if is_number(other) else NotImplemented,
        lambda self, other: operate(other, self) if is_number(other) else NotImplemented,
    )


class Complex:
    __array_ufunc__ = None

    def __init__(self, real: Any, imag: Any) -> None:
        self.real: Any = convert(real, Kind.FLOAT)
        self.imag: Any = convert(imag, Kind.FLOAT)

    __add__, __radd__ = _both_ways(lambda a, b: Complex(a.real + b.real, a.imag + b.imag))
    __sub__, __rsub__ = _both_ways(lambda a, b: Complex(a.real - b.real, a.imag - b.imag))
    __mul__, __rmul__ = _both_ways(_multiply)
    __truediv__, __rtruediv__ = _both_ways(_divide)
    __pow__, __rpow__ = _both_ways(_power)
    __eq__: Any = _both_ways(lambda a, b: (a.real == b.real) & (a.imag == b.imag))[0]
    __ne__: Any = _both_ways(lambda a, b: (a.real != b.real) | (a.imag != b.imag))[0]
    __bool__ = __hash__ = Real._unknown

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __pos__(self) -> Complex:
        return self

    def __abs__(self) -> Any:
        return elementary.hypot(self.real, self.imag)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)


def make(real: Any = 0.0, imag: Any = 0.0) -> Any:
    if is_complex(real) or is_complex(imag):
        return Complex(real.real - imag.imag, real.imag + imag.real)
    return Complex(real, imag)


def phase(z: Any) -> Any:
    return elementary.atan2(z.imag, z.real)


def rect(size: Any, angle: Any) -> Complex:
    return Complex(size * elementary.cos(angle), size * elementary.sin(angle))


def exp(z: Any) -> Complex:
    return rect(elementary.exp(make(z).real), z.imag)


def log(z: Any) -> Any:
    return Complex(elementary.log(abs(z)), phase(z))


def sqrt(z: Any) -> Complex:
    return rect(elementary.sqrt(abs(z)), phase(z) / 2)


def sinh(z: Any) -> Any:
    return (exp(z) - exp(-z)) / 2


def cosh(z: Any) -> Any:
    return (exp(z) + exp(-z)) / 2


def tanh(z: Any) -> Any:
    side = where(z.real < 0, -1.0, 1.0)  # so that exp cannot overflow
    shrunk = exp(make(z) * (-2 * side))
    return (1 - shrunk) / (1 + shrunk) * side


def tan(z: Any) -> Any:
    return tanh(make(z) * 1j) * -1j


def sin(z: Any) -> Any:
    return sinh(make(z) * 1j) * -1j


def cos(z: Any) -> Any:
    return cosh(make(z) * 1j)
