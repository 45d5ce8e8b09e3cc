"""Kernels with one known mistake each, or none. A comment marks the line to be named."""

import inspect
import math

import numpy as np
from numba import cuda, float32

TILE, PITCH = 16, 17


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def marked_line(function, mark="# here"):
    lines, first = inspect.getsourcelines(getattr(function, "py_func", function))
    return first + next(at for at, line in enumerate(lines) if mark in line)


def sound(a, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = math.sin(a[i]) * float32(0.3) + a[i] / float32(3)


def widened(a, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a[i] * 0.3 + a[i]  # here


def columns(a, out):
    i, j = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = a[i, j]  # here


def conflicted(a, out):
    tile = cuda.shared.array((32, 32), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * 32, cuda.blockIdx.y * 32
    tile[ty, tx] = a[top + ty, left + tx]
    cuda.syncthreads()
    out[left + ty, top + tx] = tile[tx, ty]  # here


@cuda.jit(max_registers=24)
def spilling(a, out):
    i = cuda.grid(1)
    kept = cuda.local.array(48, float32)
    for n in range(48):
        kept[n] = a[(i + 32 * n) & 2**17 - 1]
    for n in range(48):
        out[i] += kept[n] * kept[47 - n] * kept[n * 5 % 48]


def looked_up(a, out):
    i = cuda.grid(1)
    table = cuda.local.array(256, float32)
    for n in range(256):
        table[n] = a[i] * float32(n)  # here
    out[i] = table[int(a[i] * float32(255))]


def transpose(a, out):
    tile = cuda.shared.array((TILE, PITCH), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    tile[ty, tx] = a[top + ty, left + tx]
    cuda.syncthreads()
    out[left + ty, top + tx] = tile[tx, ty]


def product(a, b, c):
    x, y = cuda.grid(2)
    if y < c.shape[0] and x < c.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[y, k] * b[k, x]
        c[y, x] = total


def block_sums(a, sums):
    partial = cuda.shared.array(0, float32)
    t = cuda.threadIdx.x
    partial[t] = a[cuda.grid(1)]
    cuda.syncthreads()
    if t == 0:
        total = float32(0)
        for n in range(cuda.blockDim.x):
            total += partial[n]
        sums[cuda.blockIdx.x] = total
