"""Kernels with something to tune, each with its arguments and the options for `tune`."""

import math
from typing import Any

import numpy as np
from numba import cuda, float32

from benchmarks import classics

TILE, ROWS, PITCH = 32, 8, 32
SIDE, DEPTH, EACH, HIGH = 16, 16, 4, 64


def transpose(a, out):
    tile = cuda.shared.array((TILE, PITCH), float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    for row in range(0, TILE, ROWS):
        tile[ty + row, tx] = a[top + ty + row, left + tx]
    cuda.syncthreads()
    for row in range(0, TILE, ROWS):
        out[left + ty + row, top + tx] = tile[tx, ty + row]


def tiled_product(a, b, c):
    """A block of SIDE² threads, each of which works out EACH rows of one column."""
    tile_a = cuda.shared.array((HIGH, DEPTH), float32)
    tile_b = cuda.shared.array((DEPTH, SIDE), float32)
    totals = cuda.local.array(EACH, float32)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    column, top = cuda.blockIdx.x * SIDE + tx, cuda.blockIdx.y * SIDE * EACH + ty
    for n in range(EACH):
        totals[n] = 0
    for start in range(0, a.shape[1], DEPTH):
        for k in range(tx, DEPTH, SIDE):
            for n in range(EACH):
                tile_a[ty + n * SIDE, k] = a[top + n * SIDE, start + k]
        for k in range(ty, DEPTH, SIDE):
            tile_b[k, tx] = b[start + k, column]
        cuda.syncthreads()
        for k in range(DEPTH):
            for n in range(EACH):
                totals[n] += tile_a[ty + n * SIDE, k] * tile_b[k, tx]
        cuda.syncthreads()
    for n in range(EACH):
        c[top + n * SIDE, column] = totals[n]


def plain_product(a, b, c):
    x, y = cuda.grid(2)
    if y < c.shape[0] and x < c.shape[1]:
        total = float32(0)
        for k in range(a.shape[1]):
            total += a[y, k] * b[k, x]
        c[y, x] = total


def blur(a, out, rows):
    x, top = cuda.grid(1), (cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y) * rows
    for y in range(top, top + rows):
        if 2 <= y < a.shape[0] - 2 and 2 <= x < a.shape[1] - 2:
            total = float32(0)
            for down in range(-2, 3):
                for across in range(-2, 3):
                    total += a[y + down, x + across]
            out[y, x] = total * float32(0.04)


def potential(points, field, cells):
    """Each thread sums the charges' pull on `cells` cells of a row."""
    x, y = cuda.grid(2)
    for column in range(x * cells, x * cells + cells):
        if y < field.shape[0] and column < field.shape[1]:
            total = float32(0)
            for n in range(points.shape[0]):
                dx, dy = points[n, 0] - float32(column), points[n, 1] - float32(y)
                total += float32(1) / math.sqrt(dx * dx + dy * dy + float32(1))
            field[y, column] = total


def cases(scale: int) -> dict[str, tuple[Any, tuple[Any, ...], dict[str, Any]]]:
    """`scale` is the side of the smaller matrices."""
    random = np.random.default_rng(2)

    def matrices(count: int, side: int) -> tuple[np.ndarray, ...]:
        return (*random.random((count, side, side), np.float32),)

    tiles = {"TILE": [16, 32, 64], "ROWS": [1, 2, 4, 8, 16], "PAD": [0, 1]}
    products = {"SIDE": [8, 16, 32], "DEPTH": [8, 16, 32, 64], "EACH": [1, 2, 4, 8]}
    tiles["PITCH"], products["HIGH"] = lambda TILE, PAD: TILE + PAD, lambda SIDE, EACH: SIDE * EACH
    counts, charges = [1, 2, 4, 8, 16], scale * random.random((200, 2), np.float32)
    return {
        "Tiled product: 3 constants": (
            tiled_product,
            matrices(3, scale),
            {"parameters": products, "block": lambda SIDE: (SIDE, SIDE)},
        ),
        "Transpose: 3 constants": (
            transpose,
            matrices(2, 2 * scale),
            {"parameters": tiles, "block": lambda TILE, ROWS: (TILE, ROWS)},
        ),
        "Blur: blocks, and rows a thread": (
            blur,
            matrices(2, 2 * scale),
            {"parameters": {"rows": counts}},
        ),
        "Potential: blocks, and cells a thread": (
            potential,
            (charges, *matrices(1, scale)),
            {"parameters": {"cells": counts}},
        ),
        "Plain product: blocks": (plain_product, matrices(3, scale), {}),
        "Stencil: blocks": (classics.stencil.py_func, matrices(2, 2 * scale), {}),
    }
