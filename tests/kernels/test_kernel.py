"""Launching: grids, arguments, devices, and what happens when any of them is wrong."""

import collections
import enum
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import cuda, float32, int32, njit

import gpulab

FACTOR = 2


@gpulab.kernel
def scale(x, factor, out):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = x[i] * factor


@gpulab.kernel
def number_cells(out):
    row, column = cuda.grid(2)
    out[row, column] = 10 * row + column


@gpulab.kernel
def two_kinds_of_shared(out):
    fixed, dynamic = cuda.shared.array(1024, float32), cuda.shared.array(0, float32)
    t = cuda.threadIdx.x
    fixed[t] = dynamic[t] = t
    cuda.syncthreads()
    out[t] = fixed[0] + dynamic[0] + dynamic.size


@pytest.mark.parametrize(
    ("brackets", "message"),
    [
        ((1, (33, 32)), r"block \(33, 32\) has 1056 threads; \S+ allows 1024. Try \(32, 32\)"),
        ((1, 2000), r"block 2000 has 2000 threads; \S+ allows 1024. Try 1024"),
        ((1, (1, 1, 65)), r"65 long in z; \S+ allows 64"),
        (((1, 70_000), 1), r"70000 long in y; \S+ allows 65535"),
        ((2**31, 1), "allows 2147483647"),
        ((0, 32), "grid 0 has a size of 0; the least is 1"),
        ((1, (1, 1, 1, 1)), "4 dimensions"),
        ((1.0, 32), "grid is 1.0; it must be whole numbers"),
        ((1, 32, 1024), "1024 is not a stream"),
        ((1, 32, 0, -1), "-1 is no number of bytes"),
        (32, r"takes \[grid, block\]"),
        ((1, 32, 0, 46_000), r"50096 bytes of shared memory \(4096 static.*allows 49152"),
    ],
)
def test_a_bad_launch_gives_the_value_and_the_limit(device, brackets, message):
    out = np.zeros(32)
    two_kinds_of_shared.on(device)[1, 32, 0, 128](out)
    for kernel in (two_kinds_of_shared.on(device), two_kinds_of_shared.check):
        with pytest.raises((gpulab.ArgumentError, gpulab.ArgumentTypeError), match=message):
            kernel[brackets](out)
    assert (out == 32).all()


def test_launch_bounds_hold(device):
    bounded = gpulab.kernel(cuda.jit(launch_bounds=64)(scale.py_func), device=device)
    with pytest.raises(ValueError, match=r"128 threads; \S+ allows 64 for this kernel"):
        bounded[1, 128](np.ones(3), 2, np.ones(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(3), 2), r"scale\(x, factor, out\) takes 3 arguments, but got 2"),
        (([1, 2], 2, np.ones(2)), r"x is a list.*np.array\(x\)"),
        ((np.ones(3), "2", np.ones(3)), "factor is a str"),
        ((np.ones(3), 2**64, np.ones(3)), "does not fit 64 bits"),
        ((np.ones(3, object), 2, np.ones(3)), "x has dtype object"),
        ((np.ones(3, ">f4"), 2, np.ones(3)), "swapped bytes"),
        ((np.ma.ones(3), 2, np.ones(3)), "x is a MaskedArray"),
    ],
)
def test_bad_arguments_are_named(device, arguments, message):
    with pytest.raises((gpulab.ArgumentError, gpulab.ArgumentTypeError), match=message):
        scale.on(device)[1, 32](*arguments)


def test_a_launch_needs_its_grid():
    with pytest.raises(TypeError, match=r"scale\[grid, block\]"):
        scale(np.ones(3), 2, np.ones(3))


@pytest.mark.parametrize("factor", [3, 2.5, True, np.int8(-3), np.float32(0.5), 2**63, 1 + 2j])
def test_scalars(device, factor):
    x, out = np.arange(300.0), np.zeros(300, complex)
    scale.on(device).forall(300)(x, factor, out)
    assert np.array_equal(out, x * factor)


