"""Runs a program for one pixel at a time, as a GPU's thread does."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpulab.compiler.program import Block, Kind, Node, Program
from gpulab.compiler.targets.instructions import F32, I32, TYPES, Instructions, call

GLOBAL_MEMORY = 1
FIRST_MARKED_LINE = 10_000  # with line information, this plus an index in `program.places`
LONGEST_UNROLLED, UNROLLED_TURNS = 40, 8
_LIBDEVICE = {"mul": "__nv_fmul_rn", "abs": "__nv_fabsf"}


def _is_counted(header: Block) -> bool:
    """Whether its loop is over a range of words, one by one."""
    if not header.condition or header.condition.op != "lt":
        return False
    turn, stop = header.condition.operands
    match turn:
        case Node("phi", Kind.WORD, [_, Node("add", _, [before, Node("constant", data=1)])]):
            return before is turn and turn.block is header and stop.block is None
    return False


class ScalarCode(Instructions):
    """Values go through memory, which LLVM turns back into registers. So blocks can be repeated."""

    address_space = GLOBAL_MEMORY

    def __init__(self, builder: Any, program: Program) -> None:
        super().__init__(builder)
        self._program, self._outside = program, builder.debug_metadata
        self._needed = needed = program.needed(with_estimates=True)
        self._unrolled = {
            program.blocks[loop.start]: program.blocks[loop.start : loop.stop]
            for loop in program.loops
            if _is_counted(program.blocks[loop.start])
            and not any(other.start in loop[1:] for other in program.loops)
            and sum(n in needed for at in loop for n in program.blocks[at].nodes)
            <= LONGEST_UNROLLED
        }

    def float_function(self, op: str, operands: list[Any]) -> Any:
        return call(self.builder, _LIBDEVICE.get(op, f"__nv_{op}f"), F32, operands)

    def emit(self, node: Node, operands: list[Any]) -> Any:
        """CUDA's own division and root branch off for numbers at the ends of float32's range.

        These do without the branch, so that a thread's pixels overlap, and round just the same.
        """
        if node.op == "beside" and "four" in self._inputs:
            column, place = self._inputs["four"]
            if 0 <= place + node.data < 4:
                return self._one_of_four(operands[1], operands[2], column, place + node.data)
        if node.op == "estimate":
            instruction, times = node.data
            return self.builder.fmul(self._estimate(instruction, *operands[1:]), F32(times))
        if node.op in ("div", "sqrt") and not node.steady:
            return self._divide(*operands) if node.op == "div" else self._square_root(*operands)
        return super().emit(node, operands)

    def _one_of_four(self, address: Any, row: Any, column: Any, which: int) -> Any:
        """The four pixels of a run share one 16-byte load."""
        builder = self.builder
        first = builder.inttoptr(address, ir.PointerType(F32, GLOBAL_MEMORY))
        four = ir.PointerType(ir.VectorType(F32, 4), GLOBAL_MEMORY)
        pointer = builder.bitcast(builder.gep(first, [builder.add(row, column)]), four)
        return builder.extract_element(builder.load(pointer, align=16), I32(which))

    def _estimate(self, instruction: str, value: Any, *other: Any) -> Any:
        if other:
            return self.float_function(f"f{instruction}", [value, *other])
        assembly = f"{instruction}.approx.ftz.f32 $0, $1;"
        result = self.builder.asm(ir.FunctionType(F32, [F32]), assembly, "=f,f", [value], False)
        result.attributes.add("readnone")  # so that it may leave a loop
        return result

    def _residual(self, a: Any, b: Any, wanted: Any) -> Any:
        return self.float_function("fma", [self.builder.fsub(F32(-0.0), a), b, wanted])

    def _corrected(self, guess: Any, residual: Any, slope: Any) -> Any:
        """A step of Newton's method. With 0 or infinity involved, the residual is NaN: no step."""
        is_off = self.builder.fcmp_ordered("!=", residual, F32(0))
        return self.builder.select(
            is_off, self.float_function("fma", [residual, slope, guess]), guess
        )

    def _divide(self, a: Any, b: Any) -> Any:
        rough = self._estimate("rcp", b)
        reciprocal = self._corrected(rough, self._residual(b, rough, F32(1)), rough)
        quotient = self.float_function("mul", [a, reciprocal])
        return self._corrected(quotient, self._residual(b, quotient, a), reciprocal)

    def _square_root(self, a: Any) -> Any:
        builder, inverse = self.builder, self._estimate("rsqrt", a)
        root, slope = (self.float_function("mul", [each, inverse]) for each in (a, F32(0.5)))
        root = self.float_function("fma", [self._residual(root, root, a), slope, root])
        is_zero = builder.fcmp_ordered("<", self.float_function("abs", [a]), F32(2.0**-126))
        is_own_root = builder.or_(is_zero, builder.fcmp_ordered("==", a, F32(math.inf)))
        return builder.select(is_own_root, a, root)

    def run(self, pixels: Sequence[Mapping[Any, Any]]) -> list[Any]:
        """The result for each set of inputs. All begin together, so that their reads overlap."""
        first, *others = blocks = self._program.blocks
        nodes = [node for block in blocks for node in block.phis + block.nodes]
        states, results = [], []
        for self._inputs in pixels:
            self._slots = {
                node: cgutils.alloca_once(self.builder, TYPES[node.kind])
                for node in nodes
                if node in self._needed
            }
            self._operations(first)
            states.append((self._inputs, self._slots))
        for self._inputs, self._slots in states:
            labels = self._new_labels(others)
            gates = labels | self._new_labels([*self._unrolled])
            self._leave(first, gates)
            for block in others:
                if loop := self._unrolled.get(block):
                    self._unroll(loop, gates, labels[block])
                self.builder.position_at_end(labels[block])
                self._operations(block)
                is_last = any(target.index <= block.index for target in block.targets)
                self._leave(block, labels if is_last else gates)
            results.append(self._value(self._program.result))
        return results

    def _new_labels(self, blocks: Sequence[Block]) -> dict[Block, Any]:
        return {block: self.builder.append_basic_block() for block in blocks}

    def _value(self, node: Node) -> Any:
        if node.op == "constant":
            return TYPES[node.kind](node.data)
        if node.op == "input":
            return self._inputs[node.data]
        return self.builder.load(self._slots[node]) if node in self._slots else F32(ir.Undefined)

    def _operations(self, block: Block) -> None:
        builder = self.builder
        for node in filter(self._slots.__contains__, block.nodes):
            if self._outside and node.place:
                line = FIRST_MARKED_LINE + self._program.places.index(node.place)
                location = dict(self._outside.operands) | {"line": line}
                builder.debug_metadata = builder.module.add_debug_info("DILocation", location)
            builder.store(self.emit(node, [*map(self._value, node.operands)]), self._slots[node])

    def _leave(self, block: Block, labels: Mapping[Block, Any]) -> None:
        builder = self.builder
        if block.condition:
            builder.cbranch(self._value(block.condition), *map(labels.get, block.targets))
        elif block.targets:
            (target,) = block.targets
            phis, at = [n for n in target.phis if n in self._slots], target.sources.index(block)
            for node, value in [(node, self._value(node.operands[at])) for node in phis]:
                builder.store(value, self._slots[node])
            builder.branch(labels[target])
        builder.debug_metadata = self._outside

    def _unroll(self, loop: Sequence[Block], gates: dict[Block, Any], plain: Any) -> None:
        """While several turns are left, take them without counting. NVIDIA's compiler would not."""
        builder, (header, *body) = self.builder, loop
        assert header.condition
        builder.position_at_end(gates[header])
        turn, stop = map(self._value, header.condition.operands)
        least = I32(UNROLLED_TURNS - 2**31)
        stop = builder.select(builder.icmp_signed(">", stop, least), stop, least)
        has_room = builder.icmp_signed("<=", turn, builder.sub(stop, I32(UNROLLED_TURNS)))
        starts = [builder.append_basic_block() for _ in range(UNROLLED_TURNS)]
        builder.cbranch(has_room, starts[0], plain)
        for start, following in zip(starts, [*starts[1:], gates[header]], strict=True):
            labels = gates | self._new_labels(body) | {header: following}
            builder.position_at_end(start)
            self._operations(header)
            builder.branch(labels[header.targets[0]])
            for block in body:
                builder.position_at_end(labels[block])
                self._operations(block)
                self._leave(block, labels)
