"""A pixel program as a function whose threads claim bands of rows, and draw a vector at a time."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpulab.backends.cpu import ABANDONED, NEXT_BLOCK, HostCode
from gpulab.compiler.program import Program
from gpulab.compiler.targets.cpu_grids import BAND_PIXELS, pixel_grid
from gpulab.compiler.targets.instructions import F32, I32, I64
from gpulab.compiler.targets.lanes import VectorCode
from gpulab.compiler.targets.loading import NativeFunction
from gpulab.compiler.targets.native import machine_code, register_lanes
from gpulab.compiler.targets.pixels import FRAMES, HEIGHT, WIDTH, PixelKernel, pixel_pointer

LONGEST_SHORT_PROGRAM = 400  # a longer one compiles too slowly at full width

_LLVM_TYPES = {
    ctypes.c_uint64: I64,
    ctypes.c_int64: I64,
    ctypes.c_int32: I32,
    ctypes.c_float: F32,
    ctypes.py_object: ir.IntType(8).as_pointer(),
}


class HostFunction:
    """A function under construction, which all the threads of a launch will call."""

    def __init__(self, argument_types: Sequence[Any]) -> None:
        self._types = [ctypes.c_void_p, *argument_types]
        parameters = [I64.as_pointer(), *(_LLVM_TYPES[each] for each in argument_types)]
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parameters), "run")
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._shared, *self.arguments = function.args

    def may_go_on(self) -> Any:
        flag = self.builder.gep(self._shared, [I32(ABANDONED)])
        return self.builder.icmp_signed(
            "==", self.builder.load_atomic(flag, "monotonic", 8), I64(0)
        )

    def abandon(self) -> None:
        flag = self.builder.gep(self._shared, [I32(ABANDONED)])
        self.builder.store_atomic(I64(1), flag, "monotonic", 8)

    def claim_the_rest(self, count: Any) -> None:
        counter = self.builder.gep(self._shared, [I32(NEXT_BLOCK)])
        self.builder.atomic_rmw("max", counter, count, "monotonic")

    @contextmanager
    def share_of(self, count: Any, at_a_time: Any, step: int = 1) -> Iterator[Any]:
        """A loop over the indices below `count` that this thread claims."""
        builder = self.builder
        claim, work, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(claim)
        builder.position_at_end(claim)
        counter = builder.gep(self._shared, [I32(NEXT_BLOCK)])
        first = builder.atomic_rmw("add", counter, at_a_time, "monotonic")
        is_left = builder.and_(builder.icmp_signed("<", first, count), self.may_go_on())
        builder.cbranch(is_left, work, done)
        builder.position_at_end(work)
        end = builder.add(first, at_a_time)
        end = builder.select(builder.icmp_signed("<", end, count), end, count)
        with cgutils.for_range_slice(builder, first, end, I64(step)) as (index, _):
            yield index
        builder.branch(claim)
        builder.position_at_end(done)

    def native(
        self, optimise: bool = True, holds_gil: bool = False, callees: Sequence[str] = ()
    ) -> NativeFunction:
        """`callees` are LLVM modules that define what it calls."""
        self.builder.ret_void()
        code = machine_code([str(self.builder.module), *callees], optimise)
        return NativeFunction(code, "run", self._types, holds_gil)

    def compile(self, loops: bool, optimise: bool = True, callees: Sequence[str] = ()) -> HostCode:
        return HostCode(self.native(optimise, callees=callees), loops)


def _paint(host: HostFunction, program: Program, inputs: dict[Any, Any], lanes: int) -> None:
    """Draw and store `lanes` pixels of a row, or as many as are left."""
    builder = host.builder
    code = VectorCode(builder, lanes, host.may_go_on)
    offsets = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
    columns = builder.add(code.splat(inputs["column"]), offsets)
    inside = builder.icmp_signed("<", columns, code.splat(inputs[WIDTH]))
    pixels = code.run(program, {**inputs, "column": columns}, "column", inside)
    pointer = pixel_pointer(builder, inputs)
    left = builder.sub(inputs[WIDTH], inputs["column"])
    with builder.if_else(builder.icmp_signed(">=", left, I32(lanes)), True) as (whole, part):
        with whole:
            builder.store(pixels, builder.bitcast(pointer, pixels.type.as_pointer()), align=4)
        with part:
            spare = cgutils.alloca_once(builder, pixels.type)
            builder.store(pixels, spare)
            cgutils.raw_memcpy(builder, pointer, spare, builder.zext(left, I64), 4)


def compile_pixels(
    program: Program, argument_types: tuple[type, ...], architecture: str
) -> PixelKernel:
    size, loops = len(program.needed(with_estimates=False)), bool(program.loops)
    # Several registers' worth, so that one has work while the others wait for a result.
    lanes = register_lanes() * (4 if size <= LONGEST_SHORT_PROGRAM else 2)
    host = HostFunction(argument_types)
    builder, inputs = host.builder, dict[Any, Any](enumerate(host.arguments))
    lines = builder.zext(builder.mul(inputs[HEIGHT], inputs[FRAMES]), I64)
    band = builder.zext(builder.udiv(I32(BAND_PIXELS), inputs[WIDTH]), I64)
    with host.share_of(lines, band) as line:
        inputs["frame"] = builder.udiv(builder.trunc(line, I32), inputs[HEIGHT])
        inputs["row"] = builder.urem(builder.trunc(line, I32), inputs[HEIGHT])
        with cgutils.for_range_slice(builder, I32(0), inputs[WIDTH], I32(lanes)) as (column, _):
            _paint(host, program, {**inputs, "column": column}, lanes)

    grid = partial(pixel_grid, None if loops else size)
    return PixelKernel(host.compile(loops), grid)
