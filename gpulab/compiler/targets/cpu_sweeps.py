"""A sweep on the CPU, whose threads claim blocks of indices."""

import ctypes
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpulab.compiler.targets.cpu import HostFunction
from gpulab.compiler.targets.cpu_grids import sweep_grid
from gpulab.compiler.targets.cpu_words import VectorWordCode
from gpulab.compiler.targets.dialects import Dialect, argument_type
from gpulab.compiler.targets.instructions import I32, I64, splat
from gpulab.compiler.targets.native import register_lanes
from gpulab.compiler.targets.sweeping import (
    ANSWER,
    FIRST,
    NOTHING,
    OFFSET_BITS,
    STOP,
    Recipe,
    SweepKernel,
)
from gpulab.compiler.word_programs import WordProgram

BLOCK = 2**12  # indices that a thread claims at a time, or an eighth if each is heavy work
HEAVY_WORK = 5000
PLAIN_WORK = 400  # of an index that reads memory, in a shader's operations
_DIALECT = Dialect(numba.njit(inline="always"), intrinsic, 0)


def _least_of_lanes(host: HostFunction, program: WordProgram, offset: Any, lanes: int) -> Any:
    """The least result of `lanes` indices, or of as many as are left."""
    builder, arguments = host.builder, host.arguments
    spread, wide = partial(splat, builder, lanes=lanes), ir.VectorType(I64, lanes)
    offsets = builder.add(spread(offset), ir.Constant(wide, list(range(lanes))))
    indices = builder.add(offsets, spread(arguments[FIRST]))
    inside = builder.icmp_signed("<", indices, spread(arguments[STOP]))
    # Lanes past the end do the last index again, so that what they load and store is in range.
    indices = builder.select(inside, indices, spread(builder.sub(arguments[STOP], I64(1))))
    narrow = builder.trunc(indices, ir.VectorType(I32, lanes))
    words = VectorWordCode(builder, arguments, spread).run(program, narrow)
    results = builder.or_(builder.shl(builder.zext(words, wide), spread(I64(OFFSET_BITS))), offsets)
    least = ir.Function(
        builder.module, ir.FunctionType(I64, [wide]), f"llvm.vector.reduce.smin.v{lanes}i64"
    )
    return builder.call(least, [builder.select(inside, results, spread(I64(NOTHING)))])


def _block_function(recipe: Recipe) -> Any:
    """Plain code, compiled by Numba into a C function that sweeps one block."""
    function, read_job = _DIALECT.translate(recipe.function), _DIALECT.job_reader(recipe)
    adds, empty = recipe.adds, recipe.empty

    def sweep_block(offset: int, arguments: Any) -> int:
        job, total, first = read_job(arguments[0]), empty, arguments[0][FIRST] + offset
        for index in range(first, min(first + BLOCK, arguments[0][STOP])):
            result = function(index, job)
            total = total + result if adds else min(total, result)
        return total

    signature = types.int64(types.int64, types.CPointer(argument_type(recipe)))
    return numba.cfunc(signature, error_model="numpy")(sweep_block)


def _call_with(builder: Any, function: Any, arguments: Any, offset: Any) -> Any:
    return builder.call(function, [offset, arguments])


def compile_sweep(recipe: Recipe, architecture: str) -> SweepKernel:
    host = HostFunction([ctypes.c_int64] * recipe.argument_count)
    builder, arguments, program = host.builder, host.arguments, recipe.function
    total = cgutils.alloca_once_value(builder, I64(recipe.empty))
    count = builder.sub(arguments[STOP], arguments[FIRST])
    callees: list[str] = []
    if isinstance(program, WordProgram):
        step, work = register_lanes(), program.cost()
        result_at = partial(_least_of_lanes, host, program, lanes=step)
    else:
        step, work = BLOCK, PLAIN_WORK * recipe.size
        packed = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, arguments))
        compiled, signature = _block_function(recipe), ir.FunctionType(I64, [I64, packed.type])
        block_function = ir.Function(builder.module, signature, compiled.native_name)
        callees.append(compiled.inspect_llvm())
        result_at = partial(_call_with, builder, block_function, packed)
    with host.share_of(
        count, I64(max(BLOCK // 8, step) if work > HEAVY_WORK else BLOCK), step
    ) as offset:
        both = result_at(offset), builder.load(total)
        lesser = builder.select(builder.icmp_signed("<", *both), *both)
        builder.store(builder.add(*both) if recipe.adds else lesser, total)
        if isinstance(program, WordProgram):
            word = builder.lshr(both[0], I64(OFFSET_BITS))
            with builder.if_then(builder.icmp_signed("==", word, arguments[-1]), likely=False):
                host.claim_the_rest(count)
    answer = builder.inttoptr(arguments[ANSWER], I64.as_pointer())
    builder.atomic_rmw("add" if recipe.adds else "min", answer, builder.load(total), "monotonic")

    # The optimiser would reorder a hash's sums, whose terms stand in the order they are ready.
    code = host.compile(loops=False, optimise=False, callees=callees)
    return SweepKernel(code, partial(sweep_grid, work), NOTHING, recipe.empty)
