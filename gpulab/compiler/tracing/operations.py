"""Python's operators and built-in calls on a mix of constants and traced values."""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpulab.compiler.maths import complexes, vectors
from gpulab.compiler.maths.reals import Real, kind_of
from gpulab.compiler.program import Kind, Untraceable
from gpulab.compiler.tracing import library
from gpulab.compiler.tracing.library import is_traced, truth
from gpulab.compiler.tracing.merging import OneOf
from gpulab.compiler.tracing.sequences import contains, equal, items_of

_ORDERINGS = {operator.lt, operator.le, operator.gt, operator.ge}
_ON_WHOLE_OBJECTS = {operator.is_, operator.is_not, operator.contains, operator.not_}


def _negate(value: Any) -> Any:
    return truth(value) ^ True


def _identical(a: Any, b: Any) -> Any:
    if not isinstance(a, Real) and not isinstance(b, Real):
        return a is b
    if kind_of(a) is kind_of(b) is Kind.BOOL:
        return a == b
    if kind_of(a) is kind_of(b):
        raise Untraceable("numbers are compared with ==, not with is.")
    return False


def _order_tuples(ordering: Any, a: tuple[Any, ...], b: tuple[Any, ...]) -> Any:
    if not (a and b):
        return ordering(len(a), len(b))
    tie = equal(a[0], b[0])
    try:
        after_tie = _order_tuples(ordering, a[1:], b[1:])
    except TypeError:  # Python would raise only on a tie
        after_tie = False
    return tie & after_tie | _negate(tie) & operate(ordering, a[0], b[0])


_OPERATORS: dict[Any, Callable[..., Any]] = {
    operator.not_: _negate,
    operator.eq: equal,
    operator.ne: lambda a, b: _negate(equal(a, b)),
    operator.is_: _identical,
    operator.is_not: lambda a, b: _negate(_identical(a, b)),
    operator.contains: contains,
}


def operate(function: Callable[..., Any], *operands: Any) -> Any:
    if any(isinstance(x, np.ndarray) for x in operands) and function not in _ON_WHOLE_OBJECTS:
        if not is_traced(operands):
            return function(*operands)
        if function is operator.matmul:
            return vectors.dot(*operands)
        return vectors.item_by_item(partial(operate, function), *operands)
    sequences = [x for x in operands if isinstance(x, tuple | list)]
    if function in _ORDERINGS and len(sequences) == 2:
        return _order_tuples(function, *map(tuple, operands))
    is_arithmetic = function not in _OPERATORS and len(sequences) == 1
    if is_arithmetic and any(kind_of(x) is Kind.FLOAT or isinstance(x, Real) for x in operands):
        raise Untraceable(
            "a tuple or list has no arithmetic. Work on its parts, or use np.array()."
        )
    if any(map(complexes.is_complex, operands)):
        operands = tuple(complexes.make(x) if isinstance(x, Real) else x for x in operands)
    if function is operator.pow and all(isinstance(x, int) for x in operands):
        base, exponent = operands
        if abs(base) > 1 and exponent > 1024:
            raise Untraceable(f"{base} ** {exponent} is too large for a shader's numbers.")
    return _OPERATORS.get(function, function)(*operands)


def is_built_in(function: Any) -> bool:
    return function in library.GENERIC or library.is_pure(function)


def call_built_in(function: Any, *arguments: Any, **keywords: Any) -> Any:
    given = [*arguments, *keywords.values()]
    if function not in (tuple, list, len, zip, enumerate, reversed) and _holds_choice(given):
        raise Untraceable("this list holds a value whose type differs between paths.")
    stand_in = function
    if is_traced(given) and function not in library.GENERIC:
        if function not in library.STAND_INS:
            raise Untraceable(f"{function.__name__}() works only on constants in a shader.")
        stand_in = library.STAND_INS[function]
    try:
        result = stand_in(*arguments, **keywords)
    except TypeError as error:
        if not is_traced(given):
            raise
        raise Untraceable(f"{function.__name__}() cannot take these arguments here.") from error
    return items_of(result) if isinstance(result, Iterator) else result


def _holds_choice(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_holds_choice, value))
    return isinstance(value, OneOf)
