"""Kernels whose threads meet through atomic operations and memory fences."""

import numpy as np
from numba import cuda, int32, int64

from .case import Cases, assert_agree, blank, zeros

cases = Cases()
INTEGERS = (np.int32, np.uint32, np.int64, np.uint64)
CELLS = 16


@cuda.jit(device=True)
def arithmetic(cells, k, value):
    return (
        cuda.atomic.add(cells, (0, k), value),
        cuda.atomic.sub(cells, (1, k), value),
        cuda.atomic.max(cells, (2, k), value),
        cuda.atomic.min(cells, (3, k), value),
        cuda.atomic.nanmax(cells[4], k, value),
        cuda.atomic.nanmin(cells[5], k, value),
    )


@cuda.jit(device=True)
def bitwise(cells, k, value):
    return (
        cuda.atomic.and_(cells, (0, k), value),
        cuda.atomic.or_(cells, (1, k), value),
        cuda.atomic.xor(cells[2], k, value),
    )


@cuda.jit(device=True)
def wrapping(cells, k, limit):
    return cuda.atomic.inc(cells, (0, k), limit), cuda.atomic.dec(cells[1], k, limit)


def count_up(old, limit):
    return 0 if old >= limit else old + 1


def count_down(old, limit):
    return limit if old == 0 or old > limit else old - 1


def declare_family(apply, models, dtype):
    """Apply operations whose order is immaterial to global, shared and uncontended cells."""
    rows = len(models)

    def make(r):
        def draw(shape):
            if apply is wrapping:
                return r.ints(shape, 0, 9, dtype)
            # Whole floats add exactly, in any order.
            return r.bits(shape, dtype) if dtype in INTEGERS else r.ints(shape, dtype=dtype)

        x = np.full(66, 5, dtype) if apply is wrapping else draw(66)
        own = draw((rows, 66))
        return x, draw((rows, CELLS)), draw((2, rows, CELLS)), own, blank(own.shape, dtype)

    def applied(cells, values):
        cells = cells.copy()
        for row, model in zip(cells, models, strict=True):
            for i, value in enumerate(values):
                row[i % len(row)] = model(row[i % len(row)], value)
        return cells

    def expect(x, common, per_block, own, old):
        return {
            "common": applied(common, x),
            "per_block": [applied(per_block[0], x[:33]), applied(per_block[1], x[33:])],
            "own": applied(own, x),
            "old": own,
        }

    @cases.exact((2, 33), make, expect, f"{apply.py_func.__name__}_{dtype.__name__}")
    @cuda.jit
    def atomic(x, common, per_block, own, old):
        cells = cuda.shared.array((rows, CELLS), dtype)
        b, t, i = cuda.blockIdx.x, cuda.threadIdx.x, cuda.grid(1)
        if t < CELLS:
            for row in range(rows):
                cells[row, t] = per_block[b, row, t]
        cuda.syncthreads()
        apply(common, i % CELLS, x[i])
        apply(cells, t % CELLS, x[i])
        for row, value in enumerate(apply(own, i, x[i])):
            old[row, i] = value
        cuda.syncthreads()
        if t < CELLS:
            for row in range(rows):
                per_block[b, row, t] = cells[row, t]


def declare_swaps(dtype):
    def check(before, after):
        for space in range(2):
            # Each value that went into the cell came out once, or is still there.
            seen = np.append(after.old[space, 0], after.cells[space, 0])
            assert_agree(np.sort(seen), np.sort(np.append(before.x, dtype(0))))
            (winner,) = np.flatnonzero(after.old[space, 1] == 0)
            assert after.cells[space, 1] == before.x[winner]
            assert (np.delete(after.old[space, 1], winner) == before.x[winner]).all()

    @cases.unordered(
        (1, 100),
        lambda r: (r.bits(100, dtype) | 1, zeros((2, 2), dtype), blank((2, 2, 100), dtype)),
        check,
        dtype,
    )
    @cuda.jit
    def exchange_and_claim(x, cells, old):
        s = cuda.shared.array(2, dtype)
        t = cuda.threadIdx.x
        if t < 2:
            s[t] = 0
        cuda.syncthreads()
        old[0, 0, t] = cuda.atomic.exch(cells, (0, 0), x[t])
        old[0, 1, t] = cuda.atomic.cas(cells, (0, 1), 0, x[t])
        old[1, 0, t] = cuda.atomic.exch(s, 0, x[t])
        old[1, 1, t] = cuda.atomic.cas(s, 1, 0, x[t])
        cuda.syncthreads()
        if t < 2:
            cells[1, t] = s[t]


for each in (*INTEGERS, np.float32, np.float64):
    declare_family(arithmetic, (np.add, np.subtract, max, min, max, min), each)
for each in INTEGERS:
    declare_family(bitwise, (np.bitwise_and, np.bitwise_or, np.bitwise_xor), each)
    declare_swaps(each)
for each in (np.uint32, np.uint64):
    declare_family(wrapping, (count_up, count_down), each)


@cases.exact(
    (2, 33),
    lambda r: (np.where(r.ints(66) > 0, r.floats(66), np.nan), np.full(2, np.nan, np.float32)),
    lambda x, ends: {"ends": [np.nanmin(x), np.nanmax(x)]},
)
@cuda.jit
def extremes_that_skip_nan(x, ends):
    i = cuda.grid(1)
    cuda.atomic.nanmin(ends, 0, x[i])
    cuda.atomic.nanmax(ends, -1, x[i])


