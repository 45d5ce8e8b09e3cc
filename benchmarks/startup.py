"""Whole processes on the best device: with an empty store of kernels, and then again."""

import os
import subprocess
import sys
import tempfile
import time

import gpulab
from benchmarks.measuring import print_table

LAUNCH = """
import numpy, gpulab
from numba import cuda
def fill(out): out[cuda.grid(1)] = 1
kernel, out = gpulab.kernel(fill), numpy.zeros(64)
"""
PROGRAMS = {
    "`import gpulab`": "import gpulab",
    "A frame of the wave": "import gpulab; gpulab.wave.render()",
    "`live()` of the ray tracer": "import gpulab; gpulab.gallery.spheres.live().close()",
    "`check_hashes`": "import gpulab; gpulab.check_hashes([bytes(64)], gpulab.Target(1))",
    "A CUDA kernel's launch": LAUNCH + "kernel[1, 64](out)",
    "Its `inspect`": LAUNCH + "gpulab.inspect(kernel, out)",
}
COMMANDS = [
    "devices",
    "wave",
    "search --block 0 --start 2083236000",
    "search --block 0 --start 12058000 --algorithm quark",
    "render julia julia.png",
]


def first_and_again(*arguments: str) -> list[str]:
    times = []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"GPULAB_CACHE": folder}
        for _ in range(2):
            began = time.perf_counter()
            command = [sys.executable, *arguments]
            subprocess.run(command, check=True, capture_output=True, cwd=folder, env=environment)
            times.append(f"{time.perf_counter() - began:.2f}")
    return times


def main() -> None:
    rows = [[name, *first_and_again("-c", code)] for name, code in PROGRAMS.items()]
    rows += [[f"`gpulab {c}`", *first_and_again("-m", "gpulab", *c.split())] for c in COMMANDS]
    print_table(f"Seconds for a new process on {gpulab.device()}", ["", "First", "Again"], rows)
