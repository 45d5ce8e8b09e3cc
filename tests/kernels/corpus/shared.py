"""Kernels that pass values through static and dynamic shared memory, between barriers."""

import numpy as np
from numba import cuda, float32, float64, int32, int64

from .case import Cases, blank, blocks

cases = Cases()
TILE = 16
PADDED = TILE + 1


@cases.exact((3, 100), lambda r: (r.ints(300),), lambda x: {"x": blocks(x, 100)[:, ::-1].ravel()})
@cuda.jit
def reverse_each_block(x):
    s = cuda.shared.array(100, int32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    s[t] = x[i]
    cuda.syncthreads()
    x[i] = s[99 - t]


@cases.exact((3, 1), lambda r: (r.ints(3),), lambda x: {"x": x * 2})
@cuda.jit
def barrier_for_one_thread(x):
    s = cuda.shared.array(1, np.int32)
    s[0] = x[cuda.blockIdx.x]
    cuda.syncthreads()
    x[cuda.blockIdx.x] += s[0]


@cases.exact(
    (3, 33), lambda r: (r.ints(99),), lambda x: {"x": (blocks(x, 33) - x[::33, None]).ravel()}
)
@cuda.jit
def broadcast_from_first_thread(x):
    first = cuda.shared.array(shape=1, dtype=int32)
    i = cuda.grid(1)
    if cuda.threadIdx.x == 0:
        first[0] = x[i]
    cuda.syncthreads()
    x[i] -= first[0]


@cases.exact((2, 33), lambda r: (r.ints((2, 33)),), lambda a: {"a": np.roll(a, -1, axis=1)})
@cuda.jit
def barrier_orders_global_memory(a):
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    value = a[b, (t + 1) % 33]
    cuda.syncthreads()
    a[b, t] = value


@cases.exact(
    (3, 64),
    lambda r: (r.ints(150), blank(150)),
    lambda x, out: {"out": np.convolve(x, np.ones(5, int), "same")},
)
@cuda.jit
def stencil_with_halo(x, out):
    s = cuda.shared.array(68, int32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    s[t + 2] = x[i] if i < x.size else 0
    if t < 2:
        s[t] = x[i - 2] if i >= 2 else 0
        s[t + 66] = x[i + 64] if i + 64 < x.size else 0
    cuda.syncthreads()
    if i < x.size:
        total = 0
        for k in range(5):
            total += s[t + k]
        out[i] = total


@cases.exact(
    ((3, 2), (TILE, TILE)),
    lambda r: (r.floats((21, 37)), blank((37, 21), np.float32)),
    lambda a, out: {"out": a.T},
)
@cuda.jit
def transpose_through_padded_tile(a, out):
    tile = cuda.shared.array((TILE, PADDED), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    if top + ty < a.shape[0] and left + tx < a.shape[1]:
        tile[ty, tx] = a[top + ty, left + tx]
    cuda.syncthreads()
    if left + ty < out.shape[0] and top + tx < out.shape[1]:
        out[left + ty, top + tx] = tile[tx, ty]


@cases.exact(
    (2, (4, 3, 2)), lambda r: (r.ints((2, 2, 3, 4)),), lambda a: {"a": a[:, ::-1, ::-1, ::-1]}
)
@cuda.jit
def three_dimensional_tile(a):
    tile = cuda.shared.array((2, 3, 4), int32)
    x, y, z = cuda.threadIdx.x, cuda.threadIdx.y, cuda.threadIdx.z
    mine = a[cuda.blockIdx.x]
    tile[z, y, x] = mine[z, y, x]
    cuda.syncthreads()
    mine[z, y, x] = tile[1 - z, 2 - y, 3 - x]


@cases.exact(
    (1, 33),
    lambda r: (r.ints(33), blank(33, np.complex128)),
    lambda x, out: {"out": np.where(x > 0, x + 1j * np.roll(x, 1), 0)[::-1]},
)
@cuda.jit
def shared_arrays_of_mixed_sizes(x, out):
    flags = cuda.shared.array(33, np.bool_)
    values = cuda.shared.array(33, np.complex128)
    small = cuda.shared.array(33, np.int8)
    t = cuda.threadIdx.x
    flags[t], values[t], small[t] = x[t] > 0, x[t], x[t]
    cuda.syncthreads()
    k = 32 - t
    out[t] = values[k] + 1j * small[k - 1] if flags[k] else 0j


@cases.exact(
    (3, 50, 0, 400),
    lambda r: (r.floats(150, dtype=np.float64), blank(3)),
    lambda x, sizes: {"x": blocks(x, 50)[:, ::-1].ravel(), "sizes": [50, 50, 50]},
)
@cuda.jit
def dynamic_shared(x, sizes):
    s = cuda.shared.array(0, float64)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    s[t] = x[i]
    cuda.syncthreads()
    x[i] = s[cuda.blockDim.x - 1 - t]
    if t == 0:
        sizes[cuda.blockIdx.x] = s.size


@cases.exact(
    (2, 33, 0, 264),
    lambda r: (r.ints((2, 33)), r.ints((2, 33))),
    lambda a, b: {"a": a[:, ::-1] - np.roll(b, -1, axis=1)},
)
@cuda.jit
def dynamic_shared_in_two_slices(a, b):
    memory = cuda.shared.array(0, int32)
    row, t, n = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    first, second = memory[:n], memory[n : 2 * n]
    first[t] = a[row, t]
    second[t] = b[row, t]
    cuda.syncthreads()
    a[row, t] = first[n - 1 - t] - second[(t + 1) % n]


# Every dynamic array starts at the same address, so the int32 part begins after the float64s.
@cases.exact(
    (1, 20, 0, 240),
    lambda r: (r.floats(20, dtype=np.float64), r.rng.permutation(20).astype(np.int32)),
    lambda x, order: {"x": x[order[::-1]] + order},
)
@cuda.jit
def dynamic_shared_of_two_types(x, order):
    values = cuda.shared.array(0, float64)[:20]
    indices = cuda.shared.array(0, int32)[40:]
    fixed = cuda.shared.array(20, int32)
    t = cuda.threadIdx.x
    values[t], indices[t], fixed[19 - t] = x[t], order[t], order[t]
    cuda.syncthreads()
    x[t] = values[indices[19 - t]] + fixed[19 - t]


def diffused(x, steps):
    for _ in range(steps):
        x = np.roll(x, 1) + np.roll(x, -1) - x
    return {"x": x}


@cases.exact((1, 100), lambda r: (r.ints(100), 7), diffused)
@cuda.jit
def swap_two_buffers(x, steps):
    old = cuda.shared.array(100, int32)
    new = cuda.shared.array(100, int32)
    t = cuda.threadIdx.x
    old[t] = x[t]
    for _ in range(steps):
        cuda.syncthreads()
        new[t] = old[t - 1] + old[(t + 1) % 100] - old[t]
        old, new = new, old
    x[t] = old[t]


@cases.exact(
    (2, (32, 4)),
    lambda r: (r.ints((8, 32)), blank(8, np.int64)),
    lambda a, sums: {"sums": a.sum(axis=1)},
)
@cuda.jit
def reduce_rows_of_a_tile(a, sums):
    tile = cuda.shared.array((4, 32), int64)
    x, y = cuda.threadIdx.x, cuda.blockIdx.x * 4 + cuda.threadIdx.y
    row = tile[cuda.threadIdx.y]
    row[x] = a[y, x]
    for half in (16, 8, 4, 2, 1):
        cuda.syncthreads()
        if x < half:
            row[x] += row[x + half]
    if x == 0:
        sums[y] = row[0]


def tallies(a, out):
    rows = np.stack([np.count_nonzero(a, axis=1), a.all(axis=1), a.any(axis=1)], axis=1)
    return {"out": np.repeat(rows[:, None], 35, axis=1)}


def mixed_empty_and_full_rows(r):
    rows = [r.ints(35, -1, 2) * 4, np.zeros(35), r.ints(35, 1, 9), np.arange(35) == 34]
    return np.array(rows, np.int32), blank((4, 35, 3))


@cases.exact((4, (5, 7)), mixed_empty_and_full_rows, tallies)
@cuda.jit
def barriers_that_count(a, out):
    b, t = cuda.blockIdx.x, cuda.threadIdx.y * 5 + cuda.threadIdx.x
    out[b, t, 0] = cuda.syncthreads_count(a[b, t])
    out[b, t, 1] = cuda.syncthreads_and(a[b, t])
    out[b, t, 2] = cuda.syncthreads_or(a[b, t])


@cases.exact((2, 33), lambda r: (r.ints((2, 33)),), lambda a: {"a": np.sort(a)})
@cuda.jit
def sort_until_nothing_moves(a):
    s = cuda.shared.array(33, int32)
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    s[t] = a[b, t]
    while True:
        moved = 0
        for parity in range(2):
            cuda.syncthreads()
            if t % 2 == parity and t < 32 and s[t] > s[t + 1]:
                s[t], s[t + 1] = s[t + 1], s[t]
                moved = 1
        if not cuda.syncthreads_or(moved):
            break
    a[b, t] = s[t]
