"""Kernels whose threads never meet, on grids and blocks of every shape."""

import math

import numpy as np
from numba import cuda

from .case import Cases, blank, zeros

cases = Cases()


@cases.exact(
    (5, 64),
    lambda r: (r.floats(300), r.floats(300), blank(300, np.float32)),
    lambda x, y, out: {"out": x + y},
)
@cuda.jit
def vector_add(x, y, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = x[i] + y[i]


@cases.close(
    (3, 100),
    lambda r: (np.float32(2.5), r.floats(257), r.floats(257)),
    lambda a, x, y: {"y": a * x + y},
)
@cuda.jit
def saxpy(a, x, y):
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i >= len(x):
        return
    y[i] += a * x[i]


@cases.exact((1, 1), lambda r: (r.ints(50),), lambda x: {"x": np.cumsum(x)})
@cuda.jit
def one_thread(x):
    for i in range(1, x.shape[0]):
        x[i] += x[i - 1]


@cases.exact((7, 1), lambda r: (blank(7),), lambda out: {"out": np.arange(7) * 10 + 7})
@cuda.jit
def one_thread_per_block(out):
    out[cuda.blockIdx.x] = cuda.blockIdx.x * 10 + cuda.gridDim.x + cuda.threadIdx.x


@cases.exact((2, 1024), lambda r: (r.ints(1025),), lambda x: {"x": x * x - np.arange(1025)})
@cuda.jit
def largest_block(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] = x[i] * x[i] - i


@cases.exact(
    (2, 33),
    lambda r: (blank(60, np.float64), 3, 0.25, True, np.int8(-5)),
    lambda out, *_: {"out": -(np.arange(60) * 3 - 5 + 0.25)},
)
@cuda.jit
def scalar_arguments(out, step, offset, negate, start):
    i = cuda.grid(1)
    if i < out.size:
        value = start + i * step + offset
        out[i] = -value if negate else value


@cases.exact((3, 33), lambda r: (r.ints(1000),), lambda x: {"x": x + np.arange(1000) % 99})
@cuda.jit
def grid_stride(x):
    start = cuda.grid(1)
    for i in range(start, x.size, cuda.gridsize(1)):
        x[i] += start


@cases.exact(((2, 3), (5, 7)), lambda r: (r.ints((45, 23)),), lambda a: {"a": 2 * a + 1})
@cuda.jit
def grid_stride_2d(a):
    x0, y0 = cuda.grid(2)
    dx, dy = cuda.gridsize(2)
    for y in range(y0, a.shape[0], dy):
        for x in range(x0, a.shape[1], dx):
            a[y, x] = 2 * a[y, x] + 1


@cases.exact(
    ((2, 1, 2), (4, 3, 2)),
    lambda r: (zeros((9, 7, 5)),),
    lambda a: {"a": np.arange(a.size).reshape(a.shape)},
)
@cuda.jit
def grid_stride_3d(a):
    start, step = cuda.grid(3), cuda.gridsize(3)
    nx, ny, nz = a.shape
    for x in range(start[0], nx, step[0]):
        for y in range(start[1], ny, step[1]):
            for z in range(start[2], nz, step[2]):
                a[x, y, z] += (x * ny + y) * nz + z


def coordinates(out):
    x, y, z = np.indices(out.shape[:3])
    thread = x % 4 * 100 + y % 3 * 10 + z % 2
    block = x // 4 * 100 + y // 3 * 10 + z // 2
    return {"out": np.stack(np.broadcast_arrays(thread, block, 432, 235), axis=-1)}


@cuda.jit(device=True)
def digits(dim):
    return dim.x * 100 + dim.y * 10 + dim.z


@cases.exact(((2, 3, 5), (4, 3, 2)), lambda r: (blank((8, 9, 10, 4)),), coordinates)
@cuda.jit
def coordinates_3d(out):
    x, y, z = cuda.grid(3)
    out[x, y, z, 0] = digits(cuda.threadIdx)
    out[x, y, z, 1] = digits(cuda.blockIdx)
    out[x, y, z, 2] = digits(cuda.blockDim)
    out[x, y, z, 3] = digits(cuda.gridDim)


def declare_lanes(block):
    shape, number = block[::-1], np.arange(math.prod(block))

    @cases.exact(
        (1, block),
        lambda r: (blank(shape), blank(shape)),
        lambda *_: {"lane": number.reshape(shape) % 32, "warp": number.reshape(shape) // 32},
        "x".join(map(str, block)),
    )
    @cuda.jit
    def lanes(lane, warp):
        x, y, z = cuda.threadIdx.x, cuda.threadIdx.y, cuda.threadIdx.z
        lane[z, y, x] = cuda.laneid
        warp[z, y, x] = ((z * cuda.blockDim.y + y) * cuda.blockDim.x + x) // cuda.warpsize


declare_lanes((5, 7, 1))
declare_lanes((3, 5, 7))


def wave(image, t):
    y, x = np.indices(image.shape)
    d = np.hypot(x - 22.5, y - 18.5)
    return {"image": 0.5 + 0.5 * np.cos(d / 10 - t / 7) / (d / 10 + 1)}


@cases.close(((3, 3), (16, 16)), lambda r: (blank((37, 45), np.float32), 12), wave)
@cuda.jit
def wave_image(image, t):
    x, y = cuda.grid(2)
    height, width = image.shape
    if x < width and y < height:
        d = math.sqrt((x - width / 2) ** 2 + (y - height / 2) ** 2)
        image[y, x] = 0.5 + 0.5 * math.cos(d / 10 - t / 7) / (d / 10 + 1)


def escape_counts(counts, left, top, step):
    y, x = np.indices(counts.shape)
    c = left + x * step + 1j * (top + y * step)
    z, total = np.zeros_like(c), np.zeros_like(counts)
    for _ in range(30):
        inside = abs(z) <= 2
        total += inside
        z[inside] = z[inside] ** 2 + c[inside]
    return {"counts": total}


# No orbit passes near enough to the radius for rounding to change its count.
@cases.exact(
    ((2, 7), (32, 4)), lambda r: (blank((27, 41), np.uint8), -2.113, -1.071, 0.0791), escape_counts
)
@cuda.jit
def mandelbrot(counts, left, top, step):
    x, y = cuda.grid(2)
    if y < counts.shape[0] and x < counts.shape[1]:
        c = complex(left + x * step, top + y * step)
        z = 0j
        n = 0
        while n < 30 and z.real * z.real + z.imag * z.imag <= 4:
            z = z * z + c
            n += 1
        counts[y, x] = n


@cases.exact(
    ((3, 2), (8, 8)),
    lambda r: (r.bits((13, 21, 3), np.uint8), blank((13, 21), np.uint8)),
    lambda rgb, grey: {"grey": rgb @ np.array([77, 150, 29]) // 256},
)
@cuda.jit
def rgb_to_grey(rgb, grey):
    x, y = cuda.grid(2)
    if y < grey.shape[0] and x < grey.shape[1]:
        red, green, blue = rgb[y, x]
        grey[y, x] = (77 * red + 150 * green + 29 * blue) >> 8


def relaxed(u, out):
    result = u.copy()
    result[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return {"out": result}


@cases.close(((4, 3), (5, 7)), lambda r: (r.floats((19, 20)), blank((19, 20), np.float32)), relaxed)
@cuda.jit
def five_point_stencil(u, out):
    i, j = cuda.grid(2)
    rows, columns = u.shape
    if 0 < i < rows - 1 and 0 < j < columns - 1:
        out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    elif i < rows and j < columns:
        out[i, j] = u[i, j]


def next_generation(board, out):
    around = sum(np.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - board
    return {"out": (around == 3) | ((around == 2) & (board == 1))}


@cases.exact(
    ((3, 2), (8, 8)),
    lambda r: (r.ints((17, 13), 0, 2, np.uint8), blank((17, 13), np.uint8)),
    next_generation,
)
@cuda.jit
def game_of_life(board, out):
    i, j = cuda.grid(2)
    rows, columns = board.shape
    if i >= rows or j >= columns:
        return
    around = 0
    for di in (-1, 0, 1):
        for dj in (-1, 0, 1):
            if di == 0 and dj == 0:
                continue
            around += board[(i + di) % rows, (j + dj) % columns]
    out[i, j] = around == 3 or (around == 2 and board[i, j] == 1)


@cases.exact(
    (2, 100),
    lambda r: (np.sort(r.ints(77)), r.ints(150, -120, 120), blank(150)),
    lambda table, keys, out: {"out": np.searchsorted(table, keys)},
)
@cuda.jit
def binary_search(table, keys, out):
    i = cuda.grid(1)
    if i < keys.size:
        low, high = 0, table.size
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low


def sparse_arguments(r):
    dense = r.floats((50, 20), dtype=np.float64) * (r.ints((50, 20), 0, 10) == 0)
    rows, columns = np.nonzero(dense)
    starts = np.searchsorted(rows, np.arange(51)).astype(np.int32)
    x = r.floats(20, dtype=np.float64)
    return starts, columns.astype(np.int32), dense[rows, columns], x, blank(50, np.float64)


def sparse_product(starts, columns, values, x, y):
    return {"y": np.bincount(np.repeat(np.arange(50), np.diff(starts)), values * x[columns], 50)}


@cases.close((2, 33), sparse_arguments, sparse_product)
@cuda.jit
def csr_matvec(starts, columns, values, x, y):
    row = cuda.grid(1)
    if row < y.size:
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        y[row] = total
