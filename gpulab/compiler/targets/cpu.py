"""A pixel program as a Numba function that draws bands of rows, a vector of pixels at a time."""

import math
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from gpulab.backends.contract import Device, Grid
from gpulab.backends.cpu import ABANDONED, NEXT_BLOCK, HostCode
from gpulab.compiler.program import Program
from gpulab.compiler.targets.instructions import I32, I64
from gpulab.compiler.targets.lanes import VectorCode
from gpulab.compiler.targets.pixels import (
    FRAMES,
    HEIGHT,
    WIDTH,
    PixelKernel,
    gather_inputs,
    numba_tuple,
    pixel_pointer,
)

LONGEST_SHORT_PROGRAM = 400
BAND_PIXELS = 2**14  # that a thread claims at a time
# Waking a thread takes about as long as this many operations. n threads pay from n² of that.
WORK_OF_WAKING = 2**23


def _lanes(program: Program) -> int:
    """Several registers' worth, so that one has work while the others wait for a result."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    registers = 4 if program.size <= LONGEST_SHORT_PROGRAM else 2  # four compile too slowly
    return registers * (16 if "+avx512f" in features else 8 if "+avx" in features else 4)


def _shared_word(context: Any, builder: Any, signature: Any, shared: Any, index: int) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, shared).data, [I32(index)]
    )


@intrinsic  # type: ignore[untyped-decorator]
def _claim_block(typing: Any, shared: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: list[Any]) -> Any:
        counter = _shared_word(context, builder, signature, given[0], NEXT_BLOCK)
        return builder.atomic_rmw("add", counter, I64(1), "monotonic")

    return types.int64(shared), generate


def _painter(program: Program, lanes: int) -> Any:
    """An intrinsic that draws and stores `lanes` pixels of a row, or as many as are left."""

    def generate(context: Any, builder: Any, signature: Any, given: list[Any]) -> None:
        abandoned = _shared_word(context, builder, signature, given[0], ABANDONED)

        def may_go_on() -> Any:
            return builder.icmp_signed("==", builder.load_atomic(abandoned, "monotonic", 8), I64(0))

        inputs, code = gather_inputs(builder, *given[1:]), VectorCode(builder, lanes, may_go_on)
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

    def paint(typing: Any, shared: Any, arguments: Any, column: Any, row: Any, frame: Any) -> Any:
        return types.void(shared, arguments, types.int32, types.int32, types.int32), generate

    return intrinsic(paint)


def compile_pixels(
    program: Program, argument_types: tuple[type, ...], architecture: str
) -> PixelKernel:
    lanes = _lanes(program)
    paint = _painter(program, lanes)

    def draw(shared: Any, arguments: Any) -> None:
        width, height = arguments[WIDTH], arguments[HEIGHT]
        lines, band = height * arguments[FRAMES], BAND_PIXELS // width
        first = _claim_block(shared) * band
        while first < lines and not shared[ABANDONED]:
            for line in range(first, min(first + band, lines)):
                frame = line // height
                for column in range(0, width, lanes):
                    paint(shared, arguments, column, line - frame * height, frame)
            first = _claim_block(shared) * band

    def grid(device: Device, width: int, height: int, frames: int) -> Grid:
        bands = math.ceil(height * frames / (BAND_PIXELS // width))
        shares = round(math.sqrt(width * height * frames * program.size / WORK_OF_WAKING))
        return Grid((bands if program.loops else min(bands, max(shares, 1)), 1, 1))

    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(draw)
    function = dispatcher.compile((types.int64[::1], numba_tuple(argument_types)))
    return PixelKernel(HostCode(function, bool(program.loops)), grid)
