"""One operation of a program as an LLVM instruction, on scalars or on vectors alike."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from llvmlite import ir

from gpulab.compiler.program import Kind, Node

I1, I32, I64, F32 = ir.IntType(1), ir.IntType(32), ir.IntType(64), ir.FloatType()
TYPES = {Kind.BOOL: I1, Kind.WORD: I32, Kind.INT: I64, Kind.FLOAT: F32}

_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_INTEGER_METHODS = {"and": "and_", "or": "or_", "quotient": "sdiv", "remainder": "srem"}


def splat(builder: Any, value: Any, lanes: int) -> Any:
    """A scalar in every lane of a vector. A vector stays as it is."""
    if isinstance(value.type, ir.VectorType):
        return value
    vector = ir.VectorType(value.type, lanes)
    first = builder.insert_element(ir.Constant(vector, None), value, I32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(I32, lanes), None))


def shaped_like(value: Any, element: Any) -> Any:
    is_vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(element, value.type.count) if is_vector else element


def table(module: Any, raw: bytes, address_space: int) -> Any:
    """A constant with these bytes. A module has only one for each."""
    if (
        name := f"table{address_space}_{hashlib.sha256(raw).hexdigest()[:16]}"
    ) not in module.globals:
        contents = ir.Constant(ir.ArrayType(ir.IntType(8), len(raw)), bytearray(raw))
        made = ir.GlobalVariable(module, contents.type, name, address_space)
        made.initializer, made.global_constant = contents, True
        made.linkage, made.align = "internal", 8
    return module.globals[name]


def call(builder: Any, name: str, result: Any, operands: list[Any]) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, operands)


def _each_lane(builder: Any, first: Any, index: Any) -> tuple[str, list[Any]]:
    """The end of a masked intrinsic's name, and its pointers, their alignment and its mask."""
    lanes, element = index.type.count, first.type.pointee
    pointers = builder.gep(first, [index], source_etype=element)
    pointers.type = ir.VectorType(first.type, lanes)  # which llvmlite does not work out
    everyone = ir.Constant(ir.VectorType(I1, lanes), True)
    return f"v{lanes}{element.intrinsic_name}.v{lanes}p0", [pointers, I32(1), everyone]


def gather(builder: Any, first: Any, index: Any) -> Any:
    """The item at an index from a pointer, or one for each of a vector of indices."""
    if not isinstance(index.type, ir.VectorType):
        return builder.load(builder.gep(first, [index]))
    nothing = ir.Constant(shaped_like(index, first.type.pointee), None)
    types, operands = _each_lane(builder, first, index)
    return call(builder, f"llvm.masked.gather.{types}", nothing.type, [*operands, nothing])


def scatter(builder: Any, first: Any, index: Any, value: Any) -> Any:
    if not isinstance(index.type, ir.VectorType):
        return builder.store(value, builder.gep(first, [index]))
    types, operands = _each_lane(builder, first, index)
    return call(builder, f"llvm.masked.scatter.{types}", ir.VoidType(), [value, *operands])


class Instructions(ABC):
    address_space = 0  # of tables and arrays

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    @abstractmethod
    def float_function(self, op: str, operands: list[Any]) -> Any:
        """mul, fma, sqrt, abs, floor, ceil, trunc or rint: rounded as IEEE says, never fused.

        Or saturate, which holds a number to 0..1 and makes 0 of NaN.
        """

    def read(self, first: Any, index: Any) -> Any:
        return gather(self.builder, first, index)

    def emit(self, node: Node, operands: list[Any]) -> Any:
        builder, op = self.builder, node.op
        result, given = TYPES[node.kind], node.operands[-1].kind
        result = shaped_like(operands[-1], result)
        if op in _COMPARISONS:
            if given is not Kind.FLOAT:
                return builder.icmp_signed(_COMPARISONS[op], *operands)
            compare = builder.fcmp_unordered if op == "ne" else builder.fcmp_ordered
            return compare(_COMPARISONS[op], *operands)
        match op:
            case "estimate" | "beside":
                return operands[0]
            case "select":
                return builder.select(*operands)
            case "reinterpret":
                return builder.bitcast(*operands, result)
            case "to_int":
                return builder.fptosi(*operands, result)
            case "convert" if node.kind is Kind.FLOAT:
                return (builder.uitofp if given is Kind.BOOL else builder.sitofp)(*operands, result)
            case "convert" if node.kind < given:
                return builder.trunc(*operands, result)
            case "convert":
                return (builder.zext if given is Kind.BOOL else builder.sext)(*operands, result)
            case "lookup":
                items = table(builder.module, node.data.tobytes(), self.address_space)
                return self._item(items, operands[0], node.data.dtype, result)
            case "load":
                return self._item(operands[0], operands[1], node.data, result)
            case _ if node.kind is not Kind.FLOAT:
                return getattr(builder, _INTEGER_METHODS.get(op, op))(*operands)
            case "neg":
                return builder.fsub(ir.Constant(result, -0.0), *operands)
            case "add" | "sub" | "div":
                return getattr(builder, f"f{op}")(*operands)
        return self.float_function(op, operands)

    def _item(self, address: Any, index: Any, dtype: np.dtype[Any], result: Any) -> Any:
        builder, bits = self.builder, 8 * dtype.itemsize
        stored = {32: F32, 64: ir.DoubleType()}[bits] if dtype.kind == "f" else ir.IntType(bits)
        cast = builder.inttoptr if address.type == I64 else builder.bitcast
        item = self.read(cast(address, ir.PointerType(stored, self.address_space)), index)
        if dtype.kind == "f":
            return builder.fptrunc(item, result)
        return (builder.sext if dtype.kind == "i" else builder.zext)(item, result)
