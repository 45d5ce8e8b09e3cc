"""Several devices. Without a GPU, the second is the CPU under another name."""

import dataclasses
from concurrent.futures import Future

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpulab
from gpulab.tasks import choosing
from gpulab.tasks.bands import Bands
from gpulab.tasks.sharing import Pace, Piece, Race, Worker
from tests.tasks.test_queue import scale

GENESIS = gpulab.BITCOIN_BLOCKS[0]


@pytest.fixture(params=["another cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def pair(request):
    cpu = gpulab.device("cpu")
    if request.param == "cuda:0":
        return [gpulab.device("cuda:0"), cpu]
    return [cpu, dataclasses.replace(cpu, id="cpu:1", chip="another")]


@gpulab.shader
def slopes(x, y, width, height):
    return x / width, y / height, (x * y) % 7 / 7


@pytest.mark.parametrize("size", [(5, 1), (3, 2), (333, 257)])
def test_a_split_frame_equals_one_devices(pair, size):
    for _ in range(5):
        assert np.array_equal(slopes.render(size=size, device=pair), slopes.render(size=size))


def test_a_split_search_equals_one_devices(pair):
    found = gpulab.search(GENESIS, start=GENESIS.nonce - 3 * 10**7, device=pair)
    assert (found.nonce, found.hashes) == (GENESIS.nonce, 3 * 10**7 + 1)
    assert sum(found.shares.values()) == found.hashes and found.device == ", ".join(map(str, pair))
    for zero_bits in (0, 8, 17, 20):
        target = gpulab.Target.from_zero_bits(zero_bits)
        alone = gpulab.search(GENESIS, target)
        assert gpulab.search(GENESIS, target, device=pair).nonce == alone.nonce


def test_tasks_go_to_several_devices(pair):
    out = np.zeros((200, 1000))
    with gpulab.TaskQueue(device=pair) as queue:
        queue.register("scale", scale)
        tasks = queue.map(
            "scale", [(np.ones(1000), at, out[at]) for at in range(200)], grid=4, block=64
        )
        resident = [gpulab.device_array(1, device=device) for device in pair]
        at_home = queue.map("scale", [(each, 1, each) for each in resident], grid=1, block=1)
    assert (out == np.arange(200)[:, None]).all() and {task.device for task in tasks} <= set(pair)
    assert [task.device for task in at_home] == pair


def test_a_chip_counts_once_and_an_unfit_device_is_an_error_only_if_named(any_device):
    everyone = choosing.for_python(" ALL ", "this")
    assert everyone == choosing.for_python([*everyone, *everyone], "this")
    assert [each.chip for each in everyone].count(any_device.chip) == 1
    assert gpulab.search(GENESIS, start=GENESIS.nonce, device="all").nonce == GENESIS.nonce
    if not any_device.target:
        with pytest.raises(gpulab.DeviceError, match="cannot run shaders"):
            slopes.render(device=["cpu", any_device])


def test_a_measured_rating_holds_for_the_whole_chip(any_device, monkeypatch):
    for each in gpulab.devices():
        monkeypatch.setattr(each, "rating", each.rating)
        monkeypatch.setattr(each, "measured_gigaflops", None)
    twins = gpulab.measure_ratings(any_device)
    assert any_device in twins and len({(each.chip, each.rating) for each in twins}) == 1
    assert 1 <= any_device.rating <= 100 and "GFLOP/s measured" in str(twins)


class Clock:
    """Stands in for time, which passes only as devices are said to work."""

    now = 0.0

    def perf_counter(self):
        return self.now


@pytest.mark.parametrize(("overhead", "splits"), [(0, True), (50, False)])
def test_rows_follow_observed_speed_and_a_useless_split_is_dropped(monkeypatch, overhead, splits):
    cpu, clock = gpulab.device("cpu"), Clock()
    slow = dataclasses.replace(cpu, id="slow", chip="slow")
    monkeypatch.setattr("gpulab.tasks.bands.time", clock)
    bands = Bands([cpu, slow], 1000)

    def at_once(device, function, *arguments):
        began, done = clock.now, Future()
        done.set_result(function(*arguments))
        clock.now = began
        return done

    def band(device, rows, frame):
        clock.now += len(rows) * (3 if device is slow else 1)

    def result():
        clock.now += 20 * overhead

    monkeypatch.setattr(
        "gpulab.tasks.bands.lab_queue", lambda: type("Queue", (), {"call": at_once})
    )
    for _ in range(500):
        bands.draw(lambda device: band(device, range(1000), None), result, band)
    assert len(bands.division()[slow]) == pytest.approx(250, abs=2)
    assert clock.now / 500 < (780 if splits else 1050)


class Scripted(Worker):
    """It does part of each piece, or gives it back, or never answers."""

    def __init__(self, name, hits, habits):
        self.name, self.pace, self._hits, self._habits = name, Pace(1e-9), hits, habits
        self.pace.size = 7

    def submit(self, start, stop):
        future, habit = Future(), self._habits.pop() if self._habits else "whole"
        stop = min(stop, start + 2) if habit == "part" else stop
        hit = min((each for each in self._hits if start <= each < stop), default=None)
        if habit == "gives back":
            future.cancel()
            future.set_running_or_notify_cancel()
        elif habit != "hangs":
            future.set_result(Piece(stop if hit is None else hit + 1, hit))
        return future


HABITS = st.lists(st.sampled_from(["whole", "part", "gives back", "hangs"]), max_size=6)


@given(st.sets(st.integers(0, 70), max_size=3), HABITS, HABITS)
def test_the_first_hit_is_found_whatever_the_others_do(hits, first, second):
    team = [Scripted("a", hits, first), Scripted("b", hits, second), Scripted("c", hits, [])]
    race = Race(0, 60, team.copy, 100)
    race.run(lambda: None)
    expected = min((each for each in hits if each < 60), default=None)
    assert (race.hit, race.position) == (expected, 60 if expected is None else expected)
    assert sum(race.shares.values()) == race.position + (expected is not None)
