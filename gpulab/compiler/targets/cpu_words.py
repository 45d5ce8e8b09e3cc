"""A `WordProgram` on the CPU's vectors. With AVX-512, waiting for results sets its pace."""

from functools import reduce
from typing import Any

from gpulab.compiler.targets.instructions import I32, call
from gpulab.compiler.targets.native import register_lanes
from gpulab.compiler.targets.word_code import WordCode
from gpulab.compiler.word_programs import WordProgram
from gpulab.compiler.words import OUTERMOST, Word


class VectorWordCode(WordCode):
    def run(self, program: WordProgram, index: Any) -> Any:
        self.has_ternary_logic = register_lanes() == 16
        pairs = (
            step
            for step in program.steps[OUTERMOST]
            if step.op == "add" and len(step.operands) == 2 and step.bits == 32
        )
        self._short_sums = {
            last: pair
            for pair in pairs
            if (last := pair.operands[1]).op == "add" and pair.operands[0].serial < last.serial
        }
        return super().run(program, index)

    def emit(self, step: Word) -> Any:
        is_sum = self.has_ternary_logic and step.op == "add" and step.bits == 32
        return self._sum(step) if is_sum else super().emit(step)

    def ternary(self, table: int, *inputs: Any) -> Any:
        name = "llvm.x86.avx512.pternlog.d.512"
        return call(self.builder, name, inputs[0].type, [*inputs, I32(table)])

    def _sum(self, step: Word) -> Any:
        """For u = d + t, with t a long sum: add d among t's first terms, and get t as u - d."""
        if step in self.values and step.scope is OUTERMOST:
            return self.values[step]
        terms = step.operands
        if (user := self._short_sums.get(step)) is not None:
            other = self.value(user.operands[0])
            self.values[user] = reduce(self.builder.add, map(self.value, terms), other)
            return self.builder.sub(self.values[user], other)
        if terms[-1] in self._short_sums:  # the other terms are needed sooner
            terms = [terms[-1], *terms[:-1]]
        return reduce(self.builder.add, map(self.value, terms))
