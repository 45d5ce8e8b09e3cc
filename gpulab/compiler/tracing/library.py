"""The built-in, `math`, `cmath` and NumPy functions that traced code may call."""

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from gpulab.compiler.maths import complexes, elementary, vectors
from gpulab.compiler.maths.complexes import Complex
from gpulab.compiler.maths.reals import (
    Real,
    apply,
    as_integer,
    convert,
    fma,
    maximum,
    minimum,
    where,
)
from gpulab.compiler.program import Kind
from gpulab.compiler.tracing.arrays import ArrayArgument
from gpulab.compiler.tracing.sequences import Range, items_of, make_range

Function = Callable[..., Any]


def is_traced(value: Any) -> bool:
    """Whether any part of `value` is known only at run time."""
    if isinstance(value, tuple | list):
        return any(map(is_traced, value))
    if isinstance(value, np.ndarray):
        return bool(value.dtype == object)
    return isinstance(value, Real | Complex | Range | ArrayArgument)


def truth(value: Any) -> Any:
    if isinstance(value, Complex):
        return value != 0
    return value.truth() if isinstance(value, Real) else bool(value)


def _extreme(choose: Function) -> Function:
    return lambda *values: reduce(choose, values if len(values) > 1 else items_of(values[0]))


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return (a == b) | (abs(a - b) <= maximum(rel_tol * maximum(abs(a), abs(b)), abs_tol))


def _isinstance(value: Any, kinds: Any) -> bool:
    if isinstance(value, Real):
        value = {Kind.BOOL: False, Kind.FLOAT: 0.0}.get(as_integer(value).node.kind, 0)
    return isinstance(0j if isinstance(value, Complex) else value, kinds)


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    for limit, choose in ((a_min, maximum), (a_max, minimum)):
        a = a if limit is None else vectors.item_by_item(choose, a, limit)
    return a


def _real_or_complex(name: str) -> Function:
    return lambda *z: (_CMATH if complexes.is_complex(z[0]) else _MATH)[name](*z)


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
    for name in "phase rect exp log sqrt sin cos tan sinh cosh tanh".split()  # noqa: SIM905
} | {"polar": lambda z: (abs(z), complexes.phase(z))}

_ON_ITEMS: dict[Any, Function] = {
    getattr(np, name): _real_or_complex(name) if name in _CMATH else _MATH[name]
    for name in _MATH
    if isinstance(getattr(np, name, 0), np.ufunc)
} | {
    np.remainder: operator.mod,  # not math.remainder
    np.absolute: abs,
    np.square: lambda x: x * x,
    np.power: operator.pow,
    np.floor: partial(apply, "floor"),
    np.ceil: partial(apply, "ceil"),
    np.trunc: partial(apply, "trunc"),
    np.rint: partial(apply, "rint"),
    np.round: lambda x, decimals=0: round(x, decimals),
    np.sign: lambda x: where(x > 0, 1, where(x < 0, -1, x)),
    np.minimum: lambda a, b: where(b != b, b, minimum(a, b)),
    np.maximum: lambda a, b: where(b != b, b, maximum(a, b)),
    np.where: where,
    np.logical_and: lambda a, b: truth(a) & truth(b),
    np.logical_or: lambda a, b: truth(a) | truth(b),
    np.logical_not: lambda a: truth(a) ^ True,
    np.deg2rad: _MATH["radians"],
    np.rad2deg: _MATH["degrees"],
    np.angle: complexes.phase,
    np.float32: partial(convert, kind=Kind.FLOAT),
    np.float64: partial(convert, kind=Kind.FLOAT),
}

_NUMPY: dict[Any, Function] = {
    **{name: partial(vectors.item_by_item, on_items) for name, on_items in _ON_ITEMS.items()},
    np.array: vectors.vector,
    np.asarray: vectors.vector,
    np.clip: _clip,
    np.dot: vectors.dot,
    np.cross: vectors.cross,
    np.linalg.norm: vectors.norm,
    np.mean: vectors.mean,
    np.sum: partial(vectors.fold, operator.add),
    np.min: partial(vectors.fold, minimum),
    np.max: partial(vectors.fold, maximum),
}

# What stands in for a function when an argument is traced.
STAND_INS: dict[Any, Function] = {
    **{getattr(math, name): stand_in for name, stand_in in _MATH.items() if hasattr(math, name)},
    **{getattr(cmath, name): stand_in for name, stand_in in _CMATH.items()},
    **_NUMPY,
    isinstance: _isinstance,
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
        or function in (sorted, np.linspace, np.arange, np.zeros, np.ones, np.full)
        or isinstance(function, np.ufunc)
        or module in ("math", "cmath")
    )
