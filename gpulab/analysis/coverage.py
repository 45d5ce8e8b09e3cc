"""Works out how many blocks cover a kernel's arrays, from the indices that it uses."""

import operator
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gpulab.compiler.simt.graph import Graph, Op
from gpulab.compiler.simt.ordering import needed_by
from gpulab.kernels.arguments import Part

AXES = "xyz"
Sizes = tuple[int, int, int]
_OPERATORS: dict[str, Any] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": operator.lshift,
    "ashr": operator.rshift,
    "and": operator.and_,
    **dict.fromkeys(["sext", "zext", "trunc"], operator.pos),
}


def registers_of(graph: Graph) -> set[str]:
    steering = [block.condition for block in graph.blocks if block.condition]
    return {op.data for op in needed_by([*graph.ops(), *steering]) if op.name == "register"}


def dimensions_of(graph: Graph) -> int:
    used = [1 + AXES.index(name[-1]) for name in registers_of(graph) if "id." in name]
    return max(used, default=1)


def dimensions_in(shapes: Iterable[Sizes]) -> int:
    return max((1 + axis for shape in shapes for axis in range(3) if shape[axis] > 1), default=1)


def _value(op: Op, known: Mapping[Any, int]) -> int:
    """In a loop's first turn. LookupError if it depends on anything but what is `known`."""
    if op.name == "constant" and isinstance(op.data, int):
        return op.data
    if op.name in ("register", "parameter"):
        is_narrow = op.name == "parameter" and op.type == "i32"
        return known[op.data] & 2**32 - 1 if is_narrow else known[op.data]
    if op.name == "phi":
        return _value(op.operands[0], known)
    value: int = _OPERATORS[op.name](*(_value(each, known) for each in op.operands))
    return value


def blocks_to_cover(graph: Graph, parts: Sequence[Part], block: Sizes) -> Sizes | None:
    """An index that moves evenly with one axis of the grid tells that axis's length.

    None if the kernel uses an axis that has no such index.
    """
    words = b"".join(part.words for part in parts)
    known: dict[Any, int] = dict(enumerate(struct.unpack(f"{len(words) // 8}q", words)))
    for axis, size in zip(AXES, block, strict=True):
        known |= {f"ntid.{axis}": size, f"tid.{axis}": 0, f"ctaid.{axis}": 0}
    found: dict[str, list[tuple[bool, int]]] = {axis: [] for axis in AXES}
    for op in graph.ops("index"):
        for index, length in zip(op.operands[::2], op.operands[1::2], strict=True):
            try:
                start, count = _value(index, known), _value(length, known)
                steps = {
                    axis: {
                        (_value(index, known | {f"ctaid.{axis}": n}) - start) / n for n in (1, 9973)
                    }
                    for axis in AXES
                }
                is_by_thread = any(_value(index, known | {f"tid.{a}": 1}) != start for a in AXES)
            except (LookupError, ValueError, RecursionError):
                continue
            moving = [axis for axis in AXES if steps[axis] != {0}]
            if len(moving) == 1 and len(steps[moving[0]]) == 1 and length.name == "parameter":
                blocks = -(-count // int(abs(steps[moving[0]].pop())))
                found[moving[0]].append((is_by_thread, max(blocks, 1)))
    used = registers_of(graph)
    if any(f"ctaid.{axis}" in used and not found[axis] for axis in AXES):
        return None
    # An array with an item for each block is often longer than it need be.
    x, y, z = (max(found[axis], default=(False, 1))[1] for axis in AXES)
    return x, y, z
