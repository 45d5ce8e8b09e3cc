"""Names from users and drivers stay text, in pages and in plots."""

import re
from typing import Annotated

import numpy as np
import pytest
from numba import cuda

import gpulab
from gpulab.widgets.attempts_plot import plot_attempts

MARKUP = r"<blink x='1'>$\frac$ & {0} %s</blink>"


@pytest.fixture
def cpu(monkeypatch):
    monkeypatch.setattr(device := gpulab.device("cpu"), "name", MARKUP)
    return device


def kernel():
    def named(out, style=0):
        if cuda.grid(1) < out.size:
            out[cuda.grid(1)] = 1  # <blink x='1'>

    named.__name__ = MARKUP
    return gpulab.kernel(named)


def shader():
    def named(x, level: Annotated[float, gpulab.Slider(0, 1, unit=MARKUP)] = 0.5):
        return level * x

    named.__name__ = MARKUP
    return gpulab.shader(named)


OUT, EASY = np.zeros(64), gpulab.Target.from_zero_bits(4)
RESULTS = {
    "platforms": lambda cpu, folder: gpulab.platforms(),
    "devices": lambda cpu, folder: gpulab.devices(),
    "benchmark": lambda cpu, folder: shader().benchmark(2, size=(8, 8), device=cpu),
    "saved": lambda cpu, folder: shader().save(folder / "<blink x='1'>.png", device=cpu),
    "found": lambda cpu, folder: gpulab.search(gpulab.Header.from_text(MARKUP), EASY, device=cpu),
    "check": lambda cpu, folder: kernel().check[1, 64](OUT, 0),
    "inspect": lambda cpu, folder: gpulab.inspect(kernel(), OUT, 0, device=cpu),
    "tune": lambda cpu, folder: gpulab.tune(
        kernel(), OUT, 0, parameters={"way": [MARKUP, "b"]}, grid=lambda way: 2, device=cpu
    ),
    "compare": lambda cpu, folder: gpulab.compare({MARKUP: kernel()}, OUT, 0, device=cpu, runs=3),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_results_page_shows_markup_as_text(name, cpu, tmp_path):
    page = RESULTS[name](cpu, tmp_path)._repr_html_()
    assert "&lt;blink" in page and not re.search("</?blink", page)


def test_plots_do_not_read_names_as_formulas(cpu):
    with gpulab.TaskQueue(device=cpu) as queue:
        queue.register(MARKUP, kernel())
        task = queue.submit(MARKUP, OUT, 0, grid=1, block=64)
    assert task.command == MARKUP
    for picture in (gpulab.timeline([task]).png(), plot_attempts([3, 5, 9], 4, str(cpu))):
        assert picture.startswith(b"\x89PNG")