@cases.close(
    (3, 100),
    lambda r: (r.floats(250, 0, 1), r.floats(250, 0, 1), zeros(1, np.float32)),
    lambda x, y, total: {"total": [x.astype(float) @ y]},
)
@cuda.jit
def dot_product_by_atomic_add(x, y, total):
    i = cuda.grid(1)
    if i < x.size:
        cuda.atomic.add(total, 0, x[i] * y[i])


@cases.exact(
    (3, 64),
    lambda r: (r.bits(1000, np.uint8), zeros(100, np.uint32)),
    lambda x, counts: {"counts": np.bincount(x % 100, minlength=100)},
)
@cuda.jit
def shared_histogram(x, counts):
    bins = cuda.shared.array(100, int32)
    for k in range(cuda.threadIdx.x, 100, cuda.blockDim.x):
        bins[k] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        cuda.atomic.add(bins, x[i] % 100, 1)
    cuda.syncthreads()
    for k in range(cuda.threadIdx.x, 100, cuda.blockDim.x):
        cuda.atomic.add(counts, k, bins[k])


def check_compaction(before, after):
    kept = before.x[before.x > 0]
    assert after.count[0] == len(kept)
    assert_agree(np.sort(after.out[: len(kept)]), np.sort(kept))
    assert_agree(after.out[len(kept) :], before.out[len(kept) :])


@cases.unordered((3, 100), lambda r: (r.ints(280), blank(280), zeros(1)), check_compaction)
@cuda.jit
def compaction_by_tickets(x, out, count):
    i = cuda.grid(1)
    if i < x.size and x[i] > 0:
        out[cuda.atomic.add(count, 0, 1)] = x[i]


@cases.exact(
    (2, 33), lambda r: (r.ints(300), zeros(1)), lambda x, taken: {"x": x * x, "taken": [366]}
)
@cuda.jit
def work_queue(x, taken):
    while True:
        job = cuda.atomic.add(taken, 0, 1)
        if job >= x.size:
            return
        x[job] *= x[job]


@cases.exact(
    (2, 33),
    lambda r: (r.ints(66, 2, 99), np.ones(1, np.int64)),
    lambda x, product: {"product": [np.prod(x.astype(object)) % 1_000_003]},
)
@cuda.jit
def compare_and_swap_loop(x, product):
    factor = x[cuda.grid(1)]
    # A plain read would race with the other threads' swaps.
    seen = cuda.atomic.add(product, 0, 0)
    while True:
        found = cuda.atomic.compare_and_swap(product, seen, seen * factor % 1_000_003)
        if found == seen:
            break
        seen = found


@cases.exact(
    (2, 40),
    lambda r: (r.ints(80), zeros(1), zeros(2)),
    lambda x, lock, totals: {"totals": [x.sum(), 80]},
)
@cuda.jit
def spin_lock(x, lock, totals):
    while cuda.atomic.cas(lock, 0, 0, 1) != 0:
        pass
    cuda.threadfence()
    totals[0] += x[cuda.grid(1)]
    totals[1] += 1
    cuda.threadfence()
    cuda.atomic.exch(lock, 0, 0)


@cases.exact(
    (2, 33), lambda r: (r.ints((2, 33)), blank(2)), lambda a, sums: {"sums": a.sum(axis=1)}
)
@cuda.jit
def spin_lock_in_shared_memory(a, sums):
    lock = cuda.shared.array(1, int32)
    total = cuda.shared.array(1, int32)
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    if t == 0:
        lock[0] = total[0] = 0
    cuda.syncthreads()
    done = False
    while not done:
        if cuda.atomic.compare_and_swap(lock, 0, 1) == 0:
            cuda.threadfence_block()
            total[0] += a[b, t]
            cuda.threadfence_block()
            cuda.atomic.exch(lock, 0, 0)
            done = True
    cuda.syncthreads()
    if t == 0:
        sums[b] = total[0]


def declare_last_block(fence, scope):
    @cases.exact(
        (5, 33),
        lambda r: (r.ints((5, 33)), blank(5), zeros(1, np.uint32), zeros(1, np.int64)),
        lambda a, partial, done, total: {"partial": a.sum(axis=1), "total": [a.sum()]},
        scope,
    )
    @cuda.jit
    def last_block_sums(a, partial, done, total):
        subtotal = cuda.shared.array(1, int64)
        last = cuda.shared.array(1, np.bool_)
        b, t, count = cuda.blockIdx.x, cuda.threadIdx.x, cuda.gridDim.x
        if t == 0:
            subtotal[0] = 0
        cuda.syncthreads()
        cuda.atomic.add(subtotal, 0, a[b, t])
        cuda.syncthreads()
        if t == 0:
            partial[b] = subtotal[0]
            fence()
            last[0] = cuda.atomic.inc(done, 0, count - 1) == count - 1
            fence()
        cuda.syncthreads()
        if last[0] and t < count:
            cuda.atomic.add(total, 0, partial[t])


@cuda.jit(device=True)
def device_fence():
    cuda.threadfence()


@cuda.jit(device=True)
def system_fence():
    cuda.threadfence_system()


declare_last_block(device_fence, "device_fence")
declare_last_block(system_fence, "system_fence")
