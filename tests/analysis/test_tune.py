import itertools
import math
import multiprocessing

import numpy as np
import pytest
from numba import cuda, float32

import gpulab
from gpulab.analysis.ahead import prepare
from gpulab.analysis.bench import Bench
from gpulab.analysis.climbing import climb
from gpulab.analysis.space import Space
from tests.analysis import kernels
from tests.analysis.kernels import floats

pytestmark = pytest.mark.filterwarnings("error")


def outcomes(tuning):
    return {trial.block[:2]: trial.outcome for trial in tuning.trials}


def test_the_best_launches_on_arrays_of_any_size_and_the_users_stay_as_they_were(device):
    def double(a):
        i, j = cuda.grid(2)
        if i < a.shape[0] and j < a.shape[1]:
            a[i, j] *= 2

    host = floats(70, 300)
    for a in (host.copy(), gpulab.to_device(host, device)):
        counts = []
        best = gpulab.tune(double, a, device=device, progress=counts.append)
        assert np.array_equal(a, host) and {each.outcome for each in best.trials} == {"ok"}
        assert counts == [*range(1, len(best.trials) + 1)] and len(counts) < best.candidates == 51
        best(a)
        assert np.array_equal(a, 2 * host) and best.device == str(device)
    best(other := np.ones((999, 5), np.float32))
    assert (other == 2).all() and "data:image/png" in best._repr_html_()


def test_wrong_faulty_and_impossible_launches_are_skipped_though_the_answer_is_there(device):
    a = floats(64, 64)
    blocks = [(8, 8), (16, 16), (32, 32), (64, 64), (16, 8)]
    best = gpulab.tune(
        kernels.transpose, a, a.T.copy(), block=blocks, exhaustive=True, device=device
    )
    found = outcomes(best)
    assert best.block == (16, 16) and best.grid == (4, 4)
    assert [found[each] for each in blocks] == ["wrong", "ok", "faulty", "impossible", "wrong"]


def test_constants_are_compiled_in_and_may_be_derived(device):
    a, out = floats(64, 128), np.zeros((128, 64), np.float32)
    parameters = {
        "TILE": [8, 16, 32, 128],
        "extra": [0, 1],
        "PITCH": lambda TILE, extra: TILE + extra,
    }
    options = {"block": lambda TILE: (TILE, TILE), "exhaustive": True, "device": device}
    best = gpulab.tune(kernels.transpose, a, out, parameters=parameters, **options)
    assert sorted(each.parameters["TILE"] for each in best.trials if each.times) == [
        8,
        8,
        16,
        16,
        32,
        32,
    ]
    best(a, out)
    assert np.array_equal(out, a.T) and kernels.TILE == 16
    assert best.plot().figure.axes[0].get_xlabel() == "TILE"


def test_a_kernels_own_parameter_is_tuned_and_the_slow_values_lose(device):
    def dawdle(a, turns):
        i = cuda.grid(1)
        total = float32(0)
        for _ in range(turns):
            total = total * a[i] + a[i]
        a[i] = 1 if total >= 0 else 2

    a = floats(2**14)
    best = gpulab.tune(
        dawdle, a, parameters={"turns": [1, 3000, 10_000, 30_000]}, block=256, device=device
    )
    assert best.parameters == {"turns": 1}
    best(a)
    assert (a == 1).all()


def test_results_that_depend_on_the_block_need_a_launch_or_a_check(device):
    a, sums = floats(4096), np.zeros(128, np.float32)
    options = {"shared_bytes": lambda block: 4 * block, "exhaustive": True, "device": device}
    with pytest.raises(gpulab.ArgumentError, match=r"sums\[0\] is .* neither has a fault"):
        gpulab.tune(kernels.block_sums, a, sums, **options)
    given = gpulab.kernel(kernels.block_sums)[64, 64, 0, 256]
    assert gpulab.tune(given, a, sums, **options).block == 64

    def adds_up(a, sums):
        assert sums.sum() == pytest.approx(a.sum(), rel=1e-4)

    assert set(
        outcomes(gpulab.tune(kernels.block_sums, a, sums, check=adds_up, **options)).values()
    ) == {"ok"}
    with pytest.raises(gpulab.ArgumentError, match="None of the 6 launches"):
        gpulab.tune(kernels.block_sums, a, sums, check=lambda a, sums: False, **options)


def test_sums_in_another_order_agree(device):
    def total(a, out):
        for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
            cuda.atomic.add(out, 0, a[i])

    options = {"parameters": {"blocks": [1, 8]}, "grid": lambda blocks: blocks, "block": [32, 96]}
    best = gpulab.tune(
        total, floats(5000), np.zeros(1, np.float32), exhaustive=True, device=device, **options
    )
    assert [each.outcome for each in best.trials] == ["ok"] * 4
    with pytest.raises(gpulab.ArgumentError, match="tuned grid is for arguments of sizes"):
        best(floats(9), np.zeros(1, np.float32))


