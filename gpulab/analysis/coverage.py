"""Works out how many blocks cover a kernel's arrays, from the indices that it uses."""

import math
import operator
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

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


class _Reach(NamedTuple):
    """`blocks` along an axis take an index to its limit."""

    axis: str
    is_by_thread: bool  # an array with an item for each block is often longer than it need be
    blocks: int
    is_guard: bool


def _reaches(graph: Graph, parts: Sequence[Part], block: Sizes) -> Iterator[_Reach]:
    """For the indices, and the compared values, that move evenly with one axis of the grid."""
    words = b"".join(part.words for part in parts)
    known: dict[Any, int] = dict(enumerate(struct.unpack(f"{len(words) // 8}q", words)))
    for axis, size in zip(AXES, block, strict=True):
        known |= {f"ntid.{axis}": size, f"tid.{axis}": 0, f"ctaid.{axis}": 0}

    def reach(index: Op, limit: Op, beyond: int | None) -> Iterator[_Reach]:
        with suppress(LookupError, ValueError, RecursionError):
            start, count = _value(index, known), _value(limit, known)
            steps = {
                axis: {(_value(index, known | {f"ctaid.{axis}": n}) - start) / n for n in (1, 9973)}
                for axis in AXES
            }
            (axis,) = (axis for axis in AXES if steps[axis] != {0})
            (step,) = steps[axis]
            is_by_thread = any(_value(index, known | {f"tid.{a}": 1}) != start for a in AXES)
            if beyond is None:
                yield _Reach(axis, is_by_thread, math.ceil(count / abs(step)), False)
            elif step > 0 and is_by_thread and _value(limit, known | {f"ctaid.{axis}": 1}) == count:
                yield _Reach(axis, True, math.ceil((count + beyond - start) / step), True)

    for op in graph.ops("index"):
        for index, length in zip(op.operands[::2], op.operands[1::2], strict=True):
            yield from reach(index, length, None) if length.name == "parameter" else ()
    for op in (each for each in graph.ops("icmp") if each.data not in ("eq", "ne")):
        for at, inclusive in enumerate([("le", "gt"), ("ge", "lt")]):
            index, limit = op.operands[at], op.operands[1 - at]
            if any(each.name == "parameter" for each in needed_by([limit])):
                yield from reach(index, limit, op.data[1:] in inclusive)


def _loops_over_the_grid(graph: Graph) -> bool:
    """As a tiled product may: then the grid's size is part of what it computes."""
    for condition in (block.condition for loop in graph.loops for block in loop if block.condition):
        names = {
            op.data[:-2] if op.name == "register" else op.name for op in needed_by([condition])
        }
        if {"phi", "nctaid"} <= names and not names & {"ctaid", "load", "atomic"}:
            return True
    return False


def blocks_to_cover(graph: Graph, parts: Sequence[Part], block: Sizes) -> Sizes | None:
    """None if nothing tells the length of an axis that the kernel uses."""
    found, used = [*_reaches(graph, parts, block)], registers_of(graph)
    lengths = [max((each for each in found if each.axis == axis), default=None) for axis in AXES]
    is_told = all(
        each or f"ctaid.{axis}" not in used for axis, each in zip(AXES, lengths, strict=True)
    )
    x, y, z = (max(each.blocks, 1) if each else 1 for each in lengths)
    return (x, y, z) if is_told and not _loops_over_the_grid(graph) else None


def blocks_for_guards(graph: Graph, parts: Sequence[Part], block: Sizes) -> list[int]:
    """Empty for a kernel that asks for its grid's size, and so may do with any."""
    if any(name.startswith("nctaid") for name in registers_of(graph)):
        return []
    guards = [each for each in _reaches(graph, parts, block) if each.is_guard]
    return [max((each.blocks for each in guards if each.axis == axis), default=1) for axis in AXES]
