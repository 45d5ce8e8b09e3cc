"""A pixel program as a Numba CUDA kernel.

It needs the toolkit but no driver, so kernels compile for any architecture on any machine.
"""

import ctypes
import math
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from cuda.bindings import nvjitlink
from llvmlite import ir
from numba import cuda, types
from numba.core import cgutils
from numba.cuda.extending import intrinsic

from gpulab.backends.contract import Device, Grid
from gpulab.backends.cuda import CudaCode
from gpulab.compiler.program import Node, Program
from gpulab.compiler.targets.instructions import F32, I32, TYPES, Instructions
from gpulab.compiler.targets.pixels import (
    HEIGHT,
    WIDTH,
    PixelKernel,
    pixel_pointer,
)
from gpulab.errors import CompileError

GLOBAL_MEMORY = 1
# A short program is bound by memory, so a thread draws four pixels for one 16-byte store.
RUN, LONGEST_SHORT_PROGRAM = 4, 300
RUN_BLOCK = (16, 8)
# Otherwise it draws one, and a warp covers a squarish patch, whose pixels tend to branch alike.
PATCH_BLOCK = (8, 16)
# What does not depend on the row is worked out once a thread, so it takes several where it can.
MOST_ROWS, THREADS_PER_SM = 16, 800

_NUMBA_TYPES: dict[Any, Any] = {
    ctypes.c_uint64: types.uint64,
    ctypes.c_int32: types.int32,
    ctypes.c_float: types.float32,
}
_LIBDEVICE = {"mul": "__nv_fmul_rn", "abs": "__nv_fabsf"}


class _ScalarCode(Instructions):
    table_address_space = GLOBAL_MEMORY

    def float_function(self, op: str, operands: list[Any]) -> Any:
        return self.call(_LIBDEVICE.get(op, f"__nv_{op}f"), F32, operands)

    def emit(self, node: Node, operands: list[Any]) -> Any:
        """CUDA's own division and root branch off for numbers at the ends of float32's range.

        These do without the branch, so that a thread's pixels overlap, and round just the same.
        """
        if node.op in ("div", "sqrt") and not node.steady:
            return self._divide(*operands) if node.op == "div" else self._square_root(*operands)
        return super().emit(node, operands)

    def _estimate(self, instruction: str, value: Any) -> Any:
        assembly = f"{instruction}.approx.ftz.f32 $0, $1;"
        return self.builder.asm(ir.FunctionType(F32, [F32]), assembly, "=f,f", [value], False)

    def _residual(self, a: Any, b: Any, wanted: Any) -> Any:
        return self.float_function("fma", [self.builder.fsub(F32(-0.0), a), b, wanted])

    def _corrected(self, guess: Any, residual: Any, slope: Any) -> Any:
        """A step of Newton's method. With 0 or infinity involved, the residual is NaN: no step."""
        is_off = self.builder.fcmp_ordered("!=", residual, F32(0))
        return self.builder.select(
            is_off, self.float_function("fma", [residual, slope, guess]), guess
        )

    def _divide(self, a: Any, b: Any) -> Any:
        rough = self._estimate("rcp", b)
        reciprocal = self._corrected(rough, self._residual(b, rough, F32(1)), rough)
        quotient = self.float_function("mul", [a, reciprocal])
        return self._corrected(quotient, self._residual(b, quotient, a), reciprocal)

    def _square_root(self, a: Any) -> Any:
        builder, inverse = self.builder, self._estimate("rsqrt", a)
        root, slope = (self.float_function("mul", [each, inverse]) for each in (a, F32(0.5)))
        root = self.float_function("fma", [self._residual(root, root, a), slope, root])
        is_zero = builder.fcmp_ordered("<", self.float_function("abs", [a]), F32(2.0**-126))
        is_own_root = builder.or_(is_zero, builder.fcmp_ordered("==", a, F32(math.inf)))
        return builder.select(is_own_root, a, root)

    def run(self, program: Program, inputs: dict[Any, Any]) -> Any:
        builder = self.builder
        values: dict[Node, Any] = {}

        def value(node: Node) -> Any:
            if node.op == "constant":
                return TYPES[node.kind](node.data)
            return inputs[node.data] if node.op == "input" else values[node]

        labels = [builder.block, *(builder.append_basic_block() for _ in program.blocks[1:])]
        for block, label in zip(program.blocks, labels, strict=True):
            builder.position_at_end(label)
            for node in block.phis:
                values[node] = builder.phi(TYPES[node.kind])
            for node in block.nodes:
                values[node] = self.emit(node, [*map(value, node.operands)])
            targets = [labels[target.index] for target in block.targets]
            if block.condition:
                builder.cbranch(value(block.condition), *targets)
            elif targets:
                builder.branch(*targets)
        for block in program.blocks:
            for node in block.phis:
                for operand, source in zip(node.operands, block.sources, strict=True):
                    values[node].add_incoming(value(operand), labels[source.index])
        return value(program.result)


