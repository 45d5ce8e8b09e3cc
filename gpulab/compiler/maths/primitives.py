"""Single operations on typed nodes: constants, conversions, and the like."""

from typing import Any

import numpy as np

from gpulab.compiler.program import Block, Kind, Node, Untraceable, current_program

# The largest float32 below 2**63. Converting anything larger to an integer is undefined.
_INT_LIMIT = float(2**63 - 2**39)


def record(op: str, kind: Kind, *operands: Node, data: Any = None) -> Node:
    steady = all(operand.steady for operand in operands)
    return current_program().add(Node(op, kind, list(operands), data, steady=steady))


def constant(value: Any, kind: Kind) -> Node:
    if kind is Kind.FLOAT:
        with np.errstate(over="ignore"):
            return Node("constant", kind, data=float(np.float32(value)), steady=True)
    if not -(2**63) <= value < 2**63:
        raise Untraceable(f"{value} does not fit the 64-bit signed integers of a shader.")
    return Node("constant", kind, data=int(value), steady=True)


def widen(node: Node, kind: Kind, block: Block | None = None) -> Node:
    """Convert to a later kind, in `block` or at the end of the program."""
    if node.kind is kind:
        return node
    if node.op == "to_int" and node.data and kind is Kind.FLOAT:
        whole: Node = node.data  # `x - math.floor(x)` never needs the integer
        return whole
    return (block or current_program()).add(Node("convert", kind, [node], steady=node.steady))


def to_int(whole: Node) -> Node:
    """A float with no fraction as an integer. What does not fit saturates."""
    bounded = whole
    for limit in (constant(-_INT_LIMIT, Kind.FLOAT), constant(_INT_LIMIT, Kind.FLOAT)):
        inside = record("gt" if limit.data < 0 else "lt", Kind.BOOL, bounded, limit)
        bounded = record("select", Kind.FLOAT, inside, bounded, limit)
    return record("to_int", Kind.INT, bounded, data=whole)
