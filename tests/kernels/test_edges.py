"""Where C leaves the result open, the CPU does what the GPU does."""

import numpy as np
import pytest
from numba import cuda

import gpulab

pytestmark = pytest.mark.filterwarnings("ignore:.*(Grid size|Host array)")
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
FLOATS = [0.9, -0.9, -1, -1.5, 200, 300, -300, 4e4, 7e4, -7e4, 3e9, 5e9, -5e9, 1e19, 1e30, -1e30]
FLOATS += [np.inf, -np.inf, np.nan]


def convert(x, out):
    out[cuda.threadIdx.x] = x[cuda.threadIdx.x]


def shift(x, count, out):
    i = cuda.threadIdx.x
    out[0, i], out[1, i] = x[i] << count[i], x[i] >> count[i]


def divide(x, y, out):
    i = cuda.threadIdx.x
    out[0, i], out[1, i] = x[i] // y[i], x[i] % y[i]
    out[2, i], out[3, i] = divmod(x[i], y[i])


def sum_over_part_of_a_warp(x, out):
    if cuda.threadIdx.x >= x.size:
        return
    total, distance = x[cuda.threadIdx.x], 16
    while distance:
        total += cuda.shfl_down_sync(0xFFFFFFFF, total, distance)
        distance //= 2
    out[cuda.threadIdx.x] = total


def multiply_and_add(x, out):
    i = cuda.threadIdx.x
    a, b, c, d = x[0, i], x[1, i], x[2, i], x[3, i]
    out[0, i], out[1, i], out[2, i] = a * b + c, d - b * c, a * c + b * d


def assert_as_cuda_jit(function, threads, *arguments):
    *inputs, out = arguments
    expected = out.copy()
    cuda.jit(function)[1, threads](*inputs, expected)
    gpulab.kernel(function, device="cpu")[1, threads](*inputs, out)
    assert out.tolist() == expected.tolist()


@pytest.mark.gpu
@pytest.mark.parametrize("source", ["f4", "f8"])
@pytest.mark.parametrize("target", INTEGERS)
def test_floats_that_do_not_fit(source, target):
    assert_as_cuda_jit(
        convert, len(FLOATS), np.array(FLOATS, source), np.zeros(len(FLOATS), target)
    )


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8"])
def test_shifts_past_the_width(dtype):
    counts = np.array([0, 31, 32, 33, 63, 64, 65, 200, -1, 2**32 + 1]).astype(dtype)
    assert_as_cuda_jit(shift, 10, np.full(10, -77).astype(dtype), counts, np.zeros((2, 10), dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8"])
def test_quotients_that_do_not_exist(dtype):
    x, y = np.array([[7, -7, 0, -(2**63), -(2**31)], [0, 0, 0, -1, -1]]).astype(dtype)
    assert_as_cuda_jit(divide, 5, x, y, np.zeros((4, 5), dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("threads", [21, 32])
def test_shuffles_from_lanes_that_are_gone(threads):
    assert_as_cuda_jit(sum_over_part_of_a_warp, threads, np.arange(1, 22), np.zeros(21, int))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_products_are_fused_into_sums(dtype):
    x = np.random.default_rng(0).random((4, 64)).astype(dtype)
    assert_as_cuda_jit(multiply_and_add, 64, x, np.zeros((3, 64), dtype))


def test_division_matches_python_at_every_size():
    random = np.random.default_rng(0)
    x, y = random.integers(-(2**63), 2**63, (2, 1024)) >> random.integers(0, 63, (2, 1024))
    x[:512], y[:512] = x[:512] >> 14, y[:512] >> 14  # whole vectors that divide as doubles
    y[y == 0] = 1
    out = np.zeros((4, 1024), np.int64)
    gpulab.kernel(divide, device="cpu")[1, 1024](x, y, out)
    assert np.array_equal(out, [x // y, x % y] * 2)
