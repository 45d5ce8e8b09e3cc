"""Kernels as tutorials write them, each with its launch, its inputs and a test of its result.

`classics.cl` has the same algorithms. Nothing here imports gpulab, so the simulator can run it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import cuda, float32, int32

BLOCK, TILE, PADDED = 256, 16, 17


@cuda.jit
def wave(image, t):
    column, row = cuda.grid(2)
    if row < image.shape[0] and column < image.shape[1]:
        grey = 255 * abs(math.sin(4 * math.pi * row / image.shape[1] + t))
        for channel in range(3):
            image[row, column, channel] = grey
        image[row, column, 3] = 255


@cuda.jit
def reduction(x, sums):
    partial = cuda.shared.array(BLOCK, float32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    partial[t] = x[i] if i < x.size else float32(0)
    cuda.syncthreads()
    half = cuda.blockDim.x // 2
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = partial[0]


@cuda.jit
def matmul(a, b, c):
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        tile_a[ty, tx] = a[row, start + tx]
        tile_b[ty, tx] = b[start + ty, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[ty, k] * tile_b[k, tx]
        cuda.syncthreads()
    c[row, column] = total


@cuda.jit
def saxpy(a, x, y, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a * x[i] + y[i]


@cuda.jit
def stencil(u, out):
    x, y = cuda.grid(2)
    if 0 < y < u.shape[0] - 1 and 0 < x < u.shape[1] - 1:
        out[y, x] = float32(0.25) * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1])


@cuda.jit
def transpose(a, out):
    tile = cuda.shared.array((TILE, PADDED), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    tile[ty, tx] = a[top + ty, left + tx]
    cuda.syncthreads()
    out[left + ty, top + tx] = tile[tx, ty]


@cuda.jit
def histogram(x, counts):
    bins = cuda.shared.array(BLOCK, int32)
    t = cuda.threadIdx.x
    bins[t] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        cuda.atomic.add(bins, x[i], 1)
    cuda.syncthreads()
    cuda.atomic.add(counts, t, bins[t])


@cuda.jit
def mandelbrot(steps):
    x, y = cuda.grid(2)
    if y < steps.shape[0] and x < steps.shape[1]:
        re, im = 3 * x / steps.shape[1] - 2, 3 * y / steps.shape[0] - 1.5
        a, b, n = 0.0, 0.0, 0
        while n < 100 and a * a + b * b < 4:
            a, b = a * a - b * b + re, 2 * a * b + im
            n += 1
        steps[y, x] = n


@dataclass(frozen=True)
class Job:
    """The last array among the `arguments` is the result. OpenCL gets `size` after them."""

    kernel: Any
    size: int
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Any, ...]
    is_right: Callable[[np.ndarray], bool]


def job(name: str, n: int) -> Job:
    random = np.random.default_rng(1)
    line, square = (n, (n // BLOCK,), (BLOCK,)), (n, (n // TILE,) * 2, (TILE,) * 2)

    def floats(*shape: int) -> np.ndarray:
        return random.random(shape, np.float32)

    def near(expected: np.ndarray) -> Callable[[np.ndarray], bool]:
        return lambda result: np.allclose(result, expected, 1e-4)

    if name == "wave":
        greys = 255 * np.abs(np.sin(4 * np.pi * np.arange(n) / n + 0.5))[:, None]
        arguments = np.zeros((n, n, 4), np.uint8), np.float64(0.5)
        return Job(wave, *square, arguments, lambda image: abs(image[..., 1] - greys).max() < 1.01)
    if name == "reduction":
        x, sums = floats(n), floats(n // BLOCK)
        return Job(reduction, *line, (x, sums), near(x.reshape(-1, BLOCK).sum(1)))
    if name == "saxpy":
        x, y = floats(n), floats(n)
        return Job(saxpy, *line, (np.float32(2), x, y, floats(n)), near(2 * x + y))
    if name == "histogram":
        x = random.integers(0, BLOCK, n, np.uint8)
        arguments = x, np.zeros(BLOCK, np.int32)
        return Job(histogram, n, (1024,), (BLOCK,), arguments, near(np.bincount(x)))
    if name == "mandelbrot":
        area = 1.51 / 9  # of the set, as a share of the picture
        steps = np.zeros((n, n), np.int32)
        return Job(mandelbrot, *square, (steps,), lambda s: abs(np.mean(s == 100) - area) < 0.01)
    a, b, out = floats(n, n), floats(n, n), np.zeros((n, n), np.float32)
    if name == "matmul":
        return Job(matmul, *square, (a, b, out), near(a @ b))
    if name == "transpose":
        return Job(transpose, *square, (a, out), near(a.T))
    smooth = np.pad((a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]) / 4, 1)
    return Job(stencil, *square, (a, out), near(smooth))
