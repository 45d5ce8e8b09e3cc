"""Puts a graph's blocks in the order in which they run, and finds the array behind each pointer."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from gpulab.compiler.simt.graph import ACCESSES, EFFECTS, Array, Block, Graph, Op, refusal

Node = TypeVar("Node", bound=Hashable)


def reverse_postorder(start: Node, following: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """What `start` reaches. Each comes before those that it leads to, loops aside."""
    finished, seen, path = [], {start}, [(start, list(following(start)))]
    while path:
        waiting = path[-1][1]
        if not waiting:
            finished.append(path.pop()[0])
        elif (successor := waiting.pop()) not in seen:
            seen.add(successor)
            path.append((successor, list(following(successor))))
    return finished[::-1]


def reached(start: Block, avoiding: Block | None = None) -> set[Block]:
    return set(reverse_postorder(start, lambda block: set(block.targets) - {avoiding}))


def needed_by(ops: Iterable[Op]) -> set[Op]:
    root = Op("", "void", list(ops))
    return set(reverse_postorder(root, lambda op: op.operands)) - {root}


def arrange(graph: Graph) -> None:
    _order(graph)
    for loop in graph.loops:
        header, last = loop[0], loop[-1]
        if _polls(loop):
            last = last.insert_before(header)
            last.pause = Op("yield", "void")
        last.insert_before(header)  # so that all threads go round again together
    _order(graph)
    _drop_unused(graph)
    _find_arrays(graph)


def _order(graph: Graph) -> None:
    blocks = reverse_postorder(graph.blocks[0], lambda block: block.targets)
    for index, block in enumerate(blocks):
        block.index = index
    # A block sorts with the first block of each loop around it, which keeps loops in one piece.
    keys: dict[Block, list[int]] = {block: [] for block in blocks}
    for header in blocks:
        for last in [source for source in header.sources if source.index >= header.index]:
            body = reverse_postorder(last, lambda b, h=header: [] if b is h else b.sources)  # type: ignore[misc]
            if blocks[0] in body:
                site = next((op.site for block in body for op in block.ops if op.site), None)
                raise refusal(graph, site, "it has a loop with two ways in")
            for block in body:
                keys[block].append(header.index)
    graph.blocks = sorted(blocks, key=lambda block: [*keys[block], block.index])
    for index, block in enumerate(graph.blocks):
        block.index = index


def _polls(loop: list[Block]) -> bool:
    """Whether the loop may be waiting for another thread to change memory."""
    ops = {op for block in loop for op in block.ops}
    steering = ops & needed_by(block.condition for block in loop if block.condition)
    if any(op.name == "atomic" for op in steering):
        return True
    is_patient = any(op.name in ("fence", "sleep") for op in ops) or not loop[0].phis
    return is_patient and any(op.name == "load" for op in steering)


def _drop_unused(graph: Graph) -> None:
    steering = [each for block in graph.blocks for each in (block.condition, block.pause) if each]
    needed = needed_by([*graph.ops(*EFFECTS), *steering])
    for block in graph.blocks:
        block.phis = [op for op in block.phis if op in needed]
        block.ops = [op for op in block.ops if op in needed]


def _find_arrays(graph: Graph) -> None:
    behind: dict[Op, set[Array]] = {op: set() for op in graph.ops("phi", "select", "add", "sub")}
    changed = True
    while changed:
        changed = False
        for op, arrays in behind.items():
            known = len(arrays)
            for operand in op.operands:
                arrays.update(
                    operand.arrays if operand.name == "constant" else behind.get(operand, ())
                )
            changed |= len(arrays) > known
    for op in graph.ops(*ACCESSES):
        pointer = op.operands[0]
        arrays = set(pointer.arrays if pointer.name == "constant" else behind.get(pointer, ()))
        if not arrays:
            raise refusal(graph, op.site, "pointers that do not come from an array are not covered")
        if op.nbytes not in (1, 2, 4, 8) or "i1" in (op.type, op.operands[-1].type):
            raise refusal(graph, op.site, "an array of this type is not covered")
        op.arrays = tuple(sorted(arrays, key=lambda array: array.number))
        if op.name != "load" and any(array.space == "constant" for array in arrays):
            raise refusal(graph, op.site, "it writes to a constant array. Pass that as an argument")
