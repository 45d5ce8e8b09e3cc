"""Queues of paused lanes, each entry with the values that its lanes need to go on.

Lanes that part at a pause stay apart, so what they had in common they still have. A block runs in
rounds: each empties one queue, and a barrier opens when nothing else is left to run.
"""

from typing import Any

from gpulab.compiler.simt.divergence import Divergence
from gpulab.compiler.simt.graph import Block, Graph
from gpulab.compiler.simt.values import Values
from gpulab.compiler.simt.vectors import nbytes_of
from gpulab.compiler.simt.warps import Warps
from gpulab.compiler.simt.watching import Watch
from gpulab.compiler.simt.worker import MOST_THREADS, Worker
from gpulab.compiler.targets.instructions import I1, I32

# An entry begins with the number of its pause, the first thread of its gang, and its mask.
HEADER_BYTES = 16


class _Queue:
    def __init__(self, worker: Worker, nbytes: int) -> None:
        self._builder = worker.builder
        memory = worker.reserve(nbytes)
        self.start, self.end = worker.code.variable(memory), worker.code.variable(memory)

    def is_filled(self) -> Any:
        return self._builder.icmp_unsigned("!=", *map(self._builder.load, (self.start, self.end)))

    def move_to(self, emptied: "_Queue") -> None:
        builder, spare = self._builder, self._builder.load(emptied.start)
        for mine, its in ((self.start, emptied.start), (self.end, emptied.end)):
            builder.store(builder.load(mine), its)
            builder.store(spare, mine)


class Pauses:
    def __init__(
        self,
        worker: Worker,
        graph: Graph,
        divergence: Divergence,
        values: Values,
        warps: Warps | None,
        watch: Watch,
    ) -> None:
        self._worker, self._values, self._warps, self._watch = worker, values, warps, watch
        self._code, self._builder = code, _ = worker.code, worker.builder
        self.blocks = [block for block in graph.blocks if block.pause]
        order = {op: at for at, op in enumerate(graph.ops())}
        self._fields: dict[Block, list[tuple[Any, int]]] = {}
        nbytes = 0
        for block in self.blocks:
            kept = sorted(divergence.live[block.targets[0]], key=order.__getitem__)
            slots = [slot for op in kept for slot in values.slots(op)]
            at, self._fields[block] = HEADER_BYTES, []
            for slot in sorted(slots, key=lambda slot: nbytes_of(slot.type.pointee)):
                size = nbytes_of(slot.type.pointee)
                at += -at % min(size, 64)
                self._fields[block].append((slot, at))
                at += size
            nbytes = max(nbytes, at + -at % 64)
        self._entry_bytes = nbytes
        queues = (_Queue(worker, MOST_THREADS * nbytes) for _ in range(3))
        self._running, self._at_barrier, self._busy = queues
        self._next = code.variable(worker.builder.load(self._running.start))
        self._votes, self._voted = code.variable(I32(0)), code.variable(I32(0))
        self._yielded = code.variable(I1(0))

    def votes(self) -> Any:
        """For the barrier that opened last."""
        return self._builder.load(self._voted)

    def save(self, block: Block, mask: Any) -> None:
        code, builder, pause = self._code, self._builder, block.pause
        assert pause
        queue = self._at_barrier if pause.name == "barrier" else self._busy
        entry = builder.load(queue.end)
        builder.store(code.at(entry, self._entry_bytes), queue.end)
        header = (
            I32(self.blocks.index(block) + 1),
            self._worker.first_thread,
            code.resize(mask, I32),
        )
        for at, word in enumerate(header):
            code.put(word, code.at(entry, 4 * at))
        for slot, at in self._fields[block]:
            code.put(builder.load(slot), code.at(entry, at))
        if pause.name == "yield":
            builder.store(I1(1), self._yielded)
        elif pause.name == "barrier":
            self._watch.arrive(block, mask)
            for vote in pause.operands:
                code.add_to(
                    self._votes, code.count(code.lanes_where(self._values.whole(vote), mask))
                )

    def restore(self, block: Block) -> None:
        """From the entry that `take` took."""
        entry = self._code.at(self._builder.load(self._next), -self._entry_bytes)
        for slot, at in self._fields[block]:
            self._builder.store(self._code.get(slot.type.pointee, self._code.at(entry, at)), slot)

    def _header(self, entry: Any) -> list[Any]:
        return [self._code.get(I32, self._code.at(entry, 4 * at)) for at in range(3)]

    def take(self, threads: Any, finished: Any) -> list[Any]:
        """Give the header of the next entry to run, or jump to `finished` if the block has none."""
        code, builder = self._code, self._builder
        is_over = builder.icmp_unsigned("==", *map(builder.load, (self._next, self._running.end)))
        with builder.if_then(is_over):
            with builder.if_else(self._busy.is_filled(), likely=False) as (busy, quiet):
                with busy:
                    self._serve_warps(threads)
                    self._busy.move_to(self._running)
                with quiet:
                    with builder.if_then(builder.not_(self._at_barrier.is_filled())):
                        builder.branch(finished)
                    self._watch.open_barrier()
                    builder.store(builder.load(self._votes), self._voted)
                    builder.store(I32(0), self._votes)
                    self._at_barrier.move_to(self._running)
            builder.store(builder.load(self._running.start), self._next)
        entry = builder.load(self._next)
        builder.store(code.at(entry, self._entry_bytes), self._next)
        return self._header(entry)

    def _serve_warps(self, threads: Any) -> None:
        builder = self._builder
        if self._warps:
            moves = builder.or_(self._warps.serve(threads), builder.load(self._yielded))
            builder.store(I1(0), self._yielded)
            with builder.if_then(builder.not_(moves)):
                number, first, mask = self._header(builder.load(self._busy.start))
                thread = builder.add(first, self._code.first_lane(mask))
                named = builder.and_(self._warps.wished_by(thread), self._warps.alive(first))
                self._worker.fail("deadlock", None, thread, number, named, mask)
