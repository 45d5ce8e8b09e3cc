"""Emits a `WordProgram`'s steps as LLVM instructions, on scalars or on vectors alike."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir

from gpulab.compiler.targets.instructions import I32, call, gather, scatter, shaped_like, table
from gpulab.compiler.targets.sweeping import LEADING
from gpulab.compiler.targets.ternary import Gate, cover, is_logic
from gpulab.compiler.word_programs import WordProgram
from gpulab.compiler.words import OUTERMOST, Known, Scope, Word

_METHODS = {"shift": "lshr", "and": "and_", "or": "or_"}


class WordCode:
    address_space = 0  # of tables and of what is loaded and stored
    has_ternary_logic = False

    def __init__(self, builder: Any, arguments: Any, spread: Callable[[Any], Any]) -> None:
        self.builder, self._arguments, self._spread = builder, arguments, spread
        self.values: dict[Word, Any] = {}

    def argument(self, position: int, bits: int = 32) -> Any:
        """The low bits of one of the kernel's arguments, in every lane."""
        return self._spread(self.builder.trunc(self._arguments[position], ir.IntType(bits)))

    def constant(self, value: int, like: Any) -> Any:
        return ir.Constant(like.type, value)

    def value(self, word: Word) -> Any:
        if word.known is Known.NOW:
            return ir.Constant(shaped_like(self._index, ir.IntType(word.bits)), word.value)
        return self.values[word]

    def run(self, program: WordProgram, index: Any) -> Any:
        self._program, self._index = program, index
        self._positions = {word: LEADING + at for at, word in enumerate(program.arguments)}
        self.values = {word: self.argument(at, word.bits) for word, at in self._positions.items()}
        self.values[program.index] = index
        self._gates = cover(program) if self.has_ternary_logic else {}
        steps = (step for scope in program.steps.values() for step in scope)
        self._conditions = {step.operands[0] for step in steps if step.op == "branch"}
        self.enter(OUTERMOST, [])
        return self.value(program.result)

    def enter(self, scope: Scope, given: Sequence[Any]) -> list[Any]:
        self.values.update(zip(scope.inputs, given, strict=True))
        for step in self._program.steps[scope]:
            if gate := self._gates.get(step):
                self.values[step] = self._gate(step, gate)
            elif not (self.has_ternary_logic and is_logic(step)):
                self.values[step] = self.emit(step)
        return [*map(self.value, scope.outputs)]

    def _gate(self, step: Word, gate: Gate) -> Any:
        """NVIDIA's assembler crashes on a ternary instruction that a branch tests."""

        def plainly(word: Word) -> Any:
            if not word.known or word in {*gate.inputs}:
                return self.value(word)
            return getattr(self.builder, _METHODS.get(word.op, word.op))(
                *map(plainly, word.operands)
            )

        if len(gate.inputs) < 3 or step in self._conditions:
            return plainly(step)
        return self.ternary(gate.table, *map(self.value, gate.inputs))

    def funnel(self, low: Any, high: Any, count: int) -> Any:
        builder, bits = self.builder, getattr(low.type, "element", low.type).width
        kept = builder.lshr(low, self.constant(count, low))
        return builder.or_(kept, builder.shl(high, self.constant(bits - count, low)))

    def ternary(self, table: int, *inputs: Any) -> Any:
        raise NotImplementedError

    def swap(self, word: Any) -> Any:
        name = f"llvm.bswap.v{word.type.count}{word.type.element}"
        return call(self.builder, name, word.type, [word])

    def branch(self, condition: Any, arms: Sequence[Scope], given: Sequence[Any]) -> list[Any]:
        """Lanes cannot part, so all go through both arms."""
        results = [self.enter(arm, given) for arm in arms]
        return [self.builder.select(condition, *both) for both in zip(*results, strict=True)]

    def space_for_constants(self, count: int) -> int:
        """The address space for a loop's, which all lanes read together."""
        return self.address_space

    def _table(self, entries: Sequence[int], bits: int, space: int) -> Any:
        contents = table(self.builder.module, np.array(entries, f"u{bits // 8}").tobytes(), space)
        return self.builder.bitcast(contents, ir.PointerType(ir.IntType(bits), space))

    def _repeat(self, step: Word, state: Sequence[Any]) -> list[Any]:
        builder, ((scope,), rows) = self.builder, step.data
        entries = [entry for row in rows for entry in row]
        constants = self._table(
            entries, step.operands[0].bits, self.space_for_constants(len(entries))
        )
        before, body = builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        turn, *carried = phis = [builder.phi(each.type) for each in (I32(0), *state)]
        first = builder.gep(constants, [builder.mul(turn, I32(len(rows[0])))])
        row = [self._spread(gather(builder, first, I32(at))) for at in range(len(rows[0]))]
        results, following = self.enter(scope, carried + row), builder.add(turn, I32(1))
        for phi, start, later in zip(phis, (I32(0), *state), (following, *results), strict=True):
            phi.add_incoming(start, before)
            phi.add_incoming(later, builder.block)
        after = builder.append_basic_block()
        builder.cbranch(builder.icmp_unsigned("<", following, I32(len(rows))), body, after)
        builder.position_at_end(after)
        return results

    def _pointer(self, address: Word) -> Any:
        given = self._arguments[self._positions[address]]
        return self.builder.inttoptr(given, ir.PointerType(I32, self.address_space))

    def emit(self, step: Word) -> Any:
        builder, operands = self.builder, [*map(self.value, step.operands)]
        match step.op:
            case "rotate" | "funnel":
                return self.funnel(operands[0], operands[-2], step.operands[-1].value)
            case "swap":
                return self.swap(*operands)
            case "max":
                return builder.select(builder.icmp_unsigned(">", *operands), *operands)
            case "resize":
                resize = builder.zext if step.bits == 64 else builder.trunc
                return resize(*operands, shaped_like(self._index, ir.IntType(step.bits)))
            case "look_up":
                return gather(
                    builder, self._table(step.data, step.bits, self.address_space), *operands
                )
            case "load":
                return gather(builder, self._pointer(step.operands[0]), operands[1])
            case "store":
                return scatter(builder, self._pointer(step.operands[0]), *operands[1:])
            case "after":
                return self.constant(0, self._index)
            case "repeat":
                return self._repeat(step, operands)
            case "branch":
                is_set = builder.icmp_unsigned("!=", operands[0], self.constant(0, operands[0]))
                return self.branch(is_set, step.data[0], operands[1:])
            case "result":
                return operands[0][step.data]
        return reduce(getattr(builder, _METHODS.get(step.op, step.op)), operands)
