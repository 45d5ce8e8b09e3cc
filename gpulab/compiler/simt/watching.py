"""The code that a checked launch adds: it counts accesses, guards barriers, and calls a watcher.

The watcher is a function `(state, event, first thread, mask, offset, stride, vector, turn)`. An
event is the number of a probe or one of the constants here. It gives nonzero to end the launch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from gpulab.compiler.simt.graph import ACCESSES, Array, Block, Graph, Op, constant
from gpulab.compiler.simt.ordering import reached
from gpulab.compiler.simt.values import Values
from gpulab.compiler.simt.vectors import I8, POINTER
from gpulab.compiler.simt.worker import MOST_THREADS, Worker
from gpulab.compiler.targets.instructions import I1, I32, I64

BEGIN, END, BARRIER, SYNC_WARP, BLOCK_FENCE, DEVICE_FENCE = range(-1, -7, -1)
COUNTERS = [(space, name) for space in ("global", "shared") for name in ACCESSES]
COUNTER_LENGTH = MOST_THREADS + 32
_TURN_FACTOR = 0x9E3779B97F4A7C15 - 2**64


@dataclass(frozen=True)
class Probe:
    """An access in the kernel's code, to one of the arrays that it may touch."""

    op: Op
    array: Array
    block: Block


class Watch:
    """A plain launch, which watches nothing."""

    def begin_block(self, number: Any) -> None: ...
    def end_block(self) -> None: ...
    def enter(self, block: Block, mask: Any) -> None: ...
    def access(self, op: Op, array: Array, offset: Any, stride: int | None, mask: Any) -> None: ...
    def arrive(self, block: Block, mask: Any) -> None: ...
    def open_barrier(self) -> None: ...
    def exchange(self, pause: Op, mask: Any) -> None: ...
    def sync_warp(self, companies: Any, mask: Any) -> None: ...
    def fence(self, op: Op, mask: Any) -> None: ...


