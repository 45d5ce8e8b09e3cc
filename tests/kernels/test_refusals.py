"""What the CPU cannot do is refused by name and line, and no index can crash it."""

import numpy as np
import pytest
from numba import cuda, float32
from numba.cuda import libdevice

import gpulab

TILE = 4
TABLE, LARGE = np.arange(4), np.zeros(10**6)


def factorial(n):
    if n < 2:
        return 1
    return n * factorial(n - 1)


def recursive(a):
    a[0] = factorial(int(a[1]))


def cooperative(a):
    cuda.cg.this_grid().sync()


def bessel(a):
    a[0] = libdevice.j0(a[1])


def untyped(a):
    a[0] = sorted(a)


def computed_shape(a):
    a[0] = cuda.shared.array(TILE + 1, float32)[0]


def atomic_on_constant(a):
    cuda.atomic.add(TABLE, 0, 1)


def large_constant(a):
    a[0] = LARGE[int(a[1])]


def huge_local(a):
    room = cuda.local.array(200_000, float32)
    room[int(a[0])] = 1
    a[0] = room[int(a[1])]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (recursive, r"factorial calls itself.*line \d+ of recursive"),
        (cooperative, r"cooperative groups.*this_grid"),
        (bessel, r"libdevice.j0 is not covered.*line \d+ of bessel"),
        (untyped, r"line \d+ of test_refusals.py: a\[0\] = sorted"),
        (computed_shape, "define a global"),
        (atomic_on_constant, r"constant array.*cuda.atomic.add\(TABLE"),
        (large_constant, r"8,000,000 bytes.*65,536.*line \d+"),
        (huge_local, "800,000 bytes, and a thread has 524,288"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(gpulab.CompileError, match=f"(?s){message}"):
        gpulab.kernel(function, device="cpu")[1, 1](np.ones(2))


def pick(row, i):
    return row[i]


def direct(a, i):
    a[0, 0] = a[1, i]


def through_a_helper(a, i):
    a[0, 0] = pick(a[1], i)


def through_a_slice(a, i):
    a[0, 0] = a[1, :][i]


def row(a, i):
    a[0, 0] = a[i].size + a[i][0]


def flat(a, i):
    a[0, 0] = a.flat[4 * i]


def constant(a, i):
    a[0, 0] = TABLE[i]


def either(a, i):
    own = cuda.local.array(4, np.float64)
    own[:] = 0
    (own if cuda.threadIdx.x % 2 else a[1])[i] = 1


def hinted(a, i):
    cuda.stcg(a, (0, i), cuda.ldca(a, (1, i)))


def strided_flat(a, i):
    a[::2, ::2].flat[i] = 1


def swapped(a, i):
    cuda.atomic.compare_and_swap(a[0].view(np.int64)[i if i > 0 else 4 :], 0, 1)


def of_a_tuple(a, i):
    a[0, 0] = (1, 2, 3, 4)[i]


def reshaped(a, i):
    a[0].reshape(2, -1)[1, i - 2 if i > 0 else i] = 1


def unsigned(a, i):
    a[0, 0] = a[1, np.uint64(i)]


@pytest.mark.parametrize(
    "function",
    [
        direct,
        through_a_helper,
        through_a_slice,
        row,
        flat,
        constant,
        either,
        unsigned,
        hinted,
        strided_flat,
        swapped,
        of_a_tuple,
        reshaped,
    ],
)
def test_a_bad_index_is_an_error_in_a_plain_run(function):
    launch = gpulab.kernel(function, device="cpu")[1, 2]
    launch(np.zeros((4, 4)), 3)
    for index in (4, -5, 10**6, 2**46, 2**60 + 9, -(2**60) - 9):
        with pytest.raises(gpulab.BoundsError, match=r"(?s)thread \d of block 0.*line \d+"):
            launch(np.zeros((4, 4)), index)


def test_a_fault_in_a_late_block_ends_the_launch():
    @gpulab.kernel(device="cpu")
    def fill(a):
        a[cuda.grid(1)] = 1

    a = np.zeros(2**22 + 1, "u1")
    with pytest.raises(gpulab.BoundsError, match="thread 255 of block 16383"):
        fill[2**14, 256](a[:-2])
    assert a[-2] == 0


def test_exceptions_name_their_thread():
    @gpulab.kernel(device="cpu")
    def picky(a, step):
        if a[cuda.grid(1)] <= 0:
            raise ValueError("must be positive")
        for _ in range(0, 4, step):
            a[cuda.grid(1)] += 1

    with pytest.raises(
        gpulab.KernelError, match="Thread 1 of block 0 raises ValueError: must be pos"
    ):
        picky[1, 2](np.array([1, 0]), 1)
    with pytest.raises(gpulab.KernelError, match=r"(?s)does not take.*range\(0, 4, step\)"):
        picky[1, 2](np.array([1, 1]), 0)


def test_a_warp_that_cannot_meet_is_an_error_and_no_hang():
    @gpulab.kernel(device="cpu")
    def stuck(a):
        t = cuda.threadIdx.x
        if t < 16:
            a[t] = cuda.shfl_down_sync(0xFFFFFFFF, t, 8)
        cuda.syncthreads()

    with pytest.raises(gpulab.BarrierError, match=r"(?s)never come: 16, 17, …, 31.*shfl_down"):
        stuck[1, 32](np.zeros(32))
