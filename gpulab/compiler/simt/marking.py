"""Leaves marks in Numba's LLVM IR: source lines, arrays' names, and the indices as written.

A mark is a call to an undefined function whose name begins with "gpulab.". Its first argument is
the number of a `Site`.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpulab.compiler.simt.fittings import clear_in_a_loop
from gpulab.compiler.simt.sites import Returns, Site, is_numbas
from gpulab.compiler.targets.instructions import I32, I64

MOST_PRINTED = 32  # items, as on a GPU
_PRINTED = {types.Integer: "i", types.Float: "f", types.Boolean: "b"}
_INDEXING_CALLS = re.compile(r"atomic\..*|ld(ca|cg|cs|lu|cv)|st(cg|cs|wb|wt)")
_DIVISIONS = {operator.floordiv: "floordiv", operator.mod: "mod"}
# Calls that touch no memory and cannot be refused. Marks there would only hinder the optimiser.
_HARMLESS = (bool, int, float, abs, min, max)


@dataclass(frozen=True)
class Lowered:
    """Modules of LLVM IR, in which `ENTRY` takes the parts of the kernel's arguments."""

    modules: list[str]
    sites: list[Site]


def _name_given(lower: Any, statement: Any) -> str:
    """That of the variable that gets its result, at once or through a temporary."""
    later = (each for block in lower.blocks.values() for each in block.body)
    copies = (each for each in later if getattr(each, "value", None) is statement.target)
    return str((next(copies, statement) if statement.target.is_temp else statement).target.name)


