"""Has Numba compile a sweep's plain Python, for either of its targets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types

from gpulab.compiler.memory import Primitive
from gpulab.compiler.targets.sweeping import LEADING, Recipe
from gpulab.compiler.word_programs import WordProgram


def argument_type(recipe: Recipe) -> Any:
    return types.UniTuple(types.int64, recipe.argument_count)


@dataclass(frozen=True)
class Dialect:
    """How one of Numba's targets spells an inlined function, an intrinsic and a pointer."""

    inline: Callable[[Any], Any]
    intrinsic: Callable[[Any], Any]
    address_space: int

    def _primitive(self, primitive: Primitive) -> Any:
        def generate(context: Any, builder: Any, signature: Any, operands: list[Any]) -> Any:
            def pointer_to(element: Any, address: Any) -> Any:
                return builder.inttoptr(address, ir.PointerType(element, self.address_space))

            return primitive.emit(builder, pointer_to, *operands)

        def unary(typing: Any, address: Any) -> Any:
            return types.int64(types.int64), generate

        def binary(typing: Any, address: Any, value: Any) -> Any:
            return types.int64(types.int64, types.int64), generate

        return self.intrinsic(unary if primitive.emit.__code__.co_argcount == 3 else binary)

    def translate(self, value: Any) -> Any:
        """A plain function for this target, with the helpers and primitives that it names."""
        if isinstance(value, Primitive):
            return self._primitive(value)
        if not isinstance(value, FunctionType):
            return value
        named = value.__globals__.keys() & value.__code__.co_names
        scope = value.__globals__ | {
            name: self.translate(value.__globals__[name]) for name in named
        }
        return self.inline(FunctionType(value.__code__, scope))

    def job_reader(self, recipe: Recipe) -> Any:
        """An intrinsic that makes the function's second argument from the kernel's."""
        if isinstance(recipe.function, WordProgram):
            return self.inline(lambda arguments: arguments)
        job_type = numba.typeof(recipe.job)

        def generate(context: Any, builder: Any, signature: Any, given: list[Any]) -> Any:
            def take(wanted: Any, positions: Iterator[int]) -> Any:
                if not isinstance(wanted, types.BaseTuple):
                    return builder.extract_value(given[0], next(positions))
                return context.make_tuple(builder, wanted, [take(t, positions) for t in wanted])

            return take(job_type, iter(range(LEADING, recipe.argument_count)))

        return self.intrinsic(lambda typing, arguments: (job_type(arguments), generate))
