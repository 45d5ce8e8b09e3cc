"""The host CPU as a device: compiled code that releases the GIL, on a pool of threads.

Numba's own thread layers do not serve: `workqueue` aborts when two threads call it, and OpenMP
stalls on a busy machine.
"""

from __future__ import annotations

import ctypes
import math
import os
import platform
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
from llvmlite import binding as llvm
from numpy.typing import NDArray

from gpulab.backends.contract import (
    Buffer,
    Device,
    Grid,
    Launch,
    Limits,
    Platform,
    Queue,
    estimate_rating,
)
from gpulab.errors import DeviceError

if TYPE_CHECKING:
    from gpulab.backends.contract import Scalar

CACHE_LINE = 64
RECRUITS_AT_A_TIME = 3
# Places in the array that the threads of a launch share, each on a cache line of its own.
NEXT_BLOCK, ABANDONED = 0, 16


@dataclass(frozen=True)
class HostCode:
    """`function(shared, arguments)` claims work from `shared[NEXT_BLOCK]` until none is left.

    Code that `loops` has no bound on its time, and must return once `shared[ABANDONED]` is set.
    """

    function: Callable[[NDArray[np.int64], tuple[Any, ...]], None]
    loops: bool


@dataclass(frozen=True)
class GridCode:
    """`work(shared, arguments, recruit)` does likewise, given the addresses of the first two.

    Its time cannot be foreseen, so it begins in the caller's thread and calls `recruit` as it goes.
    """

    work: Callable[[int, int, Callable[[], None]], None]
    limits: Limits


def aligned_bytes(nbytes: int, alignment: int) -> NDArray[np.uint8]:
    """Memory that shares no unit of `alignment` with any other."""
    try:
        padded = np.empty(nbytes + 2 * alignment, np.uint8)
    except MemoryError as error:
        raise DeviceError(f"The host has no room for {nbytes:,} bytes. Ask for less.") from error
    offset = -padded.ctypes.data % alignment
    return padded[offset : offset + nbytes]


class _CpuLaunch(Launch):
    def __init__(
        self,
        code: HostCode,
        arguments: Sequence[Scalar],
        threads: int,
        submit: Callable[..., Future[None]],
    ) -> None:
        self._function, self._arguments = code.function, arguments
        self._threads, self._submit = threads, submit
        self._shared = np.zeros(2 * ABANDONED, np.int64)
        # A caller that only waits can be interrupted; one that helps saves a wake-up.
        self._caller_helps = not code.loops

    def start(self, stream: int | None = None) -> None:
        self._shared[NEXT_BLOCK] = 0
        values = tuple([argument.value for argument in self._arguments])
        futures = []
        try:
            for _ in range(self._threads - self._caller_helps):
                futures.append(self._submit(self._function, self._shared, values))
            if self._caller_helps:
                self._function(self._shared, values)
            for future in futures:
                if not (self._caller_helps and future.cancel()):
                    future.result()
        except BaseException:
            self.abandon()
            wait(futures)  # they write to memory that the caller is about to free
            raise
        if self._shared[ABANDONED]:
            raise DeviceError("The launch was abandoned.")

    def abandon(self) -> None:
        self._shared[ABANDONED] = 1


