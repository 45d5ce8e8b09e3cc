"""A gpulab kernel as a command."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Buffer, Device, Grid, Queue
from gpulab.errors import DriverError
from gpulab.kernels.arguments import Part, array_words, at_a_glance, nbytes_of
from gpulab.kernels.grids import check_limits
from gpulab.kernels.kernel import Kernel
from gpulab.kernels.launching import Binding, device_holding
from gpulab.kernels.staging import staged
from gpulab.kernels.variants import Variant
from gpulab.tasks.commands import Command
from gpulab.tasks.stations import ALIGNMENT, LARGEST_DOCK, Station, aligned
from gpulab.tasks.task import Spans, Work

MOST_PLANS = 256


@dataclass(frozen=True, eq=False)
class _Plan:
    variant: Variant
    code: Any
    grid: Grid
    device: Device
    nbytes: int  # of its arguments' words

    def bind(self, queue: Queue) -> Binding:
        return Binding(self.variant, self.code, self.grid, self.device, queue, self.nbytes)


class KernelCommand(Command):
    def __init__(self, kernel: Kernel, devices: Sequence[Device]) -> None:
        self._variants, self.devices = kernel._variants, devices
        self._plans: dict[Hashable, _Plan] = {}
        self._known: dict[Hashable, tuple[_Plan, Queue | None, set[int]]] = {}

    def prepare(self, arguments: Sequence[Any], grid: Grid) -> Work:
        key, words = at_a_glance(arguments)
        if (known := self._known.get((key, id(grid)))) and known[1] is known[0].device._queue:
            return _Launch(known[0], arguments, words, known[2])
        variant, parts = self._variants.for_arguments(arguments)
        device = self.devices[0]
        if len(self.devices) > 1:
            home = device_holding(parts)
            device = home if home and home in self.devices else self.choose()
        plan = self._plan(variant, grid, device, parts)
        arrays = [part.array for part in parts if part.array]
        streams = {each.stream for each in arrays if each.stream and each.device is device}
        if any(each.device is not device for each in arrays):
            return _LaunchWithCopies(plan, parts, streams)
        if key and arrays and not variant.source.signatures:  # which cast
            self._known[key, id(grid)] = plan, device._queue, streams
        return _Launch(plan, parts, [part.words for part in parts], streams)

    def _plan(self, variant: Variant, grid: Grid, device: Device, parts: list[Part]) -> _Plan:
        if (plan := self._plans.get(key := (variant, id(grid), device))) is None:
            check_limits(grid, device)
            plan = _Plan(variant, variant.code_for(device, grid), grid, device, nbytes_of(parts))
            with device.use() as queue:
                plan.bind(queue)  # for the kernel's own limits
            variant.writes  # noqa: B018  (worked out here, and not under the queue's lock)
            if len(self._plans) > MOST_PLANS:
                self._plans, self._known = {}, {}
            self._plans[key] = plan
        return plan


class _Launch(Work):
    """On arrays that are on the device. `parts` may still be the arguments that have them."""

    _binding: Binding | None = None
    _is_abandoned = False

    def __init__(
        self, plan: _Plan, parts: Sequence[Any], words: list[bytes], streams: set[int]
    ) -> None:
        self._plan, self._parts, self._words, self._streams = plan, parts, words, streams
        self.device = plan.device

    def uses(self) -> list[tuple[int, int, bool]]:
        parts = [getattr(each, "_gpulab_part", each) for each in self._parts]
        return [
            (parts[at].span[0], parts[at].span[1], writes)
            for at, writes in self._plan.variant.writes.items()
        ]

    def start(self, station: Station) -> None:
        self._marks = self._launch(station, self._words)

    def _launch(self, station: Station, words: list[bytes]) -> list[Any]:
        if (binding := station.bindings.pop(self._plan, None)) is None:
            binding = self._plan.bind(station.queue)
        for stream in self._streams and self._streams - station.waited_for:
            station.queue.wait_for_stream(stream)
            station.waited_for.add(stream)
        self._binding = binding
        if self._is_abandoned:
            binding.abandon()
        is_straight_after = station.last_end and not (self.copied_bytes or self._streams)
        before = station.last_end if is_straight_after else station.mark()
        binding.start(words)
        station.bindings[self._plan] = binding  # one that failed is spent
        return [before, station.mark()]

    def is_done(self, station: Station) -> bool:
        try:
            return station.queue.has_passed(self._marks[-1])
        except DriverError:
            return True  # `finish` meets it again

    def finish(self, station: Station) -> tuple[Any, Spans]:
        assert self._binding
        self._binding.flush_prints()
        try:
            return None, station.spans(self._marks)
        except DriverError as error:
            raise self._binding.fault(error, ", or a task in flight beside it,") from error

    def abandon(self) -> None:
        self._is_abandoned = True
        if self._binding:
            self._binding.abandon()


class _LaunchWithCopies(_Launch):
    _returns: Sequence[tuple[Any, Any]] = ()

    def __init__(self, plan: _Plan, parts: list[Part], streams: set[int]) -> None:
        super().__init__(plan, parts, [part.words for part in parts], streams)
        self._away: list[tuple[bool, int, Any]] = [
            (writes and parts[at].writable, at, array)
            for at, writes in plan.variant.writes.items()
            if (array := parts[at].array) and array.device is not plan.device
        ]
        self._away.sort()  # those that are written come last
        sizes = [aligned(each.dtype.itemsize * math.prod(each.shape)) for *_, each in self._away]
        spans = sorted([parts[at].span for _, at, _ in self._away])
        self.copied_bytes = max(sum(sizes), ALIGNMENT)
        self._docks = (
            plan.device.type == "gpu"
            and self.copied_bytes <= LARGEST_DOCK
            and all(isinstance(each.owner, np.ndarray) for *_, each in self._away)
            and all(first[1] <= second[0] for first, second in pairwise(spans))
        )

    def fits(self, station: Station) -> bool:
        return self._docks and station.has_dock_room(self.copied_bytes)

    def start(self, station: Station) -> None:
        if self._docks:
            return self._start_through_dock(station)
        first, parts = station.mark(), list(self._parts)
        for writes, at, _ in self._away:
            parts[at] = parts[at]._replace(writable=writes)
        with staged(parts, self.device, station.queue) as moved:
            marks = self._launch(station, [part.words for part in moved])
        self._marks = [first, *marks, station.mark()]
        return None

    def _start_through_dock(self, station: Station) -> None:
        """One copy takes all its arrays there, and one brings back those that it writes."""
        address = station.far_side(host := station.dock(self.copied_bytes))
        offset, first_written, self._returns = 0, len(host), []
        for writes, at, array in self._away:
            order: Any = "F" if self._parts[at].kind[2] == "F" else "C"
            twin = np.ndarray(array.shape, array.dtype, host, offset, None, order)
            twin[...] = array.owner
            there = Placed(
                self.device, address + offset, twin.shape, twin.strides, twin.dtype, None
            )
            self._words[at] = array_words(there)
            if writes:
                first_written = min(first_written, offset)
                self._returns.append((array.owner, twin))
            offset += aligned(twin.nbytes)
        first = station.mark()
        station.queue.send(Buffer(len(host), address), host)
        marks, written = self._launch(station, self._words), host[first_written:]
        station.queue.fetch(Buffer(len(written), address + first_written), written)
        self._marks = [first, *marks, station.mark()]

    def finish(self, station: Station) -> tuple[Any, Spans]:
        outcome = super().finish(station)
        for array, twin in self._returns:
            array[...] = twin
        return outcome
