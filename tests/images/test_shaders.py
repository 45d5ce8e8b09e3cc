import gc
import math
import multiprocessing
import signal
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpulab
from tests.compiler.corpus import collatz, ripple
from tests.reference import assert_draws_like_python, largest_difference


def test_the_wave_is_the_classic_one(device):
    frame = gpulab.wave.render(t=1.25, size=(960, 540), device=device)
    grey = (255 * np.abs(np.sin(4 * np.pi * np.arange(540) / 960 + 1.25))).astype(np.uint8)
    assert (frame.shape, frame.dtype) == ((540, 960, 4), np.uint8)
    assert largest_difference(frame[..., :3], np.tile(grey[:, None, None], (1, 960, 3))) <= 1
    assert (frame[..., 3] == 255).all()


@pytest.mark.parametrize("id", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
@settings(max_examples=40)
@given(
    t=st.floats(-9_900, 9_900),
    size=st.tuples(st.integers(40, 70), st.integers(1, 20)),
    cycles=st.floats(0.5, 10),
    direction=st.floats(0, 360),
)
def test_the_wave_follows_its_formula(id, t, size, cycles, direction):
    assert_draws_like_python(gpulab.wave, id, t, size, cycles=cycles, direction=direction)


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (31, 2), (33, 65), (1023, 17), (16_384, 2)])
def test_odd_sizes(size, device):
    assert_draws_like_python(ripple, device, size=size)


@pytest.mark.parametrize("size", [(2, 16_384), (4001, 3001), (3840, 2160)])
def test_every_pixel_of_a_large_frame_is_drawn_in_its_place(size, device):
    def place(x, y):
        return (x % 251 + 0.5) / 255, (y % 241 + 0.5) / 255, 0

    frame = gpulab.shader(place).render(size=size, device=device)
    assert (frame[..., 0] == np.arange(size[0]) % 251).all()
    assert (frame[..., 1] == np.arange(size[1])[:, None] % 241).all()


def test_a_frame_is_not_changed_by_the_next(device):
    first = gpulab.wave.render(0, (64, 64), device=device)
    kept = first.copy()
    assert not np.array_equal(gpulab.wave.render(1, (64, 64), device=device), kept)
    assert np.array_equal(first, kept)


def test_controls_sizes_and_the_mouse_never_recompile(device, compilations):
    @gpulab.shader
    def spot(x, y, mouse, radius=4.0, rings=2, on=True):
        return on and math.dist((x, y), mouse) < radius * rings + mouse.pressed

    for size, mouse, controls in [
        ((20, 20), None, {}),
        ((33, 9), gpulab.Mouse(3, 4, True), {"radius": 3, "rings": 1.0}),
        ((8, 40), gpulab.Mouse(7.5, 30), {"radius": np.float32(2.5), "on": False}),
    ]:
        assert_draws_like_python(spot, device, size=size, mouse=mouse, **controls)
    assert compilations == [device]


@pytest.mark.parametrize(
    "change",
    [
        "LEVEL = 0.5",
        "def helper(value, gain=1): return value * 2",
        "def inner(value): return value * 2",
        "helper.__defaults__ = (2,)",
        "TABLE[1] = 2.0",
        "ARRAY[0] = 2",
        "OPTIONS['gain'] = 2",
        "config.gain = 2",
        "def abs(value): return value * 2",
    ],
)
def test_a_changed_helper_or_global_takes_effect(change, device, compilations):
    cell = {"LEVEL": 0.25, "TABLE": [0, 1.0], "ARRAY": np.ones(3), "OPTIONS": {"gain": 1}}
    cell["config"] = types.SimpleNamespace(gain=1)
    exec(
        "def inner(v): return abs(v) * TABLE[1] * ARRAY[0] * OPTIONS['gain'] * config.gain\n"
        "def helper(value, gain=1): return inner(value) * gain\n"
        "def flat(): return helper(LEVEL)",
        cell,
    )
    flat = gpulab.shader(cell["flat"])
    greys = [flat.render(size=(1, 1), device=device)[0, 0, 0] for _ in range(2)]
    exec(change, cell)
    greys.append(flat.render(size=(1, 1), device=device)[0, 0, 0])
    assert greys == [63, 63, 127]
    assert len(compilations) == 2


@pytest.mark.parametrize(
    "change", ["K = 2", "Pair.half = property(lambda p: p.a)", "gain.k[0] = 2", "QUEUE[0] = 2"]
)
def test_a_change_behind_an_operator_or_a_property_takes_effect(change):
    cell = {}
    exec(
        """
import collections, typing
K, QUEUE = 1, collections.deque([1])
class Pair(typing.NamedTuple):
    a: float
    def __mul__(self, k): return Pair(self.a * k * K)
    @property
    def half(self): return self.a / 2
class Gain:
    k = [1]
    def __rmul__(self, value): return value * self.k[0]
gain = Gain()
def flat(x): return (Pair(x + 0.5) * QUEUE[0]).half * gain
""",
        cell,
    )
    flat = gpulab.shader(cell["flat"])
    before = flat.render(size=(1, 1))[0, 0, 0]
    exec(change, cell)
    assert (before, flat.render(size=(1, 1))[0, 0, 0]) == (63, 127)


