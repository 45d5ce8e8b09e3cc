"""Measures a device's roofs: its memory's bandwidth, and its rates of arithmetic."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numba import cuda

from gpulab.backends.contract import Device
from gpulab.images.stopwatch import Stopwatch
from gpulab.kernels.arguments import nbytes_of
from gpulab.kernels.arrays import device_array
from gpulab.kernels.kernel import Kernel, kernel
from gpulab.kernels.launching import Binding
from gpulab.tasks.ratings import peak_gigaflops

BLOCK = 256


def _cap(values: Any, level: float) -> None:
    """On zeros, it reads them all, and with a level of 0 writes them all too."""
    i = cuda.grid(1)
    if values[i] >= level:
        values[i] = level


_KERNEL: Kernel = kernel(_cap)


def _pass_over_memory(device: Device) -> tuple[Callable[[bool], None], int]:
    """A launch that reads more memory than any cache holds, or also writes it; and its bytes."""
    blocks = min(2**29, device.memory_bytes // 16) // (8 * BLOCK)
    values, launcher = device_array(blocks * BLOCK, np.float64, device), _KERNEL[blocks, BLOCK]
    variant, reading = launcher._variants.for_arguments((values, 1.0))
    _, writing = launcher._variants.for_arguments((values, 0.0))
    with device.use() as queue:
        code = variant.code_for(device, launcher._grid)
        binding = Binding(variant, code, launcher._grid, device, queue, nbytes_of(reading))

    def start(writes: bool) -> None:
        binding.start([part.words for part in (writing if writes else reading)])

    return start, values.nbytes


def cache_emptier(device: Device) -> Callable[[], None]:
    """It only reads, so that it leaves nothing to be written back in another kernel's time."""
    return partial(_pass_over_memory(device)[0], False)


@cache
def bandwidth(device: Device) -> float:
    """Bytes a second: the best of reading, writing, and doing both."""
    rates, (start, nbytes) = [device.write_bandwidth()], _pass_over_memory(device)
    with device.use() as queue:
        stopwatch = Stopwatch(device, queue)
        for writes in [False] * 4 + [True] * 4:
            rates.append(nbytes * (1 + writes) / stopwatch.time(partial(start, writes)))
    return max(rates)


@cache
def flops(device: Device, bits: int) -> float:
    return 1e9 * peak_gigaflops(device, f"f{bits // 8}")
