"""A sweep as a Numba CUDA kernel."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import cuda, types
from numba.core import cgutils
from numba.cuda.extending import intrinsic

from gpulab.compiler.targets.cuda import compile_kernel
from gpulab.compiler.targets.cuda_grids import sweep_grid
from gpulab.compiler.targets.cuda_words import BalancedWordCode
from gpulab.compiler.targets.dialects import Dialect, argument_type
from gpulab.compiler.targets.instructions import I32, I64
from gpulab.compiler.targets.scalars import GLOBAL_MEMORY
from gpulab.compiler.targets.sweeping import (
    ANSWER,
    FIRST,
    NOTHING,
    OFFSET_BITS,
    SCRATCH,
    STOP,
    Recipe,
    SweepKernel,
)
from gpulab.compiler.word_programs import WordProgram

# A block's threads. A hash may need 255 registers for each, which 256 can have.
THREADS, HASH_THREADS, LONG_THREADS = 512, 256, 128
LONG_WORK = 4000  # operations
_DIALECT = Dialect(cuda.jit(device=True, inline="always"), intrinsic, GLOBAL_MEMORY)


def _word_result(program: WordProgram) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: list[Any]) -> Any:
        index, arguments = given
        word = BalancedWordCode(builder, cgutils.unpack_tuple(builder, arguments)).run(
            program, builder.trunc(index, I32)
        )
        offset = builder.sub(index, builder.extract_value(arguments, FIRST))
        return builder.or_(builder.shl(builder.zext(word, I64), I64(OFFSET_BITS)), offset)

    return intrinsic(
        lambda typing, index, arguments: (types.int64(types.int64, arguments), generate)
    )


def _atomic(operation: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: list[Any]) -> Any:
        pointer = builder.inttoptr(given[0], ir.PointerType(I64, GLOBAL_MEMORY))
        if operation == "load":  # not atomic: a stale value costs only time
            return builder.load(pointer)
        if operation == "store":
            builder.store(given[1], pointer)
            return given[1]
        return builder.atomic_rmw(operation, pointer, given[1], "monotonic")

    return intrinsic(
        lambda typing, address, value: (types.int64(types.int64, types.int64), generate)
    )


def compile_sweep(recipe: Recipe, architecture: str) -> SweepKernel:
    is_words, adds = isinstance(recipe.function, WordProgram), recipe.adds
    if isinstance(recipe.function, WordProgram):
        function, work = _word_result(recipe.function), recipe.function.cost()
    else:
        function, work = _DIALECT.translate(recipe.function), 0
    is_long = work > LONG_WORK or recipe.size > 1
    threads = LONG_THREADS if is_long else HASH_THREADS if is_words else THREADS
    read_job, empty = _DIALECT.job_reader(recipe), recipe.empty
    # The scratch starts at zero, so a least result is kept there as the most below NOTHING.
    atomic_combine = _atomic("add" if adds else "max")
    atomic_add, atomic_exchange, store, peek = map(_atomic, ("add", "xchg", "store", "load"))

    def sweep(arguments: Any) -> None:
        job, total = read_job(arguments), empty
        combined, blocks_done = arguments[SCRATCH], arguments[SCRATCH] + 8
        # Blocks start roughly in order, so each takes one stretch, and memory is read in order.
        count = arguments[STOP] - arguments[FIRST]
        turns = types.uint32((count + threads - 1) // threads + cuda.gridDim.x - 1) // types.uint32(
            cuda.gridDim.x
        )
        offset = cuda.blockIdx.x * types.int64(turns) * threads
        end = min(offset + types.int64(turns) * threads, count)
        if is_words and NOTHING - peek(combined, 0) < (arguments[-1] << OFFSET_BITS) + offset:
            end = 0
        offset += cuda.threadIdx.x
        while offset < end:
            result = function(arguments[FIRST] + offset, job)
            total = total + result if adds else min(total, result)
            offset += threads
        if cuda.any_sync(-1, total != empty):
            for power in range(5):
                other = cuda.shfl_xor_sync(-1, total, 1 << power)
                total = total + other if adds else min(total, other)
            if cuda.laneid == 0:
                atomic_combine(combined, total if adds else NOTHING - total)
                cuda.threadfence()
        cuda.syncthreads()
        # The last block tidies up and hands the answer to the host, which saves a copy.
        if cuda.threadIdx.x == 0 and atomic_add(blocks_done, 1) == cuda.gridDim.x - 1:
            cuda.threadfence()
            total = atomic_exchange(combined, 0)
            atomic_exchange(blocks_done, 0)
            store(arguments[ANSWER], total if adds else NOTHING - total)

    grid = partial(sweep_grid, threads, is_long, recipe.scattered)
    code = compile_kernel(sweep, (argument_type(recipe),), architecture)
    return SweepKernel(
        code, grid, 2**29 // max(work, 2**11) if is_words else 2**26, answer_before=-1
    )
