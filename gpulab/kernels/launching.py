"""Launches a kernel on a device and waits for it. The binding is kept for the next launch."""

import ctypes
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gpulab.backends import discovery
from gpulab.backends.contract import Device, Grid, Queue
from gpulab.errors import DriverError, KernelError
from gpulab.kernels.arguments import Part, at_a_glance, nbytes_of
from gpulab.kernels.grids import check_limits
from gpulab.kernels.staging import staged
from gpulab.kernels.variants import Variant, Variants

MOST_BINDINGS = 16


class Binding:
    """Code with its grid, and the memory from which it reads its arguments."""

    def __init__(
        self,
        variant: Variant,
        code: Any,
        grid: Grid,
        device: Device,
        queue: Queue,
        nbytes: int,
    ) -> None:
        limits = queue.limits_of(code)
        bound = variant.source.options.get("launch_bounds") or limits.most_threads
        most_threads = min(limits.most_threads, bound[0] if isinstance(bound, tuple) else bound)
        check_limits(grid, device, most_threads, limits.shared_bytes)
        self._name, self.device, self.queue = variant.source.function.__name__, device, queue
        self._words = memoryview(bytearray(nbytes))
        arguments = [ctypes.c_uint64.from_buffer(self._words, at) for at in range(0, nbytes, 8)]
        self._launch = queue.bind(code, arguments, grid)
        self.abandon, self.flush_prints = self._launch.abandon, self._launch.flush_prints

    def run(self, parts: Sequence[Part], stream: int | None = None) -> None:
        """The parts' arrays must be on the device."""
        streams = {stream, *(part.array.stream for part in parts if part.array)} - {None}
        *others, self._stream = streams or {None}  # a launch in a stream need not wait for it
        for other in others:
            self.queue.wait_for_stream(other)
        self.is_repeatable = not others
        self.repeat([part.words for part in parts])

    def repeat(self, words: list[bytes]) -> None:
        """With other arguments of the same kinds, and in the same stream."""
        self._words[:] = b"".join(words)
        try:
            self._launch.run(self._stream)
        except DriverError as error:
            raise self.fault(error) from error

    def start(self, words: list[bytes]) -> None:
        """In its queue's own stream, without waiting."""
        self._words[:] = b"".join(words)
        self._launch.start()

    def fault(self, error: DriverError, or_else: str = "") -> Exception:
        try:
            self.queue.finish()
            state = "The device can still be used."
        except DriverError:
            state = "Its context is lost, with every array on it: restart Python to use it again."
        return KernelError(
            f"{self._name}{or_else} failed on {self.device} with {error.info.name} "
            f"({error.info.code}). {state}\n"
            f"To find the line, run {self._name}.check[grid, block](…) on NumPy arrays. "
            "That works without a restart."
        )


def device_holding(parts: Sequence[Part]) -> Device | None:
    """Where the first device array is."""
    for part in parts:
        if part.array and not isinstance(part.array.owner, np.ndarray):
            return part.array.device
    return None


class Launcher:
    """A kernel with its grid. Call it with the kernel's arguments."""

    def __init__(
        self, variants: Variants, device: Device | None, grid: Grid, stream: int | None
    ) -> None:
        self._variants, self._device, self._grid, self._stream = variants, device, grid, stream
        # By their arguments. One in use is taken out, so that threads never share it.
        self._bindings: dict[Hashable, Binding] = {}

    def __call__(self, *arguments: Any) -> None:
        """Numbers and device arrays, once seen, take this short way: a launch is only 10 µs."""
        key, words = at_a_glance(arguments)
        if binding := self._bindings.pop(key, None):
            with binding.device.use() as queue:
                if queue is binding.queue:
                    binding.repeat(words)
                    self._bindings[key] = binding
                    return
        self._launch(arguments, key)

    def _launch(self, arguments: Sequence[Any], key: Hashable) -> None:
        variant, parts = self._variants.for_arguments(arguments)
        device = self._device or device_holding(parts) or discovery.device()
        with device.use() as queue:
            if (binding := self._bindings.pop((variant, queue), None)) is None:
                check_limits(self._grid, device)
                code = variant.code_for(device, self._grid)
                binding = Binding(variant, code, self._grid, device, queue, nbytes_of(parts))
            arrays = [part.array for part in parts if part.array]
            if is_at_home := all(array.device is device for array in arrays):
                binding.run(parts, self._stream)
            else:
                with staged(variant.with_writes_known(parts), device, queue) as moved:
                    binding.run(moved, self._stream)
        if len(self._bindings) >= MOST_BINDINGS:
            self._bindings = {}
        is_plain = key and arrays and is_at_home and not variant.source.signatures  # which cast
        self._bindings[key if is_plain and binding.is_repeatable else (variant, queue)] = binding

    def __repr__(self) -> str:
        return f"<{self._variants.name} with its grid: call it with its arguments>"
