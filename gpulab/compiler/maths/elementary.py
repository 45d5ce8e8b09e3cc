"""The functions of `math` in float32, without branches, so that they vectorise.

Each reduces its argument to a short interval and evaluates a polynomial there. Where Python would
raise, as for `log(-1)`, the result is NaN or infinite.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from gpulab.compiler.maths.primitives import record
from gpulab.compiler.maths.reals import (
    Real,
    apply,
    as_node,
    clamp,
    common_kind,
    convert,
    estimate,
    fma,
    maximum,
    minimum,
    repeated_product,
    where,
)
from gpulab.compiler.program import Kind

_LN2 = math.log(2)
_SIGN_BIT = -(2**31)
# Adding this rounds a float32 to a whole number, which is then in the sum's lowest bits.
_ROUNDER = 1.5 * 2**23


class Fit:
    """The polynomial that meets `function` at Chebyshev's points of an interval."""

    def __init__(self, function: Callable[[float], float], low: float, high: float, degree: int):
        self._problem = np.vectorize(function), degree, (low, high)

    @cached_property
    def _coefficients(self) -> list[float]:
        series = Chebyshev.interpolate(*self._problem)
        return [float(c) for c in series.convert(kind=Polynomial).coef]

    def __call__(self, x: Any) -> Any:
        *lower, highest = self._coefficients
        total: Any = highest
        for coefficient in reversed(lower):
            total = fma(total, x, coefficient)
        return total


_SIN = Fit(lambda s: (math.sin(s**0.5) / s**0.5 - 1) / s, 0, 1.6**2, 3)
_COS = Fit(lambda s: (math.cos(s**0.5) - 1) / s, 0, 1.6**2, 4)
_EXPM1 = Fit(lambda r: (math.expm1(r) / r - 1) / r, -0.35, 0.36, 4)
_LOG1P = Fit(lambda f: (math.log1p(f) / f - 1) / f, 0.5**0.5 - 1, 2**0.5 - 1, 7)
_ATAN = Fit(lambda s: (math.atan(s**0.5) / s**0.5 - 1) / s, 0, 1, 7)
_ERF = Fit(lambda s: math.erf(s**0.5) / s**0.5, 0, 1, 6)
_ERFC = Fit(lambda u: math.erfc(2 / u - 2) * math.exp((2 / u - 2) ** 2) / u, 1 / 6, 1, 9)


def _bits(x: Any) -> Any:
    return Real(record("reinterpret", Kind.WORD, as_node(x, common_kind(x, 0.0))))


def _from_bits(word: Real) -> Any:
    return Real(record("reinterpret", Kind.FLOAT, word.node))


def _split(x: Any, period: float) -> tuple[Any, Any]:
    """x as n periods plus a rest, giving n's bits and the rest.

    The period is taken off in two parts: in one, its rounding error would grow with x.
    """
    rounded = fma(x, 1 / period, _ROUNDER)
    count, coarse = rounded - _ROUNDER, float(np.float32(period))
    return _bits(rounded), fma(count, coarse - period, fma(count, -coarse, x))


def _negate_if_odd(count: Any, x: Any) -> Any:
    return _from_bits(_bits(x) ^ (count << 31))


def _small_sin(r: Any) -> Any:
    square = r * r
    return fma(_SIN(square) * square, r, r)


def _small_cos(r: Any) -> Any:
    """Never above 1, however large r is: the fit's highest coefficient is negative."""
    square = r * r
    return fma(_COS(square), square, 1.0)


def sin(x: Any) -> Any:
    half_turns, r = _split(x, math.pi)
    return estimate("sin", clamp(_small_sin(_negate_if_odd(half_turns, r)), -1.0, 1.0), x)


def cos(x: Any) -> Any:
    half_turns, r = _split(x, math.pi)
    return estimate("cos", _negate_if_odd(half_turns, maximum(_small_cos(r), -1.0)), x)


def tan(x: Any) -> Any:
    quarter_turns, r = _split(x, math.pi / 2)
    rise, run, odd = _small_sin(r), _small_cos(r), (quarter_turns & 1) != 0
    return where(odd, -run, rise) / where(odd, rise, run)


def copysign(x: Any, y: Any) -> Any:
    return _from_bits(_bits(x) & ~_SIGN_BIT | _bits(y) & _SIGN_BIT)


def atan2(y: Any, x: Any) -> Any:
    across, up = apply("abs", x), apply("abs", y)
    longer = maximum(up, across)
    slope = where(longer == 0, 0.0, minimum(across, up) / longer)
    slope = where((across == up) & (up != 0), 1.0, slope)  # both may be infinite
    angle = fma(_ATAN(slope * slope) * (slope * slope), slope, slope)
    angle = where(up > across, math.pi / 2 - angle, angle)
    return copysign(where(_bits(x) < 0, math.pi - angle, angle), y)


def sqrt(x: Any) -> Any:
    return estimate("sqrt", apply("sqrt", x), x)


def hypot(*sides: Any) -> Any:
    first, *rest = (convert(side, Kind.FLOAT) for side in sides)
    total = first * first
    for side in rest:
        total = fma(side, side, total)
    return sqrt(total)


def _small_expm1(r: Any) -> Any:
    return fma(_EXPM1(r) * r, r, r)


