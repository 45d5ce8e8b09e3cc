"""What each call that is left after inlining means: marks, CUDA's intrinsics, and libdevice."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any

from gpulab.compiler.simt.graph import WARP, Op, constant
from gpulab.compiler.simt.syntax import Line, Unreadable

if TYPE_CHECKING:
    from gpulab.compiler.simt.reading import Reader

LONGEST_COPY = 1024  # bytes of a record


def _words(text: str) -> dict[str, str]:
    """Each word is a name, or a name and its translation."""
    return {word.partition("=")[0]: word.rpartition("=")[2] for word in text.split()}


_ELEMENTWISE = _words(
    """fma fmuladd=fma sqrt fabs floor ceil trunc rint nearbyint round copysign minnum maxnum
    fmin=minnum fmax=maxnum minimum maximum abs llabs=abs ctpop ctlz cttz
    bitreverse brev=bitreverse brevll=bitreverse bswap fshl fshr uadd.sat usub.sat sadd.sat
    ssub.sat"""
)
_LIBM = _words(
    """sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2
    log10 log1p pow cbrt hypot erf erfc tgamma lgamma fmod remainder nextafter fdim logb ldexp
    scalbn=ldexp ilogb"""
)
_IGNORED = re.compile(
    r"llvm\.(lifetime|stack|assume|dbg|experimental\.noalias)|NRT_..cref|gpulab.failed"
)
_ATOMIC = re.compile(r"nvvm\.atomic\.load\.(\w+)|___numba_atomic_[a-z0-9]+_([a-z]+)")
_SHUFFLES = ("index", "up", "down", "xor")
_VOTES = ("all", "any", "eq", "ballot")


def translate(reader: Reader, line: Line) -> Any:
    type = line.type()
    while not (line.peek().startswith(("@", "%", '"'))):
        line.take()
    name = line.take().lstrip("@").strip('"')
    line.skip_past("(")
    if _IGNORED.match(name):
        return None
    arguments = line.until(")", line.operand)
    for meaning in (_mark, _thread, _block, _warp, _memory, _libdevice, _intrinsic):
        if (result := meaning(reader, name, type, arguments)) is not NotImplemented:
            return result
    as_written = reader.site.name if reader.site else ""
    if reader.defines(name):  # all else is inlined
        raise Unreadable(f"{as_written or 'a device function'} calls itself. Use a loop instead")
    raise Unreadable(_why_not(name, as_written))


def _why_not(name: str, as_written: str) -> str:
    if name.startswith("cudaCG"):
        return "cooperative groups (cuda.cg) are not covered. Launch once for each step instead"
    if re.search("half|f16|b16", name):
        return "16-bit floats are not covered"
    if name.startswith("NRT_"):
        return "a kernel cannot make arrays or lists. Use cuda.local.array"
    if name.startswith("__nv_"):
        return f"libdevice.{name.removeprefix('__nv_')} is not covered"
    return f"{as_written or name} is not covered"


def _mark(reader: Reader, name: str, type: Any, arguments: list[Op]) -> Any:
    if not name.startswith("gpulab."):
        return NotImplemented
    name = name.removeprefix("gpulab.")
    if name in ("floordiv", "mod"):
        x, divisor = arguments
        if divisor.name == "constant" and divisor.data > 0 and divisor.data.bit_count() == 1:
            if name == "mod":
                return reader.add("and", type, x, constant(divisor.data - 1))
            return reader.add("ashr", type, x, constant(divisor.data.bit_length() - 1))
        return reader.add(name, type, *arguments)
    number, *values = arguments
    site = reader.site = reader.sites[number.data]
    reader.block.branch = site.branch or reader.block.branch
    if name == "shared":
        (array,) = values[0].arrays
        if not array.name:
            array.name, array.shape, array.itemsize = site.name, site.shape, values[1].data
    elif name == "end":
        reader.block.end = site
    elif name in ("print", "raise") or values:
        reader.add(name, "void", *values)
    return None


def _thread(reader: Reader, name: str, type: Any, arguments: list[Op]) -> Any:
    def lane() -> Op:
        return reader.add("and", "i32", Op("register", "i32", data="thread"), constant(31, "i32"))

    match name.removeprefix("nvvm.read.ptx.sreg."):
        case "warpsize":
            return constant(WARP, "i32")
        case "laneid":
            return lane()
        case "mov.u32 $0, %lanemask_lt;":
            bit = reader.add("shl", "i32", constant(1, "i32"), lane())
            return reader.add("sub", "i32", bit, constant(1, "i32"))
        case "mov.u32 $0, %dynamic_smem_size;":
            return Op("register", "i32", data="dynamic_bytes")
        case "activemask.b32 $0;":
            return reader.add("tally", "i32", data="activemask")
        case register if re.fullmatch(r"n?(tid|ctaid)\.[xyz]", register):
            return Op("register", "i32", data=register)
    return NotImplemented


def _block(reader: Reader, name: str, type: Any, arguments: list[Op]) -> Any:
    if name.startswith("nvvm.membar"):
        return reader.add("fence", "void", data=name.rpartition(".")[2])
    if name.startswith("nanosleep"):
        return reader.add("sleep", "void")
    if not name.startswith("nvvm.barrier0"):
        return NotImplemented
    zero, how = constant(0, "i32"), name.rpartition(".")[2]
    test = "eq" if how == "and" else "ne"  # "and" counts the threads that disagree
    reader.pause(
        "barrier", *(reader.add("icmp", "i1", each, zero, data=test) for each in arguments)
    )
    if not arguments:
        return None
    count = reader.add("tally", "i32", data="votes")
    if how == "popc":
        return count
    return reader.add("zext", "i32", reader.add("icmp", "i1", count, zero, data=test))


def _warp(reader: Reader, name: str, type: Any, arguments: list[Op]) -> Any:
    def exchange(how: str, value: Op, *more: Op) -> Op:
        reader.pause("exchange", arguments[0], value, data=how)
        return reader.add("exchanged", "i32", arguments[0], value, *more, data=how)

    def is_equal(first: Op, second: Op) -> Op:
        return reader.add("icmp", "i1", first, second, data="eq")

    if name == "nvvm.bar.warp.sync":
        return exchange("sync", constant(0, "i32"))
    if name == "nvvm.shfl.sync.i32":
        _, mode, value, which, _ = arguments
        return [exchange(_SHUFFLES[mode.data], value, which), constant(1, "i1")]
    if name == "nvvm.vote.sync":
        how, wish = _VOTES[arguments[1].data], reader.add("zext", "i32", arguments[2])
        ayes = exchange("ballot", wish)
        noes = reader.add("exchanged", "i32", arguments[0], wish, data="noes")
        nobody, everybody = is_equal(ayes, constant(0, "i32")), is_equal(noes, constant(0, "i32"))
        if how == "any":
            return [ayes, reader.add("xor", "i1", nobody, constant(1, "i1"))]
        return [ayes, reader.add("or", "i1", nobody, everybody) if how == "eq" else everybody]
    if name.startswith("nvvm.match."):
        alike = exchange("match", arguments[1])
        if ".any." in name:
            return alike
        agree = is_equal(alike, reader.add("exchanged", "i32", *arguments, data="members"))
        return [reader.add("select", "i32", agree, alike, constant(0, "i32")), agree]
    return NotImplemented


def _memory(reader: Reader, name: str, type: Any, arguments: list[Op]) -> Any:
    if found := _ATOMIC.match(name):
        how = found[1] or found[2]
        return reader.add("atomic", type, *arguments, data=how if type[0] == "i" else f"f{how}")
    if re.match(r"ld\.global\.(ca|cg|cs|lu|cv)\.", name) and not isinstance(type, list):
        return reader.add("load", type, *arguments)
    if re.match(r"st\.global\.(cg|cs|wb|wt)\.", name):
        return reader.add("store", "void", *arguments)
    if not re.match(r"llvm\.mem(cpy|move|set)", name):
        return NotImplemented
    target, source, length, _ = arguments
    if length.name != "constant" or length.data > LONGEST_COPY:
        raise Unreadable(f"copies of more than {LONGEST_COPY} bytes at once are not covered")
    bytes_read = [
        source if "memset" in name else reader.add("load", "i8", reader.at(source, offset))
        for offset in range(length.data)
    ]
    for offset, byte in enumerate(bytes_read):
        reader.add("store", "void", reader.at(target, offset), byte)
    return None


def _libdevice(reader: Reader, name: str, type: Any, arguments: list[Op]) -> Any:
    if not name.startswith("__nv_") or not arguments:
        return NotImplemented
    add, x, name = reader.add, arguments[0], name.removeprefix("__nv_").removeprefix("fast_")
    name = name.removesuffix("f") if x.type == "float" else name

    def call(name: str, *operands: Op, type: str = x.type) -> Op:
        if name in _ELEMENTWISE:
            return add("llvm", type, *operands, data=_ELEMENTWISE[name])
        return add("libm", type, *operands, data=_LIBM[name])

    def size_is(test: str, value: float) -> Op:
        return add("fcmp", "i1", call("fabs", x), constant(value, x.type), data=test)

    if name in _ELEMENTWISE or name in _LIBM:
        return call(name, *arguments, type=type)
    match name:
        case "isnan" | "isnand":
            return add("zext", type, size_is("uno", 0.0))
        case "isinf" | "isinfd":
            return add("zext", type, size_is("oeq", math.inf))
        case "finite" | "isfinited":
            return add("zext", type, size_is("olt", math.inf))
        case "llrint" | "llround":
            return add("fptosi", type, call(name[2:], x))
        case "fdivide":
            return add("fdiv", type, *arguments)
        case "rsqrt":
            return add("fdiv", type, constant(1.0, type), call("sqrt", x))
        case "powi":
            return call("pow", x, add("sitofp", type, arguments[1]))
        case "ffs" | "ffsll":
            below = add("xor", x.type, x, add("sub", x.type, x, constant(1, x.type)))
            is_zero = add("icmp", "i1", x, constant(0, x.type), data="eq")
            place = add("select", x.type, is_zero, x, call("ctpop", below))
            return place if x.type == type else add("trunc", type, place)
        case "modf":
            add("store", "void", arguments[1], whole := call("trunc", x))
            rest = add("fsub", type, x, whole)
            rest = add("select", type, size_is("oeq", math.inf), constant(0.0, type), rest)
            return call("copysign", rest, x)
        case "frexp":
            is_usual = add("and", "i1", size_is("ogt", 0.0), size_is("olt", math.inf))
            power = add("add", "i32", call("ilogb", x, type="i32"), constant(1, "i32"))
            power = add("select", "i32", is_usual, power, constant(0, "i32"))
            add("store", "void", arguments[1], power)
            return call("ldexp", x, add("sub", "i32", constant(0, "i32"), power))
    return NotImplemented


def _intrinsic(reader: Reader, name: str, type: Any, arguments: list[Op]) -> Any:
    found = re.fullmatch(r"llvm\.([a-z.0-9]+?)(\.[fi]\d+)+", name)
    if not found:
        return NotImplemented
    add, name, x = reader.add, found[1], arguments[0]
    if name in _ELEMENTWISE:
        operands = [each for each in arguments if each.type == type]  # not the flags
        return add("llvm", type, *operands, data=_ELEMENTWISE[name])
    if name in _LIBM:
        return add("libm", type, *arguments, data=_LIBM[name])
    if name in ("smin", "smax", "umin", "umax"):
        is_first = add("icmp", "i1", *arguments, data=name[0] + ("lt" if "min" in name else "gt"))
        return add("select", type, is_first, *arguments)
    if name == "powi":
        return _libdevice(reader, "__nv_powi", type, arguments)
    if name in ("scmp", "ucmp"):
        above, below = (add("icmp", "i1", *arguments, data=name[0] + way) for way in ("gt", "lt"))
        return add("sub", type, add("zext", type, above), add("zext", type, below))
    if name == "is.fpclass":
        return add("fpclass", "i1", x, data=arguments[1].data)
    if found := re.fullmatch(r"([su])(add|sub|mul)\.with\.overflow", name):
        extend, wide = "sext" if found[1] == "s" else "zext", f"i{2 * int(x.type[1:])}"
        exact = add(found[2], wide, *(add(extend, wide, each) for each in arguments))
        result = add("trunc", x.type, exact)
        return [result, add("icmp", "i1", exact, add(extend, wide, result), data="ne")]
    return NotImplemented
