"""Kernels that shuffle, vote, match and synchronise within warps, whole and partial."""

import numpy as np
from numba import cuda, int32

from .atomics import check_compaction
from .case import BLANK, Cases, blank, blocks, zeros

cases = Cases()
FULL = 0xFFFFFFFF
LANE = np.arange(32)


def mask_of(flags):
    return (flags * (1 << LANE)).sum(axis=-1)


@cases.exact((1, 32), lambda r: (blank(1),), lambda out: {"out": [496]})
@cuda.jit
def warp_sum(out):
    value = cuda.laneid
    offset = 16
    while offset > 0:
        value += cuda.shfl_down_sync(FULL, value, offset)
        offset //= 2
    if cuda.laneid == 0:
        out[0] = value


def shuffled(x, out):
    # A lane whose source is outside the warp keeps its own value.
    up, down = np.where(LANE < 3, LANE, LANE - 3), np.where(LANE > 26, LANE, LANE + 5)
    sources = [np.full(32, 7), LANE * 5 % 32, up, down, LANE ^ 9]
    return {"out": [blocks(x, 32)[:, source].ravel() for source in sources]}


def declare_shuffles(dtype):
    def make(r):
        x = r.bits(128, dtype) if np.dtype(dtype).kind == "i" else r.floats(128, dtype=dtype)
        return x, blank((5, 128), dtype)

    @cases.exact((2, 64), make, shuffled, dtype)
    @cuda.jit
    def four_shuffles(x, out):
        i = cuda.grid(1)
        out[0, i] = cuda.shfl_sync(FULL, x[i], 7)
        out[1, i] = cuda.shfl_sync(FULL, x[i], cuda.laneid * 5 % 32)
        out[2, i] = cuda.shfl_up_sync(FULL, x[i], 3)
        out[3, i] = cuda.shfl_down_sync(FULL, x[i], 5)
        out[4, i] = cuda.shfl_xor_sync(FULL, x[i], 9)


for each in (np.int32, np.int64, np.float32, np.float64):
    declare_shuffles(each)


@cuda.jit(device=True)
def sum_across_warp(value):
    for step in (16, 8, 4, 2, 1):
        value += cuda.shfl_xor_sync(FULL, value, step)
    return value


@cases.exact(
    (2, 1024),
    lambda r: (r.ints(1500), blank(2)),
    lambda x, sums: {"sums": blocks(x, 1024).sum(axis=1)},
)
@cuda.jit
def block_sum_by_warps(x, sums):
    partial = cuda.shared.array(32, int32)
    i, warp = cuda.grid(1), cuda.threadIdx.x // cuda.warpsize
    value = sum_across_warp(x[i] if i < x.size else 0)
    if cuda.laneid == 0:
        partial[warp] = value
    cuda.syncthreads()
    if warp == 0:
        value = sum_across_warp(partial[cuda.laneid])
        if cuda.laneid == 0:
            sums[cuda.blockIdx.x] = value


@cases.exact(
    (1, (8, 8)),
    lambda r: (r.ints((8, 8)),),
    lambda a: {"a": np.repeat(a.reshape(2, 32).sum(axis=1), 32).reshape(8, 8)},
)
@cuda.jit
def warps_span_rows(a):
    x, y = cuda.grid(2)
    a[y, x] = sum_across_warp(a[y, x])


