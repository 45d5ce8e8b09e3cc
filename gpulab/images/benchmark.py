"""Times a shader's frame loop, waiting for each frame or letting the device run ahead."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Device
from gpulab.errors import ArgumentError
from gpulab.images.canvas import Canvas
from gpulab.images.formula import Formula
from gpulab.images.parameters import check_mouse, whole_number
from gpulab.images.stopwatch import Stopwatch
from gpulab.tables import Tabular

TIME_STEP = 2 * math.pi / 10_000  # from frame to frame, as in the classic benchmark
MOST_FRAMES = 10_000_000
# A pipelined launch draws a batch of frames, each into memory of its own. On a GPU the batch is
# larger than the caches, so its frames really reach the device's memory.
BATCH_BYTES, LARGEST_BATCH = {"gpu": 2**29, "cpu": 2**24}, 256
LONGEST_STRETCH_SECONDS = 0.02  # that a desktop GPU is kept from its screen, or Python from Ctrl+C
LAUNCHES_IN_FLIGHT = 4
WARM_UP_SECONDS, DEVICE_SAMPLES = 0.02, 100


@dataclass(frozen=True, repr=False)
class Benchmark(Tabular):
    """What a frame loop measured. Compiling and warming up are left out."""

    shader: str
    device: str
    size: tuple[int, int]
    mode: str
    frames: int
    seconds: float
    device_times: NDArray[np.float64] = field(compare=False)  # seconds a frame, for each sample
    last_frame: NDArray[np.uint8] = field(compare=False)

    @property
    def fps(self) -> float:
        """Frames over wall time."""
        return self.frames / self.seconds

    @property
    def device_ms(self) -> float:
        """The median time that the device spent on a frame."""
        return 1000 * float(np.median(self.device_times))

    @property
    def spread_ms(self) -> tuple[float, float]:
        """The 5th and 95th percentiles of the device's time for a frame."""
        low, high = 1000 * np.percentile(self.device_times, [5, 95])
        return float(low), float(high)

    def as_dict(self) -> dict[str, Any]:
        names = "shader device size mode frames seconds fps device_ms spread_ms"
        return {name: getattr(self, name) for name in names.split()}

    def _rows(self) -> dict[str, str]:
        scale, unit = (1000, "µs") if self.device_ms < 1 else (1, "ms")
        median, low, high = (f"{scale * ms:.2f} {unit}" for ms in (self.device_ms, *self.spread_ms))
        return {
            "Shader": f"{self.shader}, {self.size[0]}×{self.size[1]}",
            "Device": self.device,
            "Loop": f"{self.mode}, {self.frames:,} frames",
            "Rate": f"{self.fps:,.{0 if self.fps >= 100 else 1}f} FPS",
            "Device time": f"{median} a frame (5% to 95%: {low} to {high})",
        }

    def __repr__(self) -> str:
        rows = self._rows()
        return f"<Benchmark {rows['Shader']}, {self.mode}: {rows['Rate']} on {self.device}>"


CanvasMaker = Callable[[int], Canvas]
Timings = tuple[float, list[float], Canvas]


def _warm_up(canvas: Canvas) -> float:
    """Bring up the clocks and touch the memory. Gives the wall time of a launch and its wait."""
    once = np.zeros(1, np.float32)
    canvas.launch.run_each(canvas.time, once)
    began, launches = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < WARM_UP_SECONDS or not launches:
        canvas.launch.run_each(canvas.time, once)
        launches += 1
    return seconds / launches


def _sync_loop(make_canvas: CanvasMaker, frames: int, stopwatch: Stopwatch) -> Timings:
    """The classic loop: launch, check for errors and wait, for each frame."""
    canvas, times = make_canvas(1), (TIME_STEP * np.arange(frames)).astype(np.float32)
    stretch = math.ceil(LONGEST_STRETCH_SECONDS / _warm_up(canvas))
    began = time.perf_counter()
    for first in range(0, frames, stretch):  # an interrupt gets through between stretches
        canvas.launch.run_each(canvas.time, times[first : first + stretch])
    seconds = time.perf_counter() - began
    # Time stamps would slow the loop above, so a sample of its frames is drawn again with them.
    sample = times[:: -max(frames // DEVICE_SAMPLES, min(frames // 5, 10), 1)][::-1]
    return seconds, [stopwatch.draw(canvas, t) for t in sample.tolist()], canvas


def _pipelined_loop(make_canvas: CanvasMaker, frames: int, largest_batch: int) -> Timings:
    """Batches of frames, with the next ones queued while one is drawn."""
    affordable = int(LONGEST_STRETCH_SECONDS / _warm_up(make_canvas(1)))
    batch = max(1, min(largest_batch, affordable, math.ceil(frames / LAUNCHES_IN_FLIGHT)))
    canvas = make_canvas(batch)
    canvas.time_step.value = TIME_STEP
    _warm_up(canvas)
    queue, times = canvas.queue, []
    # The odd frames go first, so that the loop ends on a whole batch.
    odd = frames % batch
    launches = [(0, canvas.first_frames(odd), odd)] if odd else []
    launches += [(first, canvas.launch, batch) for first in range(odd, frames, batch)]
    began = time.perf_counter()
    marks = [(queue.mark(), 0)]
    for first, launch, count in launches:
        canvas.time.value = first * TIME_STEP
        launch.start()
        marks.append((queue.mark(), count))
        if len(marks) > LAUNCHES_IN_FLIGHT:
            times.append(queue.seconds_between(marks.pop(0)[0], marks[0][0]) / marks[0][1])
    queue.finish()
    seconds = time.perf_counter() - began
    times += [queue.seconds_between(a, b) / count for (a, _), (b, count) in pairwise(marks)]
    return seconds, times, canvas


def run_benchmark(
    formula: Formula,
    device: Device,
    size: tuple[int, int],
    values: Mapping[str, Any],
    frames: int,
    mode: str,
) -> Benchmark:
    frames = whole_number("frames", frames, 1, MOST_FRAMES)
    if (loop := str(mode).strip().lower()) not in ("sync", "pipelined"):
        raise ArgumentError(f"mode is {mode!r}; it must be 'sync' or 'pipelined'.")
    formula.kernel_for(device)
    room = min(BATCH_BYTES[device.type], device.memory_bytes // 16)
    largest_batch = min(room // (4 * size[0] * size[1]), LARGEST_BATCH)
    with device.use() as queue:

        def make_canvas(batch: int) -> Canvas:
            canvas = Canvas(formula, device, queue, size, batch)
            canvas.set(check_mouse(None, size), values)
            return canvas

        if loop == "sync":
            seconds, times, canvas = _sync_loop(make_canvas, frames, Stopwatch(device, queue))
        else:
            seconds, times, canvas = _pipelined_loop(make_canvas, frames, largest_batch)
        last = canvas.read_last()
    return Benchmark(formula.name, str(device), size, loop, frames, seconds, np.array(times), last)
