"""CUDA kernels on the CPU, beside Numba's simulator and PoCL, and the price of checking them."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyopencl as cl

import gpulab
from benchmarks.classics import Job, job
from benchmarks.measuring import in_turns, median_of, print_table
from gpulab.backends.opencl_programs import build

SMALL = {"wave": 64, "reduction": 4096, "matmul": 64}
LARGE = {"wave": 2048, "reduction": 2**24, "matmul": 1024, "saxpy": 2**24, "stencil": 4096}
LARGE |= {"transpose": 4096, "histogram": 2**24, "mandelbrot": 2048}
FIRST_LAUNCH = """
import time
began = time.perf_counter()
from benchmarks.classics import job
one = job({name!r}, {size})
defined = time.perf_counter()
{launch}[one.grid, one.block](*one.arguments)
print(time.perf_counter() - defined, time.perf_counter() - began)
assert one.is_right([each for each in one.arguments if each.ndim][-1])
"""


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def first_launch(name: str, size: int, launch: str, **environment: str) -> list[float]:
    """In a new process: from the kernel's definition, and from before importing Numba."""
    script = FIRST_LAUNCH.format(name=name, size=size, launch=launch)
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)
    return [*map(float, output.split())]


def verified(one: Job, work: Callable[[], object], result: Callable[[], np.ndarray]) -> Callable:
    work()
    if not one.is_right(result()):
        raise SystemExit(f"{one.kernel.__name__} gave a wrong result.")
    return partial(seconds, work)


def with_gpulab(name: str, size: int, checked: bool = False) -> Callable[[], float]:
    one = job(name, size)
    kernel = gpulab.kernel(one.kernel, device="cpu")

    def work() -> None:
        if checked:
            str(kernel.check[one.grid, one.block](*one.arguments))  # with all its figures
        else:
            kernel[one.grid, one.block](*one.arguments)

    return verified(one, work, lambda: [each for each in one.arguments if each.ndim][-1])


def with_opencl(name: str, size: int, device: cl.Device) -> Callable[[], float]:
    """It works in the arrays' own memory, so that nothing is copied."""
    one, context = job(name, size), cl.Context([device])
    queue, path = cl.CommandQueue(context), Path(__file__).with_name("classics.cl")
    kernel = cl.Kernel(build(context, path.read_text(), path), name)
    in_place = partial(cl.Buffer, context, cl.mem_flags.USE_HOST_PTR)
    arguments = [in_place(hostbuf=each) if each.ndim else each for each in one.arguments]
    kernel.set_args(*arguments, np.int32(size))
    threads = np.multiply(one.grid, one.block).tolist()

    def work(kept_alive: object = arguments) -> None:
        cl.enqueue_nd_range_kernel(queue, kernel, threads, one.block).wait()

    return verified(one, work, lambda: [each for each in one.arguments if each.ndim][-1])


def main() -> None:
    cpu, rows = gpulab.device("cpu"), []
    ours = "import gpulab; gpulab.kernel(one.kernel, device='cpu')"
    for name, size in SMALL.items():
        simulated = first_launch(name, size, "one.kernel", NUMBA_ENABLE_CUDASIM="1")[0]
        plain, checked = (median_of(101, with_gpulab(name, size, each)) for each in (False, True))
        firsts = (f"{each:.2f}" for each in first_launch(name, size, ours))
        times = (
            f"{1000 * each:,.{0 if each > 0.1 else 3}f}" for each in (simulated, plain, checked)
        )
        rows.append([f"{name}, {size:,}", *times, f"{simulated / plain:,.0f}x", *firsts])
    head = [
        "Simulator, ms",
        "gpulab, ms",
        "Checked, ms",
        "Ratio",
        "First launch, s",
        "With imports",
    ]
    print_table(f"Small launches on {cpu}", ["", *head], rows)

    peers = {
        f"PoCL {device.driver_version}": device
        for platform in cl.get_platforms()
        if platform.name == "Portable Computing Language"
        for device in platform.get_devices(cl.device_type.CPU)
    }
    rows = []
    for name, size in LARGE.items():
        timers = {label: with_opencl(name, size, device) for label, device in peers.items()}
        timers |= {"gpulab": with_gpulab(name, size), "Checked": with_gpulab(name, size, True)}
        times = in_turns(timers, 7)
        best = min(times[label] for label in peers)
        ratios = f"{best / times['gpulab']:.2f}x", f"{times['Checked'] / times['gpulab']:.1f}x"
        rows.append(
            [f"{name}, {size:,}", *(f"{1000 * each:.1f}" for each in times.values()), *ratios]
        )
    head = ["", *times, "Against the best PoCL", "Price of checking"]
    print_table(f"Milliseconds for large launches on {cpu}", head, rows)
