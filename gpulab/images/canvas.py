"""A buffer of frames on a device, with a shader's kernel bound to it once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Device, Launch, Queue
from gpulab.compiler.targets.pixels import ADDRESS, FRAMES, HEIGHT, WIDTH
from gpulab.images.formula import TIME, TIME_STEP, TOP, WHOLE_HEIGHT, Formula
from gpulab.images.parameters import Mouse


class Canvas:
    """To draw, set `time.value` and call `launch.start()`, while `queue` is in use.

    One launch draws all `frames` frames, frame i at `time + i * time_step`. With `rows`, it
    draws only that band of each.
    """

    def __init__(
        self,
        formula: Formula,
        device: Device,
        queue: Queue,
        size: tuple[int, int],
        frames: int = 1,
        rows: range | None = None,
    ) -> None:
        rows = rows or range(size[1])
        width, height = size[0], len(rows)
        self.queue, self.size = queue, (width, height)
        self._formula, self._device, self._kernel = formula, device, formula.kernel_for(device)
        self._buffer = queue.allocate(4 * width * height * frames)
        self._arguments: list[Any] = [scalar() for scalar in formula.argument_types]
        leading = {ADDRESS: self._buffer.address, WIDTH: width, HEIGHT: height}
        leading |= {TOP: rows.start, WHOLE_HEIGHT: size[1]}
        for position, value in leading.items():
            self._arguments[position].value = value
        self.time, self.time_step = self._arguments[TIME], self._arguments[TIME_STEP]
        self.launch = self.first_frames(frames)

    def first_frames(self, count: int) -> Launch:
        """A launch that draws only the first `count` frames."""
        arguments = list(self._arguments)
        arguments[FRAMES] = type(arguments[FRAMES])(count)
        grid = self._kernel.grid(self._device, *self.size, count)
        return self.queue.bind(self._kernel.code, arguments, grid)

    def set(self, mouse: Mouse, values: Mapping[str, Any]) -> None:
        flat = self._formula.argument_values(mouse, values)
        for argument, value in zip(self._arguments[WHOLE_HEIGHT + 1 :], flat, strict=True):
            argument.value = value

    def read_last(self) -> NDArray[np.uint8]:
        """The last frame's pixels, as (height, width, 4). The next draw may change them."""
        width, height = self.size
        start = self._buffer.nbytes - 4 * width * height
        return self.queue.read(self._buffer, start).reshape(height, width, 4)
