"""A gpulab kernel as a command."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gpulab.backends.contract import Buffer, Device, Grid
from gpulab.errors import DriverError
from gpulab.kernels.arguments import Part, array_words
from gpulab.kernels.grids import check_limits
from gpulab.kernels.kernel import Kernel
from gpulab.kernels.launching import Binding, device_holding
from gpulab.kernels.staging import staged
from gpulab.kernels.variants import Variant
from gpulab.tasks.commands import Command
from gpulab.tasks.stations import LARGEST_DOCK, Station
from gpulab.tasks.task import Stage, Work

ALIGNMENT, MOST_PLANS = 256, 256


@dataclass(frozen=True, eq=False)
class _Plan:
    variant: Variant
    code: Any
    grid: Grid
    device: Device


class KernelCommand(Command):
    def __init__(self, kernel: Kernel, devices: Sequence[Device]) -> None:
        self._variants, self.devices = kernel._variants, devices
        self._plans: dict[Hashable, _Plan] = {}

    def prepare(self, arguments: Sequence[Any], grid: Grid, choose: Callable[[], Device]) -> Work:
        variant, parts = self._variants.for_arguments(arguments)
        device = self.devices[0]
        if len(self.devices) > 1:
            home = device_holding(parts)
            device = home if home and home in self.devices else choose()
        if (plan := self._plans.get(key := (variant, id(grid), device))) is None:
            check_limits(grid, device)
            plan = _Plan(variant, variant.code_for(device, grid), grid, device)
            with device.use() as queue:
                Binding(variant, plan.code, grid, device, queue, parts)  # for the kernel's limits
            self._plans = (
                {key: plan} if len(self._plans) > MOST_PLANS else self._plans | {key: plan}
            )
        return _Launch(plan, parts)


class _Launch(Work):
    _binding: Binding | None = None
    _is_abandoned = False
    _returns: Sequence[tuple[Any, Any]] = ()

    def __init__(self, plan: _Plan, parts: list[Part]) -> None:
        self._plan, self._parts, self.device = plan, parts, plan.device
        uses: list[tuple[int, int, bool]] = []
        self.uses = uses
        self._away: dict[int, Any] = {}
        for at, writes in plan.variant.writes.items():
            part = parts[at]
            uses.append((*part.span, writes))
            if part.array and part.array.device is not plan.device:
                self._away[at] = part.array
                parts[at] = part if writes else part._replace(writable=False)
        if self._away:
            arrays = self._away.values()
            sizes = (_aligned(each.dtype.itemsize * math.prod(each.shape)) for each in arrays)
            self.copied_bytes, spans = max(sum(sizes), ALIGNMENT), sorted(uses)
            self._docks = (
                plan.device.type == "gpu"
                and self.copied_bytes <= LARGEST_DOCK
                and all(isinstance(each.owner, np.ndarray) for each in arrays)
                and all(first[1] <= second[0] for first, second in pairwise(spans))
            )

    def fits(self, station: Station) -> bool:
        return not self._away or (self._docks and station.has_dock_room(self.copied_bytes))

    def start(self, station: Station) -> None:
        plan, parts, queue = self._plan, self._parts, station.queue
        if (binding := station.bindings.get(plan)) is None:
            binding = Binding(plan.variant, plan.code, plan.grid, plan.device, queue, parts)
            station.bindings[plan] = binding
        for part in parts:
            array = part.array
            if array and array.device is plan.device and array.stream not in station.waited_for:
                queue.wait_for_stream(array.stream)
                station.waited_for.add(array.stream)
        self._binding = binding
        if self._is_abandoned:
            binding.abandon()
        if not self._away:
            self._marks = self._launch(station, parts)
        elif self._docks:
            self._start_through_dock(station)
        else:
            first = station.mark()
            with staged(parts, plan.device, queue) as moved:
                marks = self._launch(station, moved)
            self._marks = [first, *marks, station.mark()]

    def _launch(self, station: Station, parts: Sequence[Part]) -> list[Any]:
        assert self._binding
        before = station.mark()
        try:
            self._binding.start([part.words for part in parts])
        except BaseException:
            del station.bindings[self._plan]  # a launch that failed is spent
            raise
        return [before, station.mark()]

    def _start_through_dock(self, station: Station) -> None:
        """One copy takes all its arrays there, and one brings back those that it writes."""
        (host, address), parts = station.dock(self.copied_bytes), list(self._parts)
        at, first_written, self._returns = 0, len(host), []
        for number in sorted(self._away, key=lambda number: parts[number].writable):
            array, is_fortran = self._away[number], parts[number].kind[2] == "F"  # type: ignore[index]
            twin = np.ndarray(
                array.shape, array.dtype, host.data, at, order="F" if is_fortran else "C"
            )
            twin[...] = array.owner
            words = array_words(array._replace(address=address + at, strides=twin.strides))
            parts[number] = parts[number]._replace(words=words)
            if parts[number].writable:
                first_written = min(first_written, at)
                self._returns.append((array.owner, twin))
            at += _aligned(twin.nbytes)
        first = station.mark()
        station.queue.send(Buffer(len(host), address), host)
        marks = self._launch(station, parts)
        station.queue.fetch(
            Buffer(len(host) - first_written, address + first_written), host[first_written:]
        )
        self._marks = [first, *marks, station.mark()]

    def is_done(self, station: Station) -> bool:
        try:
            return station.queue.has_passed(self._marks[-1])
        except DriverError:
            return True  # `finish` meets it again

    def finish(self, station: Station) -> tuple[Any, tuple[Stage, ...]]:
        assert self._binding
        try:
            stages = station.stages(self._marks)
        except DriverError as error:
            raise self._binding.fault(error, ", or a task in flight beside it,") from error
        for array, twin in self._returns:
            array[...] = twin
        self._binding.flush_prints()
        return None, stages

    def abandon(self) -> None:
        self._is_abandoned = True
        if self._binding:
            self._binding.abandon()


def _aligned(nbytes: int) -> int:
    return int(nbytes + -nbytes % ALIGNMENT)
