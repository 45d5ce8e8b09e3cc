"""Refines devices' ratings by timing a kernel that does nothing but multiply and add."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import cuda, float32

from gpulab.backends import discovery
from gpulab.backends.contract import Device, rating_of
from gpulab.backends.listing import DeviceList
from gpulab.kernels.kernel import Kernel, kernel
from gpulab.tasks import choosing
from gpulab.tasks.choosing import Choice
from gpulab.tasks.queue import TaskQueue

SECONDS, BLOCK, BLOCKS_PER_UNIT = 0.02, 64, 32
REPEATS = 16  # in a turn, so that counting the turns takes no time to speak of
FLOPS_PER_TURN = 2 * 8 * REPEATS


def _multiply_and_add(out: Any, turns: int) -> None:
    """Eight chains, so that none waits for its own last result."""
    x = out[cuda.grid(1)]
    a, b, c, d = x, x + x, x * x, -x
    e, f, g, h = a + b, b + c, c + d, d - c
    for _ in range(turns):
        for _ in range(REPEATS):
            a, b, c, d = a * x + x, b * x + x, c * x + x, d * x + x
            e, f, g, h = e * x + x, f * x + x, g * x + x, h * x + x
    out[cuda.grid(1)] = float32(a + b + c + d + e + f + g + h)


_KERNEL: Kernel = kernel(_multiply_and_add)


def peak_gigaflops(device: Device, dtype: str = "f4") -> float:
    blocks, turns = BLOCKS_PER_UNIT * device.compute_units, 4
    with TaskQueue(device=device) as queue:
        queue.register(0, _KERNEL if device.target else Path(__file__).with_name("peak.cl"))

        def seconds() -> float:
            task = queue.submit(
                0, np.full(blocks * BLOCK, 0.5, dtype), turns, grid=blocks, block=BLOCK
            )
            task.result()
            return next(stage.end - stage.start for stage in task.stages if stage.name == "run")

        while any(seconds() < SECONDS for _ in range(3)):  # one slow run may be a build, or noise
            turns *= 3
        return blocks * BLOCK * turns * FLOPS_PER_TURN / min(seconds() for _ in range(3)) / 1e9


def measure_ratings(device: Choice = choosing.ALL) -> DeviceList:
    """Replace estimated ratings by measured ones, and give those devices.

    A chip is measured once, and its rating holds for every platform that offers it.
    """
    everything = discovery.devices()
    named = everything if choosing.is_all(device) else choosing.named(device)
    chips = dict.fromkeys(each.chip for each in named)
    for chip in chips:
        twins = [each for each in everything if each.chip == chip]  # those that run Python first
        gigaflops = peak_gigaflops(twins[0])
        for twin in twins:
            twin.rating, twin.measured_gigaflops = rating_of(gigaflops), round(gigaflops, 1)
    return DeviceList(each for each in everything if each.chip in chips)
