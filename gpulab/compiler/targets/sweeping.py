"""What every target's sweep kernel takes and does.

Its arguments are int64s: 16 zeroed bytes of scratch, which it leaves zeroed; the address of its
answer; a 1 that the compiler cannot see; the range of indices; and then the job. A `WordProgram`'s
result for an index is its word, followed by `OFFSET_BITS` bits of the index's place in the range.
Its job ends with the least word that there can be. Indices after one that gives it may be skipped.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types

from gpulab.backends.contract import Device, Grid
from gpulab.compiler.memory import Primitive
from gpulab.compiler.targets.instructions import I32
from gpulab.compiler.words import Known, Word, WordProgram

SCRATCH, ANSWER, ONE, FIRST, STOP, LEADING = range(6)
NOTHING = 2**63 - 1  # the least of no results
OFFSET_BITS = 31


@dataclass(frozen=True)
class Recipe:
    function: Callable[[int, Any], int] | WordProgram
    job: Any
    adds: bool
    scattered: bool

    @property
    def empty(self) -> int:
        return 0 if self.adds else NOTHING

    @property
    def argument_type(self) -> Any:
        if isinstance(self.function, WordProgram):
            return types.UniTuple(types.int64, LEADING + len(self.function.arguments) + 1)
        sizes = (len(part) if isinstance(part, tuple) else 1 for part in self.job)
        return types.UniTuple(types.int64, LEADING + sum(sizes))


@dataclass(frozen=True)
class SweepKernel:
    """`grid(device, count)` shapes a launch. Up to `brief` indices take about 1 ms at most.

    The answer must hold `answer_before` at the launch.
    """

    code: Any
    grid: Callable[[Device, int], Grid]
    brief: int
    answer_before: int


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

            return take(job_type, iter(range(LEADING, recipe.argument_type.count)))

        return self.intrinsic(lambda typing, arguments: (job_type(arguments), generate))


class WordCode:
    """Emits a `WordProgram`'s steps, on scalars or on vectors alike."""

    def __init__(self, builder: Any, arguments: Any, spread: Callable[[Any], Any]) -> None:
        self.builder, self._arguments, self._spread = builder, arguments, spread
        self.values: dict[Word, Any] = {}

    def argument(self, position: int) -> Any:
        """The low 32 bits of one of the kernel's arguments, in every lane."""
        return self._spread(self.builder.trunc(self._arguments[position], I32))

    def constant(self, value: int) -> Any:
        return self._spread(I32(value))

    def value(self, word: Word) -> Any:
        return self.constant(word.value) if word.known is Known.NOW else self.values[word]

    def run(self, program: WordProgram, index: Any) -> Any:
        self.values = {
            word: self.argument(LEADING + at) for at, word in enumerate(program.arguments)
        }
        self.values[program.index] = index
        for step in program.steps:
            self.values[step] = self.emit(step)
        return self.values[program.result]

    def rotate(self, word: Any, count: int) -> Any:
        low = self.builder.lshr(word, self.constant(count))
        return self.builder.or_(low, self.builder.shl(word, self.constant(32 - count)))

    def emit(self, step: Word) -> Any:
        builder, operands = self.builder, [*map(self.value, step.operands)]
        match step.op:
            case "rotate":
                return self.rotate(operands[0], step.operands[1].value)
            case "swap":
                halves = (
                    builder.and_(self.rotate(operands[0], count), self.constant(mask))
                    for count, mask in ((8, 0xFF00FF00), (24, 0x00FF00FF))
                )
                return builder.or_(*halves)
            case "max":
                return builder.select(builder.icmp_unsigned(">", *operands), *operands)
        method = {"shift": "lshr", "and": "and_", "or": "or_"}.get(step.op, step.op)
        return reduce(getattr(builder, method), operands)
