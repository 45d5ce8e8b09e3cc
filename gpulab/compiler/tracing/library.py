"""The built-in, `math`, `cmath` and NumPy functions that traced code may call."""

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from gpulab.compiler.maths import complexes, elementary
from gpulab.compiler.maths.complexes import Complex
from gpulab.compiler.maths.reals import Real, apply, clamp, convert, fma, maximum, minimum, where
from gpulab.compiler.program import Kind
from gpulab.compiler.tracing.sequences import Range, items_of, make_range

Function = Callable[..., Any]


def is_traced(value: Any) -> bool:
    """Whether any part of `value` is known only at run time."""
    if isinstance(value, tuple | list):
        return any(map(is_traced, value))
    return isinstance(value, Real | Complex | Range)


def truth(value: Any) -> Any:
    if isinstance(value, Complex):
        return value != 0
    return value.truth() if isinstance(value, Real) else bool(value)


def _extreme(choose: Function) -> Function:
    return lambda *values: reduce(choose, values if len(values) > 1 else items_of(values[0]))


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return (a == b) | (abs(a - b) <= maximum(rel_tol * maximum(abs(a), abs(b)), abs_tol))


def _gcd(a: int, b: int) -> int:
    while b:
        a, b = b, a % b
    return abs(a)


_SAME_NAME = (
    "sin cos tan atan2 sinh cosh tanh asinh acosh exp exp2 expm1 log log1p sqrt cbrt hypot "
    "copysign erf erfc gamma lgamma"
)
_MATH: dict[str, Function] = {name: getattr(elementary, name) for name in _SAME_NAME.split()} | {
    "atan": lambda x: elementary.atan2(x, 1.0),
    "asin": lambda x: elementary.atan2(x, elementary.sqrt((1.0 - x) * (1.0 + x))),
    "acos": lambda x: elementary.atan2(elementary.sqrt((1.0 - x) * (1.0 + x)), x),
    "atanh": lambda x: (elementary.log1p(x) - elementary.log1p(-x)) / 2,
    "log2": lambda x: elementary.log(x, 2),
    "log10": lambda x: elementary.log(x, 10),
    "pow": lambda x, y: elementary.power(convert(x, Kind.FLOAT), y),
    "ldexp": lambda x, n: x * elementary.exp2(convert(n, Kind.FLOAT)),
    "fabs": partial(apply, "abs"),
    "fma": fma,
    "fmod": lambda x, y: elementary.copysign(abs(x * 1.0) % abs(y), x),
    "remainder": lambda x, y: fma(-apply("rint", x / y), y, x),
    "modf": lambda x: (x - apply("trunc", x), apply("trunc", x)),
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
    "dist": lambda p, q: elementary.hypot(*(a - b for a, b in zip(p, q, strict=True))),
    "fsum": lambda values: sum(values, 0.0),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "isclose": _isclose,
}

_CMATH: dict[str, Function] = {
    name: getattr(complexes, name)
    for name in ("phase", "rect", "exp", "log", "sqrt", "sin", "cos", "sinh", "cosh")
} | {
    "polar": lambda z: (abs(z), complexes.phase(z)),
    "tan": lambda z: complexes.sin(z) / complexes.cos(z),
    "tanh": lambda z: complexes.sinh(z) / complexes.cosh(z),
}

_NUMPY: dict[Any, Function] = {
    getattr(np, name): _MATH[name] for name in _MATH if isinstance(getattr(np, name, 0), np.ufunc)
} | {
    np.remainder: operator.mod,  # not math.remainder
    np.absolute: abs,
    np.square: lambda x: x * x,
    np.power: operator.pow,
    np.floor: partial(apply, "floor"),
    np.ceil: partial(apply, "ceil"),
    np.trunc: partial(apply, "trunc"),
    np.rint: partial(apply, "rint"),
    np.sign: lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    np.minimum: minimum,
    np.maximum: maximum,
    np.clip: clamp,
    np.where: where,
    np.deg2rad: _MATH["radians"],
    np.rad2deg: _MATH["degrees"],
    np.angle: complexes.phase,
    np.float32: partial(convert, kind=Kind.FLOAT),
    np.float64: partial(convert, kind=Kind.FLOAT),
}

# What stands in for a function when an argument is traced.
STAND_INS: dict[Any, Function] = {
    **{getattr(math, name): stand_in for name, stand_in in _MATH.items() if hasattr(math, name)},
    **{getattr(cmath, name): stand_in for name, stand_in in _CMATH.items()},
    **_NUMPY,
    bool: truth,
    int: math.trunc,
    float: partial(convert, kind=Kind.FLOAT),
    complex: complexes.make,
    range: make_range,
    min: _extreme(minimum),
    max: _extreme(maximum),
    any: lambda values: reduce(operator.or_, map(truth, values)),
    all: lambda values: reduce(operator.and_, map(truth, values)),
}

# Stand-ins that branch or loop, and so are traced like the user's own helpers.
TRACED_STAND_INS: dict[Any, Function] = {math.gcd: _gcd}

# These work on traced numbers through their operators.
GENERIC = {
    *(abs, round, pow, divmod, sum, len, tuple, list, slice, zip, enumerate, reversed),
    *(math.floor, math.ceil, math.trunc, math.prod),
}


def is_pure(function: Any) -> bool:
    """Whether calling `function` on constants once, when compiling, is as good as every time."""
    module = getattr(function, "__module__", None)
    return (
        function in STAND_INS
        or function in (sorted, np.array, np.linspace, np.arange)
        or isinstance(function, np.ufunc)
        or module in ("math", "cmath")
    )
