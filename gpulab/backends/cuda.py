"""NVIDIA GPUs through the driver API, on the primary context that Numba, CuPy and PyTorch share."""

from __future__ import annotations

import copy
import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from gpulab.backends.contract import (
    Buffer,
    Device,
    Grid,
    Launch,
    Limits,
    Platform,
    Problem,
    Queue,
    estimate_rating,
)
from gpulab.backends.cuda_calls import call, launch_and_wait_for_each
from gpulab.backends.cuda_fetch import FetchSize
from gpulab.backends.cuda_memory import DeviceMemory, HostMemory
from gpulab.backends.cuda_toolkit import toolkit_problem
from gpulab.errors import DriverError, driver_error

if TYPE_CHECKING:
    from gpulab.backends.contract import Scalar


@dataclass(frozen=True, eq=False)
class CudaCode:
    """A kernel as machine code: unlike PTX, it loads on drivers older than the toolkit."""

    cubin: bytes
    entry: str
    ptx: str
    log: str = ""  # the assembler's, if it was asked to explain


_stream_named = lru_cache(maxsize=64)(driver.CUstream)


@dataclass(eq=False)
class _Event:
    handle: Any


class _CudaLaunch(Launch):
    def __init__(
        self, code: CudaCode, function: Any, arguments: Sequence[Scalar], grid: Grid, stream: Any
    ) -> None:
        self._kept_alive, self._function = (code, arguments), function
        self._pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
        self._address = ctypes.addressof(self._pointers)
        self._config = config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = grid.blocks
        config.blockDimX, config.blockDimY, config.blockDimZ = grid.threads
        config.sharedMemBytes = grid.shared_bytes
        config.hStream = self._own_stream = stream
        self._foreign_stream: int | None = None
        self._prints = "vprintf" in code.ptx

    def start(self, stream: int | None = None) -> None:
        if stream != self._foreign_stream:
            self._config.hStream = _stream_named(stream) if stream else self._own_stream
            self._foreign_stream = stream
        if status := driver.cuLaunchKernelEx(self._config, self._function, self._address, 0)[0]:
            raise driver_error("cuda", status, "cuLaunchKernelEx")

    def run(self, stream: int | None = None) -> None:
        self.start(stream)
        if status := driver.cuStreamSynchronize(self._config.hStream)[0]:
            raise driver_error("cuda", status, "cuStreamSynchronize")
        if self._prints:
            self.flush_prints()

    def flush_prints(self) -> None:
        if self._prints:  # the driver prints through C's buffer
            ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)

    def run_each(self, argument: Scalar, values: NDArray[Any]) -> None:
        launch_and_wait_for_each(self._config, self._function, self._address, argument, values)