def test_guards_tell_the_grid_and_show_one_that_is_too_small(device):
    def flat(small, out, width, height):
        x, y = cuda.grid(2)
        if y == 0 and x < small.size:
            small[x] = 0
        if x < width and y <= height - 1:
            out[y * width + x] = 1

    arguments = floats(5), floats(300 * 201), 300, 201
    best = gpulab.tune(flat, *arguments, device=device)
    best(floats(5), out := np.zeros(300 * 201, np.float32), 201, 300)
    assert out.all()
    with pytest.raises(gpulab.ArgumentError, match=r"grid is \(9, 25\), .* ask for \(10, 26\)"):
        gpulab.tune(
            flat, *arguments, block=(32, 8), grid=lambda block: (300 // block[0], 201 // block[1])
        )


def test_a_small_step_that_is_left_out_shows_and_idle_inputs_are_refused(device):
    def move(place, speed):
        i = cuda.blockIdx.x * 256 + cuda.threadIdx.x
        if i < place.size:
            place[i] += speed[i] * float32(0.001)

    launch, places = gpulab.kernel(move)[20, 256], 100 + floats(5000)
    best = gpulab.tune(
        launch, places, np.ones(5000, np.float32), block=[32, 256], exhaustive=True, device=device
    )
    assert outcomes(best) == {(32, 1): "wrong", (256, 1): "ok"}
    with pytest.raises(gpulab.ArgumentError, match="changes none of these arrays"):
        gpulab.tune(launch, places, np.zeros(5000, np.float32), device=device)


def test_a_grid_that_is_part_of_the_sum_is_not_guessed():
    def row_sums(a, out):
        i, total = cuda.grid(1), float32(0)
        for k in range(cuda.gridDim.x):
            total += a[i, k]
        out[i] = total

    with pytest.raises(gpulab.ArgumentError, match="cannot be told"):
        gpulab.tune(row_sums, floats(256, 8), floats(256))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"tile": [8]}}, "no constant, named tile. Did you mean TILE"),
        ({"parameters": {"TILE": []}}, "no values"),
        ({"parameters": [8, 16]}, "a dict"),
        ({"block": lambda size: size}, "asks for size"),
        ({"check": lambda a, out: None}, "`return` missing"),
        ({"check": lambda out: True}, "must take the kernel's arguments: a, out"),
        ({"block": [0]}, "least is 1"),
        ({"parameters": {"TILE": range(10**9)}}, "the most is 100,000"),
    ],
)
def test_bad_input_is_explained(options, message):
    with pytest.raises(gpulab.GpuLabError, match=message):
        gpulab.tune(kernels.transpose, floats(32, 32), floats(32, 32), **options)


def test_variants_are_compiled_and_tried_in_other_processes():
    pytest.importorskip("cuda.bindings")
    parameters, cpu = {"TILE": [8, 16, 32, 64]}, gpulab.device("cpu")
    arguments = floats(64, 64), floats(64, 64)
    space = Space(kernels.transpose, arguments, parameters, lambda TILE: (TILE, TILE), None, None)
    with cpu.use() as queue:
        host = Bench(space.given.parts, cpu, queue)
        found = dict(prepare(space, space.one_for_each_kernel(), host, "sm_75", 2))
    small, usual, wide, huge = (found[point] for point in sorted(found))
    assert (small.grid.blocks, usual.grid.blocks) == ((8, 8, 1), (4, 4, 1))
    assert small.code.cubin != usual.code.cubin and usual.writes == {0: False, 1: True}
    assert isinstance(wide, gpulab.BoundsError) and "4096 threads" in str(huge)
    assert not multiprocessing.active_children()


def test_the_climb_crosses_holes_and_looks_at_few_points():
    points, seen = {*itertools.product(range(12), repeat=3)}, set()

    def cost(point):
        seen.add(point)
        return math.inf if point[0] == 7 else 1 + math.dist(point, (9, 2, 4))

    climb((5, 5, 5), points, cost, [False, False, True])
    assert (9, 2, 4) in seen and len(seen) < 40


def test_compare_gives_spreads_and_says_when_results_differ(device):
    a, out = floats(64, 64), floats(64, 64)
    before, tiled = out.copy(), gpulab.kernel(kernels.transpose)
    subjects = {
        "<b>": tiled,
        "padded": kernels.conflicted,
        "half": tiled[(2, 4), (16, 16)],
        "copy": kernels.columns,
    }
    result = gpulab.compare(subjects, a, out, device=device, runs=9)
    assert [bool(each.difference) for each in result.timings] == [False, False, True, True]
    low, high = result["half"].spread
    assert 0 < low <= result["half"].seconds <= high and len(result[0].times) == 9
    assert "is unwritten" in str(result) and "<b>" not in result._repr_html_()
    assert np.array_equal(out, before)


def test_compare_takes_shaders_and_every_device():
    result = gpulab.compare([gpulab.wave, gpulab.gallery.heat], size=(64, 64), device="all")
    devices = {str(each) for each in gpulab.devices() if each.target}
    assert {(each.name, each.device) for each in result.timings} == {
        *itertools.product(["wave", "heat"], devices)
    }
