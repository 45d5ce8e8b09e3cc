"""The state of one trace, shared by all the calls within it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from gpulab.compiler.maths.reals import as_node
from gpulab.compiler.program import Kind, Untraceable, current_program
from gpulab.compiler.tracing.diagnostics import compile_error, is_library
from gpulab.compiler.tracing.flow import Graph, Nesting
from gpulab.compiler.tracing.functions import Generator, Unreadable, read_graph
from gpulab.compiler.tracing.merging import UNSET, LocalList, join_paths, split
from gpulab.compiler.tracing.statements import Frame
from gpulab.compiler.tracing.watch import Watch

DEEPEST_CALL = 24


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
            return self.inline(function, bound.args, bound.kwargs, on_return=on_return)
        except Exception as error:
            raise compile_error(error, vars(error)["calls"]) from None

    def is_users(self, code: CodeType) -> bool:
        """The gallery's shaders are a library's code, and yet the user's."""
        outermost = self._frames[0].code if self._frames else code
        return code.co_filename == outermost.co_filename or not is_library(code)

    def for_each_option(self, operation: Callable[..., Any], *operands: Any) -> Any:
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
                    result = self.for_each_option(operation, *chosen)
                except (TypeError, AttributeError, Untraceable):
                    if not is_none:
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
                "only a list made here can change or grow, and not in a branch or loop that "
                "depends on the pixel or a control. Use plain variables and a for loop."
            )

    def inline(
        self,
        function: Any,
        arguments: Sequence[Any],
        keywords: dict[str, Any],
        around: Frame | None = None,
        on_return: Callable[[Any], Any] | None = None,
    ) -> Any:
        current_program().spend(2)
        if around is None:
            self.watch.note(function, "__code__", getattr)
        try:
            bound = inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        except TypeError as error:
            raise Untraceable(f"{function.__name__}() is called wrongly: {error}.") from None
        bound.apply_defaults()
        frame = Frame(self, function, list(bound.arguments.values()), around, on_return)
        if function.__code__.co_flags & inspect.CO_GENERATOR and on_return is None:
            return Generator(partial(self._run, frame))
        return self._run(frame, None)

    def _run(self, frame: Frame, fold: Any) -> Any:
        if len(self._frames) == DEEPEST_CALL:
            raise Untraceable(f"calls go over {DEEPEST_CALL} deep. Write recursion as a loop.")
        self._frames.append(frame)
        try:
            key = frame.code, id(frame.function.__globals__)
            if key not in self._graphs:
                self._graphs[key] = read_graph(frame.function)
            return frame.run(self._graphs[key], fold)
        except Exception as error:
            if not hasattr(error, "calls"):  # the innermost call knows where it happened
                frame.line = error.line if isinstance(error, Unreadable) else frame.line
                vars(error)["calls"] = [(each.code, each.line) for each in self._frames]
            raise
        finally:
            self._frames.pop()
