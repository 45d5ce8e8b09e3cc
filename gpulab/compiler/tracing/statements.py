"""Carries out the statements of Numba's IR, for one call, on constants and traced values."""

from __future__ import annotations

import builtins
import inspect
import operator
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core import ir

from gpulab.compiler.program import Untraceable, current_program
from gpulab.compiler.tracing import sequences
from gpulab.compiler.tracing.arrays import ArrayArgument
from gpulab.compiler.tracing.calls import call, own_method
from gpulab.compiler.tracing.flow import TOTAL, Graph, Walk
from gpulab.compiler.tracing.functions import Generator, InnerFunction
from gpulab.compiler.tracing.library import is_traced
from gpulab.compiler.tracing.merging import UNSET, Unusable
from gpulab.compiler.tracing.operations import operate

if TYPE_CHECKING:
    from gpulab.compiler.tracing.tracer import Tracer


_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def _read_global(function: FunctionType, name: str) -> Any:
    return function.__globals__.get(name, vars(builtins).get(name, UNSET))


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
        self._is_users = tracer.is_users(self.code)
        self.has_returned = False
        self._fold: Any = None

    def run(self, graph: Graph, fold: Any) -> Any:
        """`fold` is for a generator: a function of its total and an item, and the first total."""
        self.walk = Walk(graph, self._tracer.nesting, self._execute)
        self._yielded = self._tracer.new_list()
        self._fold, self.walk.names[TOTAL] = fold or (None, UNSET)
        result = self.walk.run()
        self.has_returned = True
        if self.code.co_flags & inspect.CO_GENERATOR:
            return self.walk.names[TOTAL] if fold else tuple(self._yielded)
        return result

    def _execute(self, statement: Any) -> Any:
        self.line = statement.loc.line or self.line
        if self._is_users:
            current_program().place = self.code.co_filename, self.line
        match statement:
            case ir.Assign():
                self.walk.names[statement.target.name] = self._evaluate(statement.value)
            case ir.Branch():
                return self._use(statement.cond)
            case ir.Return():
                value = self._use(statement.value)
                if self._on_return:
                    return self._tracer.for_each_option(self._on_return, value)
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

    def _use(self, variable: Any, lazy: bool = False) -> Any:
        value = self.walk.names.get(variable.name, UNSET)
        if value is UNSET:
            name = variable.unversioned_name
            raise Untraceable(f"{'a name' if '$' in name else name} is used before it has a value.")
        if isinstance(value, Unusable):
            raise Untraceable("an inner function or a range cannot differ between paths.")
        return value.run(None) if isinstance(value, Generator) and not lazy else value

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
            case ir.Yield() if self._fold:
                names, item = self.walk.names, self._use(value.value)
                names[TOTAL] = self._tracer.for_each_option(self._fold, names[TOTAL], item)
                return None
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
                return each(self._unary, expression.fn, use(expression.value))
            case "binop" | "inplace_binop":
                return each(self._binary, expression, use(expression.lhs), use(expression.rhs))
            case "getattr":
                return each(self._attribute, use(expression.value), expression.attr)
            case "getitem":
                return each(self._subscript, use(expression.value), use(expression.index))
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

    def _call_own(self, name: str, owner: Any, *arguments: Any) -> Any:
        """Trace an operator that a user's class defines. NotImplemented if it has none."""
        method = own_method(self._tracer, owner, f"__{name}__")
        return call(self._tracer, method, (owner, *arguments), {}) if method else NotImplemented

    def _unary(self, function: Any, operand: Any) -> Any:
        result = self._call_own(function.__name__, operand)
        return operate(function, operand) if result is NotImplemented else result

    def _binary(self, expression: Any, left: Any, right: Any) -> Any:
        function = expression.fn
        if expression.op == "inplace_binop":
            if isinstance(left, np.ndarray):
                raise Untraceable("an array cannot change in place. Write a = a + b, not a += b.")
            if isinstance(left, list):
                self._tracer.check_change(left)
            else:
                function = expression.immutable_fn
        name = function.__name__.rstrip("_")
        result = self._call_own(name, left, right)
        if result is NotImplemented:
            result = self._call_own(_MIRRORED.get(name, f"r{name}"), right, left)
        if result is NotImplemented and name == "ne" and not isinstance(left, tuple):
            same = self._call_own("eq", left, right)
            result = same if same is NotImplemented else operate(operator.not_, same)
        if result is NotImplemented:
            result = operate(function, left, right)
        return self._tracer.new_list(result) if type(result) is list else result

    def _subscript(self, container: Any, index: Any) -> Any:
        if isinstance(container, Mapping):  # its items are watched
            return sequences.subscript(container, index)
        if isinstance(container, ArrayArgument):
            return container[index]
        if (result := self._call_own("getitem", container, index)) is not NotImplemented:
            return result
        return sequences.subscript(container, index)

    def _attribute(self, owner: Any, name: str) -> Any:
        getter = own_method(self._tracer, owner, name)
        if getter and isinstance(getattr(type(owner), name), property):
            return call(self._tracer, getter, (owner,), {})
        if is_traced(owner) or type(owner).__module__ == "numpy" or type(owner) in (list, dict):
            return getattr(owner, name)
        return self._tracer.watch.note(owner, name, getattr)

    def _call(self, expression: Any, function: Any) -> Any:
        arguments = [self._use(each, lazy=at == 0) for at, each in enumerate(expression.args)]
        if expression.vararg:
            starred = self._use(expression.vararg)
            arguments += self._tracer.for_each_option(sequences.items_of, starred)
        keywords = {name: self._use(value) for name, value in expression.kws}
        return call(self._tracer, function, arguments, keywords)
