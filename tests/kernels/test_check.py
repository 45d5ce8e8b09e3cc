import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import cuda, float32

import gpulab
from tests.kernels.faulty import FAULTS


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_found_with_its_line_and_thread(name):
    fault = FAULTS[name]
    with pytest.raises(getattr(gpulab, fault.error)) as caught:
        gpulab.kernel(fault.kernel).check[fault.launch](*fault.arguments())
    assert fault.culprit in str(caught.value)
    assert re.search(r"thread .* of block", str(caught.value))


@gpulab.kernel
def scripted(reads, writes, atomics, a, sink):
    """In each step a thread may read, write and add to the cells that the script names."""
    i = cuda.grid(1)
    for step in range(reads.shape[0]):
        if reads[step, i] >= 0:
            sink[i] += a[reads[step, i]]
        if writes[step, i] >= 0:
            a[writes[step, i]] = 1
        if atomics[step, i] >= 0:
            cuda.atomic.add(a, atomics[step, i], 1)
        cuda.syncthreads()


EVENT = st.tuples(
    *(st.integers(0, most) for most in (2, 2, 2)), st.sampled_from([0, 1, 33, 40, 41])
)


@settings(max_examples=300)
@given(st.lists(EVENT, max_size=7, unique_by=lambda event: (event[0], event[1], event[3])))
def test_verdicts_equal_those_of_comparing_every_pair(events):
    script = np.full((3, 3, 80), -1)
    for kind, step, cell, thread in events:
        script[kind, step, thread] = cell
    has_race = any(
        cell == its_cell
        and thread != its_thread
        and (kind != its_kind or kind == 1)
        and (step == its_step or thread // 40 != its_thread // 40)
        for kind, step, cell, thread in events
        for its_kind, its_step, its_cell, its_thread in events
    )
    try:
        scripted.check[2, 40](*script, np.zeros(3), np.zeros(80))
    except gpulab.RaceError:
        assert has_race
    else:
        assert not has_race


@gpulab.kernel
def spaced(out, start, across, down, per_block):
    out[
        start + across * cuda.threadIdx.x + down * cuda.threadIdx.y + per_block * cuda.blockIdx.x
    ] = 1


@settings(max_examples=200)
@given(*[st.integers(-3, 13)] * 3, st.sampled_from([-12, 0, 100]))
def test_no_race_hides_behind_a_regular_index(across, down, per_block, start):
    x, y, block = np.indices((3, 2, 2))
    cells = (start + across * x + down * y + per_block * block) % 200
    try:
        spaced.check[2, (3, 2)](np.zeros(200), start, across, down, per_block)
    except gpulab.RaceError:
        assert np.unique(cells).size < 12
    else:
        assert np.unique(cells).size == 12


@gpulab.kernel
def copy(source, target, step):
    for i in range(cuda.grid(1), source.size, step):
        target[i] = source[i]


def test_a_grid_stride_loop_races_if_its_step_is_too_short():
    copy.check[2, 32](np.ones(200), np.ones(200), 64)
    with pytest.raises(gpulab.RaceError, match="target"):
        copy.check[2, 32](np.ones(200), np.ones(200), 32)


def test_arguments_that_overlap_can_race():
    a = np.zeros(65)
    copy.check[2, 32](a, a, 64)
    copy.check[1, 32](a[:64:2], a[1::2], 32)
    with pytest.raises(gpulab.RaceError, match="source and target are the same memory"):
        copy.check[2, 32](a[1:], a[:-1], 64)


def test_one_race_is_found_among_a_million_threads():
    @gpulab.kernel
    def scatter(places, out):
        out[places[cuda.grid(1)]] = 1

    places = np.random.default_rng(0).permutation(2**20)
    scatter.check[4096, 256](places, np.zeros(2**20))
    places[-1] = places[5]
    with pytest.raises(gpulab.RaceError, match=rf"out\[{places[5]}\]") as caught:
        scatter.check[4096, 256](places, np.zeros(2**20))
    assert "thread 5 of block 0" in str(caught.value)
    assert "thread 255 of block 4095" in str(caught.value)


def test_a_look_before_an_atomic_minimum_is_no_race():
    @gpulab.kernel
    def smallest(x, best):
        if x[cuda.grid(1)] < best[0]:
            cuda.atomic.min(best, 0, x[cuda.grid(1)])

    smallest.check[2, 50](np.arange(100, 0, -1), best := np.array([999]))
    assert best[0] == 1


def test_memory_does_not_grow_with_the_work():
    @gpulab.kernel
    def churn(places, a, turns):
        for _ in range(turns):
            a[places[cuda.grid(1)]] += 1

    def peak(turns):
        tracemalloc.start()
        churn.check[4, 256](np.arange(1024), np.zeros(1024), turns)
        nbytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return nbytes

    peak(1)
    assert peak(5000) < 2 * peak(50)


@gpulab.kernel
def strided(x, out, step, shared_step):
    tile = cuda.shared.array(1100, float32)
    t = cuda.threadIdx.x
    tile[t * shared_step] = x[t * step]
    cuda.syncthreads()
    if t == 0:
        for k in range(3):
            out[k] = tile[k * shared_step]


@pytest.mark.parametrize(
    ("step", "shared_step", "coalescing", "ways"),
    [(1, 1, 1, 1), (2, 2, 0.5, 2), (8, 32, 0.125, 32), (0, 33, 1, 1), (-1, 4, 0.8, 4)],
)
def test_the_report_counts_and_rates_accesses(step, shared_step, coalescing, ways):
    report = strided.check[1, 32](np.zeros(256, "f4"), np.zeros(3, "f4"), step, shared_step)
    read, write, *others = report.accesses
    assert (read.array, read.kind, read.count, read.coalescing) == ("x", "read", 32, coalescing)
    assert (write.array, write.bank_ways, report.bank_ways) == ("tile", ways, ways)
    assert [(each.array, each.count) for each in others] == [("tile", 3), ("out", 3)]
    counts = report.global_reads, report.global_writes, report.shared_reads, report.shared_writes
    assert counts == (1, 3, 3, 1)


def test_a_warp_spans_rows_of_a_narrow_block():
    @gpulab.kernel
    def transpose(a, out):
        x, y = cuda.grid(2)
        out[x, y] = a[y, x]

    a = np.zeros((512, 512), "f4")
    read, write = transpose.check[(32, 32), (16, 16)](a, a.copy()).accesses
    assert (read.coalescing, write.coalescing, write.count) == (1, 0.25, a.size)


def test_the_notebook_form_shows_who_touched_what_and_keeps_text_as_text():
    @gpulab.kernel
    def pairs(x, out):
        t = cuda.threadIdx.x
        out[t] = x[t // 2] if len("<b>") else 0

    report = pairs.check[1, 4](np.zeros(3), np.zeros(4))
    html = report._repr_html_()
    assert "x[1]: threads 2, 3" in html and "x[2]: untouched" in html
    assert "&quot;&lt;b&gt;&quot;" in html
    assert gpulab.device("cpu").name in str(report)


def test_a_missed_barrier_is_not_taken_for_the_race_that_it_causes():
    @gpulab.kernel
    def half_wait(out):
        s, t = cuda.shared.array(32, float32), cuda.threadIdx.x
        if t < 32:
            s[t] = t
            cuda.syncthreads()
        out[t] = s[t % 32]

    with pytest.raises(gpulab.BarrierError):
        half_wait.check[1, 64](np.zeros(64))


def normalise(x, out):
    i = cuda.grid(1)
    cuda.atomic.max(out, 64, x[i])
    out[i] = x[i] / out[64]


def keep_what_was_seen(x, out):
    out[cuda.grid(1)] = out[64]
    cuda.atomic.max(out, 64, x[cuda.grid(1)])


def fence_after_ticket(x, out):
    if cuda.threadIdx.x == 0:
        x[cuda.blockIdx.x] = 1
        ticket = cuda.atomic.add(out, 1, 1)
        cuda.threadfence()
        if ticket == 1:
            out[0] = x[0] + x[1]


def lane_left_out(x, out):
    i = cuda.grid(1)
    out[i] = x[cuda.blockIdx.x]
    if i != 7:
        cuda.syncwarp(0xFFFFFFFF ^ 128 * (i < 32))
    if i == 0:
        x[0] = 1


def barrier_in_one_arm(x, out):
    if cuda.threadIdx.x < 5:
        cuda.syncthreads()
    else:
        out[cuda.grid(1)] = 2


def barrier_in_grid_stride_loop(x, out):
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = 1
        cuda.syncthreads()


def outside_its_own_mask(x, out):
    out[cuda.grid(1)] = cuda.shfl_sync(1, x[0], 0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (normalise, r"race for out\[64\]"),
        (keep_what_was_seen, r"race for out\[64\]"),
        (fence_after_ticket, r"(?s)race for x\[0\].*threadfence"),
        (lane_left_out, r"(?s)race for x\[0\].*thread 7 of block 0 reads"),
        (barrier_in_one_arm, "comes to the kernel's end|still at work"),
        (barrier_in_grid_stride_loop, "comes to the kernel's end"),
        (outside_its_own_mask, "Lane 1 is not in its own mask, 0x00000001"),
    ],
)
def test_near_misses_of_correct_idioms(function, message):
    with pytest.raises(gpulab.KernelError, match=message):
        gpulab.kernel(function).check[2, 32](np.arange(1.0, 65), np.zeros(65))


def test_a_line_that_few_blocks_reach_is_sampled():
    @gpulab.kernel
    def rare(out):
        if 600 < cuda.grid(1) < 900:
            out[cuda.grid(1)] = 1

    assert rare.check[1000, 256](np.zeros(900)).accesses[0].coalescing > 0.9
