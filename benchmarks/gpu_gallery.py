"""The gallery's kernels beside CUDA C++. Both are launched and timed by the same code."""

import ctypes
import itertools
import math
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import gpulab
from benchmarks import gallery_scenes as scenes
from benchmarks.measuring import in_turns, print_table
from gpulab.backends.contract import Grid, Launch, Queue
from gpulab.backends.cuda import CudaCode
from gpulab.images.stopwatch import Stopwatch

SIZES, LAUNCHES = [(1920, 1080), (3840, 2160)], 10
BLOCKS, ROWS = [(8, 8), (8, 16), (16, 8), (16, 16), (32, 4), (32, 8), (64, 4)], [1, 2, 4, 8, 16]


class Given(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_uint64) for name in ("out", "now", "before", "colours")),
        *((name, ctypes.c_int) for name in ("width", "height", "turns")),
        ("p", ctypes.c_float * 12),
    ]


def microseconds(stopwatch: Stopwatch, launch: Launch) -> float:
    def several() -> None:
        for _ in range(LAUNCHES):
            launch.start()

    return 1e6 * min(stopwatch.time(several) for _ in range(3)) / LAUNCHES


def compare(name: str, size: tuple[int, int], cubin: bytes, queue: Queue) -> dict[str, float]:
    device, (width, height) = gpulab.device("cuda:0"), size
    timed = partial(microseconds, Stopwatch(device, queue))
    buffers = [queue.allocate(4 * width * height) for _ in range(4)]
    for buffer, array in zip(buffers[1:], (*scenes.planes(size), scenes.COLOURS), strict=True):
        queue.write(buffer, array)
    turns, steady = scenes.steady_values(name, *size)
    given = Given(*(each.address for each in buffers), *size, turns, (*steady,))
    runs = [4] if gpulab.gallery.EXAMPLES[name].is_sequential else [1, 4]
    codes = {run: CudaCode(cubin, f"{name}_{run}", "") for run in runs}

    def bind(run: int, block: tuple[int, int], rows: int) -> Launch:
        blocks = math.ceil(width / run / block[0]), math.ceil(height / rows / block[1]), 1
        return queue.bind(codes[run], [given], Grid(blocks, (*block, 1)))

    peer = min(itertools.starmap(bind, itertools.product(runs, BLOCKS, ROWS)), key=timed)
    ours = scenes.canvas_for(name, device, queue, size)
    queue.fill(buffers[0], 0)
    times = in_turns({"C++": partial(timed, peer), "gpulab": partial(timed, ours.launch)}, 9)
    scenes.check(name, "C++", queue.read(buffers[0]), ours.read_last())
    return times


def compile_peer(architecture: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        cubin, source = Path(folder, "gallery.cubin"), Path(__file__).with_name("gallery.cu")
        flags = ["-O3", "-use_fast_math", f"-arch={architecture}", "-cubin"]
        subprocess.run(["nvcc", *flags, source, "-o", cubin], check=True)
        return cubin.read_bytes()


def main() -> None:
    device, rows = gpulab.device("cuda:0"), []
    cubin = compile_peer(device.architecture)
    with device.use() as queue:
        for name in scenes.NAMES:
            rows.append([name])
            for theirs, ours in (compare(name, size, cubin, queue).values() for size in SIZES):
                rows[-1] += [f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}x"]
    head = [each for size in SIZES for each in ("C++, {}×{}".format(*size), "gpulab", "Ratio")]
    print_table(f"Microseconds a frame, or a step, on {device}", ["", *head], rows)
