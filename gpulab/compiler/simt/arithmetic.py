"""One operation on scalars or on vectors, with the results that a GPU gives.

No operand may trap, since idle lanes hold anything.
"""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir

from gpulab.compiler.simt.graph import Op
from gpulab.compiler.simt.vectors import Vectors, element_of, filled, is_vector, like, scalar_type
from gpulab.compiler.targets.instructions import I1, I32, I64
from gpulab.compiler.targets.native import has_feature

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_CASTS = ("trunc", "zext", "sext", "fptrunc", "fpext", "sitofp", "uitofp", "bitcast")
_DIVISIONS = ("sdiv", "udiv", "srem", "urem", "floordiv", "mod")
_EXACT_IN_DOUBLE = 2**51


def compute(code: Vectors, op: Op, operands: list[Any]) -> Any:
    builder, name, x = code.builder, op.name, operands[0]
    result = like(x.type, scalar_type(op.type))
    match name:
        case "icmp":
            compare = builder.icmp_unsigned if op.data[0] == "u" else builder.icmp_signed
            return compare(_COMPARISONS[op.data[-2:]], *operands)
        case "fcmp":
            return builder.fcmp_ordered(op.data, *operands)  # which passes LLVM's own names on
        case "select":
            return builder.select(*operands)
        case "shl" | "lshr" | "ashr":
            return _shift(code, name, *operands)
        case "fptosi" | "fptoui":
            return _to_integer(code, x, result, name == "fptosi")
        case "fpclass":
            return code.call(f"llvm.is.fpclass.{x.type}", result, x, I32(op.data))
        case "llvm":
            return code.intrinsic(
                op.data, *operands, *[I1(0)] * (op.data in ("abs", "ctlz", "cttz"))
            )
        case "libm":
            function = op.data + "f" * (op.operands[0].type == "float")
            if is_vector(result):
                body = partial(_libm_on_lanes, name=function, result=result)
                return code.outlined(function, result, body, *operands, pure=True)
            return code.call(function, result, *operands)
        case _ if name in _DIVISIONS:
            if is_vector(result):
                return code.outlined(name, result, partial(_quickly, name), *operands, pure=True)
            return _divide(code, name, *operands)
        case _ if name in _CASTS:
            return getattr(builder, name)(x, result)
    return getattr(builder, f"{name}_" if name in ("and", "or") else name)(*operands)


def _shift(code: Vectors, name: str, value: Any, count: Any) -> Any:
    """A GPU shifts everything out where a CPU would take the count modulo the width."""
    builder, type, width = code.builder, value.type, element_of(value.type).width
    count = builder.and_(count, filled(type, 2**32 - 1)) if width > 32 else count
    fits = builder.icmp_unsigned("<", count, filled(type, width))
    if name == "ashr":
        return builder.ashr(value, builder.select(fits, count, filled(type, width - 1)))
    return builder.select(fits, getattr(builder, name)(value, count), filled(type, 0))


def _to_integer(code: Vectors, x: Any, result: Any, signed: bool) -> Any:
    """A GPU saturates, though at no fewer than 16 bits."""
    builder, bits = code.builder, max(element_of(result).width, 16)
    wide = like(result, ir.IntType(bits))
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1)) if signed else (0, 2**bits)
    value = (builder.fptosi if signed else builder.fptoui)(x, wide)
    is_double = element_of(x.type) == ir.DoubleType()
    for_nan = 2 ** (bits - 1) if bits == 64 or is_double else 0
    for test, limit, instead in (("ole", low, low), ("oge", high, high - 1), ("uno", 0, for_nan)):
        is_beyond = builder.fcmp_ordered(test, x, filled(x.type, float(limit)))
        value = builder.select(is_beyond, filled(wide, instead), value)
    return builder.trunc(value, result)


