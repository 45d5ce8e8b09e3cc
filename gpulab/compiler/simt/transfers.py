"""Moves a vector between lanes and memory, in the fastest way that their places allow.

The places are `start` plus `offsets`. If they lie in a line, its `stride` is given, and all of
them are inside the array, those of idle lanes too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir

from gpulab.compiler.simt.vectors import Vectors, filled, nbytes_of, suffix
from gpulab.compiler.targets.instructions import I1, I32, I64
from gpulab.compiler.targets.native import has_feature

GAPS = (1, 2, 3, 4)  # in elements, over which moving a whole stretch beats picking from it
VOID = ir.VoidType()


def _can_mask(size: int) -> bool:
    return has_feature("avx512bw" if size < 4 else "avx")


def load(code: Vectors, type: Any, start: Any, offsets: Any, stride: int | None, mask: Any) -> Any:
    if stride == 0:
        value = code.get(getattr(type, "element", type), start)
        return value if value.type == type else code.splat(value)
    if stride is None:
        return code.outlined(f"gather {type}", type, partial(_gather, type), start, offsets, mask)
    size = nbytes_of(type.element)
    if abs(stride) / size not in GAPS:
        return code.outlined(f"pick {type} {stride}", type, partial(_pick, type, stride), start)
    places = [lane * stride // size for lane in range(code.lanes)]
    lowest = min(places)
    stretch = ir.VectorType(type.element, max(places) - lowest + 1)
    value = code.get(stretch, code.at(start, lowest * size))
    return value if stride == size else code.shuffled(value, [at - lowest for at in places])


def store(
    code: Vectors, value: Any, start: Any, offsets: Any, stride: int | None, mask: Any
) -> None:
    if stride == 0:
        code.put(code.in_lane(value, code.last_lane(mask)), start)
        return
    value = code.splat(value)
    size = nbytes_of(value.type.element)
    if stride is None:
        code.outlined("scatter", VOID, _scatter, value, start, offsets, mask)
    elif stride == size and _can_mask(size):
        code.put_lanes(value, start, mask)
    elif stride / size in GAPS and _can_mask(size):
        code.outlined(f"space {stride}", VOID, partial(_space, stride // size), value, start, mask)
    else:
        code.outlined(f"deal {stride}", VOID, partial(_deal, stride), value, start, mask)


def load_unknown(
    code: Vectors, type: Any, start: Any, offsets: Any, stride: int | None, mask: Any
) -> Any:
    """For places that may turn out to be close, as a pixel's channels or a strided view's are."""

    def body(code: Vectors, start: Any, offsets: Any, mask: Any) -> Any:
        def when_close(gap: int, first: Any) -> None:
            lanes, stretch = _spaced(code, gap, mask), ir.VectorType(type.element, gap * code.lanes)
            name, zeros = f"llvm.masked.load.{suffix(stretch)}.p0", ir.Constant(stretch, None)
            whole = code.call(name, stretch, first, I32(1), lanes, zeros)
            code.builder.ret(code.shuffled(whole, range(0, stretch.count, gap)))

        _try_gaps(code, nbytes_of(type.element), start, offsets, mask, when_close)
        return load(code, type, start, offsets, None, mask)

    return code.outlined(f"load {type}", type, body, start, offsets, mask)


def store_unknown(
    code: Vectors, value: Any, start: Any, offsets: Any, stride: int | None, mask: Any
) -> None:
    def body(code: Vectors, value: Any, start: Any, offsets: Any, mask: Any) -> None:
        def when_close(gap: int, first: Any) -> None:
            _space(gap, code, value, first, mask)
            code.builder.ret_void()

        _try_gaps(code, nbytes_of(value.type.element), start, offsets, mask, when_close)
        store(code, value, start, offsets, None, mask)

    code.outlined("store", VOID, body, code.splat(value), start, offsets, mask)


def _try_gaps(
    code: Vectors, size: int, start: Any, offsets: Any, mask: Any, then: Callable[[int, Any], None]
) -> None:
    builder = code.builder
    first, second = (builder.extract_element(offsets, I32(lane)) for lane in (0, 1))
    for gap in GAPS if _can_mask(size) else ():
        with builder.if_then(
            builder.icmp_signed("==", builder.sub(second, first), I64(gap * size))
        ):
            line = builder.add(code.splat(first), code.steps(I64, gap * size))
            strays = code.lanes_where(builder.icmp_signed("!=", offsets, line), mask)
            with builder.if_then(builder.not_(code.any(strays))):
                then(gap, code.at(start, first))


def _spaced(code: Vectors, gap: int, mask: Any) -> Any:
    places = [code.lanes if at % gap else at // gap for at in range(gap * code.lanes)]
    return code.shuffled(code.spread(mask), places, filled(code.of(I1), 0))


def _space(gap: int, code: Vectors, value: Any, start: Any, mask: Any) -> None:
    stretch = code.shuffled(value, [at // gap for at in range(gap * code.lanes)])
    code.put_lanes(stretch, start, _spaced(code, gap, mask))


def _deal(stride: int, code: Vectors, value: Any, start: Any, mask: Any) -> None:
    builder = code.builder
    with builder.if_then(builder.icmp_signed("!=", mask, mask.type(-1))):
        store(code, value, start, code.steps(I64, stride), None, mask)
        builder.ret_void()
    for lane in range(code.lanes):
        code.put(builder.extract_element(value, I32(lane)), code.at(start, lane * stride))


def _assemble(code: Vectors, type: Any, start: Any, offset_of: Callable[[int], Any]) -> Any:
    value = ir.Constant(type, None)
    for lane in range(code.lanes):
        element = code.get(type.element, code.at(start, offset_of(lane)))
        value = code.builder.insert_element(value, element, I32(lane))
    return value


def _pick(type: Any, stride: int, code: Vectors, start: Any) -> Any:
    return _assemble(code, type, start, lambda lane: lane * stride)


def _gather(type: Any, code: Vectors, start: Any, offsets: Any, mask: Any) -> Any:
    """Idle lanes read the first busy lane's place, which saves a branch for each."""
    builder, stored = code.builder, code.variable(offsets)
    spare = code.get(I64, code.at(stored, code.first_lane(mask), 8))
    builder.store(builder.select(code.spread(mask), offsets, code.splat(spare)), stored)
    words = builder.bitcast(stored, I64.as_pointer())

    def offset_of(lane: int) -> Any:  # atomic, or LLVM would extract it from the vector, slowly
        return builder.load_atomic(builder.gep(words, [I32(lane)]), "monotonic", 8)

    return _assemble(code, type, start, offset_of)


def _scatter(code: Vectors, value: Any, start: Any, offsets: Any, mask: Any) -> None:
    element, elements, places = value.type.element, code.variable(value), code.variable(offsets)
    with code.each_lane(mask) as lane:
        place = code.at(start, code.get(I64, code.at(places, lane, 8)))
        code.put(code.get(element, code.at(elements, lane, nbytes_of(element))), place)
