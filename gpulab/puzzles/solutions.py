"""One answer to each puzzle. Each is shown alone, so it uses no names but `cuda` and `np`."""

from typing import Any

import numpy as np
from numba import cuda


def squares(x: Any, out: Any) -> None:
    i = cuda.threadIdx.x
    out[i] = x[i] ** 2


def differences(x: Any, out: Any) -> None:
    i = cuda.threadIdx.x
    if i < out.size:  # not x.size: the last element has none after it
        out[i] = x[i + 1] - x[i]


def scale_and_add(a: Any, x: Any, y: Any, out: Any) -> None:
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x  # or cuda.grid(1)
    if i < out.size:
        out[i] = a * x[i] + y[i]


def rectify(x: Any, out: Any) -> None:
    # In every turn, neighbouring threads take neighbouring elements.
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        out[i] = max(x[i], 0)


def times_table(x: Any, y: Any, out: Any) -> None:
    column, row = cuda.grid(2)
    if row < out.shape[0] and column < out.shape[1]:
        out[row, column] = x[row] * y[column]


def rotate(x: Any) -> None:
    i = cuda.threadIdx.x
    value = 0
    if i < x.size:
        value = x[(i + 1) % x.size]
    cuda.syncthreads()  # all have read before any writes
    if i < x.size:
        x[i] = value


def ranks(x: Any, out: Any) -> None:
    values = cuda.shared.array(64, np.int32)
    i = cuda.threadIdx.x
    if i < x.size:
        values[i] = x[i]
    cuda.syncthreads()
    if i < x.size:
        mine, smaller = values[i], 0
        for other in range(x.size):
            if values[other] < mine:
                smaller += 1
        out[i] = smaller


def window_sums(x: Any, out: Any) -> None:
    tile = cuda.shared.array(38, np.int32)  # the block's 32 elements, and 3 on each side
    t, i = cuda.threadIdx.x, cuda.grid(1)
    first = cuda.blockIdx.x * 32 - 3  # the element that tile[0] stands for
    for k in range(t, 38, 32):
        tile[k] = x[first + k] if 0 <= first + k < x.size else 0
    cuda.syncthreads()
    if i < x.size:
        total = 0
        for k in range(7):
            total += tile[t + k]
        out[i] = total


def block_sums(x: Any, out: Any) -> None:
    sums = cuda.shared.array(128, np.int32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    sums[t] = x[i] if i < x.size else 0
    half = 64
    while half > 0:
        cuda.syncthreads()
        if t < half:  # the lower half is written and the upper half only read, so none race
            sums[t] += sums[t + half]
        half //= 2
    if t == 0:
        out[cuda.blockIdx.x] = sums[0]


def running_totals(x: Any, out: Any) -> None:
    sums = cuda.shared.array(256, np.int32)
    t = cuda.threadIdx.x
    total = x[t] if t < x.size else 0
    reach = 1  # total is the sum of this many elements, ending with x[t]
    while reach < x.size:
        sums[t] = total
        cuda.syncthreads()
        if t >= reach:
            total += sums[t - reach]
        cuda.syncthreads()  # all have read before the next turn writes
        reach *= 2
    if t < x.size:
        out[t] = total


def matmul(a: Any, b: Any, out: Any) -> None:
    column, row = cuda.grid(2)
    if row < out.shape[0] and column < out.shape[1]:
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        out[row, column] = total


def tiled_matmul(a: Any, b: Any, out: Any) -> None:
    tile_a = cuda.shared.array((8, 8), np.float32)
    tile_b = cuda.shared.array((8, 8), np.float32)
    column, row = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    rows, depth, columns = a.shape[0], a.shape[1], b.shape[1]
    total = zero = np.float32(0)
    for start in range(0, depth, 8):
        # A thread with no element of out still loads for the others.
        tile_a[ty, tx] = a[row, start + tx] if row < rows and start + tx < depth else zero
        tile_b[ty, tx] = b[start + ty, column] if start + ty < depth and column < columns else zero
        cuda.syncthreads()
        for k in range(8):
            total += tile_a[ty, k] * tile_b[k, tx]
        cuda.syncthreads()  # all have read these tiles before the next are loaded
    if row < rows and column < columns:
        out[row, column] = total


def transpose(a: Any, out: Any) -> None:
    tile = cuda.shared.array((32, 33), np.float32)  # the spare column moves each row on by a bank
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    top, left = cuda.blockIdx.y * 32, cuda.blockIdx.x * 32
    if top + ty < a.shape[0] and left + tx < a.shape[1]:
        tile[ty, tx] = a[top + ty, left + tx]
    cuda.syncthreads()
    if left + ty < out.shape[0] and top + tx < out.shape[1]:
        out[left + ty, top + tx] = tile[tx, ty]  # tx still runs along a row


def warp_minima(x: Any, out: Any) -> None:
    i = cuda.grid(1)
    least = x[min(i, x.size - 1)]  # spare lanes must shuffle too, and a copy does no harm
    for distance in (16, 8, 4, 2, 1):
        least = min(least, cuda.shfl_down_sync(0xFFFFFFFF, least, distance))
    if cuda.laneid == 0 and i < x.size:
        out[i // 32] = least


def histogram(x: Any, counts: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        cuda.atomic.add(counts, x[i], 1)


def shared_histogram(x: Any, counts: Any) -> None:
    ours = cuda.shared.array(16, np.int32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    if t < 16:
        ours[t] = 0
    cuda.syncthreads()
    if i < x.size:
        cuda.atomic.add(ours, x[i], 1)
    cuda.syncthreads()
    if t < 16:
        cuda.atomic.add(counts, t, ours[t])


def compact(x: Any, out: Any, count: Any) -> None:
    i = cuda.grid(1)
    if i < x.size and x[i] > 0:
        place = cuda.atomic.add(count, 0, 1)  # the old value, which no other thread gets
        out[place] = x[i]


def hash_check(hashes: Any, target: Any, start: Any, best: Any) -> None:
    row = cuda.grid(1)
    if row >= hashes.shape[0]:
        return
    word = 7
    while word > 0 and hashes[row, word] == target[word]:
        word -= 1
    if hashes[row, word] <= target[word]:  # the highest word that differs, or else the lowest
        cuda.atomic.min(best, 0, start + row)
