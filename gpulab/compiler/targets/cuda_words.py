"""A `WordProgram` in PTX, with its work shared between a multiprocessor's two integer pipes.

Shifts, logic and additions all queue for one pipe, while the one that multiplies stands idle. So
as few additions as can be are left to the first.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from llvmlite import ir

from gpulab.compiler.targets.instructions import I32, I64
from gpulab.compiler.targets.scalars import GLOBAL_MEMORY
from gpulab.compiler.targets.sweeping import ONE
from gpulab.compiler.targets.word_code import WordCode
from gpulab.compiler.words import Known, Scope, Word

CONSTANT_MEMORY, MOST_CONSTANTS = 4, 4096


def _xor_terms(word: Word) -> list[Word]:
    if word.op != "xor" or word.known is not Known.PER_INDEX:
        return [word]
    return [term for operand in word.operands for term in _xor_terms(operand)]


def _is_xor_of_rotations(word: Word) -> bool:
    terms = _xor_terms(word)
    are_rotations = word.known is Known.PER_INDEX and all(term.op == "rotate" for term in terms)
    return are_rotations and len({term.operands[0] for term in terms}) == 1


class BalancedWordCode(WordCode):
    address_space, has_ternary_logic = GLOBAL_MEMORY, True

    def __init__(self, builder: Any, arguments: Any) -> None:
        super().__init__(builder, arguments, lambda value: value)
        self._constants = 0

    def _ptx(self, instruction: str, *operands: Any) -> Any:
        signature = ir.FunctionType(I32, [I32] * len(operands))
        return self.builder.asm(
            signature, instruction, "=r" + ",r" * len(operands), operands, False
        )

    def space_for_constants(self, count: int) -> int:
        self._constants += count
        return CONSTANT_MEMORY if self._constants <= MOST_CONSTANTS else GLOBAL_MEMORY

    def _halves(self, word: Any) -> list[Any]:
        return [self.builder.trunc(each, I32) for each in (word, self.builder.lshr(word, I64(32)))]

    def _whole(self, low: Any, high: Any) -> Any:
        signature = ir.FunctionType(I64, [I32, I32])
        return self.builder.asm(signature, "mov.b64 $0, {$1, $2};", "=l,r,r", [low, high], False)

    def funnel(self, low: Any, high: Any, count: int) -> Any:
        if low.type == I32:
            return self._ptx(f"shf.r.wrap.b32 $0, $1, $2, {count};", low, high) if count else low
        a, b, c = [*self._halves(low), *self._halves(high)][count // 32 :][:3]
        return self._whole(self.funnel(a, b, count % 32), self.funnel(b, c, count % 32))

    def ternary(self, table: int, *inputs: Any) -> Any:
        return self._ptx(f"lop3.b32 $0, $1, $2, $3, {table};", *inputs)

    def swap(self, word: Any) -> Any:
        if word.type == I64:
            return self._whole(*map(self.swap, self._halves(word)[::-1]))
        return self._ptx("prmt.b32 $0, $1, 0, 0x0123;", word)

    def branch(self, condition: Any, arms: Sequence[Scope], given: Sequence[Any]) -> list[Any]:
        builder, ends = self.builder, []
        with builder.if_else(condition) as ways:
            for way, arm in zip(ways, arms, strict=True):
                with way:
                    ends.append((self.enter(arm, given), builder.block))
        phis = [builder.phi(each.type) for each in ends[0][0]]
        for results, block in ends:
            for phi, result in zip(phis, results, strict=True):
                phi.add_incoming(result, block)
        return phis

    def emit(self, step: Word) -> Any:
        is_sum = step.op == "add" and step.bits == 32
        return self._sum(step.operands) if is_sum else super().emit(step)

    def _rotated_last(self, word: Word) -> Any:
        """A xor of rotations, with one of them factored out: the GPU can add while it rotates."""
        terms = _xor_terms(word)
        source, counts = self.value(terms[0].operands[0]), [t.operands[1].value for t in terms]
        mixed = reduce(
            self.builder.xor, (self.funnel(source, source, n - min(counts)) for n in counts)
        )
        return self._ptx(f"shf.l.wrap.b32 $0, $1, $1, {32 - min(counts)};", mixed)

    def _sum(self, terms: Sequence[Word]) -> Any:
        rotations = [self._rotated_last(term) for term in terms if _is_xor_of_rotations(term)]
        others = [term for term in terms if not _is_xor_of_rotations(term)]
        early = [self.value(term) for term in others if term.known is not Known.PER_INDEX]
        late = [self.value(term) for term in others if term.known is Known.PER_INDEX]
        # A multiply-add has room for one operand that is not a register, and the 1 takes it.
        total = reduce(self.builder.add, early, (late or rotations).pop(0))
        for value in late:
            total = self._ptx("mad.lo.u32 $0, $1, $2, $3;", value, self.argument(ONE), total)
        return reduce(self.builder.add, rotations, total)
