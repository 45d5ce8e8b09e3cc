"""A pixel program as a Numba CUDA kernel.

It needs the toolkit but no driver, so kernels compile for any architecture on any machine.
"""

import ctypes
import re
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from cuda.bindings import nvjitlink
from llvmlite import ir
from numba import cuda, types
from numba.core import cgutils
from numba.cuda.extending import intrinsic

from gpulab.backends.cuda import CudaCode
from gpulab.compiler.program import Program
from gpulab.compiler.targets.cuda_grids import Layout
from gpulab.compiler.targets.instructions import I32
from gpulab.compiler.targets.pixels import (
    HEIGHT,
    WIDTH,
    PixelKernel,
    pixel_pointer,
)
from gpulab.compiler.targets.scalars import GLOBAL_MEMORY, ScalarCode
from gpulab.errors import CompileError
from gpulab.interrupts import uninterrupted

LONGEST_SHORT_PROGRAM = 300

# A short program is bound by memory, so it gets 16-byte stores. If it reads arrays, its run goes
# down instead, which keeps a warp's reads side by side, unless 16-byte loads serve too. In any
# other program a warp covers a squarish patch, whose pixels tend to branch alike.
ROWS, COLUMNS = Layout((4, 1), (32, 4), 8), Layout((1, 4), (64, 2), 2)
STENCILS, PATCHES = Layout((4, 1), (32, 8), 2), Layout((1, 1), (8, 16), 2)

_NUMBA_TYPES: dict[Any, Any] = {
    ctypes.c_uint64: types.uint64,
    ctypes.c_int64: types.int64,
    ctypes.c_int32: types.int32,
    ctypes.c_float: types.float32,
}


# One intrinsic serves every program, since Numba never lets go of one.
_being_compiled: ContextVar[tuple[Program, Layout]] = ContextVar("program and layout")


def _paint_run(code: ScalarCode, layout: Layout, inputs: dict[Any, Any], fits: bool) -> None:
    """Draw and store a run of pixels: four at once, if such runs divide the width."""
    builder = code.builder
    along, limit = ("row", HEIGHT) if layout.run[1] > 1 else ("column", WIDTH)
    offsets = range(max(layout.run))
    places = [{**inputs, along: builder.add(inputs[along], I32(at))} for at in offsets]
    pointer = pixel_pointer(builder, inputs, GLOBAL_MEMORY)
    if fits:
        vector = ir.Constant(ir.VectorType(I32, 4), None)
        aligned = [places[at] | {"four": (inputs["column"], at)} for at in offsets]
        for at, pixel in enumerate(code.run(aligned)):
            vector = builder.insert_element(vector, pixel, I32(at))
        target = builder.bitcast(pointer, ir.PointerType(vector.type, GLOBAL_MEMORY))
        builder.store(vector, target, align=16)
        return
    step = inputs[WIDTH] if along == "row" else I32(1)
    for at, pixel in enumerate(code.run(places)):
        with builder.if_then(builder.icmp_signed("<", places[at][along], inputs[limit])):
            builder.store(pixel, builder.gep(pointer, [builder.mul(step, I32(at))]))


@intrinsic  # type: ignore[untyped-decorator]
def _paint(typing: Any, arguments: Any, column: Any, row: Any, step: Any, frame: Any) -> Any:
    """Draw a run of pixels at `row`, and at every `step` rows below it."""

    def generate(context: Any, builder: Any, signature: Any, given: list[Any]) -> None:
        (program, layout), (values, column, top, step, frame) = _being_compiled.get(), given
        inputs: dict[Any, Any] = dict(enumerate(cgutils.unpack_tuple(builder, values)))
        inputs.update(column=column, frame=frame)

        def paint_rows(fits: bool) -> None:
            with cgutils.for_range_slice(builder, top, inputs[HEIGHT], step, I32) as (row, _):
                _paint_run(ScalarCode(builder, program), layout, inputs | {"row": row}, fits)

        if layout.run[0] == 1:
            paint_rows(False)
            return
        fits = builder.icmp_signed("==", builder.and_(inputs[WIDTH], I32(3)), I32(0))
        with builder.if_else(fits) as (whole, ragged):
            with whole:
                paint_rows(True)
            with ragged:
                paint_rows(False)

    return types.void(arguments, *[types.int32] * 4), generate


def _link(ptx: str, architecture: str, *options: str) -> tuple[bytes, str]:
    """Machine code, and what the assembler said of it."""
    linker = nvjitlink.create(1 + len(options), [f"-arch={architecture}", *options])
    try:
        text = ptx.encode()
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        log = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, log)
        return bytes(cubin), log.decode()
    finally:
        nvjitlink.destroy(linker)


@uninterrupted()
def compile_kernel(
    function: Callable[..., None], signature: Any, architecture: str, lineinfo: bool = False
) -> CudaCode:
    """Compile a Numba CUDA kernel to machine code for an architecture such as "sm_90"."""
    capability = divmod(int(architecture.removeprefix("sm_")), 10)
    try:
        ptx, _ = cuda.compile_ptx(function, signature, lineinfo=lineinfo, cc=capability)
        cubin, log = _link(ptx, architecture, *["-lineinfo", "-verbose", "-Xptxas=-v"] * lineinfo)
    except Exception as error:
        raise CompileError(
            f"The CUDA toolkit could not compile for {architecture}: {error}\n"
            "gpulab[cu12] serves sm_50 to sm_121, and gpulab[cu13] sm_75 and later."
        ) from error
    (entry,) = re.findall(r"\.entry (\w+)", ptx)
    return CudaCode(cubin, entry, ptx, log)


def compile_pixels(
    program: Program, argument_types: tuple[type, ...], architecture: str, lineinfo: bool = False
) -> PixelKernel:
    needed = program.needed(with_estimates=True)
    counts = Counter(node.op for node in needed)
    layout = COLUMNS if counts["load"] > counts["beside"] else STENCILS if counts["load"] else ROWS
    layout = PATCHES if program.loops or len(needed) > LONGEST_SHORT_PROGRAM else layout
    (wide, high), (across, down), int32 = layout.run, layout.block, types.int32

    def draw(arguments: Any) -> None:
        column = int32((cuda.blockIdx.x * across + cuda.threadIdx.x) * wide)
        row = int32((cuda.blockIdx.y * down + cuda.threadIdx.y) * high)
        if column < arguments[WIDTH]:
            _paint(arguments, column, row, cuda.gridDim.y * down * high, cuda.blockIdx.z)

    signature = (types.Tuple([_NUMBA_TYPES[each] for each in argument_types]),)
    token = _being_compiled.set((program, layout))
    try:
        return PixelKernel(compile_kernel(draw, signature, architecture, lineinfo), layout.grid)
    finally:
        _being_compiled.reset(token)
