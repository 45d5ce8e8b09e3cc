"""Finds what the threads of a gang have in common, and where they may part.

A gang is the threads in the lanes of one vector. Its blocks run in order, each under a mask of the
lanes that reached it, while the other lanes are parked at later blocks.
"""

from collections import defaultdict
from dataclasses import dataclass

from gpulab.compiler.simt import lines
from gpulab.compiler.simt.graph import EFFECTS, Block, Graph, Op
from gpulab.compiler.simt.lines import UNIFORM, VARYING, Shape


@dataclass(frozen=True)
class Layout:
    """How a block's threads are dealt to gangs. With `rows`, no gang spans two rows."""

    lanes: int
    rows: bool


def first(blocks: set[Block]) -> Block | None:
    return min(blocks, key=lambda block: block.index, default=None)


class Divergence:
    def __init__(self, graph: Graph, layout: Layout) -> None:
        self._graph, self.layout = graph, layout
        self._shapes: dict[Op, Shape] = {}
        self.parked: dict[Block, set[Block]] = defaultdict(set)  # where, while a block runs
        self.behind_gate: dict[Block, set[Block]] = defaultdict(set)  # if nobody is at the block
        self.gated: set[Block] = set()  # at which lanes may be parked
        self.joins: set[Block] = set()  # which lanes may reach at different times
        self._changed = True
        while self._changed:
            self._changed = False
            for block in graph.blocks:
                self._visit(block)
        self.live = self._find_live()

    def shape(self, op: Op) -> Shape:
        if op.name == "register" and op.data.startswith(("tid", "thread")):
            if op.data == "thread" or (op.data == "tid.x" and self.layout.rows):
                return Shape(1)
            return UNIFORM if self.layout.rows else VARYING
        return self._shapes.get(op, UNIFORM)

    def diverges(self, block: Block) -> bool:
        return block.condition is not None and self.shape(block.condition) != UNIFORM

    def goes_straight(self, block: Block, target: Block) -> bool:
        """Whether `target` can run next, with no lanes parked at it or before it."""
        return all(target.index < other.index for other in self.parked[block])

    def _grow(self, known: set[Block], more: set[Block]) -> None:
        self._changed |= not more <= known
        known |= more

    def _visit(self, block: Block) -> None:
        if block in self.gated:
            self._grow(self.parked[block], self.behind_gate[block])
            self._to_gate(self.behind_gate[block])
        for phi in block.phis:
            known = {self.shape(each) for each in phi.operands if self._is_known(each)}
            agrees = len(known) == 1 and block not in self.joins and next(iter(known)).sure
            self._learn(phi, known.pop() if agrees else VARYING)
        for op in block.ops:
            self._learn(op, self._shape_of(op))
        parked, targets = self.parked[block], [each for each in block.targets if not each.is_exit]
        self._grow(self.joins, parked & set(targets))
        if block.pause or len(targets) < max(len(block.targets), 1):
            self._to_gate(parked)
        if block.pause and block.pause.name != "exchange":
            return
        if self.diverges(block):
            self._grow(self.gated, set(targets))
            self._to_gate(parked | set(targets))
            return
        for target in targets:
            if self.goes_straight(block, target):
                self._grow(self.parked[target], parked)
            else:
                self._grow(self.gated, {target})
                self._to_gate(parked | {target})

    def _to_gate(self, parked: set[Block]) -> None:
        if gate := first(parked):
            self._grow(self.behind_gate[gate], parked - {gate})

    def _is_known(self, op: Op) -> bool:
        return op in self._shapes or op.name in ("constant", "parameter", "register")

    def _learn(self, op: Op, shape: Shape) -> None:
        """Shapes only ever get worse, so that this ends."""
        known = self._shapes.get(op)
        if known not in (None, shape):
            shape = VARYING
        self._changed |= shape != known
        self._shapes[op] = shape

    def _shape_of(self, op: Op) -> Shape:
        shapes = [self.shape(each) for each in op.operands]
        match op.name:
            case "load" if all(array.space != "local" for array in op.arrays):
                return UNIFORM if shapes == [UNIFORM] else VARYING
            case "exchanged" if op.data in ("ballot", "noes", "members"):
                return UNIFORM if shapes[0] == UNIFORM else VARYING
            case "tally":
                return UNIFORM
            case name if name in EFFECTS:
                return VARYING
        return lines.shape_of(op, shapes, self.layout.lanes)

    def kept_for(self, op: Op) -> set[Op]:
        """What a use of `op` needs. Where a guess fails, it is worked out from its operands."""
        if op.name in ("constant", "parameter", "register"):
            return set()
        if self.shape(op).sure:
            return {op}
        if op not in self._leaves:
            self._leaves[op] = {op}.union(*map(self.kept_for, op.operands))
        return self._leaves[op]

    def _find_live(self) -> dict[Block, set[Op]]:
        """What each block, or one after it, needs from those before it."""
        self._leaves: dict[Op, set[Op]] = {}
        live: dict[Block, set[Op]] = {}
        for block in self._graph.blocks:
            users = [*block.ops, *filter(None, [block.pause])]
            used = [operand for op in users for operand in op.operands]
            used += [value for each in block.targets for _, value in block.carried_to(each)]
            used += filter(None, [block.condition, block.turn])
            live[block] = set().union(*map(self.kept_for, used)) - {*block.phis, *block.ops}
        size = -1
        while size < (size := sum(map(len, live.values()))):
            for block in reversed(self._graph.blocks):
                later = set().union(*(live[target] for target in block.targets))
                live[block] |= later - {*block.phis, *block.ops}
        return live
