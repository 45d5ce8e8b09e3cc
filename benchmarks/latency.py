"""Single calls on the best device, with tiny, usual and large inputs that nothing was tuned to."""

import itertools
import os
import signal
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from numba import cuda

import gpulab
from benchmarks.formulas import cells, mandelbrot, ripple
from benchmarks.measuring import in_milliseconds, print_table

SIZES, COUNTS = [(33, 17), (1001, 777), (3841, 2161)], [7, 500_009, 5_000_011]
search = partial(gpulab.search, progress=False)


@gpulab.kernel
def smooth(x, out):
    i = cuda.grid(1)
    if 0 < i < x.size - 1:
        out[i] = x[i - 1] + 2 * x[i] + x[i + 1]


def median_ms(work: Callable[[], object]) -> str:
    """After one call, which may compile: of 3 to 31 calls, as many as fit a third of a second."""
    work()
    times: list[float] = []
    while len(times) < 3 or (len(times) < 31 and sum(times) < 1 / 3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return in_milliseconds(statistics.median(times))


def pictures(folder: Path) -> Iterator[tuple[str, list[Callable[[], object]]]]:
    def save(name: str, size: tuple[int, int], seconds: float | None) -> None:
        cells.save(folder / name, seconds, 10, size, progress=False)

    for shader in (gpulab.wave, cells):
        yield f"`render()`, {shader.__name__}", [partial(shader.render, size=s) for s in SIZES]
    yield "`live()`, cells", [lambda size=size: cells.live(size=size).close() for size in SIZES]
    yield "`save()`, a PNG", [partial(save, "a.png", size, None) for size in SIZES]
    for name in ("a.mp4", "a.gif"):
        label = f"`save()`, 10 frames of {name[2:].upper()}"
        yield label, [partial(save, name, size, 1) for size in SIZES]


def batches() -> Iterator[tuple[str, list[Callable[[], object]]]]:
    rows = np.random.default_rng(0).integers(0, 2**32, (COUNTS[-1], 16), np.uint32)
    check = partial(gpulab.check_hashes, target=gpulab.Target.from_zero_bits(30))
    for name, place in [("NumPy's rows", np.asarray), ("a `HashBatch`", gpulab.HashBatch)]:
        yield f"`check_hashes`, {name}", [partial(check, place(rows[:n])) for n in COUNTS]
    for name, place in [("NumPy's", np.asarray), ("device", gpulab.to_device)]:
        arrays = [(place(np.ones(n, "f4")), place(np.ones(n, "f4"))) for n in COUNTS]
        launches = [partial(smooth[-(-x.size // 256), 256], x, out) for x, out in arrays]
        yield f"A kernel, {name} arrays", launches
    header, none = gpulab.Header.from_text("latency"), gpulab.Target(0)
    for name in ("sha256d", "quark"):
        searches = [partial(search, header, none, stop=n, algorithm=name) for n in COUNTS]
        yield f"`search`, {name}, no find", searches


def interrupt_ms() -> str:
    """From Ctrl+C until `search` has raised: the worst of several, at different moments."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    worst = 0.0
    for delay in np.linspace(0.2, 0.25, 8):
        began = time.perf_counter() + delay
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        with suppress(gpulab.SearchInterrupted):
            search(gpulab.BITCOIN_BLOCKS[0], gpulab.Target(0))
        worst = max(worst, time.perf_counter() - began)
    return in_milliseconds(worst)


def others() -> Iterator[tuple[str, str]]:
    edits, easy = itertools.count(1), gpulab.Target.from_zero_bits(8)

    def edited(shader: gpulab.Shader) -> None:
        function, shift = shader.py_func, float(next(edits))
        gpulab.shader(lambda x, y, t: function(x + shift, y, t, 960, 960)).render()

    for shader in (ripple, mandelbrot):
        yield f"First frame after an edit, {shader.__name__}", median_ms(partial(edited, shader))
    for name in ("sha256d", "quark"):
        job = partial(search, gpulab.Header.from_text("easy"), easy, algorithm=name)
        yield f"`search`, {name}, 8 zero bits", median_ms(job)
    yield "Interrupting a search, at worst", interrupt_ms()


def main() -> None:
    title = f"Milliseconds on {gpulab.device()}"
    with tempfile.TemporaryDirectory() as folder:
        sizes, counts = ["{}×{}".format(*s) for s in SIZES], [f"{n:,}" for n in COUNTS]
        for head, jobs in [(sizes, pictures(Path(folder))), (counts, batches())]:
            print_table(title, ["", *head], ([name, *map(median_ms, row)] for name, row in jobs))
    print_table(title, ["", "ms"], others())
