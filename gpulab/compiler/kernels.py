"""Compiles a kernel once for each architecture, however many devices and threads ask for it."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from gpulab.backends.contract import Device
from gpulab.backends.discovery import target_of
from gpulab.interrupts import uninterrupted

Kernel = TypeVar("Kernel")


class KernelCache(Generic[Kernel]):
    """`job` names the work, in the error for a device that cannot do it."""

    def __init__(self, job: str, compile_for: Callable[[Device], Kernel]) -> None:
        self._job, self._compile_for = job, compile_for
        self._kernels: dict[tuple[str, str], Kernel] = {}
        self._compiling = threading.Lock()

    def has(self, device: Device) -> bool:
        return (device.target, device.architecture) in self._kernels

    def keep(self, device: Device, kernel: Kernel) -> None:
        """One that was compiled elsewhere."""
        self._kernels[target_of(device, self._job), device.architecture] = kernel

    def kernel_for(self, device: Device) -> Kernel:
        key = target_of(device, self._job), device.architecture
        if key not in self._kernels:
            with self._compiling, uninterrupted():
                if key not in self._kernels:
                    self._kernels[key] = self._compile_for(device)
        return self._kernels[key]