@pytest.mark.parametrize("change", ["switch.on = True", "line[1] = 1.0"])
def test_a_change_in_an_object_that_python_reads_by_itself_takes_effect(change):
    class Switch:
        on = False

        def __bool__(self):
            return self.on

    switch, line = Switch(), np.poly1d([0.5, 0])
    flat = gpulab.shader(lambda: line.coeffs[0] * (1.0 if switch else 0.5))
    before = flat.render(size=(1, 1))[0, 0, 0]
    exec(change, {"switch": switch, "line": line})
    assert (before, flat.render(size=(1, 1))[0, 0, 0]) == (63, 127)


def test_an_edited_shader_leaves_no_code_behind(device):
    def edit(count):
        for _ in range(count):
            gpulab.shader(ripple).render(size=(8, 8), device=device)
        gc.collect()
        return psutil.Process().memory_info().rss

    before = edit(10)
    # Code that is kept costs 1.2 MB an edit. LLVM and the CUDA toolkit hold on to far less.
    assert edit(40) - before < 40 * 500_000


def test_a_changed_closure_takes_effect():
    level = 0.25
    flat = gpulab.shader(lambda: level)
    before = flat.render(size=(1, 1))[0, 0, 0]
    level = 0.5
    assert (before, flat.render(size=(1, 1))[0, 0, 0]) == (63, 127)


def test_a_control_may_share_a_name_with_an_option():
    flat = gpulab.shader(lambda size=0.25: size)
    assert flat.render(size=(1, 1), controls={"size": 0.5})[0, 0, 0] == 127
    with pytest.raises(TypeError, match="controls="):
        flat.render(size=0.5)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"size": (16_385, 1)}, ValueError, "width is 16385; it must be from 1 to 16,384"),
        ({"size": (4, 0)}, ValueError, "height is 0"),
        ({"size": (4.5, 4)}, ValueError, "whole number"),
        ({"size": 960}, TypeError, r"\(width, height\)"),
        ({"t": math.nan}, ValueError, "t is nan"),
        ({"t": "1"}, TypeError, "must be a number"),
        ({"cycles": 1e39}, ValueError, "fit float32"),
        ({"cylces": 3}, TypeError, "Did you mean cycles"),
        ({"width": 3}, TypeError, "Give size="),
        ({"mouse": (1, 2, 3)}, TypeError, r"\(x, y\)"),
        ({"device": "cuda:99"}, ValueError, "Present: .*cpu"),
    ],
)
def test_bad_arguments(options, kind, message):
    with pytest.raises(kind, match=message) as caught:
        gpulab.wave.render(**options)
    assert isinstance(caught.value, gpulab.GpuLabError)


def test_work_never_moves_to_another_device(any_device):
    if any_device.target:
        assert gpulab.wave.benchmark(1, size=(8, 8), device=any_device).device == str(any_device)
    else:
        with pytest.raises(gpulab.DeviceError, match=r"cannot run shaders\. These can: .*cpu"):
            gpulab.wave.render(device=any_device)


def test_threads_render_side_by_side_while_the_device_is_closed_and_reopened(device):
    expected = [gpulab.wave.render(t, (700, 300), device=device) for t in range(6)]

    def draws_its_own_frame(t):
        frames = (gpulab.wave.render(t, (700, 300), device=device) for _ in range(15))
        return all(np.array_equal(frame, expected[t]) for frame in frames)

    with ThreadPoolExecutor(6) as pool:
        results = pool.map(draws_its_own_frame, range(6))
        device.close()
        assert all(results)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_interrupt_stops_an_endless_loop_on_the_cpu():
    @gpulab.shader
    def endless(x, limit=1.0):
        while x < limit:
            x = math.sin(x)
        return 1

    endless.render(size=(64, 64), device="cpu", limit=-1)
    main = threading.main_thread().ident
    threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        endless.render(size=(64, 64), device="cpu")
    assert endless.render(size=(2, 2), device="cpu", limit=-1).min() == 255


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_draw():
    shader = gpulab.shader(collatz)
    expected = shader.render(size=(300, 300), device="cpu")

    def draw():
        assert np.array_equal(shader.render(size=(300, 300), device="cpu"), expected)

    child = multiprocessing.get_context("fork").Process(target=draw, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
