"""Kernels that use views, layouts, records, tuples, constants, local arrays and random states."""

import numpy as np
from numba import cuda, float32, int32
from numba.cuda.random import (
    init_xoroshiro128p_states_cpu,
    xoroshiro128p_dtype,
    xoroshiro128p_normal_float64,
    xoroshiro128p_uniform_float32,
)

from .case import BLANK, Cases, blank

cases = Cases()
PRIMES = np.array([2, 3, 5, 7, 11, 13, 17], np.int16)
BLUR = np.arange(15, dtype=np.float32).reshape(3, 5) / 105
PARTICLE = np.dtype([("alive", "?"), ("x", "f8"), ("v", "f4"), ("hits", "i2", 3)], align=True)


@cases.exact(
    (1, 33),
    lambda r: (r.ints((33, 4)), blank(33)),
    lambda a, out: {"out": a[::-1, -1] - a[-2, np.arange(33) % 4 - 4]},
)
@cuda.jit
def negative_indices(a, out):
    i = cuda.grid(1)
    out[i] = a[-1 - i, -1] - a[-2, i % 4 - 4]


@cuda.jit(device=True)
def weighted(values):
    total = 0
    for k, value in enumerate(values):
        total += (k + 1) * value
    return total


def view_sums(a, out):
    views = [(a[i], a[:, i], a[i, 1::3], a[i, ::-1], a[i, i:5], a.T[i]) for i in range(12)]
    return {"out": [[view @ np.arange(1, len(view) + 1) for view in row] for row in views]}


@cases.exact((2, 8), lambda r: (r.ints((12, 14)), blank((12, 6))), view_sums)
@cuda.jit
def views_into_device_functions(a, out):
    i = cuda.grid(1)
    if i < a.shape[0]:
        out[i, 0] = weighted(a[i])
        out[i, 1] = weighted(a[:, i])
        out[i, 2] = weighted(a[i, 1::3])
        out[i, 3] = weighted(a[i][::-1])
        out[i, 4] = weighted(a[i, i:5])
        out[i, 5] = weighted(a.T[i])


@cuda.jit(device=True)
def insertion_sort(values):
    for k in range(1, len(values)):
        value = values[k]
        j = k
        while j > 0 and values[j - 1] > value:
            values[j] = values[j - 1]
            j -= 1
        values[j] = value


@cases.exact((3, 7), lambda r: (r.ints((9, 20)),), lambda a: {"a": np.sort(a, axis=0)})
@cuda.jit
def sort_columns_in_place(a):
    j = cuda.grid(1)
    if j < a.shape[1]:
        insertion_sort(a[:, j])


@cases.exact(
    (1, 33),
    lambda r: (blank((20, 9)),),
    lambda a: {"a": np.where(np.arange(9) % 2, np.arange(20)[:, None], BLANK)},
)
@cuda.jit
def fill_a_slice(a):
    i = cuda.grid(1)
    if i < len(a):
        a[i, 1::2] = i


@cases.exact(
    (2, 16),
    lambda r: (r.ints((25, 6)), r.ints(6), blank(25)),
    lambda a, x, out: {"out": a @ x + x.sum()},
)
@cuda.jit
def iterate_and_zip(a, x, out):
    i = cuda.grid(1)
    if i < out.size:
        total = 0
        for value in x:
            total += value
        for left, right in zip(a[i], x):  # noqa: B905 (Numba's zip has no `strict`)
            total += left * right
        out[i] = total


@cases.exact(
    ((2, 2), (5, 7)),
    lambda r: (np.asfortranarray(r.ints((9, 11))), r.ints((9, 11)), blank((11, 9)).T),
    lambda f, c, out: {"out": f - 2 * c + f[:, :1]},
)
@cuda.jit
def fortran_order(f, c, out):
    i, j = cuda.grid(2)
    if i < f.shape[0] and j < f.shape[1]:
        out[i, j] = f[i, j] - 2 * c[i, j] + f[i][0]


@cases.exact(
    (1, 1),
    lambda r: (r.ints((3, 4, 5), dtype=np.int16), blank(6)),
    lambda a, out: {"out": [3, 60, 3, 5, 10, 4]},
)
@cuda.jit
def array_attributes(a, out):
    out[0], out[1], out[2] = a.ndim, a.size, len(a)
    out[3], out[4], out[5] = a.shape[-1], a.strides[1], len(a[0])


@cases.exact(
    (2, 33),
    lambda r: (r.ints((60, 7)), blank(60)),
    lambda a, out: {"out": np.median(a, axis=1)},
)
@cuda.jit
def median_in_local_array(a, out):
    window = cuda.local.array(7, int32)
    i = cuda.grid(1)
    if i < out.size:
        for k in range(7):
            window[k] = a[i, k]
        insertion_sort(window)
        out[i] = window[3]


