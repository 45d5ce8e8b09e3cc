"""The solutions pass, and so do other honest ways to write them."""

import numpy as np
import pytest

import gpulab
from gpulab import puzzles
from gpulab.puzzles import solutions
from tests.puzzles.answers import answer

each_puzzle = pytest.mark.parametrize("puzzle", puzzles.ALL, ids=lambda puzzle: puzzle.name)

VARIATIONS = {
    "squares in two steps": "i = cuda.grid(1)\nout[i] = x[i]\nout[i] *= x[i]",
    "differences with an early return": """
        i = cuda.threadIdx.x
        if i + 1 >= len(x):
            return
        out[i] = x[i + 1] - x[i]
    """,
    "rectify with a while loop": """
        i = cuda.grid(1)
        while i < x.size:
            out[i] = x[i]
            if out[i] < 0:
                out[i] = 0
            i += cuda.blockDim.x * cuda.gridDim.x
    """,
    "rectify with a branch": {
        "out[i] = max(x[i], 0)": "if x[i] < 0: out[i] = 0\n        else: out[i] = x[i]"
    },
    "rotate through shared memory": """
        values = cuda.shared.array(64, np.int32)
        i = cuda.threadIdx.x
        if i >= x.size:
            return
        values[i - 1 if i else x.size - 1] = x[i]
        cuda.syncthreads()
        x[i] = values[i]
    """,
    "ranks with a second read": {"values[i], 0": "x[i], 0"},
    "window_sums with one thread for the halo": """
        tile = cuda.shared.array(38, np.float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        tile[t + 3] = x[i] if i < x.size else 0
        if t == 0:
            for k in range(3):
                tile[k] = x[i - 3 + k] if i > 0 else 0
                tile[35 + k] = x[i + 32 + k] if i + 32 + k < x.size else 0
        cuda.syncthreads()
        if i < x.size:
            out[i] = sum(tile[t : t + 7])
    """,
    "window_sums with the halo left in global memory": """
        tile = cuda.shared.array(32, np.int32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        tile[t] = x[i] if i < x.size else 0
        cuda.syncthreads()
        if i < x.size:
            total = 0
            for k in range(-3, 4):
                if 0 <= t + k < 32:
                    total += tile[t + k]
                elif 0 <= i + k < x.size:
                    total += x[i + k]
            out[i] = total
    """,
    "block_sums of neighbours": {
        "half = 64": "half = 1",
        "half > 0": "half < 128",
        "t < half": "t % (2 * half) == 0",
        "//= 2": "*= 2",
    },
    "block_sums by shuffles": """
        sums = cuda.shared.array(1, np.int32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        if t == 0:
            sums[0] = 0
        cuda.syncthreads()
        total = x[i] if i < x.size else 0
        for distance in (1, 2, 4, 8, 16):
            total += cuda.shfl_xor_sync(0xFFFFFFFF, total, distance)
        if cuda.laneid == 0:
            cuda.atomic.add(sums, 0, total)
        cuda.syncthreads()
        if t == 0:
            out[cuda.blockIdx.x] = sums[0]
    """,
    "running_totals up and down a tree": """
        sums = cuda.shared.array(256, np.int32)
        t = cuda.threadIdx.x
        sums[t] = x[t] if t < x.size else 0
        for level in range(8):
            cuda.syncthreads()
            if (t + 1) % (2 << level) == 0:
                sums[t] += sums[t - (1 << level)]
        for level in range(6, -1, -1):
            cuda.syncthreads()
            if (t + 1) % (2 << level) == 0 and t < 255:
                sums[t + (1 << level)] += sums[t]
        cuda.syncthreads()
        if t < x.size:
            out[t] = sums[t]
    """,
    "matmul in float64": {"np.float32(0)": "0"},
    "tiled_matmul with a spare tile": {"range(0, depth, 8)": "range(0, depth + 8, 8)"},
    "transpose with a swizzle": {
        "(32, 33)": "(32, 32)",
        "tile[ty, tx]": "tile[ty, tx ^ ty]",
        "tile[tx, ty]": "tile[tx, ty ^ tx]",
    },
    "warp_minima by a butterfly": {"shfl_down": "shfl_xor"},
    "shared_histogram that skips empty bins": {
        "cuda.atomic.add(counts": "if ours[t]: cuda.atomic.add(counts"
    },
    "compact with one atomic for a warp": """
        i = cuda.grid(1)
        keeps = i < x.size and x[i] > 0
        keepers = cuda.ballot_sync(0xFFFFFFFF, keeps)
        first = 0
        if cuda.laneid == 0:
            first = cuda.atomic.add(count, 0, cuda.popc(keepers))
        first = cuda.shfl_sync(0xFFFFFFFF, first, 0)
        if keeps:
            out[first + cuda.popc(keepers & cuda.lanemask_lt())] = x[i]
    """,
    "hash_check from the lowest word": """
        row = cuda.grid(1)
        if row < len(hashes):
            passes = True
            for word in range(8):
                if hashes[row, word] < target[word]:
                    passes = True
                if hashes[row, word] > target[word]:
                    passes = False
            if passes:
                cuda.atomic.min(best, 0, start + row)
    """,
}


@each_puzzle
def test_the_solution_passes_as_it_is_shown(puzzle):
    passed = puzzle.grade(answer(puzzle.name, {}))
    assert len(passed.cases) >= 4
    assert "<svg" in passed._repr_html_()


@pytest.mark.parametrize("title", VARIATIONS)
def test_an_honest_variation_passes(title):
    name = title.split()[0]
    puzzles.named(name).grade(answer(name, VARIATIONS[title]))


@pytest.mark.gpu
@each_puzzle
def test_the_solution_is_right_on_a_gpu(puzzle):
    kernel = gpulab.kernel(getattr(solutions, puzzle.name), device="cuda:0")
    for case in puzzle._rules.cases():
        got, expected = case.fresh_arguments(), case.fresh_arguments()
        puzzle._rules.specification(**expected)
        kernel[case.grid, case.block](*map(got.get, puzzle.parameters))
        in_order = np.sort if puzzle is puzzles.compact else np.asarray
        for name in got:
            np.testing.assert_array_equal(in_order(got[name]), in_order(expected[name]))
