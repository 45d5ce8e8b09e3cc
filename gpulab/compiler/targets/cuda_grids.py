"""How a launch's pixels or indices are spread over a GPU's threads."""

import math
from typing import NamedTuple

from gpulab.backends.contract import Device, Grid

PAINTERS_PER_SM = 800  # threads that a launch keeps, before it gives each of them more rows
THREADS_PER_SM = 2048
MOST_PER_THREAD = 4  # indices, so that a long launch has many waves of blocks, and a short tail


class Layout(NamedTuple):
    """A thread draws a run of pixels at a time, and comes back for up to `most_turns` of them.

    What does not depend on the row is then worked out only once.
    """

    run: tuple[int, int]
    block: tuple[int, int]
    most_turns: int

    def grid(self, compute_units: int, width: int, height: int, frames: int) -> Grid:
        (wide, high), (across, down) = self.run, self.block
        surplus = width * height * frames // (wide * high * compute_units * PAINTERS_PER_SM)
        rows = down * high * min(max(surplus, 1), self.most_turns)
        blocks = math.ceil(width / (across * wide)), math.ceil(height / rows), frames
        return Grid(blocks, (across, down, 1))


def sweep_grid(threads: int, is_long: bool, scattered: bool, device: Device, count: int) -> Grid:
    """Starting a thread is nothing beside long work, or beside many reads that lie far apart."""
    each = 1 if is_long or (scattered and count > 2**22) else MOST_PER_THREAD
    most = max(device.compute_units * THREADS_PER_SM // threads, count // (threads * each))
    return Grid((min(math.ceil(count / threads), most), 1, 1), (threads, 1, 1))