def declare_scan(block):
    size = block[0] * block[1]

    @cases.exact(
        (1, block),
        lambda r: (r.ints(size),),
        lambda x: {"x": blocks(x, 32).cumsum(axis=1).ravel()[:size]},
        f"{block[0]}x{block[1]}",
    )
    @cuda.jit
    def scan_in_partial_warp(x):
        t = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
        mask = (1 << min(32, size - t // 32 * 32)) - 1
        value = x[t]
        for step in (1, 2, 4, 8, 16):
            below = cuda.shfl_up_sync(mask, value, step)
            if cuda.laneid >= step:
                value += below
        x[t] = value


for each in ((33, 1), (100, 1), (5, 7)):
    declare_scan(each)


@cases.exact(
    (1, 64),
    lambda r: (r.floats(64),),
    lambda x: {"x": blocks(x, 32)[:, np.where(LANE % 2, 31, LANE ^ 2)].ravel()},
)
@cuda.jit
def shuffles_in_both_arms(x):
    i = cuda.grid(1)
    if i % 2 == 0:
        x[i] = cuda.shfl_xor_sync(0x55555555, x[i], 2)
    else:
        x[i] = cuda.shfl_sync(0xAAAAAAAA, x[i], 31)


@cases.exact(
    (2, 64),
    lambda r: (r.ints(107, dtype=np.int64),),
    lambda x: {"x": x[np.minimum(np.arange(107) | 31, 106)]},
)
@cuda.jit
def tail_mask_from_ballot(x):
    i = cuda.grid(1)
    mask = cuda.ballot_sync(FULL, i < x.size)
    if i >= x.size:
        return
    x[i] = cuda.shfl_sync(mask, x[i], cuda.popc(mask) - 1)


def voted(a, out):
    flags = a != 0
    every, some = flags.all(axis=1), flags.any(axis=1)
    ballot, low = mask_of(flags).astype(np.int32), mask_of(flags) & 0xFF
    result = np.repeat(np.stack([ballot, every, some, every | ~some, low], 1)[:, None], 32, 1)
    result[:, 8:, 4] = BLANK
    return {"out": result}


def mixed_empty_and_full_warps(r):
    rows = [r.ints(32, 0, 2) * 6, np.zeros(32), r.ints(32, 1, 9), LANE == 31]
    return np.array(rows, np.int32), blank((4, 32, 5), np.int64)


@cases.exact((1, (32, 4)), mixed_empty_and_full_warps, voted)
@cuda.jit
def votes(a, out):
    lane, warp = cuda.grid(2)
    value, row = a[warp, lane], out[warp, lane]
    row[0] = cuda.ballot_sync(FULL, value)
    row[1] = cuda.all_sync(FULL, value != 0)
    row[2] = cuda.any_sync(FULL, value)
    row[3] = cuda.eq_sync(FULL, value != 0)
    if lane < 8:
        row[4] = cuda.ballot_sync(0xFF, value != 0)


def declare_matches(dtype, unit):
    def make(r):
        a = (np.array([r.ints(32, 0, 5), np.full(32, 3)]) * unit).astype(dtype)
        return a, blank((2, 32), np.uint32), blank((2, 32), np.uint32), blank((2, 32))

    def expect(a, peers, everyone, same):
        return {
            "peers": mask_of(a[:, :, None] == a[:, None, :]),
            "everyone": [[0] * 32, [FULL] * 32],
            "same": [[0] * 32, [1] * 32],
        }

    @cases.exact((2, 32), make, expect, dtype)
    @cuda.jit
    def matches(a, peers, everyone, same):
        b, t = cuda.blockIdx.x, cuda.threadIdx.x
        peers[b, t] = cuda.match_any_sync(FULL, a[b, t])
        everyone[b, t], same[b, t] = cuda.match_all_sync(FULL, a[b, t])


declare_matches(np.int32, 1)
declare_matches(np.int64, 2**40)
declare_matches(np.float32, 0.25)
declare_matches(np.float64, 0.25)


@cases.exact(
    (2, 64),
    lambda r: (r.ints(128, 0, 9), zeros(9)),
    lambda x, counts: {"counts": np.bincount(x, minlength=9)},
)
@cuda.jit
def histogram_by_matching(x, counts):
    key = x[cuda.grid(1)]
    peers = cuda.match_any_sync(FULL, key)
    if peers & cuda.lanemask_lt() == 0:
        cuda.atomic.add(counts, key, cuda.popc(peers))


@cases.unordered((3, 64), lambda r: (r.ints(170), blank(170), zeros(1)), check_compaction)
@cuda.jit
def compaction_with_one_atomic_per_warp(x, out, count):
    i = cuda.grid(1)
    keep = i < x.size and x[i] > 0
    mask = cuda.ballot_sync(FULL, keep)
    if keep:
        leader = cuda.ffs(mask) - 1
        start = 0
        if cuda.laneid == leader:
            start = cuda.atomic.add(count, 0, cuda.popc(mask))
        start = cuda.shfl_sync(mask, start, leader)
        out[start + cuda.popc(mask & cuda.lanemask_lt())] = x[i]


@cases.exact(
    (2, 32),
    lambda r: (r.ints((2, 32), 0, 7), blank((2, 32))),
    lambda trips, out: {"out": np.minimum(trips[:, :, None], trips[:, None, :]).sum(axis=2)},
)
@cuda.jit
def lanes_leave_a_loop_in_turn(trips, out):
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    left, company = trips[b, t], 0
    mask = cuda.ballot_sync(FULL, left > 0)
    while left > 0:
        company += cuda.popc(mask)
        left -= 1
        mask = cuda.ballot_sync(mask, left > 0)
    out[b, t] = company


@cases.exact(
    (2, 64), lambda r: (r.ints(128), blank(2)), lambda x, sums: {"sums": blocks(x, 64).sum(axis=1)}
)
@cuda.jit
def last_warp_reduces_with_syncwarp(x, sums):
    s = cuda.shared.array(64, int32)
    t = cuda.threadIdx.x
    s[t] = x[cuda.grid(1)]
    cuda.syncthreads()
    if t < 32:
        for half in (32, 16, 8, 4, 2, 1):
            if t < half:
                s[t] += s[t + half]
            cuda.syncwarp()
        if t == 0:
            sums[cuda.blockIdx.x] = s[0]


@cases.exact((1, 32), lambda r: (r.ints(32),), lambda x: {"x": np.append(x[9::-1], x[:9:-1])})
@cuda.jit
def syncwarp_with_partial_masks(x):
    s = cuda.shared.array(32, int32)
    t = cuda.threadIdx.x
    s[t] = x[t]
    if t < 10:
        cuda.syncwarp(0x000003FF)
        x[t] = s[9 - t]
    else:
        cuda.syncwarp(0xFFFFFC00)
        x[t] = s[41 - t]


# Unlike syncthreads, two syncwarp calls with one mask meet each other (since Volta).
@cases.exact(
    (1, 64),
    lambda r: (r.ints(64),),
    lambda x: {"x": np.column_stack([-x[1::2] + 1, 3 * x[::2] - 1]).ravel()},
)
@cuda.jit
def syncwarp_meets_across_arms(x):
    s = cuda.shared.array(64, int32)
    t = cuda.threadIdx.x
    if t % 2 == 0:
        s[t] = 3 * x[t]
        cuda.syncwarp(FULL)
        x[t] = s[t + 1] + 1
    else:
        s[t] = -x[t]
        cuda.syncwarp(FULL)
        x[t] = s[t - 1] - 1
