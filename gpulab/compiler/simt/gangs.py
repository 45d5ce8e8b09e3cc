"""Emits a gang's way through the kernel, from its start or from a pause, to the next pause."""

from typing import Any

from gpulab.compiler.simt.divergence import Divergence, first
from gpulab.compiler.simt.graph import ACCESSES, Block, Graph, Op
from gpulab.compiler.simt.memory import Memory
from gpulab.compiler.simt.pauses import Pauses
from gpulab.compiler.simt.values import Values
from gpulab.compiler.simt.warps import Warps
from gpulab.compiler.simt.watching import Watch
from gpulab.compiler.simt.worker import Worker
from gpulab.compiler.targets.instructions import I32


class Gang:
    def __init__(
        self,
        worker: Worker,
        graph: Graph,
        divergence: Divergence,
        values: Values,
        memory: Memory,
        pauses: Pauses,
        warps: Warps | None,
        watch: Watch,
    ) -> None:
        self._worker, self._graph, self._divergence, self._values = (
            worker,
            graph,
            divergence,
            values,
        )
        self._memory, self._pauses, self._warps, self._watch = memory, pauses, warps, watch
        self._code, self._builder = worker.code, worker.builder
        self._blocks = [block for block in graph.blocks if not block.is_exit]
        self._labels = {block: self._builder.append_basic_block() for block in self._blocks}
        self._gates = {block: self._builder.append_basic_block() for block in divergence.gated}
        self._masks = {block: self._code.slot(self._code.mask_type) for block in self._blocks}
        self._loops = {loop[0]: loop for loop in graph.loops}

    def emit(self, point: Any, mask: Any, done: Any) -> None:
        """`point` is 0 for the kernel's start, else the number of a pause."""
        builder, self._done = self._builder, done
        self._forget(self._graph.blocks)
        start = builder.append_basic_block()
        dispatch = builder.switch(point, start)
        builder.position_at_end(start)
        self._worker.spend(sum(len(block.ops) for block in self._blocks) + 10)
        self._enter(self._graph.blocks[0], mask)
        for number, block in enumerate(self._pauses.blocks, 1):
            builder.position_at_end(label := builder.append_basic_block())
            dispatch.add_case(I32(number), label)
            self._resume(block, mask)
        for block in self._blocks:
            if block in self._gates:
                builder.position_at_end(self._gates[block])
                anyone = self._code.any(builder.load(self._masks[block]))
                builder.cbranch(
                    anyone, self._labels[block], self._gate(self._divergence.behind_gate[block])
                )
            builder.position_at_end(self._labels[block])
            self._block(block)

    def _forget(self, blocks: list[Block]) -> None:
        self._values.forget(op for block in blocks for op in (*block.phis, *block.ops))
        for block in blocks:
            if block in self._gates:
                self._builder.store(self._code.mask_type(0), self._masks[block])

    def _gate(self, parked: set[Block]) -> Any:
        block = first(parked)
        return self._gates[block] if block else self._done

    def _enter(self, block: Block, mask: Any) -> None:
        if block.is_exit:
            self._end(mask)
            self._builder.branch(self._done)
        else:
            self._builder.store(mask, self._masks[block])
            self._builder.branch(self._labels[block])

    def _end(self, mask: Any) -> None:
        if self._warps:
            self._warps.end(mask)

    def _resume(self, block: Block, mask: Any) -> None:
        code, builder = self._code, self._builder
        assert block.pause
        self._values.begin_block()
        self._pauses.restore(block)
        if self._warps and block.pause.name == "exchange":
            served = builder.and_(mask, self._warps.collect(block.pause))
            with builder.if_then(code.any(waiting := builder.xor(mask, served))):
                self._pauses.save(block, waiting)
                with builder.if_then(builder.not_(code.any(served))):
                    builder.branch(self._done)
            mask = served
        self._enter(block.targets[0], mask)

    def _block(self, block: Block) -> None:
        builder, values = self._builder, self._values
        values.begin_block()
        mask = builder.load(self._masks[block])
        builder.store(mask.type(0), self._masks[block])
        if loop := self._loops.get(block):
            self._forget(loop[1:])
            values.forget(block.ops)
            self._worker.spend(sum(len(each.ops) for each in loop) + 1)
        for phi in block.phis:
            values.line(phi)
        self._watch.enter(block, mask)
        for op in block.ops:
            self._operation(op, mask)
        if block.pause:
            self._pause(block, mask)
        elif block.condition and self._divergence.diverges(block):
            taking = self._code.lanes_where(values.vector(block.condition), mask)
            for target, lanes in zip(
                block.targets, (taking, builder.xor(mask, taking)), strict=True
            ):
                self._park(block, target, lanes)
            waiting = {target for target in block.targets if not target.is_exit}
            builder.branch(self._gate(self._divergence.parked[block] | waiting))
        elif block.condition:
            labels = [builder.append_basic_block() for _ in block.targets]
            builder.cbranch(values.whole(block.condition), *labels)
            for target, label in zip(block.targets, labels, strict=True):
                builder.position_at_end(label)
                with values.branch():
                    self._jump(block, target, mask)
        else:
            self._jump(block, block.targets[0] if block.targets else Block(), mask)

    def _park(self, block: Block, target: Block, mask: Any) -> None:
        builder, joins = self._builder, target in self._divergence.joins
        if target.is_exit:
            self._end(mask)
            return
        self._values.carry(block.carried_to(target), mask if joins else None)
        slot = self._masks[target]
        builder.store(builder.or_(builder.load(slot), mask) if joins else mask, slot)

    def _jump(self, block: Block, target: Block, mask: Any) -> None:
        parked = self._divergence.parked[block]
        self._park(block, target, mask)
        if target.is_exit:
            self._builder.branch(self._gate(parked))
        elif self._divergence.goes_straight(block, target):
            self._builder.branch(self._labels[target])
        else:
            self._builder.branch(self._gate(parked | {target}))

    def _pause(self, block: Block, mask: Any) -> None:
        builder, pause = self._builder, block.pause
        assert pause
        if self._warps and pause.name == "exchange":
            self._watch.exchange(pause, mask)
            with builder.if_then(builder.not_(self._warps.absent(pause, mask)), likely=True):
                self._jump(block, block.targets[0], mask)
            self._warps.post(pause, mask)
        self._pauses.save(block, mask)
        builder.branch(self._gate(self._divergence.parked[block]))

    def _operation(self, op: Op, mask: Any) -> None:
        code, values, worker = self._code, self._values, self._worker
        match op.name:
            case name if name in ACCESSES:
                if (result := self._memory.access(op, mask)) is not None:
                    values.define(op, result)
            case "index":
                self._memory.check_indices(op, mask)
            case "exchanged":
                assert self._warps
                values.define(op, self._warps.result(op))
                if op.data == "sync":
                    self._watch.sync_warp(values.vector(op), mask)
            case "tally":
                values.define(op, self._pauses.votes() if op.data == "votes" else mask)
            case "fence":
                self._watch.fence(op, mask)
                self._builder.fence("seq_cst")
            case "print":
                items = [values.whole(each) for each in op.operands]
                with code.each_lane(mask) as lane:
                    worker.tell("print", op, lane, *(code.in_lane(each, lane) for each in items))
            case "raise":
                with worker.first_of(mask) as (_, thread):
                    worker.fail("raised", op, thread)
            case name if name not in ("sleep", "end"):
                values.compute(op)
