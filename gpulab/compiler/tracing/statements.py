"""Carries out the statements of Numba's IR, for one call, on constants and traced values."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import ir

from gpulab.compiler.maths.complexes import is_number
from gpulab.compiler.program import Untraceable
from gpulab.compiler.tracing import sequences
from gpulab.compiler.tracing.diagnostics import is_library
from gpulab.compiler.tracing.flow import Graph, Walk
from gpulab.compiler.tracing.functions import InnerFunction
from gpulab.compiler.tracing.merging import UNSET, OneOf, Unusable
from gpulab.compiler.tracing.operations import operate

if TYPE_CHECKING:
    from gpulab.compiler.tracing.tracer import Tracer


def _read_global(function: FunctionType, name: str) -> Any:
    return function.__globals__.get(name, function.__builtins__.get(name, UNSET))


def _read_cell(function: FunctionType, name: str) -> Any:
    assert function.__closure__
    return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents


class Frame:
    """One call. `around` is the call that defined the function, if that was traced too."""

    walk: Walk

    def __init__(
        self,
        tracer: Tracer,
        function: FunctionType,
        arguments: list[Any],
        around: Frame | None,
        on_return: Callable[[Any], Any] | None,
    ) -> None:
        self.function, self.code = function, function.__code__
        self.line = self.code.co_firstlineno
        self._tracer, self._arguments, self._around = tracer, arguments, around
        self._on_return = on_return
        self._yielded = tracer.new_list()

    def run(self, graph: Graph) -> Any:
        self.walk = Walk(graph, self._tracer.nesting, self._execute)
        result = self.walk.run()
        if self.code.co_flags & inspect.CO_GENERATOR:
            return tuple(self._yielded)
        if isinstance(result, OneOf) and is_library(self.code):
            # colorsys, for one, ends on a path that cannot be reached and returns None.
            others = [value for _, value in result.options if value is not None]
            return others[0] if len(others) == 1 else result
        return result

    def _execute(self, statement: Any) -> Any:
        self.line = statement.loc.line or self.line
        match statement:
            case ir.Assign():
                self.walk.names[statement.target.name] = self._evaluate(statement.value)
            case ir.Branch():
                return self._use(statement.cond)
            case ir.Return():
                value = self._use(statement.value)
                if self._on_return:
                    return self._tracer.for_each_option(self._on_return, value, excuse_none=False)
                return value
            case ir.SetItem():
                self._tracer.check_change(target := self._use(statement.target))
                target[self._use(statement.index)] = self._use(statement.value)
            case ir.Raise():
                raise Untraceable("raise and assert cannot be used. Return a colour instead.")
            case ir.Jump() | ir.Del():
                pass
            case _:
                raise Untraceable("this kind of statement cannot be used.")
        return None

    def _use(self, variable: Any) -> Any:
        value = self.walk.names.get(variable.name, UNSET)
        if value is UNSET:
            name = variable.unversioned_name
            raise Untraceable(f"{'a name' if '$' in name else name} is used before it has a value.")
        if isinstance(value, Unusable):
            raise Untraceable("an inner function or a range cannot differ between paths.")
        return value

    def _evaluate(self, value: Any) -> Any:
        match value:
            case ir.Const():
                return value.value
            case ir.Var():
                return self.walk.names.get(value.name, UNSET)
            case ir.Arg():
                return self._arguments[value.index]
            case ir.FreeVar():
                return self._enclosed(value.name)
            case ir.Global():
                if value.value is ir.UNDEFINED or value.name in self.code.co_names:
                    named = self._tracer.watch.note(self.function, value.name, _read_global)
                    if named is UNSET and value.value is ir.UNDEFINED:
                        raise Untraceable(f"name {value.name!r} is not defined.")
                return value.value  # Numba adds globals of its own, such as bool and slice
            case ir.Yield():
                self._tracer.check_change(self._yielded)
                return self._yielded.append(self._use(value.value))
        return self._expression(value)

    def _enclosed(self, name: str) -> Any:
        if name in self.code.co_cellvars:
            return self.walk.names.get(name, UNSET)
        if self._around:
            return self._around._enclosed(name)
        return self._tracer.watch.note(self.function, name, _read_cell)

    def _expression(self, expression: Any) -> Any:
        tracer, use = self._tracer, self._use
        each = tracer.for_each_option
        match expression.op:
            case "cast":
                return use(expression.value)
            case "undef":
                return UNSET
            case "unary":
                return each(operate, expression.fn, use(expression.value))
            case "binop" | "inplace_binop":
                return each(self._binary, expression, use(expression.lhs), use(expression.rhs))
            case "getattr":
                return each(self._attribute, use(expression.value), expression.attr)
            case "getitem":
                return each(sequences.subscript, use(expression.value), use(expression.index))
            case "static_getitem":
                return each(operator.getitem, use(expression.value), expression.index)
            case "exhaust_iter":
                return each(sequences.unpack, use(expression.value), expression.count)
            case "getiter":
                return sequences.iterate(each(self._iterable, use(expression.value)))
            case "iternext":
                item, more, self.walk.names[expression.value.name] = use(expression.value).advance()
                return item, more
            case "pair_first" | "pair_second":
                return use(expression.value)[expression.op == "pair_second"]
            case "build_tuple":
                cells = self.code.co_cellvars  # an inner function's names may have no value yet
                return tuple(
                    self._evaluate(item) if item.name in cells else use(item)
                    for item in expression.items
                )
            case "build_list":
                return tracer.new_list([*map(use, expression.items)])
            case "build_set":  # only ever searched
                return frozenset(map(use, expression.items))
            case "build_map":
                return {use(key): use(value) for key, value in expression.items}
            case "make_function":
                defaults = expression.defaults and use(expression.defaults)
                return InnerFunction.make(expression.code, defaults, self)
            case "call":
                return each(self._call, expression, use(expression.func))
        raise Untraceable("this kind of expression cannot be used.")

    @staticmethod
    def _iterable(value: Any) -> Any:
        if value is None:
            raise Untraceable("None cannot be looped over.")
        return value

    def _binary(self, expression: Any, left: Any, right: Any) -> Any:
        function = expression.fn
        if expression.op == "inplace_binop":
            if isinstance(left, list | np.ndarray):
                self._tracer.check_change(left)
            else:
                function = expression.immutable_fn
        result = operate(function, left, right)
        return self._tracer.new_list(result) if type(result) is list else result

    def _attribute(self, owner: Any, name: str) -> Any:
        if is_number(owner) or isinstance(owner, tuple | list | dict | np.ndarray):
            return getattr(owner, name)
        return self._tracer.watch.note(owner, name, getattr)

    def _call(self, expression: Any, function: Any) -> Any:
        arguments = [*map(self._use, expression.args)]
        if expression.vararg:
            arguments += self._tracer.for_each_option(
                sequences.items_of, self._use(expression.vararg)
            )
        keywords = {name: self._use(value) for name, value in expression.kws}
        return self._tracer.call(function, arguments, keywords)
