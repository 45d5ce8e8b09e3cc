"""A function in an OpenCL C file as a command."""

import math
import numbers
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpulab.backends.contract import Device, Grid
from gpulab.backends.opencl import OpenClQueue
from gpulab.backends.opencl_programs import OpenClKernel, Parameter
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.kernels.grids import as_written
from gpulab.tasks.commands import Command
from gpulab.tasks.stations import LARGEST_DOCK, Station, aligned
from gpulab.tasks.task import Spans, Work

LARGEST_FILE = 2**24


def read_source(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except FileNotFoundError:
        raise ArgumentError(f"There is no file {path.absolute()}.") from None
    except OSError as error:
        raise ArgumentError(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > LARGEST_FILE:
        raise ArgumentError(f"{path} is longer than {LARGEST_FILE:,} bytes.")
    if b"\0" in content:
        raise ArgumentError(f"{path} is binary or UTF-16. Save it as UTF-8.")
    if not (source := content.decode("utf-8-sig", "replace").rstrip("\x1a")).strip():
        raise ArgumentError(f"{path} is empty.")
    return source.replace("\N{NO-BREAK SPACE}", " ")  # as in code pasted from a web page


class OpenClCommand(Command):
    def __init__(
        self, path: str | os.PathLike[str], function: str | None, devices: Sequence[Device]
    ) -> None:
        self.devices, self._path = devices, Path(path).expanduser()
        self._source, self._function = read_source(self._path), function
        self._kernels: dict[Device, OpenClKernel] = {}
        for device in devices:
            self.kernel_on(device)

    def kernel_on(self, device: Device) -> OpenClKernel:
        kernel = self._kernels.get(device)
        if kernel is None or kernel.queue is not device._queue:
            with device.use() as queue:
                kernel = OpenClKernel(queue, self._source, self._path, self._function)
            self._kernels[device] = kernel
        return kernel

    def prepare(self, arguments: Sequence[Any], grid: Grid) -> Work:
        device = self.choose() if len(self.devices) > 1 else self.devices[0]
        kernel = self.kernel_on(device)
        if len(arguments) != len(kernel.parameters):
            listed = ", ".join(map(str, kernel.parameters))
            raise ArgumentTypeError(
                f"{kernel.name}({listed}) takes {len(kernel.parameters)} arguments, but got "
                f"{len(arguments)}."
            )
        values = [*map(_checked, kernel.parameters, arguments)]
        _check_limits(kernel, device, grid, values)
        return _Enqueue(self, device, kernel, values, grid)


def _check_limits(kernel: OpenClKernel, device: Device, grid: Grid, values: list[Any]) -> None:
    threads, sizes = math.prod(grid.threads), device.max_work_item_sizes or ()
    if threads > kernel.most_threads or any(map(int.__gt__, grid.threads, sizes)):
        raise ArgumentError(
            f"block {as_written(grid.threads)} has {threads} threads; {device.id} allows "
            f"{kernel.most_threads} for this kernel, and {sizes} along the axes."
        )
    if any(kernel.required_threads) and grid.threads != kernel.required_threads:
        raise ArgumentError(
            f"{kernel.name} requires block {kernel.required_threads}, not {grid.threads}."
        )
    if grid.shared_bytes:
        raise ArgumentError("An OpenCL kernel takes local memory as an argument: pass its bytes.")
    nbytes = kernel.local_bytes + sum(values[at] for at in kernel.local_parameters)
    if nbytes > (device.local_memory_bytes or 0):
        raise ArgumentError(
            f"A block would have {nbytes} bytes of local memory; {device.id} allows "
            f"{device.local_memory_bytes}."
        )


def _checked(parameter: Parameter, value: Any) -> Any:
    """An array for a pointer, a number of bytes for local memory, or else a NumPy value."""
    dtype = parameter.dtype
    if parameter.space == "global":
        if type(value) is not np.ndarray and (
            not isinstance(value, np.ndarray) or hasattr(value, "mask")
        ):
            raise _mismatch(parameter, value, "a NumPy array")
        if dtype is not None and (
            value.dtype != dtype or (value.shape or (1,))[-1] % parameter.width
        ):
            multiple = f", with rows of whole groups of {parameter.width}" * (parameter.width > 1)
            raise _mismatch(parameter, value, f"an array of {dtype}{multiple}")
        sizes = value.itemsize, value.itemsize * (value.shape or (1,))[-1]
        if dtype is None and parameter.nbytes and parameter.nbytes not in sizes:
            raise _mismatch(parameter, value, f"an array with {parameter.nbytes} bytes an element")
        if value.dtype.hasobject or (parameter.is_written and not value.flags.writeable):
            raise _mismatch(parameter, value, "a writable array of numbers, or declare it const")
        return value
    if parameter.space == "local":
        nbytes = value.size if type(value).__name__ == "LocalMemory" else value
        if not isinstance(nbytes, numbers.Integral) or int(nbytes) < 1:
            raise _mismatch(parameter, value, "its size in bytes")
        return int(nbytes)
    if dtype is None:
        if not isinstance(value, np.generic) or value.nbytes != parameter.nbytes:
            raise _mismatch(
                parameter, value, f"a NumPy scalar or record of {parameter.nbytes} bytes"
            )
        return value
    if parameter.width > 1:
        if np.shape(value) not in ((parameter.length,), (parameter.width,)):
            raise _mismatch(parameter, value, f"{parameter.length} numbers")
        return np.resize([_number(parameter, dtype, each) for each in value], parameter.width)
    return value if type(value) is dtype.type else _number(parameter, dtype, value)


def _number(parameter: Parameter, dtype: np.dtype[Any], value: Any) -> Any:
    is_whole = dtype.kind != "f"
    if not isinstance(value, (numbers.Integral, np.bool_) if is_whole else numbers.Real):
        raise _mismatch(parameter, value, "a whole number" if is_whole else "a number")
    least, most = _limits(dtype)
    number: Any = int(value) if is_whole else float(value)  # type: ignore[arg-type]
    if not least <= number <= most and (is_whole or math.isfinite(number)):
        raise ArgumentError(f"{value} does not fit `{parameter}`.")
    return dtype.type(number)


@cache
def _limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _mismatch(parameter: Parameter, value: Any, wanted: str) -> Exception:
    is_array = isinstance(value, np.ndarray)
    given = f"{value.dtype} of shape {value.shape}" if is_array else f"a {type(value).__name__}"
    return ArgumentTypeError(f"`{parameter}` got {given}. Pass {wanted}.")


@dataclass(slots=True)
class _Array:
    array: np.ndarray[Any, Any]
    span: tuple[int, int]
    positions: list[int]
    is_written: bool = False


class _Enqueue(Work):
    def __init__(
        self,
        command: OpenClCommand,
        device: Device,
        kernel: OpenClKernel,
        values: list[Any],
        grid: Grid,
    ) -> None:
        self.device, self._command, self._values, self._grid = device, command, values, grid
        self._arrays: dict[Any, _Array] = {}  # one that is passed twice gets one buffer
        for at in kernel.array_parameters:
            array, span = values[at], _span(values[at])
            key = span if array.flags.c_contiguous else (span, array.shape, array.strides)
            entry = self._arrays.setdefault(key, _Array(array, span, []))
            entry.is_written |= kernel.parameters[at].is_written
            entry.positions.append(at)
        for first, second in combinations(self._arrays.values(), 2):
            is_near = first.span[0] < second.span[1] and second.span[0] < first.span[1]
            if (
                is_near
                and (first.is_written or second.is_written)
                and np.shares_memory(first.array, second.array)
            ):
                one, other = (kernel.parameters[each.positions[0]] for each in (first, second))
                raise ArgumentError(
                    f"`{one}` and `{other}` overlap, and one is written. Pass a copy."
                )
        # A CPU works in the arrays themselves, where they lie as OpenCL expects.
        self._in_place = device.type == "cpu" and all(
            each.array.flags.c_contiguous
            and each.array.size
            and each.span[0] % kernel.alignment == 0
            for each in self._arrays.values()
        )
        if not self._in_place:
            self.copied_bytes = (
                sum(aligned(each.array.nbytes) for each in self._arrays.values()) + 1
            )
        self._docks = device.type != "cpu" and self.copied_bytes <= LARGEST_DOCK

    def fits(self, station: Station) -> bool:
        return not self._docks or station.has_dock_room(self.copied_bytes)

    def uses(self) -> list[tuple[int, int, bool]]:
        return [(*each.span, each.is_written) for each in self._arrays.values()]

    def start(self, station: Station) -> None:
        try:
            self._enqueue(station)
        except Exception as error:
            station.queue.leave(error)  # which puts a driver's code into words
            raise

    def _enqueue(self, station: Station) -> None:
        queue: Any = station.queue
        kernel, values, self._held = self._command.kernel_on(self.device), list(self._values), []
        self._enqueued, self._copies_in = time.perf_counter(), []
        dock, offset = station.dock(self.copied_bytes - 1) if self._docks else None, 0
        for entry in self._arrays.values():
            array, writes = entry.array, entry.is_written
            if self._in_place:
                host, buffer = array, queue.wrap(array)
            else:
                host = np.ndarray(array.shape, array.dtype, dock, offset)
                host[...], buffer = array, station.borrow(max(array.nbytes, 1))
                offset += aligned(array.nbytes) * self._docks
                self._copies_in.append(queue.send(buffer, host))
            self._held.append((array, host, buffer, writes))
            for at in entry.positions:
                values[at] = buffer.handle
        self._run = kernel.enqueue(queue, values, self._grid)
        held = self._held if not (self._in_place and kernel.is_coherent) else ()
        self._copies_out = [queue.fetch(buffer, host) for _, host, buffer, writes in held if writes]

    def is_done(self, station: Station) -> bool:
        return station.queue.has_passed(self._copies_out[-1] if self._copies_out else self._run)

    def finish(self, station: Station) -> tuple[Any, Spans]:
        queue = cast("OpenClQueue", station.queue)
        groups = {"copy in": self._copies_in, "run": [self._run], "copy out": self._copies_out}
        origin = (self._copies_in or [self._run])[0]
        stages = tuple(
            (name, *queue.times_of(events[0], events[-1], origin, self._enqueued))
            for name, events in groups.items()
            if events
        )
        for array, host, buffer, writes in () if self._in_place else self._held:
            if writes:
                array[...] = host
            station.give_back(buffer)
        return None, stages


def _span(array: np.ndarray[Any, Any]) -> tuple[int, int]:
    if array.flags.c_contiguous:
        start = array.ctypes.data
        return start, start + array.nbytes
    return byte_bounds(array)