def _divide(code: Vectors, name: str, a: Any, b: Any, truncating: Any = None) -> Any:
    """Where the quotient does not exist, it and the remainder are 0, as in Numba."""
    builder, zero, one = code.builder, filled(a.type, 0), filled(a.type, 1)
    is_undefined = builder.icmp_signed("==", b, zero)
    if name[0] != "u":
        lowest = filled(a.type, -(2 ** (element_of(a.type).width - 1)))
        overflows = (
            builder.icmp_signed("==", *pair) for pair in ((a, lowest), (b, filled(a.type, -1)))
        )
        is_undefined = builder.or_(is_undefined, builder.and_(*overflows))
    a, b = builder.select(is_undefined, zero, a), builder.select(is_undefined, one, b)
    quotient = (truncating or (builder.udiv if name[0] == "u" else builder.sdiv))(a, b)
    rest = builder.sub(a, builder.mul(quotient, b))
    if name in ("floordiv", "mod"):
        signs_differ = builder.icmp_signed("<", builder.xor(rest, b), zero)
        is_too_high = builder.and_(signs_differ, builder.icmp_signed("!=", rest, zero))
        quotient = builder.select(is_too_high, builder.sub(quotient, one), quotient)
        rest = builder.select(is_too_high, builder.add(rest, b), rest)
    return quotient if name.endswith("div") else rest


def _quickly(name: str, code: Vectors, a: Any, b: Any) -> Any:
    """No CPU divides vectors of integers, but most integers divide exactly as doubles."""
    builder, doubles, wide = code.builder, code.of(ir.DoubleType()), code.of(I64)

    def truncating(a: Any, b: Any) -> Any:
        extend, shift = (
            (builder.zext, 0) if name[0] == "u" else (builder.sext, _EXACT_IN_DOUBLE // 2)
        )
        both = [extend(each, wide) for each in (a, b)]
        sizes = builder.or_(*(builder.add(each, filled(wide, shift)) for each in both))
        is_large = builder.icmp_unsigned(">=", sizes, filled(wide, _EXACT_IN_DOUBLE))
        with builder.if_else(code.any(builder.bitcast(is_large, code.mask_type))) as (large, small):
            with large:
                divide = builder.udiv if name[0] == "u" else builder.sdiv
                quotient = code.variable(_lane_by_lane(code, a.type, divide, a, b))
            with small:
                ratio = builder.fdiv(*(builder.sitofp(each, doubles) for each in both))
                builder.store(builder.trunc(builder.fptosi(ratio, wide), a.type), quotient)
        return builder.load(quotient)

    return _divide(code, name, a, b, truncating)


def _lane_by_lane(code: Vectors, result: Any, function: Callable[..., Any], *vectors: Any) -> Any:
    builder, results = code.builder, code.slot(result)
    stored = [builder.bitcast(code.variable(v), v.type.element.as_pointer()) for v in vectors]
    with code.each_lane(code.mask_type(-1)) as lane:
        value = function(*(builder.load(builder.gep(each, [lane])) for each in stored))
        builder.store(value, builder.gep(builder.bitcast(results, value.type.as_pointer()), [lane]))
    return builder.load(results)


@cache
def _vector_function(name: str) -> bool:
    """Whether glibc's vector maths has it. If so, compiled code can call it from now on."""
    with suppress(OSError, AttributeError):
        function = getattr(ctypes.CDLL("libmvec.so.1"), name)
        llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
        return True
    return False


def _libm_on_lanes(code: Vectors, *vectors: Any, name: str, result: Any) -> Any:
    kind, register_bits = ("e", 512) if has_feature("avx512dq") else ("d", 256)
    width = register_bits // (64 if result.element == ir.DoubleType() else 32)
    wide_name = f"_ZGV{kind}N{width}{'v' * len(vectors)}_{name}"
    if not (has_feature("avx2") and _vector_function(wide_name)):
        return _lane_by_lane(code, result, partial(code.call, name, result.element), *vectors)
    parts = []
    for start in range(0, code.lanes, width):
        places = [(start + lane) % code.lanes for lane in range(width)]
        arguments = [code.shuffled(each, places) for each in vectors]
        parts.append(code.call(wide_name, arguments[0].type, *arguments))
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [code.shuffled(a, range(2 * a.type.count), b) for a, b in pairs]
    return code.shuffled(parts[0], range(code.lanes))