class Marker:
    """Lowers the statements of users' functions, with marks."""

    def __init__(self, kernel: FunctionType, plainly: Callable[[Any, Any], None]) -> None:
        self.sites: list[Site] = []
        self._kernel, self._plainly = kernel, plainly
        self._returns = cache(Returns.of)
        self._place: Any = None

    def lower(self, lower: Any, statement: Any) -> None:
        if not self._place or not is_numbas(statement.loc.filename):
            self._place = statement.loc
        kind = type(statement).__name__
        value: Any = getattr(statement, "value", None)
        operation = getattr(value, "op", None) if kind == "Assign" else kind
        marks = len(self.sites)
        match operation:
            case "binop" | "inplace_binop" if self._divide(lower, statement):
                return
            case "Print" if self._print(lower, statement):
                return
            case "getitem" | "static_getitem":
                index = value.index if operation == "getitem" else value.index_var
                if operation == "getitem" or _reads(lower.typeof(value.value.name)):
                    self._index(lower, value.value, index)
            case "SetItem" | "StaticSetItem":
                index = statement.index if kind == "SetItem" else statement.index_var
                self._index(lower, statement.target, index)
            case "Return" if self._is_the_end(lower):
                self._mark(lower, "end")
            case "call":
                self._call(lower, value)
            case "StaticRaise" | "DynamicRaise":
                words = [each for each in statement.exc_args or () if isinstance(each, str)]
                name = getattr(statement.exc_class, "__name__", "an error")
                self._mark(lower, "raise", name=name, text_of_its_own=" ".join(words))
            case "SetAttr" | "build_list":
                self._mark(lower, "at")
            case "getattr" if isinstance(lower.typeof(value.value.name), types.Record):
                self._mark(lower, "at")
            case "iternext" | "exhaust_iter" if _reads(lower.typeof(value.value.name)):
                self._mark(lower, "at")
            case "binop" | "inplace_binop" | "unary" if _is_unusual(lower, value.list_vars()):
                self._mark(lower, "at")
        self._plainly(lower, statement)
        if len(self.sites) > marks and not lower.builder.block.is_terminated:
            if self.sites[-1].name == "shared.array":
                self._shared(lower, statement)
            elif self.sites[-1].name == "local.array":
                clear_in_a_loop(lower.builder)
            self._mark(lower, "at")  # so that LLVM cannot merge its access with another line's

    def _mark(self, lower: Any, kind: str, *values: Any, **details: Any) -> None:
        place, function = self._place, lower.func_ir.func_id.func
        returns, is_kernel = self._returns(function), function is self._kernel
        branches = returns.branches if returns and is_kernel else []
        branch = next((lines for lines in branches if place.line in lines), None)
        details["is_for_all"] = bool(returns and (is_kernel or not returns.lines))
        self.sites.append(Site(place.filename, place.line, function.__name__, branch, **details))
        signature = ir.FunctionType(ir.VoidType(), [I32], var_arg=True)
        mark = cgutils.get_or_insert_function(lower.module, signature, f"gpulab.{kind}")
        lower.builder.call(mark, [I32(len(self.sites) - 1), *values])

    def _is_the_end(self, lower: Any) -> bool:
        returns = lower.func_ir.func_id.func is self._kernel and self._returns(self._kernel)
        return bool(returns and self._place.line not in returns.lines)

    def _divide(self, lower: Any, statement: Any) -> bool:
        """Python's // and % as one operation each, in place of Numba's branches."""
        value = statement.value
        name = _DIVISIONS.get(value.fn if value.op == "binop" else value.immutable_fn)
        signature = lower.fndesc.calltypes[value]
        if not name or {signature.return_type, *signature.args} != {types.int64}:
            return False
        function = cgutils.get_or_insert_function(
            lower.module, ir.FunctionType(I64, [I64, I64]), f"gpulab.{name}"
        )
        operands = [_as_int64(lower, each.name) for each in (value.lhs, value.rhs)]
        result, target = lower.builder.call(function, operands), statement.target.name
        cast = lower.context.cast(lower.builder, result, types.int64, lower.typeof(target))
        lower.storevar(cast, target)
        return True

    def _print(self, lower: Any, statement: Any) -> bool:
        """In the forms of Numba's own `print`, which has the last word on any other type."""
        items: list[tuple[str, Any]] = []

        def form(kind: Any, value: Any) -> str:
            if isinstance(kind, types.StringLiteral):
                return str(kind.literal_value).replace("{", "{{").replace("}", "}}")
            if isinstance(kind, types.BaseTuple) or kind.name == "Dim3":
                kinds = list(kind) if isinstance(kind, types.BaseTuple) else [types.int32] * 3
                parts = map(form, kinds, cgutils.unpack_tuple(lower.builder, value, len(kinds)))
                return f"({', '.join(parts)}{',' * (len(kinds) == 1)})"
            plain = types.unliteral(kind)
            letter = _PRINTED[type(plain)] if getattr(plain, "signed", True) else "u"
            wide = types.float64 if letter == "f" else types.int64
            items.append((letter, lower.context.cast(lower.builder, value, kind, wide)))
            return "{:f}" if letter == "f" else "{}"

        variables = [each.name for each in statement.args]
        kinds = [lower.typeof(name) for name in variables]
        for at, value in statement.consts.items():
            kinds[at] = types.literal(value) if isinstance(value, str) else kinds[at]
        try:
            text = " ".join(map(form, kinds, map(lower.loadvar, variables)))
        except KeyError:
            text = None
        if text is None or statement.vararg or len(items) > MOST_PRINTED:
            self._mark(lower, "at", name="this form of print")
            return False
        letters = "".join(letter for letter, _ in items)
        self._mark(lower, "print", *(v for _, v in items), text_of_its_own=text, kinds=letters)
        return True

    def _call(self, lower: Any, call: Any) -> None:
        callee = lower.typeof(call.func.name)
        key = getattr(callee, "typing_key", None)
        name = getattr(key, "__qualname__", "")
        if isinstance(callee, types.Dispatcher):
            name = callee.dispatcher.py_func.__name__
        is_harmless = isinstance(callee, types.NumberClass) or key in _HARMLESS
        if _INDEXING_CALLS.fullmatch(name) and len(call.args) > 1:
            if not (name.startswith("ld") or lower.typeof(call.args[0].name).mutable):
                raise TypeError(f"{call.args[0].name} is read-only, as a constant array is.")
            self._index(lower, call.args[0], 0 if "and_swap" in name else call.args[1])
        elif key is not len and (not is_harmless or _is_unusual(lower, call.args)):
            self._mark(lower, "at", name=name)

    def _shared(self, lower: Any, statement: Any) -> None:
        size, target = lower.fndesc.calltypes[statement.value].args[0], statement.target.name
        shape = tuple(
            n.literal_value for n in (size if isinstance(size, types.BaseTuple) else [size])
        )
        array, name = _array(lower, target), _as_written(_name_given(lower, statement))
        self._mark(lower, "shared", array.data, array.itemsize, name=name, shape=shape)

    def _index(self, lower: Any, variable: Any, index: Any) -> None:
        """Mark each integer index, with the length of its axis."""
        container, builder = lower.typeof(variable.name), lower.builder
        shape = _shape(lower, variable.name)
        if shape is None or index is None:
            if _reads(container):
                self._mark(lower, "at")
            return
        parts = [
            (types.int64, I64(0))
            if index == 0
            else (lower.typeof(index.name), lower.loadvar(index.name))
        ]
        if isinstance(parts[0][0], types.BaseTuple):
            parts = list(zip(parts[0][0], cgutils.unpack_tuple(builder, parts[0][1]), strict=True))
        parts = [part for part in parts if not isinstance(part[0], types.NoneType)]
        wraps = not isinstance(container, types.NumpyFlatType)
        axis, axes, kinds, values = 0, [], "", []
        for kind, part in parts:
            if isinstance(kind, types.Integer):
                axes.append(axis)
                kinds += "i" if kind.signed and wraps else "u"
                values += [lower.context.cast(builder, part, kind, types.int64), shape[axis]]
            axis += len(shape) - len(parts) + 1 if isinstance(kind, types.EllipsisType) else 1
        name = _as_written(variable.name)
        self._mark(lower, "index", *values, name=name, axes=tuple(axes), kinds=kinds)


def _shape(lower: Any, name: str) -> list[Any] | None:
    kind = lower.typeof(name)
    if isinstance(kind, types.Array):
        return list(cgutils.unpack_tuple(lower.builder, _array(lower, name).shape))
    if isinstance(kind, types.NumpyFlatType):
        array = lower.context.make_helper(lower.builder, kind, lower.loadvar(name)).array
        return [
            lower.context.make_array(kind.array_type)(lower.context, lower.builder, array).nitems
        ]
    return [I64(len(kind))] if isinstance(kind, types.BaseTuple) else None


def _array(lower: Any, name: str) -> Any:
    structure = lower.context.make_array(lower.typeof(name))
    return structure(lower.context, lower.builder, lower.loadvar(name))


def _as_int64(lower: Any, name: str) -> Any:
    return lower.context.cast(lower.builder, lower.loadvar(name), lower.typeof(name), types.int64)


def _as_written(variable: str) -> str:
    return "" if variable.startswith("$") else variable.partition(".")[0]


def _reads(kind: Any) -> bool:
    """Whether using a value of this type may read an array."""
    is_iterator = isinstance(kind, types.IteratorType) and "range_iter" not in kind.name
    return is_iterator or isinstance(kind, (types.Array, types.Record))


def _is_unusual(lower: Any, variables: Any) -> bool:
    kinds = [types.unliteral(lower.typeof(each.name)) for each in variables]
    return not all(kind in types.number_domain or kind == types.boolean for kind in kinds)