@cases.exact(
    (2, 40),
    lambda r: (r.ints((80, 2, 3), dtype=np.float32), blank((80, 3, 2), np.float32)),
    lambda a, out: {"out": a.transpose(0, 2, 1)},
)
@cuda.jit
def local_array_outlives_a_barrier(a, out):
    mine = cuda.local.array(shape=(2, 3), dtype=float32)
    i = cuda.grid(1)
    for k in range(6):
        mine[k // 3, k % 3] = a[i, k // 3, k % 3]
    cuda.syncthreads()
    for k in range(6):
        out[i, k // 2, k % 2] = mine[k % 2, k // 2]


@cases.exact((1, 100), lambda r: (r.ints(100),), lambda x: {"x": x * PRIMES[x % 7] + PRIMES[-1]})
@cuda.jit
def global_array(x):
    i = cuda.grid(1)
    x[i] = x[i] * PRIMES[x[i] % len(PRIMES)] + PRIMES[-1]


def blurred(image, out):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, ((1, 1), (2, 2))), (3, 5))
    return {"out": (windows * BLUR).sum(axis=(2, 3))}


@cases.close(((3, 2), (8, 8)), lambda r: (r.floats((14, 19)), blank((14, 19), np.float32)), blurred)
@cuda.jit
def convolution_with_constant_weights(image, out):
    weights = cuda.const.array_like(BLUR)
    x, y = cuda.grid(2)
    height, width = image.shape
    if x < width and y < height:
        total = float32(0)
        for j in range(weights.shape[0]):
            for i in range(weights.shape[1]):
                if 0 <= y + j - 1 < height and 0 <= x + i - 2 < width:
                    total += weights[j, i] * image[y + j - 1, x + i - 2]
        out[y, x] = total


def particles(r):
    made = np.zeros(50, PARTICLE)
    made["alive"], made["x"], made["v"] = r.ints(50) > -50, r.ints(50), r.ints(50)
    return (made,)


def moved(before):
    after = before.copy()
    for i in np.flatnonzero(before["alive"]):
        after["x"][i] += before["v"][i] / 2
        after["hits"][i, i % 3] += 1
        after["alive"][i] = after["x"][i] > 0
    return {"swarm": after}


@cases.exact((2, 32), particles, moved)
@cuda.jit
def record_fields(swarm):
    i = cuda.grid(1)
    if i < swarm.size and swarm[i].alive:
        p = swarm[i]
        p.x += p["v"] / 2
        p.hits[i % 3] += 1
        swarm[i]["alive"] = p.x > 0


# Neighbouring threads write different fields of one record, which is no race.
@cases.exact(
    (1, 100),
    lambda r: (np.zeros(50, [("even", "i4"), ("odd", "i4")]),),
    lambda pairs: {"pairs": np.arange(100, dtype=np.int32).view(pairs.dtype)},
)
@cuda.jit
def one_record_two_threads(pairs):
    i = cuda.grid(1)
    if i % 2:
        pairs[i // 2].odd = i
    else:
        pairs[i // 2].even = i


@cuda.jit(device=True)
def ordered(a, b):
    if a <= b:
        return a, b, False
    return b, a, True


@cases.exact(
    (1, 33),
    lambda r: (r.ints(33, dtype=np.int64), (10, -20, 30), (0.5, 4), blank(33, np.float64)),
    lambda x, table, scale, out: {
        "out": [
            abs(v - table[i % 3]) * 0.5 + 4 * (v > table[i % 3]) + (1, 10, 100, 1000)[v % 4]
            for i, v in enumerate(x.tolist())
        ]
    },
)
@cuda.jit
def tuples(x, table, scale, out):
    i = cuda.grid(1)
    factor, bonus = scale
    low, high, swapped = ordered(x[i], table[i % len(table)])
    out[i] = (high - low) * factor + bonus * swapped + (1, 10, 100, 1000)[x[i] % 4]


@cases.exact(
    (2, 33),
    lambda r: ((r.ints(66), r.ints(66)), blank(66)),
    lambda pair, out: {"out": np.where(np.arange(66) % 2, pair[1], pair[0])},
)
@cuda.jit
def array_chosen_from_a_tuple(pair, out):
    i = cuda.grid(1)
    out[i] = pair[i % 2][i]


def seeded_states(count):
    states = np.empty(count, xoroshiro128p_dtype)
    init_xoroshiro128p_states_cpu(states, 2024, 0)
    return states


def uniform_draws(states, count):
    """The states after `count` steps of xoroshiro128+, and each step's draws from [0, 1)."""
    s0, s1, draws = states["s0"], states["s1"], []
    for _ in range(count):
        draws.append(((s0 + s1) >> 11) / 2**53)
        s1 = s1 ^ s0
        s0, s1 = (s0 << 55 | s0 >> 9) ^ s1 ^ s1 << 14, s1 << 36 | s1 >> 28
    after = states.copy()
    after["s0"], after["s1"] = s0, s1
    return after, np.array(draws)


def uniforms(states, out):
    after, draws = uniform_draws(states, 5)
    return {"states": after, "out": draws.astype(np.float32)}


@cases.exact((2, 33), lambda r: (seeded_states(66), blank((5, 66), np.float32)), uniforms)
@cuda.jit
def random_uniform(states, out):
    i = cuda.grid(1)
    for k in range(out.shape[0]):
        out[k, i] = xoroshiro128p_uniform_float32(states, i)


def normals(states, out):
    after, (u, v) = uniform_draws(states, 2)
    return {"states": after, "out": np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v)}


# The output is float32 because Numba draws its float64 normals from float32 uniforms.
@cases.close((2, 33), lambda r: (seeded_states(66), blank(66, np.float32)), normals)
@cuda.jit
def random_normal(states, out):
    i = cuda.grid(1)
    out[i] = xoroshiro128p_normal_float64(states, i)
