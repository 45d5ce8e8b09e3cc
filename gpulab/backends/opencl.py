"""OpenCL platforms and devices, through pyopencl."""

import copy
import os
import shutil
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends import icd
from gpulab.backends.contract import Buffer, Device, Platform, Problem, Queue, estimate_rating
from gpulab.errors import DeviceError, driver_error

POCL = "Portable Computing Language"
_GPU_LANES = 64  # OpenCL does not tell how wide a GPU's compute unit is


@contextmanager
def explained() -> Iterator[None]:
    import pyopencl as cl

    try:
        yield
    except cl.Error as error:
        raise driver_error("opencl", error.code, error.routine) from error


@cache
def _first_process() -> int:
    return os.getpid()


class OpenClQueue(Queue):
    def __init__(self, device: Any, resources: ExitStack) -> None:
        import pyopencl

        self._cl: Any = pyopencl
        _first_process()
        self._buffers: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self.context: Any = None
        self.commands: Any = None
        resources.callback(self._release)
        self.context = pyopencl.Context([device])
        self.commands = self._new_commands()

    def _new_commands(self) -> Any:
        profiling = self._cl.command_queue_properties.PROFILING_ENABLE
        return self._cl.CommandQueue(self.context, properties=profiling)

    def fork(self) -> Queue:
        fork = copy.copy(self)
        fork.commands = self._new_commands()
        return fork

    def _release(self) -> None:
        """pyopencl releases an object when the last reference to it goes."""
        for buffer in self._buffers:
            buffer.handle = None
        self.context = self.commands = None

    def enter(self) -> None:
        if _first_process() != os.getpid():
            raise DeviceError("OpenCL does not survive a fork. Start processes with 'spawn'.")

    def leave(self, error: BaseException | None) -> None:
        if isinstance(error, self._cl.Error):
            with explained():
                raise error

    def allocate(self, nbytes: int) -> Buffer:
        memory = self._cl.Buffer(self.context, self._cl.mem_flags.READ_WRITE, nbytes)
        buffer = Buffer(nbytes, 0, memory)
        self._buffers.add(buffer)
        return buffer

    def allocate_shared(self, nbytes: int) -> Buffer:
        """It has no address, and serves only as pinned memory for copies."""
        cl, both = self._cl, self._cl.map_flags.READ | self._cl.map_flags.WRITE
        memory = cl.Buffer(self.context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
        return Buffer(
            nbytes, 0, cl.enqueue_map_buffer(self.commands, memory, both, 0, nbytes, "u1")[0]
        )

    def wrap(self, array: NDArray[Any]) -> Buffer:
        """A buffer in the array's own memory."""
        flags = self._cl.mem_flags
        access = flags.READ_WRITE if array.flags.writeable else flags.READ_ONLY
        return Buffer(
            array.nbytes, 0, self._cl.Buffer(self.context, access | flags.USE_HOST_PTR, 0, array)
        )

    def send(self, buffer: Buffer, array: NDArray[Any]) -> Any:
        return self._copy(buffer.handle, array, array)

    def fetch(self, buffer: Buffer, array: NDArray[Any]) -> Any:
        return self._copy(array, buffer.handle, array)

    def _copy(self, target: Any, source: Any, array: NDArray[Any]) -> Any:
        if not array.nbytes:
            return self.mark()
        return self._cl.enqueue_copy(self.commands, target, source, is_blocking=False)

    def has_passed(self, mark: Any) -> bool:
        if mark.command_execution_status <= 0:  # complete, or failed
            return True
        self.commands.flush()
        return False

    def times_of(self, first: Any, last: Any, origin: Any, queued: float) -> tuple[float, float]:
        """When one event began and another ended, given when the host queued `origin`."""
        for event in (first, last):
            if (status := event.command_execution_status) < 0:
                raise driver_error("opencl", status, "A task")
            if status:  # NVIDIA's driver may learn of a later event's end first
                event.wait()
        kinds = self._cl.profiling_info
        zero = origin.get_profiling_info(kinds.QUEUED)
        began, ended = first.get_profiling_info(kinds.START), last.get_profiling_info(kinds.END)
        return queued + max(began - zero, 0) / 1e9, queued + max(ended - zero, 0) / 1e9

    def write(self, buffer: Buffer, array: NDArray[Any]) -> None:
        self._cl.enqueue_copy(self.commands, buffer.handle, array)

    def fill(self, buffer: Buffer, byte: int) -> None:
        pattern = np.full(np.gcd(buffer.nbytes, 16), byte, np.uint8)
        self._cl.enqueue_fill_buffer(self.commands, buffer.handle, pattern, 0, buffer.nbytes)

    def read(self, buffer: Buffer, start: int = 0) -> NDArray[np.uint8]:
        host = np.empty(buffer.nbytes - start, np.uint8)
        self._cl.enqueue_copy(self.commands, host, buffer.handle, src_offset=start)
        return host

    def finish(self, resting: bool = False) -> None:
        self.mark().wait()

    def mark(self, spent: Any = None) -> Any:
        return self._cl.enqueue_marker(self.commands)

    def seconds_between(self, first: Any, last: Any) -> float:
        last.wait()
        return float(last.profile.end - first.profile.end) / 1e9


class OpenClDevice(Device):
    # Set by `discover`.
    platform_version: str
    healthy_drivers: list[icd.Icd]

    def _open(self, resources: ExitStack) -> Queue:
        import pyopencl as cl

        with explained():
            with icd.only(self.healthy_drivers):
                platforms = cl.get_platforms()
            index = int(self.id.rpartition(":")[2])
            for platform in platforms:
                if (platform.name, platform.version) == (self.platform, self.platform_version):
                    for device in platform.get_devices()[index : index + 1]:
                        if device.name.strip() == self.name:
                            return OpenClQueue(device, resources)
        raise DeviceError(f"{self} is no longer offered by its driver. Restart Python.")


def _platform(number: int, found: dict[str, Any], healthy: list[icd.Icd]) -> Platform:
    name = f"OpenCL: {found['name']}"
    if "failure" in found or not found["devices"]:
        empty = {"step": "clGetDeviceIDs", "code": -1}
        return Platform(name, problem=icd.failure_problem(found.get("failure", empty)))
    devices = []
    for index, properties in enumerate(found["devices"]):
        # Without a bus address, the nth of a name is taken to be the same on every platform.
        namesakes = sum(each["name"] == properties["name"] for each in found["devices"][:index])
        properties["chip"] = properties["chip"] or f"{properties['name']} {namesakes}"
        vector_width = properties.pop("lanes")
        lanes = vector_width if properties["type"] == "cpu" else _GPU_LANES
        properties["max_work_item_sizes"] = tuple(properties["max_work_item_sizes"])
        device = OpenClDevice(
            id=f"opencl:{number}:{index}",
            platform=found["name"],
            rating=estimate_rating(properties["compute_units"], lanes, properties["clock_mhz"]),
            **properties,
        )
        device.platform_version, device.healthy_drivers = found["version"], healthy
        devices.append(device)
    return Platform(name, tuple(devices))


def _lacks_linker(driver: icd.Icd, found: dict[str, Any]) -> bool:
    """PoCL's wheel runs `ld` for each kernel, and aborts the process if there is none."""
    return driver.library is None and found["name"] == POCL and shutil.which("ld") is None


def discover() -> list[Platform]:
    drivers = icd.installed()
    with ThreadPoolExecutor() as pool:
        answers = dict(zip(drivers, pool.map(icd.probe, drivers), strict=True))
    healthy = [driver for driver, answer in answers.items() if not isinstance(answer, Problem)]
    platforms: list[Platform] = []
    broken, seen = [], set()
    for driver, answer in answers.items():
        if isinstance(answer, Problem):
            nothing_bundled = driver is drivers[-1] and answer.step == "clGetPlatformIDs"
            if not (nothing_bundled and len(drivers) > 1):
                broken.append(Platform(f"OpenCL: {driver.label}", problem=answer))
            continue
        for found in answer:
            if (identity := repr(found)) in seen:  # one library may be listed under two names
                continue
            seen.add(identity)
            if _lacks_linker(driver, found):
                remedy = "Install your system's binutils package."
                problem = Problem("Finding a linker", "PoCL needs `ld` on the PATH.", remedy)
                platforms.append(Platform(f"OpenCL: {POCL}", problem=problem))
            else:
                platforms.append(_platform(len(platforms), found, healthy))
    return platforms + broken
