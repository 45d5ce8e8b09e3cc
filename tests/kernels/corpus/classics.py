"""The algorithms that every CUDA course teaches: reduce, scan, multiply, sort, simulate, search."""

import math

import numpy as np
from numba import cuda, float32, int32, uint32

from .case import BLANK, Cases, blank, blocks, zeros

cases = Cases()
TILE = 8


@cases.close(
    (3, 128),
    lambda r: (r.floats(300), blank(3, np.float32)),
    lambda x, sums: {"sums": blocks(x, 128).sum(axis=1, dtype=float)},
)
@cuda.jit
def tree_reduction(x, sums):
    s = cuda.shared.array(128, float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    s[t] = x[i] if i < x.size else 0
    cuda.syncthreads()
    half = cuda.blockDim.x // 2
    while half > 0:
        if t < half:
            s[t] += s[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = s[0]


@cases.exact(
    (1, 1024),
    lambda r: (r.floats(3000), blank(1)),
    lambda x, where: {"where": [x.argmax()]},
)
@cuda.jit
def argmax_in_largest_block(x, where):
    best = cuda.shared.array(1024, int32)
    t = cuda.threadIdx.x
    best[t] = t
    for i in range(t, x.size, 1024):
        if x[i] > x[best[t]]:
            best[t] = i
    for level in range(9, -1, -1):
        cuda.syncthreads()
        if t < 1 << level and x[best[t + (1 << level)]] > x[best[t]]:
            best[t] = best[t + (1 << level)]
    if t == 0:
        where[0] = best[0]


@cases.exact((2, 100), lambda r: (r.ints((2, 100)),), lambda a: {"a": a.cumsum(axis=1)})
@cuda.jit
def hillis_steele_scan(a):
    s = cuda.shared.array((2, 100), int32)
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    side, step = 0, 1
    s[side, t] = a[b, t]
    while step < 100:
        cuda.syncthreads()
        s[1 - side, t] = s[side, t] + (s[side, t - step] if t >= step else 0)
        side, step = 1 - side, step * 2
    a[b, t] = s[side, t]


@cases.exact((2, 64, 0, 512), lambda r: (r.ints((2, 128)),), lambda a: {"a": a.cumsum(axis=1) - a})
@cuda.jit
def blelloch_scan(a):
    s = cuda.shared.array(0, int32)
    row, t, n = a[cuda.blockIdx.x], cuda.threadIdx.x, a.shape[1]
    s[2 * t], s[2 * t + 1] = row[2 * t], row[2 * t + 1]
    gap = 1
    while gap < n:
        cuda.syncthreads()
        right = 2 * gap * (t + 1) - 1
        if right < n:
            s[right] += s[right - gap]
        gap *= 2
    if t == 0:
        s[n - 1] = 0
    while gap > 1:
        gap //= 2
        cuda.syncthreads()
        right = 2 * gap * (t + 1) - 1
        if right < n:
            s[right - gap], s[right] = s[right], s[right] + s[right - gap]
    cuda.syncthreads()
    row[2 * t], row[2 * t + 1] = s[2 * t], s[2 * t + 1]


@cases.exact(
    (1, 100),
    lambda r: (r.ints(100), blank(100)),
    lambda x, out: {"out": np.pad(x[x > 0], (0, (x <= 0).sum()), constant_values=BLANK)},
)
@cuda.jit
def compaction_by_scan(x, out):
    rank = cuda.shared.array(100, int32)
    t = cuda.threadIdx.x
    rank[t] = x[t] > 0
    step = 1
    while step < cuda.blockDim.x:
        cuda.syncthreads()
        earlier = rank[t - step] if t >= step else 0
        cuda.syncthreads()
        rank[t] += earlier
        step *= 2
    if x[t] > 0:
        out[rank[t] - 1] = x[t]


@cases.exact(
    ((2, 2), (16, 16)),
    lambda r: (r.ints((20, 30), 0, 5), r.ints((20, 30), 0, 7), zeros((5, 7))),
    lambda a, b, counts: {"counts": np.bincount((a * 7 + b).ravel(), minlength=35).reshape(5, 7)},
)
@cuda.jit
def joint_histogram(a, b, counts):
    x, y = cuda.grid(2)
    if y < a.shape[0] and x < a.shape[1]:
        cuda.atomic.add(counts, (a[y, x], b[y, x]), 1)


def matrices(r):
    return r.floats((13, 21)), r.floats((21, 18)), blank((13, 18), np.float32)


def product(a, b, c):
    return {"c": a.astype(float) @ b}


@cases.close(((1, 2), (16, 16)), matrices, product)
@cuda.jit
def naive_matmul(a, b, c):
    row, column = cuda.grid(2)
    if row < c.shape[0] and column < c.shape[1]:
        c[row, column] = 0
        for k in range(a.shape[1]):
            c[row, column] += a[row, k] * b[k, column]


@cases.close(((3, 2), (TILE, TILE)), matrices, product)
@cuda.jit
def tiled_matmul(a, b, c):
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    rows, inner, columns = a.shape[0], a.shape[1], b.shape[1]
    total = float32(0)
    for start in range(0, inner, TILE):
        tile_a[ty, tx] = a[row, start + tx] if row < rows and start + tx < inner else 0
        tile_b[ty, tx] = b[start + ty, column] if column < columns and start + ty < inner else 0
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[ty, k] * tile_b[k, tx]
        cuda.syncthreads()
    if row < rows and column < columns:
        c[row, column] = total


@cases.exact((2, 64), lambda r: (r.floats((2, 64)),), lambda a: {"a": np.sort(a)})
@cuda.jit
def bitonic_sort(a):
    s = cuda.shared.array(64, float32)
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    s[t] = a[b, t]
    cuda.syncthreads()
    run = 2
    while run <= 64:
        gap = run // 2
        while gap > 0:
            partner = t ^ gap
            if partner > t and (s[t] > s[partner]) == (t & run == 0):
                s[t], s[partner] = s[partner], s[t]
            cuda.syncthreads()
            gap //= 2
        run *= 2
    a[b, t] = s[t]


def stepped(bodies, velocity, moved, dt):
    place = bodies[:, :2].astype(float)
    apart = place[None] - place[:, None]
    pull = bodies[:, 2] / ((apart**2).sum(axis=2) + 0.01) ** 1.5
    velocity = velocity + dt * (apart * pull[:, :, None]).sum(axis=1)
    return {"velocity": velocity, "moved": place + dt * velocity}


@cases.close(
    (2, 32),
    lambda r: (r.floats((50, 3), 0, 1), r.floats((50, 2)), blank((50, 2), np.float32), 0.01),
    stepped,
)
@cuda.jit
def n_body_step(bodies, velocity, moved, dt):
    tile = cuda.shared.array((32, 3), float32)
    t, i, n = cuda.threadIdx.x, cuda.grid(1), len(bodies)
    x, y, _ = bodies[min(i, n - 1)]
    ax = ay = 0.0
    for start in range(0, n, 32):
        if start + t < n:
            for k in range(3):
                tile[t, k] = bodies[start + t, k]
        cuda.syncthreads()
        for j in range(min(32, n - start)):
            dx, dy = tile[j, 0] - x, tile[j, 1] - y
            pull = tile[j, 2] / math.sqrt(dx * dx + dy * dy + 0.01) ** 3
            ax += pull * dx
            ay += pull * dy
        cuda.syncthreads()
    if i < n:
        velocity[i, 0] += dt * ax
        velocity[i, 1] += dt * ay
        moved[i, 0] = x + dt * velocity[i, 0]
        moved[i, 1] = y + dt * velocity[i, 1]


@cuda.jit(device=True)
def scramble(header, nonce):
    h = uint32(nonce)
    for word in header:
        h = uint32((h ^ word) * uint32(0x2C9277B5))
        h = uint32(h ^ h >> uint32(15))
    return h


def smallest_nonce(header, target, count, best):
    h = np.arange(count, dtype=np.uint32)
    for word in header:
        h = (h ^ word) * np.uint32(0x2C9277B5)
        h ^= h >> 15
    return {"best": np.flatnonzero(h < target)[:1]}


@cases.exact(
    (3, 100),
    lambda r: (r.bits(4, np.uint32), np.uint32(2**25), 2000, np.uint32([2**32 - 1])),
    smallest_nonce,
)
@cuda.jit
def hash_against_target(header, target, count, best):
    for nonce in range(cuda.grid(1), count, cuda.gridsize(1)):
        if scramble(header, nonce) < target:
            cuda.atomic.min(best, 0, nonce)
