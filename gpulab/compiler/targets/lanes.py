"""Runs a scalar program for several pixels at once, one in each lane of the CPU's vectors.

Lanes cannot branch apart. So, as in a GPU's warp, every block runs in turn under a mask of the
lanes that reached it, and a loop goes round until its last lane has left.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpulab.compiler.program import Block, Node, Program
from gpulab.compiler.targets.instructions import I1, I32, TYPES, Instructions, call, splat

WORTH_SKIPPING = 12  # operations in a block that is jumped over when no lane is in it


class Variation:
    """Tells which values may differ between lanes. The others are kept in scalars."""

    def __init__(self, program: Program, varying_input: str) -> None:
        self._input = varying_input
        self.headers = {program.blocks[loop.start] for loop in program.loops}
        self._loop = {index: loop for loop in reversed(program.loops) for index in loop}
        self._varying: set[Node] = set()
        uses = [(program.result, program.last)]
        for block in program.blocks:
            uses += [(block.condition, block)] if block.condition else []
            uses += [use for node in block.phis + block.nodes for use in self._uses(node, block)]
        self.outliving = {node for node, block in uses if self.outlives(node, block)}
        while self._spread(program):
            pass

    @staticmethod
    def _uses(node: Node, block: Block) -> list[tuple[Node, Block]]:
        places = block.sources if node.op == "phi" else [block] * len(node.operands)
        return list(zip(node.operands, places, strict=True))

    def _spread(self, program: Program) -> bool:
        known = len(self._varying)
        for block in program.blocks:
            if block not in self.headers:  # lanes may have come by different ways
                self._varying.update(block.phis)
            for node in block.phis + block.nodes:
                if any(self.varies(*use) for use in self._uses(node, block)):
                    self._varying.add(node)
        return len(self._varying) > known

    def outlives(self, node: Node, user: Block) -> bool:
        """Whether `user` comes after the node's loop, which each lane left in its own turn."""
        loop = self._loop.get(node.block.index) if node.block else None
        return loop is not None and user.index not in loop

    def varies(self, node: Node, user: Block | None = None) -> bool:
        if node.op == "input":
            return bool(node.data == self._input)
        return node in self._varying or (user is not None and self.outlives(node, user))