def test_named_tuples_and_enumerations(device):
    Line, Mode = collections.namedtuple("Line", "slope start"), enum.IntEnum("Mode", "UP DOWN")

    @gpulab.kernel(device=device)
    def draw(line, mode, out):
        i = cuda.grid(1)
        out[i] = line.start + (i if mode == Mode.UP else -i) * line.slope

    draw[1, 3](Line(0.5, 7), Mode.DOWN, out := np.zeros(3))
    assert out.tolist() == [7, 6.5, 6]


def test_views_write_only_their_own_elements(device):
    whole = np.full((6, 8), -1)
    number_cells.on(device)[1, (3, 4)](whole[::-2, 1::2])
    expected = np.full((6, 8), -1)
    expected[::-2, 1::2] = 10 * np.arange(3)[:, None] + np.arange(4)
    assert np.array_equal(whole, expected)


def test_overlapping_arguments_are_the_same_memory(device):
    @gpulab.kernel(device=device)
    def write_then_read(first, second):
        first[1] = 5
        second[1] = second[0] + 1

    whole = np.zeros(6, int)
    write_then_read[1, 1](whole[::2], whole[2:])
    assert whole.tolist() == [0, 0, 5, 6, 0, 0]


def test_empty_and_read_only_arrays(device):
    scale.on(device)[1, 32](np.empty(0), 2, np.empty(0))
    fixed, out = np.broadcast_to(3.0, 4), np.zeros(4)
    scale.on(device)[1, 32](fixed, 2, out)
    assert out.tolist() == [6] * 4
    with pytest.raises(gpulab.CompileError, match="read-only"):
        scale.on(device)[1, 32](out, 2, fixed)


def test_an_atomic_cannot_change_a_read_only_array():
    @gpulab.kernel(device="cpu")
    def count(total):
        cuda.atomic.add(total, 0, 1)

    with pytest.raises(gpulab.GpuLabError, match="read-only"):
        count[1, 1](total := np.frombuffer(bytes(8)))
    assert total[0] == 0


def test_a_signature_casts_scalars_and_refuses_other_arrays(device):
    declared = gpulab.kernel("void(float32[:], int32, float32[:])", device=device)(scale.py_func)
    x, out = np.ones(2, "f4"), np.zeros(2, "f4")
    declared[1, 2](x, 2.9, out)
    assert out.tolist() == [2, 2]
    with pytest.raises(TypeError, match="declared for"):
        declared[1, 2](np.ones(2), 2, out)


@pytest.mark.gpu  # cuda.jit compiles these at once, for which it needs one
@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_signatures_given_to_cuda_jit_hold_on_every_device(device):
    @cuda.jit("int32(int32)", device=True)
    def halve(n):
        return n / 2

    @cuda.jit("void(float64[:], int32)")
    def declared(out, n):
        out[0], out[1] = n, halve(n + 0.5)

    gpulab.kernel(declared, device=device)[1, 1](out := np.zeros(2), 7)
    assert out.tolist() == [7, 3]


def test_helpers_may_be_plain_or_jitted_for_the_cpu(device):
    def plain(x):
        return x + 1

    jitted = njit(lambda x: 2 * x)

    @gpulab.kernel(device=device)
    def both(out):
        out[0] = plain(jitted(out[0]))

    both[1, 1](out := np.full(1, 3))
    assert out[0] == 7


def test_globals_are_read_once_for_all_devices(device, monkeypatch):
    @gpulab.kernel
    def fill(out):
        out[0] = FACTOR

    fill.check[1, 1](np.zeros(1))
    monkeypatch.setitem(globals(), "FACTOR", 3)
    fill.on(device)[1, 1](out := np.zeros(1, "i4"))
    assert out[0] == 2


def test_print(device, capfd):
    @gpulab.kernel(device=device)
    def speak(x):
        if cuda.grid(1) == 1:
            print("{at} 100%", cuda.threadIdx, x[1], x[1] > 0, (int32(-1), x.size), np.uint8(7))

    speak[1, 2](np.array([0, 0.25]))
    assert capfd.readouterr().out == "{at} 100% (1, 0, 0) 0.250000 True (-1, 2) 7\n"


def test_threads_may_launch_one_kernel_at_once(device):
    def work(factor):
        x, out = np.arange(50_000.0), np.zeros(50_000)
        for _ in range(20):
            scale.on(device)[200, 256](x, factor, out)
        return np.array_equal(out, x * factor)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.parametrize("blocks", [1, 100])