class CudaQueue(Queue):
    def __init__(self, device: Any, resources: ExitStack) -> None:
        self._releases: set[weakref.finalize[Any, Any]] = set()
        self._device_memory, self._host_memory = DeviceMemory(), HostMemory()
        self._functions: weakref.WeakKeyDictionary[CudaCode, Any] = weakref.WeakKeyDictionary()
        self._fetch_size = FetchSize(self._release)
        self._context = call("cuDevicePrimaryCtxRetain", device)
        resources.callback(driver.cuDevicePrimaryCtxRelease, device)
        self.enter()
        try:
            self._stream = call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        finally:
            self.leave(None)
        resources.callback(self._release, driver.cuStreamDestroy, self._stream)
        resources.callback(self._release_everything)

    def enter(self) -> None:
        if status := driver.cuCtxPushCurrent(self._context)[0]:
            raise driver_error("cuda", status, "cuCtxPushCurrent")

    def leave(self, error: BaseException | None) -> None:
        driver.cuCtxPopCurrent()

    def _release(self, destroy: Callable[[Any], object], handle: Any) -> None:
        """From any thread. After a fault every call fails, and nothing is left to release."""
        (status,) = driver.cuCtxPushCurrent(self._context)
        if not status:
            destroy(handle)
            driver.cuCtxPopCurrent()

    def _release_with(self, owner: object, destroy: Callable[[Any], object], handle: Any) -> None:
        def release() -> None:
            self._releases.discard(finalizer)
            self._release(destroy, handle)

        finalizer = weakref.finalize(owner, release)
        finalizer.atexit = False
        self._releases.add(finalizer)

    def _release_everything(self) -> None:
        self._fetch_size.close()
        self._release(driver.cuStreamSynchronize, self._stream)
        for release in self._releases.copy():
            release()
        self._release(DeviceMemory.release, self._device_memory)
        self._release(HostMemory.release, self._host_memory)

    def fork(self) -> Queue:
        fork = copy.copy(self)
        fork._stream = call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        self._release_with(fork, driver.cuStreamDestroy, fork._stream)
        return fork

    def allocate(self, nbytes: int) -> Buffer:
        buffer = Buffer(nbytes, self._device_memory.take(nbytes))
        self._release_with(buffer, partial(self._device_memory.give_back, nbytes), buffer.address)
        return buffer

    def allocate_shared(self, nbytes: int) -> Buffer:
        host = int(call("cuMemHostAlloc", nbytes, driver.CU_MEMHOSTALLOC_DEVICEMAP))
        address = int(call("cuMemHostGetDevicePointer", host, 0))
        buffer = Buffer(nbytes, address, (ctypes.c_uint8 * nbytes).from_address(host))
        self._release_with(buffer, driver.cuMemFreeHost, host)
        return buffer

    def write(self, buffer: Buffer, array: NDArray[Any]) -> None:
        self.send(buffer, array)
        self.finish()  # from pinned memory, the copy would outlast the call

    def send(self, buffer: Buffer, array: NDArray[Any]) -> None:
        call("cuMemcpyHtoDAsync", buffer.address, array.ctypes.data, array.nbytes, self._stream)

    def fetch(self, buffer: Buffer, array: NDArray[Any]) -> None:
        call("cuMemcpyDtoHAsync", array.ctypes.data, buffer.address, array.nbytes, self._stream)

    def copy(self, target: Buffer, source: Buffer) -> None:
        call("cuMemcpyDtoDAsync", target.address, source.address, source.nbytes, self._stream)

    def fill(self, buffer: Buffer, byte: int) -> None:
        call("cuMemsetD8Async", buffer.address, byte, buffer.nbytes, self._stream)

    def read(self, buffer: Buffer, start: int = 0) -> NDArray[np.uint8]:
        host = self._host_memory.take(buffer.nbytes - start)
        call("cuMemcpyDtoHAsync", host.ctypes.data, buffer.address + start, host.size, self._stream)
        self.finish()
        return host

    def read_into(self, buffer: Buffer, array: NDArray[Any]) -> None:
        self.fetch(buffer, array)
        self.finish()

    def limits_of(self, code: CudaCode) -> Limits:
        names = "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK", "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES"
        keys = [getattr(driver.CUfunction_attribute, name) for name in names]
        return Limits(*(call("cuFuncGetAttribute", key, self._function(code)) for key in keys))

    def _function(self, code: CudaCode) -> Any:
        if code not in self._functions:
            module = call("cuModuleLoadData", code.cubin)
            self._release_with(code, driver.cuModuleUnload, module)
            self._functions[code] = call("cuModuleGetFunction", module, code.entry.encode())
        return self._functions[code]

    def bind(self, code: CudaCode, arguments: Sequence[Scalar], grid: Grid) -> Launch:
        return _CudaLaunch(code, self._function(code), arguments, grid, self._stream)

    def finish(self, resting: bool = False) -> None:
        if resting:
            event = self.mark(self._new_event(driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC))
            call("cuEventSynchronize", event.handle)
        elif status := driver.cuStreamSynchronize(self._stream)[0]:
            raise driver_error("cuda", status, "cuStreamSynchronize")

    def wait_for_stream(self, stream: int | None) -> None:
        if stream and (status := driver.cuStreamSynchronize(_stream_named(stream))[0]):
            raise driver_error("cuda", status, "cuStreamSynchronize")

    def expect_scattered_reads(self, count: int) -> None:
        self._fetch_size.expect_scattered_reads(count)

    def _new_event(self, flags: int = 0) -> _Event:
        event = _Event(call("cuEventCreate", flags))
        self._release_with(event, driver.cuEventDestroy, event.handle)
        return event

    def mark(self, spent: _Event | None = None) -> _Event:
        event = spent or self._new_event()
        if status := driver.cuEventRecord(event.handle, self._stream)[0]:
            raise driver_error("cuda", status, "cuEventRecord")
        return event

    def has_passed(self, mark: _Event) -> bool:
        (status,) = driver.cuEventQuery(mark.handle)
        if status and status != driver.CUresult.CUDA_ERROR_NOT_READY:
            raise driver_error("cuda", status, "cuEventQuery")
        return not status

    def seconds_since(self, first: _Event, last: _Event) -> float:
        status, milliseconds = driver.cuEventElapsedTime(first.handle, last.handle)
        if status:
            raise driver_error("cuda", status, "cuEventElapsedTime")
        return float(milliseconds) / 1000

    def seconds_between(self, first: _Event, last: _Event) -> float:
        call("cuEventSynchronize", last.handle)
        return self.seconds_since(first, last)