class VectorCode(Instructions):
    """`may_go_on()` emits a test that ends all loops when it is false."""

    def __init__(self, builder: Any, lanes: int, may_go_on: Callable[[], Any]) -> None:
        super().__init__(builder)
        self._lanes, self._may_go_on = lanes, may_go_on

    def float_function(self, op: str, operands: list[Any]) -> Any:
        if op == "mul":
            return self.builder.fmul(*operands)
        result = operands[0].type
        if op == "saturate":
            (value,) = operands
            for test, limit in ((">", ir.Constant(result, 0.0)), ("<", ir.Constant(result, 1.0))):
                value = self.builder.select(
                    self.builder.fcmp_ordered(test, value, limit), value, limit
                )
            return value
        width = f"v{self._lanes}" if isinstance(result, ir.VectorType) else ""
        return call(
            self.builder, f"llvm.{'fabs' if op == 'abs' else op}.{width}f32", result, operands
        )

    def read(self, first: Any, index: Any) -> Any:
        """Neighbouring pixels often read neighbouring items, which is far faster than a gather."""
        if not isinstance(index.type, ir.VectorType):
            return super().read(first, index)
        builder, element = self.builder, first.type.pointee
        vector, start = self._zeros(element).type, builder.extract_element(index, I32(0))
        in_a_row = builder.add(self.splat(start), ir.Constant(index.type, [*range(self._lanes)]))
        found = cgutils.alloca_once(builder, vector)
        with builder.if_else(self._any(builder.icmp_signed("!=", index, in_a_row))) as (apart, row):
            with apart:
                builder.store(super().read(first, index), found)
            with row:
                pointer = builder.bitcast(builder.gep(first, [start]), vector.as_pointer())
                builder.store(builder.load(pointer, align=1), found)
        return builder.load(found)

    def splat(self, value: Any) -> Any:
        return splat(self.builder, value, self._lanes)

    def _zeros(self, element: Any) -> Any:
        return ir.Constant(ir.VectorType(element, self._lanes), None)

    def _any(self, mask: Any) -> Any:
        bits = self.builder.bitcast(mask, ir.IntType(self._lanes))
        return self.builder.icmp_unsigned("!=", bits, bits.type(0))

    def run(self, program: Program, inputs: dict[Any, Any], varying_input: str, mask: Any) -> Any:
        """Emit the program for the lanes in `mask`, and give the vector of their results."""
        self._inputs, self._variation = inputs, Variation(program, varying_input)
        self._values: dict[Node, Any] = {}
        # What crosses a jump goes through memory, which LLVM turns back into registers.
        self._arriving = {block: self._slot(I1) for block in program.blocks}
        self._phis = {
            node: self._slot(TYPES[node.kind], self._variation.varies(node))
            for block in program.blocks
            for node in block.phis
        }
        self._kept = {
            node: self._slot(TYPES[node.kind])
            for block in program.blocks
            for node in block.phis + block.nodes
            if node in self._variation.outliving
        }
        self._loop_labels: dict[Block, Any] = {}
        self.builder.store(mask, self._arriving[program.blocks[0]])
        for block in program.blocks:
            self._block(block)
        return self.splat(self._value(program.result, program.last))

    def _slot(self, element: Any, varies: bool = True) -> Any:
        slot_type = self._zeros(element).type if varies else element
        return cgutils.alloca_once_value(self.builder, ir.Constant(slot_type, None))

    def _take(self, slot: Any) -> Any:
        value = self.builder.load(slot)
        self.builder.store(ir.Constant(value.type, None), slot)
        return value

    def _blend(self, slot: Any, value: Any, mask: Any) -> None:
        builder = self.builder
        builder.store(builder.select(mask, self.splat(value), builder.load(slot)), slot)

    def _value(self, node: Node, user: Block) -> Any:
        if node.op == "constant":
            return TYPES[node.kind](node.data)
        if node.op == "input":
            return self._inputs[node.data]
        if self._variation.outlives(node, user):
            return self.builder.load(self._kept[node])
        return self._values[node]

    def _define(self, node: Node, value: Any, mask: Any) -> None:
        self._values[node] = value
        if node in self._kept:
            self._blend(self._kept[node], value, mask)

    def _block(self, block: Block) -> None:
        builder = self.builder
        if block in self._variation.headers:
            self._loop_labels[block] = label = builder.append_basic_block("loop")
            builder.branch(label)
            builder.position_at_end(label)
        mask = self._take(self._arriving[block])
        for node in block.phis:
            self._define(node, self._take(self._phis[node]), mask)
        if block.index == 0 or len(block.nodes) < WORTH_SKIPPING:
            self._operations(block, mask)
        else:
            self._operations_if_needed(block, mask)
        if block.condition:
            condition = self.splat(self._value(block.condition, block))
            self._jump(block, block.targets[0], builder.and_(mask, condition))
            self._jump(block, block.targets[1], builder.and_(mask, builder.not_(condition)))
        elif block.targets:
            self._jump(block, block.targets[0], mask)

    def _operations(self, block: Block, mask: Any) -> None:
        for node in block.nodes:
            operands = [self._value(operand, block) for operand in node.operands]
            if self._variation.varies(node):
                kept = node.op == "load"  # its array's address
                operands[kept:] = map(self.splat, operands[kept:])
            self._define(node, self.emit(node, operands), mask)

    def _operations_if_needed(self, block: Block, mask: Any) -> None:
        builder = self.builder
        skipped = builder.block
        with builder.if_then(self._any(mask)):
            self._operations(block, mask)
            ran = builder.block
        for node in block.nodes:
            value = self._values[node]
            self._values[node] = either = builder.phi(value.type)
            either.add_incoming(value, ran)
            either.add_incoming(ir.Constant(value.type, None), skipped)

    def _jump(self, source: Block, target: Block, mask: Any) -> None:
        builder, arriving = self.builder, self._arriving[target]
        builder.store(builder.or_(builder.load(arriving), mask), arriving)
        for node in target.phis:
            value = self._value(node.operands[target.sources.index(source)], source)
            if target not in self._variation.headers:
                self._blend(self._phis[node], value, mask)
            else:  # all lanes come by one way at a time
                varies = self._variation.varies(node)
                builder.store(self.splat(value) if varies else value, self._phis[node])
        if target.index <= source.index:
            after = builder.append_basic_block("after_loop")
            again = builder.and_(self._any(mask), self._may_go_on())
            builder.cbranch(again, self._loop_labels[target], after)
            builder.position_at_end(after)
