"""Small NumPy arrays of traced numbers, such as a colour or a point, worked item by item."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from gpulab.compiler.maths import elementary
from gpulab.compiler.maths.complexes import is_number
from gpulab.compiler.program import Untraceable

LARGEST_VECTOR = 256


def vector(items: Any) -> Any:
    """An array of objects, from a number or from nested sequences of them."""
    array = np.array(items, object)
    if array.size > LARGEST_VECTOR:
        raise Untraceable(
            f"arithmetic is on arrays of up to {LARGEST_VECTOR} items. Index it first."
        )
    if not all(map(is_number, array.flat)):
        raise Untraceable("an array must hold numbers, in rows of one length.")
    return array


def item_by_item(function: Callable[..., Any], *operands: Any, **keywords: Any) -> Any:
    results = np.frompyfunc(lambda *items: function(*items, **keywords), len(operands), 1)
    return results(*map(vector, operands))


def fold(combine: Callable[[Any, Any], Any], array: Any) -> Any:
    return reduce(combine, vector(array).flat)


def dot(a: Any, b: Any) -> Any:
    return np.dot(vector(a), vector(b))


def norm(a: Any) -> Any:
    return elementary.hypot(*vector(a).flat)


def mean(a: Any) -> Any:
    return fold(operator.add, a) / vector(a).size


def cross(a: Any, b: Any) -> Any:
    (ax, ay, az), (bx, by, bz) = a, b
    return vector([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
