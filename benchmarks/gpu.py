"""The frame loop on an NVIDIA GPU, beside CUDA C++, plain Numba and CuPy."""

import math
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cupy
import numpy as np
from numba import cuda, float32, uint32

import gpulab
from benchmarks.formulas import ripple
from benchmarks.measuring import check_picture, in_turns, print_table
from gpulab.images.benchmark import TIME_STEP

FRAMES, PIPELINED_FRAMES = 1000, 10_000
SOURCE = Path(__file__).with_name("frame_loop.cu")


@cuda.jit
def numba_wave(image, t):
    x, y = cuda.grid(2)
    side = image.shape[0]
    if x < side and y < side:
        grey = float32(255) * abs(math.sin(float32(4 * math.pi) / float32(side) * float32(y) + t))
        image[y, x] = uint32(grey) * 0x010101 + 0xFF000000


@cuda.jit
def numba_ripple(image, t):
    x, y = cuda.grid(2)
    side = image.shape[0]
    if x < side and y < side:
        half = float32(side) / float32(2)
        d = math.hypot(float32(x) - half, float32(y) - half) / float32(10)
        grey = float32(128) + float32(127) * math.cos(d - t / float32(7)) / (d + float32(1))
        image[y, x] = uint32(grey) * 0x010101 + 0xFF000000


def sync_loop(launch: Callable[[np.float32], None], wait: Callable[[], None]) -> float:
    times = (TIME_STEP * np.arange(FRAMES)).astype(np.float32)
    for _ in range(2):  # the first round warms up
        began = time.perf_counter()
        for t in times:
            launch(t)
            wait()
    return FRAMES / (time.perf_counter() - began)


def run_numba(name: str, side: int) -> tuple[float, np.ndarray]:
    image = cuda.device_array((side, side), np.uint32)
    kernel = {"wave": numba_wave, "ripple": numba_ripple}[name][(side // 32, side // 8), (32, 8)]
    return sync_loop(partial(kernel, image), cuda.synchronize), image.copy_to_host()


def run_cupy(name: str, side: int) -> tuple[float, np.ndarray]:
    source = SOURCE.read_text()
    kernels = source[source.index("constexpr") : source.index("int main")]
    entry = f"tuned<{name.title()}>"
    module = cupy.RawModule(code=kernels, options=("--use_fast_math",), name_expressions=[entry])
    kernel, image = module.get_function(entry), cupy.empty((side, side), np.uint32)
    grid, length = (side // 64, side // 32), np.int32(side)
    wait = cupy.cuda.get_current_stream().synchronize
    return sync_loop(lambda t: kernel(grid, (16, 16), (image, length, t)), wait), image.get()


def run_native(program: Path, form: str, name: str, side: int) -> tuple[float, np.ndarray]:
    picture = program.with_suffix(".rgba")
    command = [program, name, form, str(side), str(FRAMES), picture]
    return float(subprocess.check_output(command)), np.fromfile(picture, np.uint32)


def compare(shader: gpulab.Shader, side: int, programs: dict[str, Path]) -> dict[str, float]:
    name, size = shader.__name__, (side, side)

    def expected(frames: int) -> np.ndarray:
        return shader.render((frames - 1) * TIME_STEP, size, device="cpu")

    def peer(label: str, run: Callable[[str, int], tuple[float, np.ndarray]]) -> float:
        fps, picture = run(name, side)
        check_picture(label, picture.view(np.uint8), expected(FRAMES))
        return fps

    def ours(frames: int, mode: str) -> float:
        result = shader.benchmark(frames, mode, size, device="cuda:0")
        check_picture(f"gpulab {mode}", result.last_frame, expected(frames))
        return result.fps

    peers = {
        "Plain Numba": run_numba,
        "CuPy RawKernel": run_cupy,
        **{f"C++ {form}": partial(run_native, path, form) for form, path in programs.items()},
    }
    contenders = {label: partial(peer, label, run) for label, run in peers.items()}
    contenders["gpulab sync"] = partial(ours, FRAMES, "sync")
    contenders["gpulab pipelined"] = partial(ours, PIPELINED_FRAMES, "pipelined")
    return in_turns(contenders, 5 if side == 960 else 3)


def main() -> None:
    device = gpulab.device("cuda:0")
    with tempfile.TemporaryDirectory() as folder:
        programs = {form: Path(folder, form) for form in ("classic", "tuned")}
        for form, path in programs.items():
            flags = ["-O3", f"-arch={device.architecture}", *["-use_fast_math"] * (form == "tuned")]
            subprocess.run(["nvcc", *flags, SOURCE, "-o", path], check=True)
        results = {
            f"{shader.__name__} {side}²": compare(shader, side, programs)
            for side in (960, 3840)
            for shader in (gpulab.wave, ripple)
        }
    columns = list(results.values())
    rows = [[label, *(f"{column[label]:,.0f}" for column in columns)] for label in columns[0]]
    for ours, theirs in [
        ("gpulab sync", "C++ classic"),
        ("gpulab sync", "C++ tuned"),
        ("gpulab sync", "Plain Numba"),
        ("gpulab pipelined", "C++ classic"),
        ("gpulab pipelined", "C++ tuned"),
    ]:
        rows.append([f"{ours} / {theirs}", *(f"{c[ours] / c[theirs]:.2f}x" for c in columns)])
    print_table(f"Frames a second on {device}, {device.driver}", ["", *results], rows)
    peak = device.write_bandwidth()
    written = results["wave 3840²"]["gpulab pipelined"] * 4 * 3840**2
    print(
        f"\nThe pipelined 3840² wave writes {written / 1e9:,.0f} GB/s: "
        f"{written / peak:.0%} of the {peak / 1e9:,.0f} GB/s of the driver's own fill."
    )
