"""How long a user waits: for the import, for a first frame, and for `render()`."""

import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

import gpulab
from benchmarks.formulas import mandelbrot, ripple
from benchmarks.measuring import print_table
from gpulab.backends.discovery import python_devices


def median_ms(work: Callable[[], object], repeats: int) -> str:
    times = []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - began))
    median = statistics.median(times[1:])
    return f"{median:,.{0 if median > 30 else 2}f}"


def in_new_process(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def interrupt_ms(device: gpulab.Device) -> str:
    """From Ctrl+C until `search` has raised: the worst of several, at different moments."""
    worst = 0.0
    for delay in np.linspace(0.2, 0.25, 8):
        began = time.perf_counter() + delay
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        with suppress(gpulab.SearchInterrupted):
            gpulab.search(gpulab.BITCOIN_BLOCKS[0], gpulab.Target(0), device=device, progress=False)
        worst = max(worst, time.perf_counter() - began)
    return f"{1000 * worst:.0f}"


def waits(device: gpulab.Device) -> dict[str, str]:
    def edited(shader: gpulab.Shader) -> None:
        gpulab.shader(shader.py_func).render(device=device)

    def edited_live() -> None:
        gpulab.shader(ripple.py_func).live(device=device).close()

    first_frame = f"import gpulab; gpulab.wave.render(device={device.id!r})"
    command = "-m", "gpulab", "wave", "--device", device.id
    block = gpulab.BITCOIN_BLOCKS[0]
    start = block.nonce - 999
    search = "-m", "gpulab", "search", "--block=0", f"--start={start}", "--device", device.id
    return {
        "New process: `import gpulab`": median_ms(
            partial(in_new_process, "-c", "import gpulab"), 5
        ),
        "New process: first frame": median_ms(partial(in_new_process, "-c", first_frame), 2),
        "`gpulab wave`": median_ms(partial(in_new_process, *command), 1),
        "New process: first search": median_ms(partial(in_new_process, *search), 2),
        "A search of 1,000 nonces": median_ms(
            lambda: gpulab.search(block, start=start, device=device), 30
        ),
        "Interrupting a search (the worst)": interrupt_ms(device),
        "Edited ripple: first frame": median_ms(partial(edited, ripple), 5),
        "Edited Mandelbrot: first frame": median_ms(partial(edited, mandelbrot), 5),
        "Edited ripple: `live()`": median_ms(edited_live, 5),
        **{
            f"`render()` of the wave, {size[0]}×{size[1]}": median_ms(
                partial(gpulab.wave.render, size=size, device=device), 30
            )
            for size in [(64, 64), (960, 960), (1001, 777), (3840, 2160)]
        },
    }


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    columns = {str(device): waits(device) for device in python_devices()}
    labels = next(iter(columns.values()))
    rows = [[label, *(column[label] for column in columns.values())] for label in labels]
    print_table("Milliseconds, median", ["", *columns], rows)