@pytest.mark.parametrize("waits", [False, True])
def test_an_interrupt_stops_an_endless_loop(blocks, waits):
    @gpulab.kernel(device="cpu")
    def spin(flag):
        turns = 0
        while flag[0] == 0:
            turns += 1
            if waits:
                cuda.syncthreads()
        flag[1] = turns

    spin[blocks, 1](np.ones(2))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        spin[blocks, 1](np.zeros(2))
    spin[blocks, 1](flag := np.ones(2))
    assert flag[1] == 0


FAULT = """
import gpulab, numpy as np, pytest
from numba import cuda

@gpulab.kernel
def stray(a):
    a[cuda.grid(1) + 10**12] = 1

with pytest.raises(gpulab.KernelError, match=r"(?s)ILLEGAL_ADDRESS.*context is lost.*stray.check"):
    stray[1, 1](np.zeros(1))
with pytest.raises(gpulab.BoundsError):
    stray.check[1, 1](np.zeros(1))
"""


@pytest.mark.gpu
def test_a_fault_on_the_gpu_points_to_check():
    subprocess.run([sys.executable, "-c", FAULT], check=True)


def test_the_cpu_needs_no_toolkit():
    script = (
        "from cuda.bindings import nvvm; del nvvm.ir_version\n"
        "import gpulab; from tests.kernels.corpus import CASES\n"
        "case = CASES['barriers_two_calls_deep']; after = case.arguments()\n"
        "gpulab.kernel(case.kernel, device='cpu')[case.launch](*after)\n"
        "case.verify(case.arguments(), after)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_missing_global_may_still_be_defined(device, monkeypatch):
    @gpulab.kernel(device=device)
    def fill(out):
        out[0] = LATE  # noqa: F821

    with pytest.raises(gpulab.CompileError, match="LATE"):
        fill[1, 1](out := np.zeros(1))
    monkeypatch.setitem(globals(), "LATE", 3)
    fill[1, 1](out)
    assert out[0] == 3


def test_a_kernel_keeps_no_other_global_alive():
    scope = {"large": np.zeros(1)}
    exec("def nothing(): pass", scope)
    kernel, large = gpulab.kernel(scope["nothing"], device="cpu"), weakref.ref(scope["large"])
    kernel[1, 1]()
    del scope["large"]
    assert large() is None


def test_local_arrays_stay_apart_in_blocks_of_odd_width(device):
    @cuda.jit(device=True, lineinfo=True, fastmath=True)
    def fill(own, t):
        for k in range(own.size):
            own[k] = 100 * t + k

    @gpulab.kernel(device=device)
    def keep(out):
        own, t = cuda.local.array(40, int32), cuda.threadIdx.y * 10 + cuda.threadIdx.x
        fill(own, t)
        cuda.syncthreads()
        out[t] = own[t]

    keep[1, (10, 4)](out := np.zeros(40))
    assert np.array_equal(out, 101 * np.arange(40))


def test_a_name_can_be_assigned_in_a_condition(device):
    @gpulab.kernel(device=device)
    def count(out):
        cells = cuda.shared.array(32, int32)
        if (i := cuda.grid(1)) < out.size:
            cells[i] = i
            out[i] = cells[i]

    count[1, 32](out := np.zeros(5, int))
    assert out.tolist() == [0, 1, 2, 3, 4]
    assert {each.array for each in count.check[1, 32](out).accesses} == {"cells", "out"}


def test_reshaping_and_unrolling(device):
    pytest.importorskip("numba_cuda")
    from numba.cuda import literal_unroll

    @gpulab.kernel(device=device)
    def turn(out):
        tile, (x, y) = cuda.shared.array(0, int32).reshape(2, -1), cuda.grid(2)
        tile[y, x] = 0
        for term in literal_unroll((10 * y, x, 0.5)):
            tile[y, x] += term
        cuda.syncthreads()
        out[x, y] = tile[1 - y, x]

    turn[1, (3, 2), 0, 24](out := np.zeros((3, 2)))
    assert out.tolist() == [[10, 0], [11, 1], [12, 2]]
