"""A `WordProgram` on the CPU's vectors. With AVX-512, waiting for results sets its pace."""

import operator
from functools import reduce
from typing import Any

from gpulab.compiler.targets.instructions import I32, call
from gpulab.compiler.targets.native import register_lanes
from gpulab.compiler.targets.word_code import WordCode
from gpulab.compiler.word_programs import WordProgram
from gpulab.compiler.words import OUTERMOST, Known, Word

_LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


def _logic_leaves(word: Word, depth: int = 3) -> list[Word]:
    if word.op not in _LOGIC or word.known is not Known.PER_INDEX or depth == 0:
        return [word]
    return [leaf for operand in word.operands for leaf in _logic_leaves(operand, depth - 1)]


def _truth_table(word: Word, columns: dict[Word, int]) -> int:
    if word in columns:
        return columns[word]
    return int(_LOGIC[word.op](*(_truth_table(operand, columns) for operand in word.operands)))


class VectorWordCode(WordCode):
    def run(self, program: WordProgram, index: Any) -> Any:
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
        if register_lanes() == 16 and step.bits == 32:
            if step.op == "add":
                return self._sum(step)
            if step.op in _LOGIC and len(leaves := [*dict.fromkeys(_logic_leaves(step))]) == 3:
                return self._ternary_logic(step, leaves)
        return super().emit(step)

    def _ternary_logic(self, step: Word, leaves: list[Word]) -> Any:
        """Any logic on three words is one instruction, which LLVM finds only at times."""
        table = I32(_truth_table(step, dict(zip(leaves, (0xF0, 0xCC, 0xAA), strict=True))))
        operands = [*map(self.value, leaves), table]
        return call(self.builder, "llvm.x86.avx512.pternlog.d.512", operands[0].type, operands)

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
