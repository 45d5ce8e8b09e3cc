"""Kernels with one bug each, and the error and the source line that a check must report."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import cuda, float32, int32

from .corpus.case import Data, blank, zeros

FAULTS = {}


@dataclass(frozen=True)
class Fault:
    """A faulty kernel. For a race, `culprit` is on one side of every pair that conflicts."""

    name: str
    kernel: Callable
    launch: tuple
    arguments: Callable[[], tuple]
    error: str
    culprit: str


def fault(error, culprit, launch, make):
    def register(kernel):
        name = kernel.py_func.__name__
        FAULTS[name] = Fault(name, kernel, launch, lambda: make(Data(name)), error, culprit)
        return kernel

    return register


def in_and_out(size, outputs):
    return lambda r: (r.ints(size, 0, 16), zeros(outputs))


def matrices(r):
    return r.floats((16, 16)), r.floats((16, 16)), blank((16, 16), np.float32)


@fault("RaceError", "total += tile_a[ty, k] * tile_b[k, tx]", ((2, 2), (8, 8)), matrices)
@cuda.jit
def matmul_without_second_barrier(a, b, c):
    tile_a = cuda.shared.array((8, 8), float32)
    tile_b = cuda.shared.array((8, 8), float32)
    column, row = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], 8):
        tile_a[ty, tx] = a[row, start + tx]
        tile_b[ty, tx] = b[start + ty, column]
        cuda.syncthreads()
        for k in range(8):
            total += tile_a[ty, k] * tile_b[k, tx]
    c[row, column] = total


@fault("RaceError", "total[0] += x[i]", (2, 64), in_and_out(100, 1))
@cuda.jit
def sum_without_atomic(x, total):
    i = cuda.grid(1)
    if i < x.size:
        total[0] += x[i]


@fault("RaceError", "x[32 + t] = out[t]", (2, 32), in_and_out(64, 32))
@cuda.jit
def barrier_between_blocks(x, out):
    t = cuda.threadIdx.x
    if cuda.blockIdx.x == 0:
        out[t] = 2 * x[t]
    cuda.syncthreads()
    if cuda.blockIdx.x == 1:
        x[32 + t] = out[t]


@fault("RaceError", "best[0] = nonce", (4, 64), lambda r: (2**29, np.int64([2**32])))
@cuda.jit
def hash_with_plain_minimum(target, best):
    nonce = cuda.grid(1)
    if (nonce + 12345) * 0x2C9277B5 % 2**32 >= target:
        return
    if nonce < best[0]:
        best[0] = nonce


@fault("RaceError", "s[t] += s[t + half]", (1, 64), in_and_out(64, 1))
@cuda.jit
def reduction_without_barrier(x, out):
    s = cuda.shared.array(64, int32)
    t = cuda.threadIdx.x
    s[t] = x[t]
    cuda.syncthreads()
    for half in (32, 16, 8, 4, 2, 1):
        if t < half:
            s[t] += s[t + half]
    if t == 0:
        out[0] = s[0]


@fault("RaceError", "s[t] += s[t - step]", (1, 64), in_and_out(64, 64))
@cuda.jit
def scan_without_middle_barrier(x, out):
    s = cuda.shared.array(64, int32)
    t = cuda.threadIdx.x
    s[t] = x[t]
    for step in (1, 2, 4, 8, 16, 32):
        cuda.syncthreads()
        if t >= step:
            s[t] += s[t - step]
    out[t] = s[t]


@fault("RaceError", "cuda.atomic.add(counts, t, bins[t])", (2, 64), in_and_out(128, 16))
@cuda.jit
def histogram_read_too_soon(x, counts):
    bins = cuda.shared.array(16, int32)
    t = cuda.threadIdx.x
    if t < 16:
        bins[t] = 0
    cuda.syncthreads()
    cuda.atomic.add(bins, x[cuda.grid(1)], 1)
    if t < 16:
        cuda.atomic.add(counts, t, bins[t])


@fault("RaceError", "u[i] = (u[i - 1] + u[i + 1]) / 2", (2, 33), lambda r: (r.floats(66),))
@cuda.jit
def stencil_in_place(u):
    i = cuda.grid(1)
    if 0 < i < u.size - 1:
        u[i] = (u[i - 1] + u[i + 1]) / 2


@fault("RaceError", "s[t] += s[t + half]", (1, 32), in_and_out(32, 1))
@cuda.jit
def warp_reduction_without_syncwarp(x, out):
    s = cuda.shared.array(32, int32)
    t = cuda.threadIdx.x
    s[t] = x[t]
    cuda.syncwarp()
    for half in (16, 8, 4, 2, 1):
        if t < half:
            s[t] += s[t + half]
    if t == 0:
        out[0] = s[0]


@fault(
    "RaceError",
    "total[0] += partial[k]",
    (4, 32),
    lambda r: (r.ints(128), blank(4), zeros(1), zeros(1)),
)
@cuda.jit
def last_block_without_fence(x, partial, done, total):
    count = cuda.syncthreads_count(1 if x[cuda.grid(1)] > 0 else 0)
    if cuda.threadIdx.x == 0:
        partial[cuda.blockIdx.x] = count
        if cuda.atomic.add(done, 0, 1) == cuda.gridDim.x - 1:
            for k in range(cuda.gridDim.x):
                total[0] += partial[k]


@fault("RaceError", "out[t] = x[t] + cuda.blockIdx.x", (2, 32), in_and_out(64, 64))
@cuda.jit
def thread_index_for_grid_index(x, out):
    t = cuda.threadIdx.x
    out[t] = x[t] + cuda.blockIdx.x


@fault("BoundsError", "a[i + 1000000]", (1, 32), in_and_out(32, 32))
@cuda.jit
def far_out_of_bounds(a, out):
    i = cuda.grid(1)
    out[i] = a[i + 1000000]


@fault("BoundsError", "out[i] = i", (2, 64), lambda r: (blank(100),))
@cuda.jit
def global_off_by_one(out):
    i = cuda.grid(1)
    if i <= out.size:
        out[i] = i


@fault("BoundsError", "s[t + 1] - s[t]", (1, 32), in_and_out(32, 32))
@cuda.jit
def shared_off_by_one(x, out):
    s = cuda.shared.array(32, int32)
    t = cuda.threadIdx.x
    s[t] = x[t]
    cuda.syncthreads()
    out[t] = s[t + 1] - s[t]


@fault("BoundsError", "window[k] = x[i + k]", (1, 32), in_and_out(40, 32))
@cuda.jit
def local_off_by_one(x, out):
    window = cuda.local.array(4, int32)
    i = cuda.grid(1)
    for k in range(5):
        window[k] = x[i + k]
    out[i] = window[x[i] % 4]


@fault("BoundsError", "a[row, column + 1]", (1, (8, 4)), in_and_out((5, 8), (4, 8)))
@cuda.jit
def column_past_end_of_row(a, out):
    column, row = cuda.grid(2)
    out[row, column] = a[row, column + 1]


@fault("BoundsError", "cuda.atomic.add(counts, i // 4, x[i])", (1, 33), in_and_out(33, 8))
@cuda.jit
def atomic_past_last_bin(x, counts):
    i = cuda.grid(1)
    cuda.atomic.add(counts, i // 4, x[i])


@fault("BoundsError", "s[t] = x[t]", (1, 32, 0, 32), in_and_out(32, 32))
@cuda.jit
def dynamic_size_in_items_not_bytes(x, out):
    s = cuda.shared.array(0, int32)
    t = cuda.threadIdx.x
    s[t] = x[t]
    cuda.syncthreads()
    out[t] = s[31 - t]


@fault("BarrierError", "cuda.syncthreads()", (1, 64), in_and_out(64, 64))
@cuda.jit
def barrier_for_some_threads(x, out):
    t = cuda.threadIdx.x
    if t < 16:
        x[t] *= 2
        cuda.syncthreads()
    out[t] = x[t] + 1


# Whole warps take each arm, so that hardware, which only counts arrivals, does not hang.
@fault("BarrierError", "cuda.syncthreads()", (1, 64), in_and_out(64, 64))
@cuda.jit
def different_barriers_in_each_arm(x, out):
    t = cuda.threadIdx.x
    if t < 32:
        x[t] += 1
        cuda.syncthreads()
        out[t] = x[t]
    else:
        x[t] -= 1
        cuda.syncthreads()
        out[t] = -x[t]


@fault("BarrierError", "cuda.syncthreads()", (1, 64), in_and_out(96, 64))
@cuda.jit
def barrier_in_loop_of_uneven_length(x, out):
    t = cuda.threadIdx.x
    total = 0
    for i in range(t, x.size, 64):
        total += x[i]
        cuda.syncthreads()
    out[t] = total


@fault("UninitializedError", "cuda.atomic.add(bins, x[t], 1)", (1, 64), in_and_out(64, 16))
@cuda.jit
def histogram_never_zeroed(x, counts):
    bins = cuda.shared.array(16, int32)
    t = cuda.threadIdx.x
    cuda.atomic.add(bins, x[t], 1)
    cuda.syncthreads()
    if t < 16:
        counts[t] = bins[t]


# The first block fills its array, so a check must forget those writes before the second.
@fault("UninitializedError", "s[t] += s[t + half]", (2, 64), in_and_out(100, 2))
@cuda.jit
def reduction_with_unwritten_tail(x, sums):
    s = cuda.shared.array(64, int32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    if i < x.size:
        s[t] = x[i]
    for half in (32, 16, 8, 4, 2, 1):
        cuda.syncthreads()
        if t < half:
            s[t] += s[t + half]
    if t == 0:
        sums[cuda.blockIdx.x] = s[0]


@fault("UninitializedError", "s[t] + s[t + 2]", (1, 32, 0, 136), in_and_out(32, 32))
@cuda.jit
def halo_never_loaded(x, out):
    s = cuda.shared.array(0, int32)
    t = cuda.threadIdx.x
    s[t + 1] = x[t]
    cuda.syncthreads()
    out[t] = s[t] + s[t + 2]