def _doubled_exp(doublings: Any, r: Any) -> Any:
    """exp(r) * 2**doublings, for -127 (which gives 0) to 128 (infinity)."""
    return (1 + _small_expm1(r)) * _from_bits((doublings + 127) << 23)


def exp(x: Any) -> Any:
    exact = _doubled_exp(*_split(clamp(x, -127 * _LN2, 128 * _LN2), _LN2))
    return estimate("ex2", exact, x * (1 / _LN2))


def exp2(x: Any) -> Any:
    doublings, fraction = _split(clamp(x, -127.0, 128.0), 1.0)
    return estimate("ex2", _doubled_exp(doublings, fraction * _LN2), x)


def expm1(x: Any) -> Any:
    return where(abs(x) < 0.35, _small_expm1(x), exp(x) - 1)


def _logarithm(x: Any, base: float) -> Any:
    x = convert(x, Kind.FLOAT)
    subnormal = x < 2.0**-126
    bits = _bits(where(subnormal, x * 2.0**24, x))
    exponent = (bits - _bits(0.5**0.5)) >> 23
    f = _from_bits(bits - (exponent << 23)) - 1
    rest = fma(_LOG1P(f) * f, f, f) * (1 / math.log(base))
    result = fma(exponent - where(subnormal, 24.0, 0.0), math.log(2, base), rest)
    special = where(x == 0, -math.inf, where(x > 0, x, math.nan))
    exact = where((x > 0) & (x < math.inf), result, special)
    return estimate("lg2", exact, x, times=math.log(2, base))


def log(x: Any, base: Any = None) -> Any:
    if base is None:
        return _logarithm(x, math.e)
    return log(x) / log(base) if isinstance(base, Real) else _logarithm(x, base)


def log1p(x: Any) -> Any:
    return where(abs(x) < 0.25, fma(_LOG1P(x) * x, x, x), log(1.0 + x))


def power(base: Any, exponent: Any) -> Any:
    kind = common_kind(base, exponent, at_least=Kind.INT)
    if not isinstance(exponent, Real):
        if exponent == 0.5:
            return sqrt(base)
        if abs(exponent) <= 64 and exponent == int(exponent):
            base = convert(base, Kind.FLOAT if exponent < 0 else kind)
            return repeated_product(base, int(exponent))
    elif kind is Kind.INT:
        return _whole_power(base, exponent)
    base, exponent = convert(base, Kind.FLOAT), convert(exponent, Kind.FLOAT)
    size = where((exponent == 0) | (abs(base) == 1), 1.0, exp2(exponent * log(abs(base), 2)))
    parity = exponent % 2
    return where(base < 0, where(parity == 0, size, where(parity == 1, -size, math.nan)), size)


def _whole_power(base: Any, exponent: Any) -> Any:
    count = abs(exponent)
    count = where(count > 255, 254 + (count & 1), count)

    def raised(factor: Any) -> Any:
        result = 1
        for bit in range(8):
            result, factor = where(count & 1 << bit, result * factor, result), factor * factor
        return result

    rough = raised(convert(base, Kind.FLOAT))
    is_int = (exponent >= 0) & (abs(rough) < 2.0**62)
    return Real(
        where(exponent < 0, 1 / rough, rough).node, (is_int, raised(convert(base, Kind.INT)))
    )


def cbrt(x: Any) -> Any:
    guess = copysign(exp2(log(abs(x), 2) / 3), x)
    better = guess - (guess - x / (guess * guess)) / 3
    return where(better == better, better, guess)


def sinh(x: Any) -> Any:
    return copysign((expm1(abs(x)) - expm1(-abs(x))) / 2, x)


def cosh(x: Any) -> Any:
    grown = exp(abs(x))
    return (grown + 1 / grown) / 2


def tanh(x: Any) -> Any:
    shrunk = expm1(-2.0 * abs(x))
    return copysign(shrunk / (shrunk + 2), x)


def asinh(x: Any) -> Any:
    size = abs(x * 1.0)
    moderate = log1p(size + size * size / (1 + hypot(size, 1)))
    return copysign(where(size > 1e9, log(size) + _LN2, moderate), x)


def acosh(x: Any) -> Any:
    return where(x < 1, math.nan, asinh(sqrt(x - 1) * sqrt(x + 1)))


def erfc(x: Any) -> Any:
    u = 2 / (abs(x) + 2)
    tail = exp(-1.0 * x * x) * u * _ERFC(u)
    return where(x < 0, 2 - tail, tail)


def erf(x: Any) -> Any:
    return where(abs(x) < 1, x * _ERF(1.0 * x * x), copysign(1 - erfc(abs(x)), x))


def lgamma(x: Any) -> Any:
    positive = where(x < 0, 1.0 - x, x)
    # Stirling's series, after moving small arguments up by four.
    small = positive < 4
    z = where(small, positive + 4, positive)
    moved = where(small, log(math.prod(positive + step for step in range(4))), 0.0)
    series = (1 / 12 - (1 / 360 - 1 / 1260 / (z * z)) / (z * z)) / z
    direct = (z - 0.5) * log(z) - z + math.log(math.tau) / 2 + series - moved
    reflected = log(math.pi / abs(sin(math.pi * (x - apply("rint", x))))) - direct
    return where(x < 0, reflected, direct)


def gamma(x: Any) -> Any:
    return where((x < 0) & (x % 2 > 1), -1.0, 1.0) * exp(lgamma(x))
