"""A buffer of frames on a device, with a shader's kernel bound to it once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.arrays import Placed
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
        self.buffer = queue.allocate(4 * width * height * frames)
        self._arguments: list[Any] = [scalar() for scalar in formula.argument_types]
        leading = {ADDRESS: self.buffer.address, WIDTH: width, HEIGHT: height}
        leading |= {TOP: rows.start, WHOLE_HEIGHT: size[1]}
        for position, value in leading.items():
            self._arguments[position].value = value
        self.time, self.time_step = self._arguments[TIME], self._arguments[TIME_STEP]
        self.launch = self.first_frames(frames)

    def first_frames(self, count: int) -> Launch:
        """A launch that draws only the first `count` frames."""
        arguments = list(self._arguments)
        arguments[FRAMES] = type(arguments[FRAMES])(count)
        grid = self._kernel.grid(self._device.compute_units, *self.size, count)
        return self.queue.bind(self._kernel.code, arguments, grid)

    def set(self, mouse: Mouse, values: Mapping[str, Any]) -> None:
        """Arrays that are elsewhere are copied to the device, and kept until the next call."""
        self._values = self._formula.with_arrays_on(self._device, self.queue, values)
        flat = self._formula.argument_values(mouse, self._values)
        for argument, value in zip(self._arguments[WHOLE_HEIGHT + 1 :], flat, strict=True):
            argument.value = value

    def point(self, x: float, y: float) -> None:
        """Move the mouse alone."""
        self._arguments[WHOLE_HEIGHT + 1].value, self._arguments[WHOLE_HEIGHT + 2].value = x, y

    @property
    def is_usable(self) -> bool:
        """Until its device closes."""
        return self._device._queue is self.queue

    def as_array(self, dtype: np.dtype[Any]) -> Placed:
        """The first frame where it is, with a word for each pixel."""
        (width, height), buffer = self.size, self.buffer
        return Placed(self._device, buffer.address, (height, width), (4 * width, 4), dtype, buffer)

    def read_last(self) -> NDArray[np.uint8]:
        """The last frame's pixels, as (height, width, 4). The next draw may change them."""
        width, height = self.size
        start = self.buffer.nbytes - 4 * width * height
        return self.queue.read(self.buffer, start).reshape(height, width, 4)
