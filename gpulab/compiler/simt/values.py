"""The value of each operation while a gang's code is emitted: a scalar, a line, or a vector."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir

from gpulab.compiler.simt import lines
from gpulab.compiler.simt.arithmetic import compute
from gpulab.compiler.simt.divergence import Divergence
from gpulab.compiler.simt.graph import Op
from gpulab.compiler.simt.lines import UNIFORM, VARYING, Line
from gpulab.compiler.simt.vectors import Vectors, scalar_type
from gpulab.compiler.targets.instructions import I1


class Values:
    """What crosses a jump goes through slots in memory, which LLVM turns back into registers."""

    def __init__(self, code: Vectors, divergence: Divergence) -> None:
        self._code, self._builder, self.shape = code, code.builder, divergence.shape
        self.given: dict[Any, Any] = {}  # parameters by position, and registers by name
        self._lasting = set().union(*divergence.live.values())
        self._slots: dict[Op, list[Any]] = {}
        self._held: dict[Op, Line] = {}
        self._vectors: dict[Op, Any] = {}

    def slots(self, op: Op) -> list[Any]:
        if op not in self._slots:
            shape, type = self.shape(op), scalar_type(op.type)
            types = [self._code.of(type)] if shape == VARYING else [type, I1][: 2 - shape.sure]
            self._slots[op] = [*map(self._code.slot, types)]
        return self._slots[op]

    def forget(self, ops: Iterable[Op]) -> None:
        """Tell LLVM that nothing needs what their slots hold now."""
        for op in ops:
            for slot in self.slots(op) if op in self._lasting or op.name == "phi" else ():
                self._builder.store(ir.Constant(slot.type.pointee, None), slot)

    def begin_block(self) -> None:
        self._held, self._vectors = {}, {}

    @contextmanager
    def branch(self) -> Iterator[None]:
        """What is worked out in here is not at hand afterwards."""
        before = dict(self._held), dict(self._vectors)
        yield
        self._held, self._vectors = before

    def line(self, op: Op) -> Line:
        """For a varying value, its `start` is the whole vector."""
        if op.name == "constant":
            return Line(scalar_type(op.type)(op.data))
        if op.name in ("parameter", "register"):
            return Line(self.given[op.data])
        if op not in self._held:
            self._held[op] = Line(*map(self._builder.load, self.slots(op)))
        return self._held[op]

    def vector(self, op: Op) -> Any:
        if op not in self._vectors:
            code, shape = self._code, self.shape(op)
            if not shape.sure:
                vector = compute(code, op, [*map(self.vector, op.operands)])
            else:
                vector = code.splat(self.line(op).start)
                if shape.stride:
                    vector = self._builder.add(
                        vector, code.steps(vector.type.element, shape.stride)
                    )
            self._vectors[op] = vector
        return self._vectors[op]

    def whole(self, op: Op) -> Any:
        """A scalar if all lanes agree, else a vector."""
        return self.line(op).start if self.shape(op) == UNIFORM else self.vector(op)

    def define(self, op: Op, *parts: Any) -> None:
        self._held[op] = Line(*parts)
        if op in self._lasting:
            for part, slot in zip(parts, self.slots(op), strict=False):
                self._builder.store(part, slot)

    def compute(self, op: Op) -> None:
        code, stride = self._code, self.shape(op).stride
        if stride is None:
            self.define(op, compute(code, op, [*map(self.vector, op.operands)]))
            return
        operands = [(self.line(each), self.shape(each).stride or 0) for each in op.operands]
        on_scalars = partial(compute, code, op)
        self.define(op, *lines.follow(code.builder, op, stride, operands, code.lanes, on_scalars))

    def carry(self, pairs: list[tuple[Op, Op]], only: Any = None) -> None:
        """Set phis, in all lanes or `only` in those of a mask."""
        builder = self._builder
        values = [
            self.vector(value) if self.shape(phi) == VARYING else self.line(value).start
            for phi, value in pairs
        ]
        for (phi, _), value in zip(pairs, values, strict=True):
            (slot,) = self.slots(phi)
            if only is not None:
                value = builder.select(self._code.spread(only), value, builder.load(slot))
            builder.store(value, slot)
