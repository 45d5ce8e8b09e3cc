"""The typed, scalar form of a traced function, which both code generators read.

Blocks stand in an order in which every jump goes forward, except one from the last block of each
loop to its first.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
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

    A `steady` node is the same for every pixel of a frame.
    """

    op: str
    kind: Kind
    operands: list[Node] = field(default_factory=list)
    data: Any = None
    block: Block | None = None
    steady: bool = False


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
    def __init__(self) -> None:
        self.blocks = [Block(0)]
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
            block.nodes = [fused for node in block.nodes for fused in _fuse(node, uses)]
        uses = self._count_uses()
        for block in self.blocks:
            block.phis = [node for node in block.phis if uses[node]]
            block.nodes = [node for node in block.nodes if uses[node]]

    def _count_uses(self) -> Counter[Node]:
        uses: Counter[Node] = Counter()
        waiting = [self.result, *(block.condition for block in self.blocks if block.condition)]
        while waiting:
            uses[node := waiting.pop()] += 1
            if uses[node] == 1:
                waiting += node.operands
        return uses

    @property
    def loops(self) -> list[range]:
        """The blocks of each loop, inner loops before those around them."""
        return [
            range(target.index, block.index + 1)
            for block in self.blocks
            for target in block.targets
            if target.index <= block.index
        ]

    @property
    def size(self) -> int:
        return sum(len(block.nodes) for block in self.blocks)


def _fuse(node: Node, uses: Counter[Node]) -> list[Node]:
    """Turn `a * b + c` into one operation.

    Done here and not by the code generators, so that every device rounds alike.
    """
    if node.kind is Kind.FLOAT and node.op in ("add", "sub"):
        for at in (1, 0):
            product = node.operands[at]
            if product.op == "mul" and uses[product] == 1 and product.block is node.block:
                terms = [*product.operands, node.operands[1 - at]]
                before = []
                if node.op == "sub":
                    negated = 0 if at else 2
                    before = [Node("neg", Kind.FLOAT, [terms[negated]], block=node.block)]
                    terms[negated] = before[0]
                node.op, node.operands = "fma", terms
                return [*before, node]
    return [node]
