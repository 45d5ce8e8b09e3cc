"""Launches on a GPU beside cuda.jit's, and the checker's verdicts beside compute-sanitizer's."""

import re
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cupy
from numba import cuda

import gpulab
from benchmarks.classics import job
from benchmarks.cpu_kernels import first_launch, seconds
from benchmarks.measuring import in_turns, print_table
from tests.kernels.faulty import FAULTS

TOOLS = {
    "RaceError": "racecheck",
    "BoundsError": "memcheck",
    "BarrierError": "synccheck",
    "UninitializedError": "initcheck",
}
LAUNCH_FAULTY = """
from tests.kernels.faulty import FAULTS
fault = FAULTS[{!r}]
fault.kernel[fault.launch](*fault.arguments())
"""


def launch_times(name: str, size: int, repeats: int, place: Callable) -> dict[str, float]:
    """Each launch is waited for. cuda.jit is also timed with its types and its grid bound."""
    one = job(name, size)
    ours, grid, block = gpulab.kernel(one.kernel, device="cuda:0"), one.grid, one.block
    mine = [place(each) if each.ndim else each for each in one.arguments]
    its_place = cuda.to_device if place is gpulab.to_device else place
    its = [its_place(each) if each.ndim else each for each in one.arguments]
    bound, wait = one.kernel.specialize(*its)[grid, block], cuda.current_context().synchronize

    def with_numba() -> None:
        for _ in range(repeats):
            one.kernel[grid, block](*its)
            cuda.synchronize()

    def with_numba_bound() -> None:
        for _ in range(repeats):
            bound(*its)
            wait()

    def with_gpulab() -> None:
        for _ in range(repeats):
            ours[grid, block](*mine)

    with_gpulab()
    result = mine[-1] if one.arguments[-1].ndim else mine[0]
    if not one.is_right(cupy.asnumpy(cupy.asarray(result))):
        raise SystemExit(f"{name} gave a wrong result.")
    if place is gpulab.to_device:  # fresh ones, which no other library has seen
        mine = [place(each) if each.ndim else each for each in one.arguments]
    works = {"`cuda.jit`": with_numba, "The same, bound": with_numba_bound, "gpulab": with_gpulab}
    times = in_turns({label: partial(seconds, work) for label, work in works.items()})
    return {label: 1e6 * each / repeats for label, each in times.items()}


def sanitizer_verdict(name: str) -> str:
    tool = TOOLS[FAULTS[name].error]
    command = ["compute-sanitizer", "--tool", tool, sys.executable, "-c"]
    output = subprocess.run([*command, LAUNCH_FAULTY.format(name)], capture_output=True, text=True)
    if not (summary := re.search(r"SUMMARY: (\d+)", output.stdout)):
        raise SystemExit(f"{tool} did not run: {output.stdout}{output.stderr}")
    return f"{tool}: {'caught' if int(summary[1]) else 'missed'}"


def our_verdict(name: str) -> str:
    fault = FAULTS[name]
    try:
        gpulab.kernel(fault.kernel).check[fault.launch](*fault.arguments())
    except gpulab.KernelError as error:
        return type(error).__name__
    return "missed"


def main() -> None:
    warnings.filterwarnings("ignore", ".*(Grid size|Host array)")
    device, rows = gpulab.device("cuda:0"), []
    places = {"gpulab's": gpulab.to_device, "Numba's": cuda.to_device, "CuPy's": cupy.asarray}
    runs = [("wave", 64, 2000, "gpulab's"), ("saxpy", 1024, 2000, "gpulab's")]
    runs += [("saxpy", 1024, 2000, "Numba's"), ("saxpy", 1024, 2000, "CuPy's")]
    runs += [("matmul", 4096, 3, "gpulab's"), ("saxpy", 1024, 100, "NumPy's")]
    for name, size, repeats, whose in [*runs, ("saxpy", 2**24, 2, "NumPy's")]:
        times = launch_times(name, size, repeats, places.get(whose, lambda each: each))
        *peers, ours = times.values()
        cells = [f"{each:,.1f}" for each in times.values()] + [
            f"{each / ours:.2f}x" for each in peers
        ]
        rows.append([f"{name}, {size:,}, {whose} arrays", *cells])
    head = ["", *times, "Against `cuda.jit`", "Against bound"]
    print_table(f"Microseconds for a launch and its wait on {device}", head, rows)

    launches = {"`cuda.jit`": "one.kernel", "gpulab": "import gpulab; gpulab.kernel(one.kernel)"}
    rows = [
        [label, *(f"{each:.2f}" for each in first_launch("matmul", 64, launch))]
        for label, launch in launches.items()
    ]
    print_table(
        "Seconds to the first result in a new process", ["", "First launch", "With imports"], rows
    )

    with ThreadPoolExecutor(12) as pool:
        rows = zip(
            FAULTS, map(our_verdict, FAULTS), pool.map(sanitizer_verdict, FAULTS), strict=True
        )
        print_table("Verdicts on faulty kernels", ["", "`check`", "compute-sanitizer"], rows)
