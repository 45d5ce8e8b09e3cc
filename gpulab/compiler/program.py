"""The typed, scalar form of a traced function, which both code generators read.

Blocks stand in an order in which every jump goes forward, except one from the last block of each
loop to its first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

MOST_OPERATIONS = 50_000


class Untraceable(Exception):
    """The code being traced does something that a kernel cannot. The tracer adds the line."""


class TooLarge(Untraceable):
    """The program has grown past its limit."""


class Kind(IntEnum):
    """Mixing two kinds gives the later one."""

    BOOL = 0
    WORD = 1  # 32 bits, for arguments and the bits of floats; never a type of users' code
    INT = 2  # 64 bits, so that hashes of 32-bit numbers come out as in Python
    FLOAT = 3  # 32 bits


@dataclass(eq=False, repr=False)
class Node:
    """One operation. `data` is a constant's value, an input's name or a look-up's table.

    A `steady` node is the same for every pixel of a frame. An "estimate" is its first operand,
    except on a GPU, where it is the hardware's function `data` of the others. A "beside" is its
    first operand too, with a hint: that is loaded `data` columns from the pixel's own, in the row
    that the others point to.
    """

    op: str
    kind: Kind
    operands: list[Node] = field(default_factory=list)
    data: Any = None
    block: Block | None = None
    steady: bool = False
    place: tuple[str, int] | None = None  # the user's file and line


@dataclass(eq=False, repr=False)
class Block:
    """A phi has one operand for each of `sources`. With a `condition`, true takes `targets[0]`."""

    index: int
    sources: list[Block] = field(default_factory=list)
    phis: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    condition: Node | None = None
    targets: list[Block] = field(default_factory=list)

    def add(self, node: Node) -> Node:
        node.block = self
        (self.phis if node.op == "phi" else self.nodes).append(node)
        return node

    def jump(self, target: Block) -> None:
        self.targets.append(target)
        target.sources.append(self)


_recording: ContextVar[Program] = ContextVar("program")


def current_program() -> Program:
    return _recording.get()


class Program:
    def __init__(self, fastmath: bool = False) -> None:
        self.blocks, self.fastmath = [Block(0)], fastmath
        self.place: tuple[str, int] | None = None  # that is being traced
        self.result: Node  # belongs to the last block
        self._recorded = 0

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Let arithmetic on traced numbers add to this program."""
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)

    @property
    def last(self) -> Block:
        return self.blocks[-1]

    def spend(self, operations: int = 1) -> None:
        self._recorded += operations
        if self._recorded > MOST_OPERATIONS:
            raise TooLarge(
                f"with its helpers and tuple loops written out, it has over {MOST_OPERATIONS:,} "
                "operations. Loop with range() instead."
            )

    def add(self, node: Node) -> Node:
        self.spend()
        node.place = self.place
        return self.last.add(node)

    def new_block(self, *sources: Block) -> Block:
        self.spend()
        self.blocks.append(Block(len(self.blocks)))
        for source in sources:
            source.jump(self.last)
        return self.last

    def resume(self, block: Block) -> None:
        """Go on from `block`, at the end of the program."""
        if block is not self.last:
            self.new_block(block)

    def branch(self, condition: Node) -> tuple[Block, Block]:
        """End the last block, and give the blocks for true and for false."""
        source = self.last
        source.condition = condition
        return self.new_block(source), self.new_block(source)

    def go_back_to(self, block: Block) -> None:
        """Forget the blocks after `block`, which was the last when they were begun."""
        del self.blocks[block.index + 1 :]
        block.targets, block.condition = [], None

    def finish(self, result: Node) -> None:
        """Set the result, fuse multiplications into additions, and drop what nothing needs."""
        self.result = result
        uses = self._count_uses()
        for block in self.blocks:
            block.nodes = [
                fused for node in block.nodes for fused in _fuse(node, uses, self.fastmath)
            ]
        uses = self._count_uses()
        for block in self.blocks:
            block.phis = [node for node in block.phis if uses[node]]
            block.nodes = [node for node in block.nodes if uses[node]]

    def count(self, weight: Callable[[Node], int], with_estimates: bool) -> None:
        """Make its result the sum of the weights of the operations that a pixel goes through."""
        needed, totals = self.needed(with_estimates), dict[Block, Node]()
        for block in self.blocks:
            own = Node("constant", Kind.WORD, data=sum(map(weight, needed & {*block.nodes})))
            if len(block.sources) > 1:
                before = block.add(Node("phi", Kind.WORD))
            else:
                before = totals[block.sources[0]] if block.sources else replace(own, data=0)
            totals[block] = block.add(Node("add", Kind.WORD, [before, own]))
        for block in (each for each in self.blocks if len(each.sources) > 1):
            block.phis[-1].operands = [totals[source] for source in block.sources]
        self.finish(totals[self.last])

    def _count_uses(self, of_estimates: slice = slice(None)) -> Counter[Node]:
        uses: Counter[Node] = Counter()
        waiting = [self.result, *(block.condition for block in self.blocks if block.condition)]
        while waiting:
            uses[node := waiting.pop()] += 1
            if uses[node] == 1:
                waiting += node.operands[of_estimates] if node.op == "estimate" else node.operands
        return uses

    def needed(self, with_estimates: bool) -> set[Node]:
        """What a device works out, if its hardware has estimates or if not."""
        uses = self._count_uses(slice(1, None) if with_estimates else slice(1))
        return {node for node in uses if node.block and (with_estimates or node.op != "estimate")}

    def form(self) -> Any:
        """Once it is finished, plain data that is equal for programs that compile alike."""
        numbers: dict[Any, int] = {node: at for at, node in enumerate(self._count_uses())}
        numbers |= {block: block.index for block in self.blocks}

        def named(*parts: Any) -> list[int | None]:
            return [numbers.get(part) for part in parts]

        def of_node(node: Node) -> Any:
            data = None if isinstance(node.data, Node) else node.data  # only tracing reads those
            return node.op, node.kind.value, node.steady, data, named(node.block, *node.operands)

        def of_block(block: Block) -> Any:
            parts = block.sources, block.phis, block.nodes, [block.condition], block.targets
            return [named(*part) for part in parts]

        nodes = [of_node(each) for each in numbers if isinstance(each, Node)]
        return self.fastmath, numbers[self.result], [*map(of_block, self.blocks)], nodes

    @cached_property
    def places(self) -> list[tuple[str, int]]:
        """Once it is finished, the users' lines that it came from."""
        return sorted({node.place for block in self.blocks for node in block.nodes if node.place})

    @property
    def loops(self) -> list[range]:
        """The blocks of each loop, inner loops before those around them."""
        return [
            range(target.index, block.index + 1)
            for block in self.blocks
            for target in block.targets
            if target.index <= block.index
        ]


def _fuse(node: Node, uses: Counter[Node], regroups: bool) -> list[Node]:
    """Turn `a * b + c` into one operation, and if it `regroups`, `a * b + c * d + e` into two.

    Done here and not by the code generators, so that every device rounds alike.
    """

    def products(total: Node) -> list[list[Node]]:
        """The pairs of factors that it is the sum of, if nothing else needs them."""
        if uses[total] == 1 and total.block is node.block:
            if total.op == "mul":
                return [total.operands]
            if regroups and total.op == "fma" and (others := products(total.operands[2])):
                return [*others, total.operands[:2]]
        return []

    def add(op: str, *operands: Node) -> Node:
        made.append(replace(node, op=op, operands=[*operands]))
        return made[-1]

    made: list[Node] = []
    for at in (1, 0) if node.kind is Kind.FLOAT and node.op in ("add", "sub") else ():
        if pairs := products(node.operands[at]):
            total, is_difference = node.operands[1 - at], node.op == "sub"
            total = add("neg", total) if is_difference and not at else total
            for a, b in pairs:
                total = add("fma", add("neg", a) if is_difference and at else a, b, total)
            node.op, node.operands = "fma", made.pop().operands
            break
    return [*made, node]
