"""The state of one trace, and the calls within it: each is inlined, replaced or refused."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from gpulab.compiler.maths.complexes import Complex
from gpulab.compiler.maths.reals import as_node, describe
from gpulab.compiler.program import Kind, Untraceable, current_program
from gpulab.compiler.tracing import library
from gpulab.compiler.tracing.diagnostics import compile_error
from gpulab.compiler.tracing.flow import Graph, Nesting
from gpulab.compiler.tracing.functions import InnerFunction, Unreadable, read_graph
from gpulab.compiler.tracing.merging import UNSET, LocalList, join_paths, split
from gpulab.compiler.tracing.operations import call_built_in, is_built_in
from gpulab.compiler.tracing.statements import Frame
from gpulab.compiler.tracing.watch import Watch

DEEPEST_CALL = 24
_READING_METHODS = {"get", "items", "keys", "values", "conjugate", "bit_length", "tolist"}


class Tracer:
    def __init__(self) -> None:
        self.watch = Watch()
        self.nesting = Nesting()
        self._frames: list[Frame] = []
        self._graphs: dict[Hashable, Graph] = {}

    def trace(
        self, function: FunctionType, arguments: dict[str, Any], on_return: Callable[[Any], Any]
    ) -> Any:
        """Record a call of `function`, with each value it returns passed through `on_return`."""
        bound = inspect.signature(function, follow_wrapped=False).bind_partial()
        bound.arguments.update(arguments)
        try:
            return self._call_python(function, bound.args, bound.kwargs, on_return=on_return)
        except Exception as error:
            raise compile_error(error, vars(error)["calls"]) from None

    def for_each_option(
        self, operation: Callable[..., Any], *operands: Any, excuse_none: bool = True
    ) -> Any:
        """`operation(*operands)`, on a branch of its own for each option of a `OneOf`.

        An operation that fails on the option None is excused: the code has tested for None
        before, or else Python would raise at that pixel.
        """
        options = sorted(split(operands), key=lambda option: not option[2])
        if not options:
            return operation(*operands)
        program, since = current_program(), self.nesting.since
        ends, results = [], []
        try:
            for number, (applies, chosen, is_none) in enumerate(options, 1):
                otherwise = None
                if number < len(options):
                    taken, otherwise = program.branch(as_node(applies, Kind.BOOL))
                    program.resume(taken)
                start = program.last
                self.nesting.since = start.index
                try:
                    result = self.for_each_option(operation, *chosen, excuse_none=excuse_none)
                except (TypeError, AttributeError, Untraceable):
                    if not (is_none and excuse_none):
                        raise
                    program.go_back_to(start)
                    result = UNSET
                results.append(result)
                ends.append(program.last)
                if otherwise:
                    program.resume(otherwise)
        finally:
            self.nesting.since = since
        return join_paths(ends)(results)

    def new_list(self, items: Sequence[Any] = ()) -> LocalList:
        made = LocalList(items)
        made.born = current_program().last.index
        return made

    def check_change(self, target: Any) -> None:
        """A list may change only while no other path, or turn of a loop, holds it."""
        waiting = (paths for frame in self._frames for paths in frame.walk.waiting.values())
        forked = max([self.nesting.since, *(path.end.index for paths in waiting for path in paths)])
        if not isinstance(target, LocalList) or target.born < max(forked, 0):
            raise Untraceable(
                "only a list made here can change, and not in a branch or loop that depends on "
                "the pixel or a control. Use plain variables and a for loop."
            )

    def call(self, function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        function = getattr(function, "py_func", function)  # shaders and Numba's functions
        owner = getattr(function, "__self__", None)
        if isinstance(function, partial):
            arguments, keywords = (*function.args, *arguments), function.keywords | keywords
            return self.call(function.func, arguments, keywords)
        if isinstance(function, InnerFunction):
            return self._call_python(function.function, arguments, keywords, function.frame)
        if not callable(function):
            raise Untraceable(f"{describe(function)} cannot be called.")
        if function in library.TRACED_STAND_INS and library.is_traced(arguments):
            return self.call(library.TRACED_STAND_INS[function], arguments, keywords)
        if is_built_in(function):
            result = self.for_each_option(partial(call_built_in, function, **keywords), *arguments)
            return self.new_list(result) if function is list and type(result) is list else result
        if isinstance(function, type) and issubclass(function, BaseException):
            return function  # the raise that follows is refused
        is_named_tuple = isinstance(function, type) and hasattr(function, "_fields")
        if is_named_tuple or isinstance(owner, Complex):
            return function(*arguments, **keywords)
        if isinstance(function, MethodType):
            return self.call(function.__func__, (owner, *arguments), keywords)
        if isinstance(function, FunctionType):
            return self._call_python(function, arguments, keywords)
        if isinstance(function, BuiltinMethodType):
            if function.__name__ in ("append", "extend"):
                self.check_change(owner)
                return function(*arguments)
            if function.__name__ in _READING_METHODS:
                return self.for_each_option(function, *arguments)
        name = getattr(function, "__name__", type(function).__name__)
        raise Untraceable(
            f"{name}() cannot run in a shader. Use arithmetic, math, and your own functions."
        )

    def _call_python(
        self,
        function: FunctionType,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
        around: Frame | None = None,
        on_return: Callable[[Any], Any] | None = None,
    ) -> Any:
        if len(self._frames) == DEEPEST_CALL:
            raise Untraceable(f"calls go over {DEEPEST_CALL} deep. Write recursion as a loop.")
        try:
            bound = inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        except TypeError as error:
            raise Untraceable(f"{function.__name__}() is called wrongly: {error}.") from None
        bound.apply_defaults()
        frame = Frame(self, function, list(bound.arguments.values()), around, on_return)
        self._frames.append(frame)
        try:
            key = function.__code__, id(function.__globals__)
            if key not in self._graphs:
                self._graphs[key] = read_graph(function)
            return frame.run(self._graphs[key])
        except Exception as error:
            if not hasattr(error, "calls"):  # the innermost call knows where it happened
                frame.line = error.line if isinstance(error, Unreadable) else frame.line
                vars(error)["calls"] = [(each.code, each.line) for each in self._frames]
            raise
        finally:
            self._frames.pop()
