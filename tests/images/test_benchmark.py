import math
import time
from types import SimpleNamespace

import numpy as np
import pytest

import gpulab
from gpulab.images import benchmark, formula
from gpulab.images.canvas import Canvas
from tests.reference import largest_difference, python_frame


@gpulab.shader
def frame_number(t):
    number = round(t / benchmark.TIME_STEP)
    return (number % 256 + 0.5) / 255, (number // 256 + 0.5) / 255, 0


@pytest.mark.parametrize("mode", ["sync", "pipelined"])
@pytest.mark.parametrize("frames", [1, 7, 1030])
def test_every_frame_is_drawn_whole_with_its_own_time(mode, frames, device, monkeypatch):
    drawn, first_frames = [], Canvas.first_frames

    def spying(canvas, count):
        launch = first_frames(canvas, count)
        if canvas.size != (5, 3):  # the stopwatch's own
            return launch

        def note():
            pixels = canvas.queue.read(canvas.buffer).reshape(-1, 5 * 3, 4)[:count].astype(int)
            assert (pixels == pixels[:, :1]).all()
            drawn.extend(pixels[:, 0, 0] + 256 * pixels[:, 0, 1])

        def run_each(argument, values):
            for value in values[:, None]:
                launch.run_each(argument, value)
                note()

        return SimpleNamespace(start=lambda: launch.start() or note(), run_each=run_each)

    monkeypatch.setattr(Canvas, "first_frames", spying)
    frame_number.benchmark(frames, mode, (5, 3), device=device)
    windows = np.lib.stride_tricks.sliding_window_view(drawn, frames)
    assert (windows == np.arange(frames)).all(1).any()


@pytest.mark.parametrize("mode", ["sync", " Pipelined"])
def test_the_report(mode, device):
    result = gpulab.wave.benchmark(50, mode, (67, 31), device=device, cycles=5)
    last = python_frame(gpulab.wave, 49 * 2 * math.pi / 10_000, (67, 31), cycles=5)
    assert largest_difference(result.last_frame, last) <= 1
    assert result.fps == 50 / result.seconds
    assert 0 < result.spread_ms[0] <= result.device_ms <= result.spread_ms[1]
    assert all(device.name in text for text in (str(result), repr(result), result._repr_html_()))


def test_compile_time_is_left_out(monkeypatch):
    clock, skipped, compile_pixels = time.perf_counter, [], formula.compile_pixels
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + sum(skipped))
    monkeypatch.setattr(
        formula, "compile_pixels", lambda *given: skipped.append(1000) or compile_pixels(*given)
    )
    result = gpulab.shader(lambda x: x).benchmark(3, size=(8, 8))
    assert skipped and result.seconds < 1000


@pytest.mark.parametrize("options", [{"frames": 0}, {"frames": 10**9}, {"mode": "async"}])
def test_bad_options(options):
    with pytest.raises(gpulab.ArgumentError, match=next(iter(options))):
        gpulab.wave.benchmark(**options)
