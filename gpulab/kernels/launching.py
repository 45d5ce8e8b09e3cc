"""Launches a kernel on a device and waits for it. The binding is kept for the next launch."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpulab.backends import discovery
from gpulab.backends.contract import Device, Grid, Queue
from gpulab.errors import DriverError, KernelError
from gpulab.kernels.arguments import Part
from gpulab.kernels.grids import check_limits
from gpulab.kernels.staging import staged
from gpulab.kernels.variants import Variant, Variants

MOST_BINDINGS = 8


class Binding:
    """Code with its grid, and the memory from which it reads its arguments."""

    def __init__(
        self,
        variant: Variant,
        code: Any,
        grid: Grid,
        device: Device,
        queue: Queue,
        parts: Sequence[Part],
    ) -> None:
        limits = queue.limits_of(code)
        bound = variant.source.options.get("launch_bounds") or limits.most_threads
        most_threads = min(limits.most_threads, bound[0] if isinstance(bound, tuple) else bound)
        check_limits(grid, device, most_threads, limits.shared_bytes)
        self._name, self._device, self._queue = variant.source.function.__name__, device, queue
        self._words = memoryview(bytearray(nbytes := sum(len(part.words) for part in parts)))
        arguments = [ctypes.c_uint64.from_buffer(self._words, at) for at in range(0, nbytes, 8)]
        self._launch = queue.bind(code, arguments, grid)

    def run(self, parts: Sequence[Part], stream: int | None = None) -> None:
        """The parts' arrays must be on the device."""
        for part in parts:
            if part.array and (its := part.array.stream) and its != stream:
                self._queue.wait_for_stream(stream)
                stream = its  # a launch in its stream needs no wait beforehand
        self._words[:] = b"".join([part.words for part in parts])
        try:
            self._launch.run(stream)
        except DriverError as error:
            raise self._fault(error) from error

    def _fault(self, error: DriverError) -> Exception:
        try:
            self._queue.finish()
            state = "The device can still be used."
        except DriverError:
            state = "Its context is lost, with every array on it: restart Python to use it again."
        return KernelError(
            f"{self._name} failed on {self._device} with {error.info.name} ({error.info.code}). "
            f"{state}\nTo find the line, run {self._name}.check[grid, block](…) on NumPy arrays. "
            "That works without a restart."
        )


def device_for(parts: Sequence[Part]) -> Device:
    """Where the device arrays are, or else the default."""
    for part in parts:
        if part.array and not isinstance(part.array.owner, np.ndarray):
            return part.array.device
    return discovery.device()


class Launcher:
    """A kernel with its grid. Call it with the kernel's arguments."""

    def __init__(
        self, variants: Variants, device: Device | None, grid: Grid, stream: int | None
    ) -> None:
        self._variants, self._device, self._grid, self._stream = variants, device, grid, stream
        self._bindings: dict[tuple[Variant, Queue], Binding] = {}

    def __call__(self, *arguments: Any) -> None:
        variant, parts = self._variants.for_arguments(arguments)
        device = self._device or device_for(parts)
        with device.use() as queue:
            # It is taken out while in use, so that threads never share one.
            binding = self._bindings.pop((variant, queue), None)
            if binding is None:
                check_limits(self._grid, device)
                code = variant.code_for(device, self._grid)
                binding = Binding(variant, code, self._grid, device, queue, parts)
                if len(self._bindings) >= MOST_BINDINGS:
                    self._bindings = {}
            for part in parts:
                if part.array and part.array.device is not device:
                    with staged(parts, device, queue) as moved:
                        binding.run(moved, self._stream)
                    break
            else:
                binding.run(parts, self._stream)
            self._bindings[variant, queue] = binding

    def __repr__(self) -> str:
        return f"<{self._variants.name} with its grid: call it with its arguments>"
