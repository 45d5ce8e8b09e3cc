"""One operation of a program as an LLVM instruction, on scalars or on vectors alike."""

from abc import ABC, abstractmethod
from typing import Any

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


class Instructions(ABC):
    table_address_space = 0

    def __init__(self, builder: Any) -> None:
        self.builder = builder
        self._tables: dict[Node, Any] = {}

    @abstractmethod
    def float_function(self, op: str, operands: list[Any]) -> Any:
        """mul, fma, sqrt, abs, floor, ceil, trunc or rint: rounded as IEEE says, never fused."""

    def call(self, name: str, result: Any, operands: list[Any]) -> Any:
        module = self.builder.module
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return self.builder.call(function, operands)

    def emit(self, node: Node, operands: list[Any]) -> Any:
        builder, op = self.builder, node.op
        result, given = TYPES[node.kind], node.operands[-1].kind
        if isinstance(operands[0].type, ir.VectorType):
            result = ir.VectorType(result, operands[0].type.count)
        if op in _COMPARISONS:
            if given is not Kind.FLOAT:
                return builder.icmp_signed(_COMPARISONS[op], *operands)
            compare = builder.fcmp_unordered if op == "ne" else builder.fcmp_ordered
            return compare(_COMPARISONS[op], *operands)
        match op:
            case "select":
                return builder.select(*operands)
            case "reinterpret":
                return builder.bitcast(*operands, result)
            case "to_int":
                return builder.fptosi(*operands, result)
            case "convert" if node.kind is Kind.FLOAT:
                return (builder.uitofp if given is Kind.BOOL else builder.sitofp)(*operands, result)
            case "convert":
                return (builder.zext if given is Kind.BOOL else builder.sext)(*operands, result)
            case "lookup":
                return self._look_up(node, operands[0], result)
            case _ if node.kind is not Kind.FLOAT:
                return getattr(builder, _INTEGER_METHODS.get(op, op))(*operands)
            case "neg":
                return builder.fsub(ir.Constant(result, -0.0), *operands)
            case "add" | "sub" | "div":
                return getattr(builder, f"f{op}")(*operands)
        return self.float_function(op, operands)

    def _look_up(self, node: Node, index: Any, result: Any) -> Any:
        builder = self.builder
        if isinstance(result, ir.VectorType):
            found = ir.Constant(result, None)
            for lane in map(I32, range(result.count)):
                one = self._look_up(node, builder.extract_element(index, lane), result.element)
                found = builder.insert_element(found, one, lane)
            return found
        if node not in self._tables:
            module, raw = builder.module, bytearray(node.data.tobytes())
            contents = ir.Constant(ir.ArrayType(ir.IntType(8), len(raw)), raw)
            name = module.get_unique_name(f"table{len(self._tables)}")
            table = ir.GlobalVariable(module, contents.type, name, self.table_address_space)
            table.initializer, table.global_constant = contents, True
            table.linkage, table.align = "internal", 8
            self._tables[node] = table.bitcast(ir.PointerType(result, self.table_address_space))
        return builder.load(builder.gep(self._tables[node], [index]))
