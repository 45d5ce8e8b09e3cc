"""Decides what a call in traced code means: it is inlined, replaced, worked out now, or refused."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.np.ufunc.dufunc import DUFunc

from gpulab.compiler.maths.complexes import Complex, is_number
from gpulab.compiler.maths.reals import Real, describe
from gpulab.compiler.program import Untraceable
from gpulab.compiler.tracing import written_out
from gpulab.compiler.tracing.arrays import ArrayArgument
from gpulab.compiler.tracing.functions import Generator, InnerFunction
from gpulab.compiler.tracing.library import is_traced, truth
from gpulab.compiler.tracing.operations import call_built_in, is_built_in, operate
from gpulab.compiler.tracing.sequences import items_of

if TYPE_CHECKING:
    from gpulab.compiler.tracing.tracer import Tracer

_CACHED_FUNCTION = type(functools.cache(abs))
_IMMUTABLE_TYPE = 1 << 8  # the flag of classes written in C
_READING_METHODS = {"get", "items", "keys", "values", "conjugate", "bit_length", "tolist", "copy"}
_ARRAY_METHODS = {"sum", "max", "min", "mean", "dot", "clip"}

# What folds a generator's items as they come, from what, so that their number need not be fixed.
FOLDS: dict[Any, tuple[Any, Any]] = {
    sum: (partial(operate, operator.add), 0),
    math.prod: (partial(operate, operator.mul), 1),
    any: (lambda total, item: total | truth(item), False),
    all: (lambda total, item: total & truth(item), True),
}


def own_method(tracer: Tracer, value: Any, name: str) -> Any:
    """The special method or property that a user's class defines in Python, if it does."""
    if type(value).__module__.startswith("gpulab.") or type(value).__flags__ & _IMMUTABLE_TYPE:
        return None
    found = tracer.watch.note(type(value), name, lambda kind, name: getattr(kind, name, None))
    found = found.fget if isinstance(found, property) else found
    return found if isinstance(found, FunctionType) else None


def call(tracer: Tracer, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    function = getattr(function, "py_func", function)  # shaders and Numba's functions
    if isinstance(function, _CACHED_FUNCTION | DUFunc):
        function = function.__wrapped__
    if isinstance(function, partial):
        arguments, keywords = (*function.args, *arguments), function.keywords | keywords
        return call(tracer, function.func, arguments, keywords)
    if isinstance(function, InnerFunction):
        return tracer.inline(function.function, arguments, keywords, function.frame)
    if not callable(function):
        raise Untraceable(f"{describe(function)} cannot be called.")
    if method := own_method(tracer, function, "__call__"):
        return call(tracer, method, (function, *arguments), keywords)
    if arguments and isinstance(arguments[0], Generator):
        if function in FOLDS and len(arguments) == 1 and not keywords:
            return arguments[0].run(FOLDS[function])
        arguments = (arguments[0].run(None), *arguments[1:])
    if isinstance(function, MethodType | BuiltinMethodType) and not is_built_in(function):
        return _call_method(tracer, function, arguments, keywords)
    if is_built_in(function):
        return tracer.for_each_option(
            partial(_call_built_in, tracer, function, keywords), *arguments
        )
    if getattr(function, "takes_traced_numbers", False):
        return tracer.for_each_option(partial(function, **keywords), *arguments)
    if isinstance(function, FunctionType):
        return tracer.inline(function, arguments, keywords)
    if isinstance(function, type) and issubclass(function, BaseException):
        return function  # the raise that follows is refused
    if isinstance(function, type) and hasattr(function, "_fields"):
        return function(*arguments, **keywords)
    raise _refusal(function)


def _refusal(function: Any) -> Untraceable:
    name = getattr(function, "__name__", type(function).__name__)
    if name == "__setitem__":
        return Untraceable("a dict cannot be built or changed here. Use a tuple.")
    advice = "Use a NamedTuple" if isinstance(function, type) else "Use arithmetic, math"
    return Untraceable(f"{name}() cannot run in a shader. {advice}, and your own functions.")


def _call_built_in(tracer: Tracer, function: Any, keywords: dict[str, Any], *arguments: Any) -> Any:
    if function in (abs, len) and (
        method := own_method(tracer, arguments[0], f"__{function.__name__}__")
    ):
        return call(tracer, method, arguments, keywords)
    if function is len and isinstance(arguments[0], ArrayArgument):
        return arguments[0].shape[0]
    if function is math.gcd and is_traced(arguments):
        return tracer.inline(written_out.gcd, arguments, keywords)
    if function in (min, max) and keywords.keys() <= {"key"}:
        items = arguments if len(arguments) > 1 else items_of(arguments[0])
        if keywords or not all(map(is_number, items)):
            choose = written_out.least if function is min else written_out.greatest
            return tracer.inline(choose, (items, keywords.get("key")), {})
    result = call_built_in(function, *arguments, **keywords)
    return tracer.new_list(result) if function is list and type(result) is list else result


def _call_method(tracer: Tracer, method: Any, arguments: Sequence[Any], keywords: Any) -> Any:
    owner, name = method.__self__, method.__name__
    if isinstance(owner, Complex | Real) or (name == "_replace" and isinstance(owner, tuple)):
        return method(*arguments, **keywords)
    if isinstance(method, MethodType):
        return call(tracer, method.__func__, (owner, *arguments), keywords)
    if isinstance(owner, np.ndarray) and name in _ARRAY_METHODS:
        return call(tracer, getattr(np, name), (owner, *arguments), keywords)
    if isinstance(owner, tuple | list) and name == "index":
        return tracer.inline(written_out.index, (owner, *arguments), keywords)
    if name in ("append", "extend"):
        tracer.check_change(owner)
        return method(*arguments)
    if name in _READING_METHODS:
        return tracer.for_each_option(method, *arguments)
    raise _refusal(method)