class Checks:
    """Prepares a graph, which is then no longer fit for plain launches."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.probes = [
            Probe(op, array, block)
            for block in graph.blocks
            for op in block.ops
            for array in op.arrays
            if array.space in ("global", "shared")
        ]
        self.barriers = [b for b in graph.blocks if b.pause and b.pause.name == "barrier"]
        for block in graph.blocks:
            if block.end:
                block.ops.append(Op("end", "void", site=block.end))
        # For each block in which a thread can be seen to have gone on, the first sign of that.
        self.signs = {block: block.ops[-1] for block in graph.blocks if block.end}
        self.signs |= {probe.block: probe.op for probe in reversed(self.probes)}
        self.beyond = {barrier: self._beyond(barrier) for barrier in self.barriers}
        self._count_turns()
        # Threads that enter these are counted, after the probes' totals.
        self.computing = [b for b in graph.blocks if any(op.is_float_arithmetic for op in b.ops)]

    def _beyond(self, barrier: Block) -> set[Block]:
        """Where a thread is that has gone round the barrier, and is not just returning."""
        bypassed = reached(self.graph.blocks[0], barrier) & reached(barrier) - {barrier}
        is_for_all = barrier.pause and barrier.pause.site and barrier.pause.site.is_for_all
        return {block for block in self.signs if block.end and is_for_all} | {
            block
            for block in bypassed
            if block in self.signs and self.signs[block].name != "end"
            if barrier not in reached(block) and block.branch in (None, barrier.branch)
        }

    def _count_turns(self) -> None:
        for loop in reversed(self.graph.loops):
            header, last = loop[0], loop[-1]
            turn, start = Op("phi", "i64"), constant(1)
            following = Op("add", "i64", [turn, constant(1)])
            for source in header.sources:
                if source is not last and header.turn:
                    start = Op("mul", "i64", [header.turn, constant(_TURN_FACTOR)])
                    source.ops.append(start)
                turn.operands.append(following if source is last else start)
            header.phis.append(turn)
            last.ops.append(following)
            for block in loop:
                block.turn = turn

    def emit_into(self, worker: Worker, values: Values) -> Watch:
        return _Checked(self, worker, values)


class _Checked(Watch):
    def __init__(self, checks: Checks, worker: Worker, values: Values) -> None:
        self._checks, self._worker, self._values = checks, worker, values
        self._code, self._builder = code, builder = worker.code, worker.builder
        places = (code.get(POINTER, code.at(worker.watcher, 8 * at)) for at in range(5))
        function, self._state, self._wanted, self._totals, self._counters = places
        signature = ir.FunctionType(I64, [POINTER, *[I64] * 5, POINTER, I64])
        self._function = builder.bitcast(function, signature.as_pointer())
        self._vector = worker.reserve(8 * code.lanes)
        self._numbers = {(probe.op, probe.array): at for at, probe in enumerate(checks.probes)}
        # For each barrier, a block's index plus one and a thread, if that thread went round it.
        self._bypassers = worker.reserve(8 * len(checks.barriers))
        self._waiting = [code.variable(I64(-1)) for _ in range(3)]  # barrier, thread and turn

    def _tell(self, event: int, words: Sequence[Any] = ()) -> None:
        code, builder = self._code, self._builder
        *words, turn = [code.resize(word, I64) for word in words] + [I64(0)] * (5 - len(words))
        found = builder.call(self._function, [self._state, I64(event), *words, self._vector, turn])
        with builder.if_then(code.any(found), likely=False):
            self._worker.fail("finding", None, I32(0))

    def _thread(self, mask: Any) -> Any:
        thread = self._builder.add(self._worker.first_thread, self._code.first_lane(mask))
        return self._builder.zext(thread, I64)

    def _begin_interval(self) -> None:
        self._worker.clear(self._bypassers, 8 * len(self._checks.barriers))
        self._builder.store(I64(-1), self._waiting[0])

    def begin_block(self, number: Any) -> None:
        self._begin_interval()
        self._tell(BEGIN, [number])

    def end_block(self) -> None:
        self._tell(END)

    def enter(self, block: Block, mask: Any) -> None:
        code, checks = self._code, self._checks
        self._turn = self._values.whole(block.turn) if block.turn else I64(0)
        if block in checks.computing:
            number = len(checks.probes) + checks.computing.index(block)
            code.add_to(code.at(self._totals, 8 * number), code.count(mask, I64))
        for at, barrier in enumerate(checks.barriers):
            if block in checks.beyond[barrier]:
                bypasser = self._builder.or_(I64((block.index + 1) << 32), self._thread(mask))
                code.put(bypasser, code.at(self._bypassers, 8 * at))
                # At once if others wait there, before this thread runs into a race with them.
                waited_at, thread, _ = map(self._builder.load, self._waiting)
                is_awaited = self._builder.icmp_signed("==", waited_at, I64(at))
                with self._builder.if_then(is_awaited, likely=False):
                    self._worker.fail("bypassed", None, thread, waited_at, bypasser)

    def access(self, op: Op, array: Array, offset: Any, stride: int | None, mask: Any) -> None:
        code, builder, first = self._code, self._builder, self._worker.first_thread
        if (number := self._numbers.get((op, array))) is None:
            return
        code.add_to(code.at(self._totals, 8 * number), code.count(mask, I64))
        counters = code.at(
            self._counters, 4 * COUNTER_LENGTH * COUNTERS.index((array.space, op.name))
        )
        code.add_to(code.at(counters, first, 4), builder.zext(code.spread(mask), code.of(I32)))
        with builder.if_then(code.any(code.get(I8, code.at(self._wanted, number)))):
            if stride is None:
                code.put(offset, self._vector)
                offset = I64(-1)
            self._tell(number, [first, mask, offset, I64(stride or 0), self._turn])

    def arrive(self, block: Block, mask: Any) -> None:
        builder = self._builder
        mine = [I64(self._checks.barriers.index(block)), self._thread(mask), self._turn]
        theirs = [builder.load(slot) for slot in self._waiting]
        differences = (builder.icmp_signed("!=", mine[at], theirs[at]) for at in (0, 2))
        is_later = builder.icmp_signed(">=", theirs[0], I64(0))
        with builder.if_then(builder.and_(is_later, builder.or_(*differences)), likely=False):
            self._worker.fail("apart", block.pause, mine[1], *theirs[:2])
        for value, slot in zip(mine, self._waiting, strict=True):
            builder.store(value, slot)

    def open_barrier(self) -> None:
        code, builder = self._code, self._builder
        barrier, thread, _ = map(builder.load, self._waiting)
        bypasser = code.get(I64, code.at(self._bypassers, barrier, 8))
        with builder.if_then(code.any(bypasser), likely=False):
            self._worker.fail("bypassed", None, thread, barrier, bypasser)
        self._begin_interval()
        self._tell(BARRIER)

    def exchange(self, pause: Op, mask: Any) -> None:
        code, builder, members = self._code, self._builder, self._values.vector(pause.operands[0])
        is_named = builder.trunc(builder.lshr(members, code.steps(I32)), code.of(I1))
        with self._worker.first_of(code.lanes_where(builder.not_(is_named), mask)) as (
            lane,
            thread,
        ):
            self._worker.fail("unnamed", pause, thread, code.in_lane(members, lane))

    def sync_warp(self, companies: Any, mask: Any) -> None:
        self._code.put(self._builder.zext(companies, self._code.of(I64)), self._vector)
        self._tell(SYNC_WARP, [self._worker.first_thread, mask])

    def fence(self, op: Op, mask: Any) -> None:
        self._tell(
            BLOCK_FENCE if op.data == "cta" else DEVICE_FENCE, [self._worker.first_thread, mask]
        )
