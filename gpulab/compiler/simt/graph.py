"""A kernel as one thread sees it: blocks of operations on scalars, with all calls inlined.

A pointer is an integer: its array's `origin`, which no real address has, plus a byte offset.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gpulab.compiler.simt.sites import Site
from gpulab.errors import CompileError

WARP = 32
ORIGIN_BITS = 48
ACCESSES = ("load", "store", "atomic")
# Operations that give no more than a function of their operands are all the others.
EFFECTS = (*ACCESSES, "index", "fence", "sleep", "print", "raise", "exchanged", "tally", "end")


def refusal(graph: Graph, site: Site | None, what: str) -> CompileError:
    return CompileError(f"{graph.name} cannot run on the CPU: {what}.\n  {site or ''}".rstrip())


@dataclass(eq=False)
class Array:
    """Memory that a kernel reaches. A dynamic shared array has no `nbytes` until the launch."""

    number: int
    space: str  # "global", "shared", "local" or "constant"
    name: str
    nbytes: int | None = None
    contents: bytes = b""
    shape: tuple[int, ...] = ()
    itemsize: int = 1

    @property
    def origin(self) -> int:
        return (self.number + 1) << ORIGIN_BITS


@dataclass(eq=False, repr=False)
class Op:
    """`type` is LLVM's name for the result. An access has the `arrays` that it may touch."""

    name: str
    type: str
    operands: list[Op] = field(default_factory=list)
    data: Any = None
    site: Site | None = None
    arrays: tuple[Array, ...] = ()

    @property
    def is_float_arithmetic(self) -> bool:
        is_call = self.name == "libm" or (self.name == "llvm" and self.data in ("fma", "sqrt"))
        is_plain = self.name in ("fadd", "fsub", "fmul", "fdiv")
        return self.type in ("float", "double") and (is_plain or is_call)

    @property
    def nbytes(self) -> int:
        """That an access moves."""
        return max(bits_of(self.operands[1].type if self.name == "store" else self.type) // 8, 1)


def bits_of(type: str) -> int:
    return {"float": 32, "double": 64}.get(type) or int(type[1:])


def is_same(first: Op, second: Op, depth: int = 12) -> bool:
    """Whether the two are one formula of the same values."""
    if first is second or first.name in ("phi", *EFFECTS) or not depth:
        return first is second
    pairs = zip(first.operands, second.operands, strict=False)
    is_alike = (first.name, first.data) == (second.name, second.data)
    return is_alike and all(is_same(*pair, depth - 1) for pair in pairs)


def constant(value: float, type: str = "i64") -> Op:
    return Op("constant", type, data=value)


@dataclass(eq=False, repr=False)
class Block:
    """A phi has an operand for each of `sources`. With a `condition`, true takes `targets[0]`.

    At a `pause` threads may wait for others: a "barrier", an "exchange" within a warp, or a
    "yield" in a loop that polls memory. With no targets, threads end here.
    """

    phis: list[Op] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    condition: Op | None = None
    pause: Op | None = None
    sources: list[Block] = field(default_factory=list)
    targets: list[Block] = field(default_factory=list)
    index: int = 0
    branch: Any = None  # the `if` that it is in, where that ends with `return`
    end: Site | None = None  # where threads reach the kernel's end here, and not by a `return`
    turn: Op | None = None  # differs between any two turns of the loops around it

    def jump(self, target: Block) -> None:
        self.targets.append(target)
        target.sources.append(self)

    def insert_before(self, target: Block) -> Block:
        """A new block on the edge from this one to `target`."""
        between = Block(sources=[self], targets=[target], branch=self.branch)
        self.targets[self.targets.index(target)] = between
        target.sources[target.sources.index(self)] = between
        return between

    def carried_to(self, target: Block) -> list[tuple[Op, Op]]:
        """Each phi of `target`, with the value that it gets from here."""
        at = target.sources.index(self)
        return [(phi, phi.operands[at]) for phi in target.phis]

    @property
    def is_exit(self) -> bool:
        """Whether a thread that gets here has nothing left to do."""
        if self.ops or self.pause or self.condition:
            return False
        return all(target.index > self.index and target.is_exit for target in self.targets)


@dataclass(eq=False, repr=False)
class Graph:
    """Jumps go forward in `blocks`, except one from the last block of each loop to its first."""

    name: str
    blocks: list[Block] = field(default_factory=list)
    arrays: list[Array] = field(default_factory=list)
    parameters: list[Op] = field(default_factory=list)

    def add_array(self, space: str, name: str, nbytes: int | None = None) -> Array:
        self.arrays.append(Array(len(self.arrays), space, name, nbytes))
        return self.arrays[-1]

    def ops(self, *names: str) -> Iterator[Op]:
        for block in self.blocks:
            everything = (*block.phis, *block.ops, *filter(None, [block.pause]))
            yield from (op for op in everything if not names or op.name in names)

    def accesses_to(self, array: Array) -> list[Op]:
        return [op for op in self.ops(*ACCESSES) if array in op.arrays]

    @property
    def loops(self) -> list[list[Block]]:
        """Inner loops come before those around them."""
        return [
            self.blocks[target.index : block.index + 1]
            for block in self.blocks
            for target in block.targets
            if target.index <= block.index
        ]

    @property
    def uses_warps(self) -> bool:
        return any(op.name == "exchange" or op.data == "activemask" for op in self.ops())
