"""CUDA's atomic operations, for the lanes of a gang in turn."""

from functools import partial
from typing import Any

from llvmlite import ir

from gpulab.compiler.simt.graph import Array, Op
from gpulab.compiler.simt.vectors import Vectors
from gpulab.compiler.targets.instructions import I64


def apply(
    code: Vectors,
    op: Op,
    array: Array,
    start: Any,
    offsets: Any,
    is_one_place: bool,
    mask: Any,
    operands: list[Any],
) -> Any:
    """Gives the old values. Only global memory is within reach of other CPU threads."""
    kind = op.data, op.nbytes, array.space == "global", is_one_place
    arguments = start, offsets, mask, *operands
    return code.outlined(f"atomic {kind}", operands[0].type, partial(_in_turn, *kind), *arguments)


def _combine(code: Vectors, how: str, old: Any, value: Any, expected: Any = None) -> Any:
    builder = code.builder
    match how:
        case "xchg":
            return value
        case "cas":
            return builder.select(builder.icmp_signed("==", old, expected), value, old)
        case "inc":
            is_below = builder.icmp_unsigned("<", old, value)
            return builder.select(is_below, builder.add(old, old.type(1)), old.type(0))
        case "dec":
            less = builder.sub(old, old.type(1))
            return builder.select(builder.icmp_unsigned("<", less, value), less, value)
        case "min" | "max" | "umin" | "umax":
            return code.intrinsic(how if how[0] == "u" else f"s{how}", old, value)
        case "fmin" | "fmax":  # a NaN in memory stays
            return builder.select(builder.fcmp_ordered("<>"[how == "fmax"], value, old), value, old)
        case "fnanmin" | "fnanmax":
            return code.intrinsic(f"{how[-3:]}num", old, value)
    return getattr(builder, f"{how}_" if how in ("and", "or") else how)(old, value)


def _in_turn(
    how: str,
    size: int,
    is_contested: bool,
    is_one_place: bool,
    code: Vectors,
    start: Any,
    offsets: Any,
    mask: Any,
    *operands: Any,
) -> Any:
    builder, type, word = code.builder, operands[0].type, ir.IntType(8 * size)
    olds, places = code.variable(ir.Constant(type, None)), code.variable(offsets)
    stored = [code.variable(each) for each in operands]

    def after(lane: Any, old: Any) -> Any:
        code.put(old, code.at(olds, lane, size))
        given = [code.get(type.element, code.at(each, lane, size)) for each in stored]
        return _combine(code, how, old, *given)

    def after_all(old: Any) -> Any:
        latest = code.variable(old)
        with code.each_lane(mask) as lane:
            builder.store(after(lane, builder.load(latest)), latest)
        return builder.load(latest)

    def update(place: Any, change: Any) -> None:
        if not is_contested:
            code.put(change(code.get(type.element, place)), place)
            return
        place, is_pending = (
            builder.bitcast(place, word.as_pointer()),
            code.variable(ir.IntType(1)(1)),
        )
        with code.loop(lambda: builder.load(is_pending)):
            old = builder.load_atomic(place, "seq_cst", size)
            new = builder.bitcast(change(builder.bitcast(old, type.element)), word)
            differs = builder.icmp_signed("!=", old, new)
            builder.store(differs, is_pending)
            with builder.if_then(differs):
                swapped = builder.extract_value(builder.cmpxchg(place, old, new, "seq_cst"), 1)
                builder.store(builder.not_(swapped), is_pending)

    if is_one_place:
        update(start, after_all)
    else:
        with code.each_lane(mask) as lane:
            update(code.at(start, code.get(I64, code.at(places, lane, 8))), partial(after, lane))
    return builder.load(olds)
