"""How many of the CPU's threads a launch asks for."""

import math

from gpulab.backends.contract import Device, Grid

BAND_PIXELS = 2**14  # that a thread claims at a time
# Waking a thread takes about as long as this many operations. n threads pay from n² of that.
WORK_OF_WAKING = 2**23


def _threads_for(operations: int) -> int:
    return max(round(math.sqrt(operations / WORK_OF_WAKING)), 1)


def pixel_grid(work: int | None, compute_units: int, width: int, height: int, frames: int) -> Grid:
    """`work` is a pixel's operations, unless it loops."""
    bands = math.ceil(height * frames / (BAND_PIXELS // width))
    threads = bands if work is None else _threads_for(width * height * frames * work)
    return Grid((min(bands, threads), 1, 1))


def sweep_grid(work: int, device: Device, count: int) -> Grid:
    return Grid((_threads_for(count * work), 1, 1))