# One intrinsic serves every program, since Numba never lets go of one.
_being_compiled: ContextVar[tuple[Program, int]] = ContextVar("program and run")


@intrinsic  # type: ignore[untyped-decorator]
def _paint(typing: Any, arguments: Any, column: Any, row: Any, frame: Any) -> Any:
    """Draw and store a run of pixels in a row."""

    def generate(context: Any, builder: Any, signature: Any, given: list[Any]) -> None:
        (program, run), code = _being_compiled.get(), _ScalarCode(builder)
        inputs: dict[Any, Any] = dict(enumerate(cgutils.unpack_tuple(builder, given[0])))
        inputs.update(zip(("column", "row", "frame"), given[1:], strict=True))
        columns = [builder.add(inputs["column"], I32(offset)) for offset in range(run)]
        pixels = [code.run(program, {**inputs, "column": column}) for column in columns]
        pointer = pixel_pointer(builder, inputs, GLOBAL_MEMORY)
        aligned = builder.icmp_signed("==", builder.and_(inputs[WIDTH], I32(run - 1)), I32(0))
        with builder.if_else(aligned, likely=True) as (together, one_by_one):
            with together:
                vector = ir.Constant(ir.VectorType(I32, run), None)
                for offset, pixel in enumerate(pixels):
                    vector = builder.insert_element(vector, pixel, I32(offset))
                target = builder.bitcast(pointer, ir.PointerType(vector.type, GLOBAL_MEMORY))
                builder.store(vector, target, align=4 * run)
            with one_by_one:
                for offset, (column, pixel) in enumerate(zip(columns, pixels, strict=True)):
                    with builder.if_then(builder.icmp_signed("<", column, inputs[WIDTH])):
                        builder.store(pixel, builder.gep(pointer, [I32(offset)]))

    return types.void(arguments, types.int32, types.int32, types.int32), generate


def compile_kernel(function: Callable[..., None], signature: Any, architecture: str) -> CudaCode:
    """Compile a Numba CUDA kernel to machine code for an architecture such as "sm_90"."""
    capability = divmod(int(architecture.removeprefix("sm_")), 10)
    try:
        ptx, _ = cuda.compile_ptx(function, signature, cc=capability)
        linker = nvjitlink.create(1, [f"-arch={architecture}"])
        try:
            text = ptx.encode()
            nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel")
            nvjitlink.complete(linker)
            cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
            nvjitlink.get_linked_cubin(linker, cubin)
        finally:
            nvjitlink.destroy(linker)
    except Exception as error:
        raise CompileError(
            f"The CUDA toolkit could not compile for {architecture}: {error}\n"
            "gpulab[cu12] serves sm_50 to sm_121, and gpulab[cu13] sm_75 and later."
        ) from error
    (entry,) = re.findall(r"\.entry (\w+)", ptx)
    return CudaCode(bytes(cubin), entry, ptx)


def compile_pixels(
    program: Program, argument_types: tuple[type, ...], architecture: str
) -> PixelKernel:
    short = not program.loops and program.size <= LONGEST_SHORT_PROGRAM
    run, (across, down) = (RUN, RUN_BLOCK) if short else (1, PATCH_BLOCK)
    int32 = types.int32

    def draw(arguments: Any) -> None:
        column = int32((cuda.blockIdx.x * across + cuda.threadIdx.x) * run)
        row = int32(cuda.blockIdx.y * down + cuda.threadIdx.y)
        if column < arguments[WIDTH]:
            while row < arguments[HEIGHT]:
                _paint(arguments, column, row, cuda.blockIdx.z)
                row = int32(row + cuda.gridDim.y * down)

    def grid(device: Device, width: int, height: int, frames: int) -> Grid:
        surplus = width * height * frames // (run * device.compute_units * THREADS_PER_SM)
        rows = min(max(surplus, 1), MOST_ROWS) if short else 1
        blocks = math.ceil(width / (across * run)), math.ceil(height / (down * rows)), frames
        return Grid(blocks, (across, down, 1))

    signature = (types.Tuple([_NUMBA_TYPES[each] for each in argument_types]),)
    token = _being_compiled.set((program, run))
    try:
        return PixelKernel(compile_kernel(draw, signature, architecture), grid)
    finally:
        _being_compiled.reset(token)