class CudaDevice(Device):
    target = "cuda"

    def _open(self, resources: ExitStack) -> Queue:
        return CudaQueue(call("cuDeviceGet", int(self.id.removeprefix("cuda:"))), resources)


def ordinal_holding(address: int) -> int:
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(call("cuPointerGetAttribute", attribute, address))


def _describe(ordinal: int, driver_version: int) -> CudaDevice:
    handle = call("cuDeviceGet", ordinal)

    def attribute(name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", key, handle))

    capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
    lanes = 64 if capability in {(6, 0), (7, 0), (7, 2), (7, 5), (8, 0)} else 128
    compute_units, clock_mhz = attribute("MULTIPROCESSOR_COUNT"), attribute("CLOCK_RATE") // 1000
    return CudaDevice(
        id=f"cuda:{ordinal}",
        name=call("cuDeviceGetName", 256, handle).split(b"\0")[0].decode(errors="replace"),
        type="gpu",
        chip=f"pci:{attribute('PCI_DOMAIN_ID')}:{attribute('PCI_BUS_ID')}",
        platform="CUDA",
        driver=f"CUDA {driver_version // 1000}.{driver_version % 1000 // 10}",
        architecture="sm_{}{}".format(*capability),
        compute_units=compute_units,
        clock_mhz=clock_mhz,
        memory_bytes=call("cuDeviceTotalMem", handle),
        local_memory_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK"),
        max_work_group_size=attribute("MAX_THREADS_PER_BLOCK"),
        max_work_item_sizes=tuple(attribute(f"MAX_BLOCK_DIM_{axis}") for axis in "XYZ"),
        rating=estimate_rating(compute_units, lanes, clock_mhz),
    )


def discover() -> list[Platform]:
    try:
        call("cuInit", 0)
        version, count = call("cuDriverGetVersion"), call("cuDeviceGetCount")
        if count == 0:
            raise driver_error("cuda", driver.CUresult.CUDA_ERROR_NO_DEVICE, "cuDeviceGetCount")
    except DriverError as error:
        return [Platform("CUDA", problem=Problem.from_error(error))]
    except (RuntimeError, OSError):
        remedy = "If this machine has an NVIDIA GPU, install its driver. If not, use the CPU."
        return [
            Platform(
                "CUDA", (), Problem("Loading the NVIDIA driver", "It is not installed.", remedy)
            )
        ]
    if problem := toolkit_problem(version):
        return [Platform("CUDA", problem=problem)]
    devices = []
    for ordinal in range(count):
        try:
            devices.append(_describe(ordinal, version))
        except DriverError as error:
            problem = Problem.from_error(DriverError(f"{error.step} on cuda:{ordinal}", error.info))
    return [Platform("CUDA", tuple(devices), problem)]
