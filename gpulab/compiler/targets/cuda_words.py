"""A `WordProgram` in PTX, with its work shared between a multiprocessor's two integer pipes.

Shifts, logic and additions all queue for one pipe, while the one that multiplies stands idle. So
as few additions as can be are left to the first.
"""

from functools import reduce
from typing import Any

from llvmlite import ir

from gpulab.compiler.targets.instructions import I32
from gpulab.compiler.targets.sweeping import ONE, WordCode
from gpulab.compiler.words import Known, Word


def _xor_terms(word: Word) -> list[Word]:
    if word.op != "xor" or word.known is not Known.PER_INDEX:
        return [word]
    return [term for operand in word.operands for term in _xor_terms(operand)]


def _is_xor_of_rotations(word: Word) -> bool:
    terms = _xor_terms(word)
    are_rotations = word.known is Known.PER_INDEX and all(term.op == "rotate" for term in terms)
    return are_rotations and len({term.operands[0] for term in terms}) == 1


class BalancedWordCode(WordCode):
    def __init__(self, builder: Any, arguments: Any) -> None:
        super().__init__(builder, arguments, lambda value: value)

    def _ptx(self, instruction: str, *operands: Any) -> Any:
        signature = ir.FunctionType(I32, [I32] * len(operands))
        return self.builder.asm(
            signature, instruction, "=r" + ",r" * len(operands), operands, False
        )

    def rotate(self, word: Any, count: int) -> Any:
        return self._ptx(f"shf.r.wrap.b32 $0, $1, $1, {count};", word) if count else word

    def emit(self, step: Word) -> Any:
        if step.op == "swap":
            return self._ptx("prmt.b32 $0, $1, 0, 0x0123;", self.value(step.operands[0]))
        return self._sum(step.operands) if step.op == "add" else super().emit(step)

    def _rotated_last(self, word: Word) -> Any:
        """A xor of rotations, with one of them factored out: the GPU can add while it rotates."""
        terms = _xor_terms(word)
        source, counts = self.value(terms[0].operands[0]), [t.operands[1].value for t in terms]
        mixed = reduce(self.builder.xor, (self.rotate(source, n - min(counts)) for n in counts))
        return self._ptx(f"shf.l.wrap.b32 $0, $1, $1, {32 - min(counts)};", mixed)

    def _sum(self, terms: list[Word]) -> Any:
        rotations = [self._rotated_last(term) for term in terms if _is_xor_of_rotations(term)]
        others = [term for term in terms if not _is_xor_of_rotations(term)]
        early = [self.value(term) for term in others if term.known is not Known.PER_INDEX]
        late = [self.value(term) for term in others if term.known is Known.PER_INDEX]
        # A multiply-add has room for one operand that is not a register, and the 1 takes it.
        total = reduce(self.builder.add, early, (late or rotations).pop(0))
        for value in late:
            total = self._ptx("mad.lo.u32 $0, $1, $2, $3;", value, self.argument(ONE), total)
        return reduce(self.builder.add, rotations, total)
