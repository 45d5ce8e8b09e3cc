"""The tools for emitting code on a gang's lanes. A mask is an integer with a bit for each lane."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpulab.compiler.targets.instructions import I1, I32, I64, splat

I8 = ir.IntType(8)
POINTER = I8.as_pointer()


def scalar_type(name: str) -> Any:
    floats = {"float": ir.FloatType(), "double": ir.DoubleType()}
    return floats.get(name) or ir.IntType(int(name[1:]))


def is_vector(type: Any) -> bool:
    return isinstance(type, ir.VectorType)


def element_of(type: Any) -> Any:
    return type.element if is_vector(type) else type


def like(type: Any, element: Any) -> Any:
    return ir.VectorType(element, type.count) if is_vector(type) else element


def nbytes_of(type: Any) -> int:
    bits = int(element_of(type).intrinsic_name[1:])
    return -(-bits * (type.count if is_vector(type) else 1) // 8)


def suffix(type: Any) -> str:
    return (f"v{type.count}" if is_vector(type) else "") + str(element_of(type).intrinsic_name)


class _Written(ir.FormattedConstant):  # type: ignore[misc]
    """A vector given as text, which llvmlite would build an element at a time."""

    def __init__(self, type: Any, text: str) -> None:
        self.type, self.constant = type, text


def filled(type: Any, number: float) -> Any:
    if not is_vector(type):
        return type(number)
    return _Written(type, f"splat ({type.element(number)})")


class Vectors:
    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        self.mask_type = ir.IntType(lanes)

    def of(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes)

    def splat(self, value: Any) -> Any:
        if isinstance(value, ir.Constant) and not is_vector(value.type):
            return filled(self.of(value.type), value.constant)
        return splat(self.builder, value, self.lanes)

    def steps(self, element: Any, stride: int = 1) -> Any:
        return self.numbers(element, [lane * stride for lane in range(self.lanes)])

    @staticmethod
    def numbers(element: Any, numbers: Sequence[int]) -> Any:
        text = ", ".join(f"{element} {number}" for number in numbers)
        return _Written(ir.VectorType(element, len(numbers)), f"<{text}>")

    def shuffled(self, first: Any, places: Sequence[int], second: Any = None) -> Any:
        order = ir.Constant(ir.VectorType(I32, len(places)), list(places))
        return self.builder.shuffle_vector(first, first if second is None else second, order)

    def lanes_where(self, condition: Any, mask: Any) -> Any:
        builder = self.builder
        if not is_vector(condition.type):
            return builder.select(condition, mask, mask.type(0))
        return builder.and_(builder.bitcast(condition, self.mask_type), mask)

    def spread(self, mask: Any) -> Any:
        return self.builder.bitcast(mask, self.of(I1))

    def any(self, mask: Any) -> Any:
        return self.builder.icmp_unsigned("!=", mask, mask.type(0))

    def resize(self, value: Any, type: Any) -> Any:
        """An unsigned integer at another width."""
        widens = element_of(value.type).width < element_of(type).width
        return (self.builder.zext if widens else self.builder.trunc)(value, type)

    def count(self, mask: Any, type: Any = I32) -> Any:
        return self.resize(self.builder.ctpop(mask), type)

    def first_lane(self, mask: Any) -> Any:
        return self.resize(self.builder.cttz(mask, I1(0)), I32)

    def last_lane(self, mask: Any) -> Any:
        return self.builder.sub(I32(31), self.builder.ctlz(self.resize(mask, I32), I1(0)))

    def in_lane(self, value: Any, lane: Any) -> Any:
        return self.builder.extract_element(value, lane) if is_vector(value.type) else value

    @contextmanager
    def each_lane(self, mask: Any) -> Iterator[Any]:
        builder, left = self.builder, self.variable(mask)
        with self.loop(lambda: self.any(builder.load(left))):
            lanes = builder.load(left)
            builder.store(builder.and_(lanes, builder.sub(lanes, lanes.type(1))), left)
            yield self.first_lane(lanes)

    @contextmanager
    def loop(self, goes_on: Callable[[], Any]) -> Iterator[None]:
        builder = self.builder
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(goes_on(), body, after)
        builder.position_at_end(body)
        yield
        builder.branch(test)
        builder.position_at_end(after)

    def slot(self, type: Any) -> Any:
        builder = ir.IRBuilder()
        builder.position_at_start(self.builder.function.entry_basic_block)
        slot = builder.alloca(type)
        slot.align = 64 if is_vector(type) else None
        self.builder.position_at_end(self.builder.block)
        return slot

    def variable(self, value: Any) -> Any:
        slot = self.slot(value.type)
        self.builder.store(value, slot)
        return slot

    def add_to(self, place: Any, amount: Any) -> None:
        self.put(self.builder.add(self.get(amount.type, place), amount), place)

    def at(self, pointer: Any, offset: Any, scale: int = 1) -> Any:
        builder = self.builder
        offset = I64(offset) if isinstance(offset, int) else self.resize(offset, I64)
        offset = offset if scale == 1 else builder.mul(offset, I64(scale))
        return builder.gep(builder.bitcast(pointer, POINTER), [offset])

    def get(self, type: Any, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, type.as_pointer()), align=1)

    def put(self, value: Any, pointer: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, value.type.as_pointer()), align=1)

    def put_lanes(self, value: Any, pointer: Any, mask: Any) -> None:
        """`mask` is an integer, or a vector as long as `value`."""
        mask = mask if is_vector(mask.type) else self.spread(mask)
        name = f"llvm.masked.store.{suffix(value.type)}.p0"
        self.call(name, ir.VoidType(), value, self.at(pointer, 0), I32(1), mask)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [each.type for each in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def intrinsic(self, name: str, *arguments: Any) -> Any:
        return self.call(f"llvm.{name}.{suffix(arguments[0].type)}", arguments[0].type, *arguments)

    def outlined(
        self, name: str, result: Any, body: Callable[..., Any], *arguments: Any, pure: bool = False
    ) -> Any:
        """Call `body(vectors, *arguments)` as a function, so that long code is compiled once."""
        module, types = self.builder.module, [each.type for each in arguments]
        name = f"{name}({', '.join(map(str, types))})"
        if name not in module.globals:
            function = ir.Function(module, ir.FunctionType(result, types), name)
            function.linkage = "internal"
            wishes = ["noinline", "nounwind", *(["readnone", "speculatable", "willreturn"] * pure)]
            function.attributes.update(wishes)  # add() knows only the older ones
            builder = ir.IRBuilder(function.append_basic_block())
            value = body(Vectors(builder, self.lanes), *function.args)
            builder.ret_void() if value is None else builder.ret(value)
        return self.builder.call(module.globals[name], arguments)
