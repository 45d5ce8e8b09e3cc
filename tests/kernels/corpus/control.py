"""Kernels that put barriers in loops, branches and device functions, and return early."""

import numpy as np
from numba import cuda, int32, int64

from .case import BLANK, Cases, blank, blocks, zeros

cases = Cases()


@cuda.jit(device=True)
def from_neighbour(s, value):
    t = cuda.threadIdx.x
    s[t] = value
    cuda.syncthreads()
    value = s[(t + 1) % cuda.blockDim.x]
    cuda.syncthreads()
    return value


@cases.exact(
    (3, 64),
    lambda r: (r.ints(150),),
    lambda x: {"x": np.concatenate([x[:64][::-1], x[64:128][::-1], x[128:][::-1]])},
)
@cuda.jit
def tail_returns_before_barrier(x):
    s = cuda.shared.array(64, int32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    if i >= x.size:
        return
    s[t] = x[i]
    cuda.syncthreads()
    x[i] = s[min(64, x.size - cuda.blockIdx.x * 64) - 1 - t]


@cases.exact(
    (2, 128),
    lambda r: (r.ints(256), blank(2)),
    lambda x, sums: {"sums": blocks(x, 128).sum(axis=1)},
)
@cuda.jit
def half_return_each_round(x, sums):
    s = cuda.shared.array(128, int32)
    t = cuda.threadIdx.x
    s[t] = x[cuda.grid(1)]
    half = 64
    while half:
        cuda.syncthreads()
        if t >= half:
            return
        s[t] += s[t + half]
        half >>= 1
    sums[cuda.blockIdx.x] = s[0]


@cases.exact(
    (1, 100),
    lambda r: (r.ints(100), blank(100)),
    lambda x, out: {"out": np.where(x > 0, (x > 50).sum(), BLANK)},
)
@cuda.jit
def count_leaves_out_returned_threads(x, out):
    t = cuda.threadIdx.x
    if x[t] <= 0:
        return
    out[t] = cuda.syncthreads_count(1 if x[t] > 50 else 0)


@cases.exact(
    (3, 33),
    lambda r: (r.ints((3, 33)),),
    lambda a: {"a": [np.roll(a[0], -1), a[1], a[2, ::-1]]},
)
@cuda.jit
def blocks_take_different_barriers(a):
    s = cuda.shared.array(33, int32)
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    if b == 1:
        return
    if b == 0:
        a[b, t] = from_neighbour(s, a[b, t])
    else:
        s[t] = a[b, t]
        cuda.syncthreads()
        a[b, t] = s[32 - t]


@cases.exact(
    (4, 33),
    lambda r: (r.ints((4, 33)), np.int32([0, 1, 5, -2])),
    lambda a, turns: {"a": [np.roll(a[b], -max(turns[b], 0)) for b in range(4)]},
)
@cuda.jit
def barrier_loops_of_any_length(a, turns):
    s = cuda.shared.array(33, int32)
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    for _ in range(turns[b]):
        a[b, t] = from_neighbour(s, a[b, t])


def obeyed(x, orders):
    for k, order in enumerate(orders):
        if order < 0:
            break
        if order:
            x = np.roll(x, -1) + (k if order > 1 else 0)
    return {"x": x}


@cases.exact((1, 100), lambda r: (r.ints(100), np.int8([2, 0, 1, 2, 0, 2, -1, 2])), obeyed)
@cuda.jit
def break_and_continue_around_barriers(x, orders):
    s = cuda.shared.array(100, int64)
    t = cuda.threadIdx.x
    value = x[t]
    for k, order in enumerate(orders):
        if order == 0:
            continue
        s[t] = value
        cuda.syncthreads()
        if order < 0:
            break
        value = s[(t + 1) % 100]
        cuda.syncthreads()
        if order == 1:
            continue
        value += k
    x[t] = value


def collatz_length(n):
    return 0 if n == 1 else 1 + collatz_length(3 * n + 1 if n % 2 else n // 2)


@cases.exact(
    (1, 33),
    lambda r: (r.ints(33, 1, 60),),
    lambda x: {"x": [collatz_length(n) for n in np.roll(x, -1).tolist()]},
)
@cuda.jit
def uneven_loop_before_barrier(x):
    s = cuda.shared.array(33, int32)
    n, steps = x[cuda.threadIdx.x], 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    x[cuda.threadIdx.x] = from_neighbour(s, steps)


@cases.exact(
    (1, 33),
    lambda r: (r.ints(33, -4, 12), blank(33)),
    lambda n, out: {"out": [sum(range(k)) + 100 * sum(range(k, 2, -3)) for k in n]},
)
@cuda.jit
def empty_and_backward_ranges(n, out):
    i = cuda.grid(1)
    total = 0
    for k in range(n[i]):
        total += k
    for k in range(n[i], 2, -3):
        total += 100 * k
    for _ in range(0):
        total = -1
    out[i] = total


@cases.exact(
    (1, 100),
    lambda r: (blank(100),),
    lambda out: {"out": [next((d for d in range(2, n) if n % d == 0), 0) for n in range(100)]},
)
@cuda.jit
def loop_with_else(out):
    n = cuda.grid(1)
    for divisor in range(2, n):
        if n % divisor == 0:
            out[n] = divisor
            break
    else:
        out[n] = 0


@cuda.jit(device=True)
def block_sum(value):
    s = cuda.shared.array(64, int64)
    t = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    s[t] = value
    for half in (32, 16, 8, 4, 2, 1):
        cuda.syncthreads()
        if t < half:
            s[t] += s[t + half]
    cuda.syncthreads()
    total = s[0]
    # The next call writes the same array.
    cuda.syncthreads()
    return total


@cuda.jit(device=True)
def block_moments(value):
    return block_sum(value), block_sum(value * value)


@cases.exact(
    (1, (8, 8)),
    lambda r: (r.ints((8, 8)),),
    lambda a: {"a": a * a.sum() + (a * a).sum()},
)
@cuda.jit
def barriers_two_calls_deep(a):
    x, y = cuda.grid(2)
    total, squares = block_moments(a[y, x])
    a[y, x] = a[y, x] * total + squares


@cuda.jit(device=True)
def turn_until_first_is_negative(s, value):
    for turns in range(cuda.blockDim.x):
        if cuda.syncthreads_or(1 if cuda.threadIdx.x == 0 and value < 0 else 0):
            return value, turns
        value = from_neighbour(s, value)
    return value, -1


@cases.exact(
    (2, 5),
    lambda r: (np.int32([[4, 1, 8, -3, 2], [1, 2, 3, 4, 5]]), blank((2, 5))),
    lambda a, turns: {"a": [[-3, 2, 4, 1, 8], a[1]], "turns": [[3] * 5, [-1] * 5]},
)
@cuda.jit
def device_function_returns_between_barriers(a, turns):
    s = cuda.shared.array(5, int32)
    b, t = cuda.blockIdx.x, cuda.threadIdx.x
    a[b, t], turns[b, t] = turn_until_first_is_negative(s, a[b, t])


@cuda.jit(device=True)
def clamp(value, low, high):
    if value < low:
        return low
    return min(value, high)


@cases.exact(
    (2, 33),
    lambda r: (r.ints(66), r.floats(66, dtype=np.float64)),
    lambda n, x: {"n": np.clip(n, -10, 40), "x": np.clip(x, -0.5, 0.25)},
)
@cuda.jit
def one_device_function_two_types(n, x):
    i = cuda.grid(1)
    n[i] = clamp(n[i], -10, 40)
    x[i] = clamp(x[i], -0.5, 0.25)


@cases.exact((1, 33), lambda r: (r.ints(33), 3), lambda x, a: {"x": a * (a * x + 1) + 1})
@cuda.jit
def inner_function(x, a):
    def step(value):
        return a * value + 1

    i = cuda.grid(1)
    x[i] = step(step(x[i]))


def declare_reduction(name, function, model, size):
    """Kernels from this factory share their code and differ only in what they close over."""
    combine = cuda.jit(device=True)(function)

    @cases.exact(
        (3, size),
        lambda r: (r.ints(3 * size), zeros(3)),
        lambda x, out: {"out": model.reduce(blocks(x, size), axis=1)},
        name,
    )
    @cuda.jit
    def factory(x, out):
        s = cuda.shared.array(size, int32)
        t = cuda.threadIdx.x
        s[t] = x[cuda.grid(1)]
        step = 1
        while step < size:
            cuda.syncthreads()
            if t % (2 * step) == 0 and t + step < size:
                s[t] = combine(s[t], s[t + step])
            step *= 2
        if t == 0:
            out[cuda.blockIdx.x] = s[0]


declare_reduction("max", lambda a, b: max(a, b), np.maximum, 33)
declare_reduction("xor", lambda a, b: a ^ b, np.bitwise_xor, 33)
declare_reduction("sum", lambda a, b: a + b, np.add, 100)