class _GridLaunch(Launch):
    def __init__(
        self,
        code: GridCode,
        arguments: Sequence[Scalar],
        blocks: int,
        threads: int,
        submit: Callable[..., Future[None]],
    ) -> None:
        self._work, self._blocks, self._threads, self._submit = code.work, blocks, threads, submit
        self._shared, self._arguments = (ctypes.c_int64 * (2 * ABANDONED))(), arguments
        # The arguments lie end to end, a word each.
        self._addresses = ctypes.addressof(self._shared), sum(map(ctypes.addressof, arguments[:1]))

    def start(self, stream: int | None = None) -> None:
        shared, helpers = self._shared, list[Future[None]]()
        shared[NEXT_BLOCK] = 0

        def recruit() -> None:
            for _ in range(RECRUITS_AT_A_TIME):
                if len(helpers) + 1 < self._threads and shared[NEXT_BLOCK] < self._blocks:
                    helpers.append(self._submit(self._work, *self._addresses, recruit))

        try:
            self._work(*self._addresses, recruit)
            for helper in helpers:  # which grows while helpers recruit
                if not helper.cancel():
                    helper.result()
        except BaseException:
            self.abandon()
            for helper in helpers:  # they write to memory that the caller is about to free
                helper.cancel() or helper.exception()
            raise
        if shared[ABANDONED]:
            raise DeviceError("The launch was abandoned.")

    def abandon(self) -> None:
        self._shared[ABANDONED] = 1


class CpuQueue(Queue):
    runs_ahead = False

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._start_pool()

    def _start_pool(self) -> None:
        # Twice the cores, so that a long launch does not hold up another thread's.
        self._pool = ThreadPoolExecutor(2 * self._threads, "gpulab-cpu")
        self._process = os.getpid()

    def release(self) -> None:
        self._pool.shutdown()

    def _submit(self, work: Callable[..., None], *arguments: Any) -> Future[None]:
        if self._process != os.getpid():  # a forked child has none of the pool's threads
            self._start_pool()
        return self._pool.submit(work, *arguments)

    def allocate(self, nbytes: int) -> Buffer:
        memory = aligned_bytes(nbytes, CACHE_LINE)
        return Buffer(nbytes, memory.ctypes.data, memory)

    allocate_shared = allocate

    def write(self, buffer: Buffer, array: NDArray[Any]) -> None:
        buffer.handle[: array.nbytes] = array.reshape(-1).view(np.uint8)

    def fill(self, buffer: Buffer, byte: int) -> None:
        parts = np.array_split(buffer.handle, min(self._threads, 1 + buffer.nbytes // 2**20))
        wait([self._submit(part.fill, byte) for part in parts])

    def read(self, buffer: Buffer, start: int = 0) -> NDArray[np.uint8]:
        array: NDArray[np.uint8] = buffer.handle[start:]
        return array

    def limits_of(self, code: GridCode) -> Limits:
        return code.limits

    def bind(self, code: HostCode | GridCode, arguments: Sequence[Scalar], grid: Grid) -> Launch:
        blocks = math.prod(grid.blocks)
        if isinstance(code, GridCode):
            return _GridLaunch(code, arguments, blocks, self._threads, self._submit)
        return _CpuLaunch(code, arguments, min(self._threads, blocks), self._submit)

    def finish(self, resting: bool = False) -> None:
        """Nothing is ever pending."""

    def mark(self, spent: Any = None) -> float:
        return time.perf_counter()

    def seconds_between(self, first: float, last: float) -> float:
        return last - first


class CpuDevice(Device):
    target = "cpu"

    def _open(self, resources: ExitStack) -> Queue:
        queue = CpuQueue(self.compute_units)
        resources.callback(queue.release)
        return queue


def _processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    match = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return match[1].strip() if match else platform.processor() or platform.machine()


def discover() -> list[Platform]:
    features = llvm.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx2") else 4
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    frequency = psutil.cpu_freq() if hasattr(psutil, "cpu_freq") else None
    clock_mhz = round(frequency.max or frequency.current) if frequency else 0
    device = CpuDevice(
        id="cpu",
        name=_processor_name(),
        type="cpu",
        chip="host",
        platform="Host",
        driver=f"Numba {version('numba')}",
        architecture=llvm.get_host_cpu_name(),
        compute_units=cores or 1,
        clock_mhz=clock_mhz,
        memory_bytes=psutil.virtual_memory().total,
        local_memory_bytes=None,
        max_work_group_size=None,
        max_work_item_sizes=None,
        rating=estimate_rating(cores or 1, lanes, clock_mhz),
    )
    return [Platform("Host", (device,))]
