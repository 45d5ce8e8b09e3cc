"""Private copies of a launch's arrays on a device, so that trials leave the user's alone."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.analysis.agreement import Reference
from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Buffer, Device, Grid, Queue
from gpulab.errors import DriverError
from gpulab.images.stopwatch import Stopwatch
from gpulab.kernels.arguments import Part, array_words, nbytes_of
from gpulab.kernels.grids import check_limits
from gpulab.kernels.launching import Binding
from gpulab.kernels.staging import copy_group, overlapping
from gpulab.kernels.variants import Variant

UNWRITTEN = 0xFF  # in each byte: NaN, or -1


class Bench:
    """Use it while `queue` is in use."""

    def __init__(self, parts: Sequence[Part], device: Device, queue: Queue) -> None:
        self.device, self.queue = device, queue
        self.copies: dict[int, Placed] = {}
        for group in overlapping(
            {at: p.array for at, p in enumerate(parts) if p.array and p.array.span}
        ):
            self.copies |= copy_group(group, device, queue)[0]
        self._originals: dict[Buffer, Buffer] = {}  # of those that kernels may have written
        self._read: set[Buffer] = set()
        self.fills_with: int | None = UNWRITTEN  # arrays that are only written; None for their own

    def parts_for(self, variant: Variant, parts: Sequence[Part]) -> list[Part]:
        """The parts, with the copies in place of their arrays."""
        placed = list(parts)
        for at, copy in self.copies.items():
            placed[at] = parts[at]._replace(array=copy, words=array_words(copy))
            if variant.reads[at]:
                self._read.add(copy.owner)
            if variant.writes[at] and copy.owner not in self._originals:
                self._originals[copy.owner] = self.queue.allocate(copy.owner.nbytes)
                self.queue.copy(self._originals[copy.owner], copy.owner)
        return placed

    def bind(self, variant: Variant, parts: Sequence[Part], grid: Grid) -> Callable[..., float]:
        """Gives a function that launches from the first values, and gives the device's seconds.

        It takes another, to be called just before the launch.
        """
        check_limits(grid, self.device)
        code = variant.code_for(self.device, grid)
        binding = Binding(variant, code, grid, self.device, self.queue, nbytes_of(parts))
        start = partial(binding.start, [part.words for part in self.parts_for(variant, parts)])

        def launch(before: Callable[[], object] = bool) -> float:
            self.reset(outputs=False)
            before()
            try:
                return self._stopwatch.time(start)
            except DriverError as error:
                raise binding.fault(error) from error

        return launch

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch(self.device, self.queue)

    def reset(self, outputs: bool = True) -> None:
        """Arrays that are only written are marked, so that an earlier result cannot pass as new."""
        for working, original in self._originals.items():
            if working in self._read or (outputs and self.fills_with is None):
                self.queue.copy(working, original)
            elif outputs and self.fills_with is not None:
                self.queue.fill(working, self.fills_with)

    def results(self) -> dict[int, NDArray[Any]]:
        """The arrays that kernels write, by their parts. The next launch may change them."""
        return {
            at: each.to_host() for at, each in self.copies.items() if each.owner in self._originals
        }

    def reference(self, name: str) -> Reference:
        """Of the last launch. It resets the arrays."""
        after = {at: np.array(each) for at, each in self.results().items()}
        self.reset()
        return Reference(name, {at: np.array(each) for at, each in self.results().items()}, after)
