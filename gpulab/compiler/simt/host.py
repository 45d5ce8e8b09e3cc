"""A kernel for the CPU: compiles the layouts that launches need, and runs a worker."""

import ctypes
import threading
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Grid, Limits
from gpulab.backends.cpu import GridCode, aligned_bytes
from gpulab.compiler.simt import reading
from gpulab.compiler.simt.blocks import BlockCode, compile_blocks, geometry_of, layout_for
from gpulab.compiler.simt.divergence import Layout
from gpulab.compiler.simt.graph import refusal
from gpulab.compiler.simt.marking import Lowered
from gpulab.compiler.simt.reports import Report
from gpulab.compiler.simt.watching import Checks
from gpulab.compiler.simt.worker import MOST_THREADS, PAUSE_FOR_BREATH, REPORT_WORDS

MOST_LOCAL_BYTES = 512 * 1024  # for a thread, as on a GPU
LARGEST_KEPT = 2**25  # bytes of a worker's memory


class Watcher(Protocol):
    """One worker's part of a check."""

    address: int

    def finding(self) -> Exception: ...


class _Spare(threading.local):
    """A worker's memory, kept for its thread's next launch: fresh pages are slow."""

    memory: NDArray[np.uint8] = np.empty(0, np.uint8)
    address = 0


_spare = _Spare()


class HostKernel:
    """`arrays` gives the name and rank of each array argument, by the position of its data."""

    def __init__(
        self, name: str, lowered: Lowered, arrays: Mapping[int, tuple[str, int]], checked: bool
    ) -> None:
        self.graph = graph = reading.read(name, lowered, {at: arrays[at][0] for at in arrays})
        self._ranks = {at: arrays[at][1] for at in arrays}
        self.checks = Checks(graph) if checked else None
        self._codes: dict[Layout, BlockCode] = {}
        self._compiling = threading.Lock()
        if (nbytes := self._static_bytes("local")) > MOST_LOCAL_BYTES:
            limit = f"its local arrays take {nbytes:,} bytes, and a thread has {MOST_LOCAL_BYTES:,}"
            raise refusal(graph, None, limit)

    def _static_bytes(self, space: str) -> int:
        return sum(array.nbytes or 0 for array in self.graph.arrays if array.space == space)

    def code_for(
        self,
        grid: Grid,
        new_watcher: Callable[[], Watcher] | None = None,
        sample: tuple[int, ...] = (),
    ) -> GridCode:
        """With a `sample`, it runs only the blocks of those numbers."""
        layout = layout_for(self.graph, None if sample else grid.threads)
        with self._compiling:
            if layout not in self._codes:
                self._codes[layout] = compile_blocks(self.graph, self._ranks, layout, self.checks)
        code, geometry = self._codes[layout], geometry_of(grid, layout, sample)
        geometry_address = geometry.ctypes.data_as(ctypes.c_void_p)  # which keeps it alive

        def work(shared: int, parameters: int, recruit: Callable[[], None]) -> None:
            watcher = new_watcher and new_watcher()
            memory, address = _spare.memory, _spare.address
            _spare.memory = _Spare.memory  # in case a signal's handler launches another kernel
            if memory.size < code.nbytes:
                memory = aligned_bytes(code.nbytes, 64)
                address = memory.ctypes.data

            def answer() -> None:
                if ctypes.c_int64.from_address(address).value == PAUSE_FOR_BREATH:
                    return recruit()
                words = memory[: 8 * REPORT_WORDS].view(np.int64)
                topic, op = code.topics[words[0]]
                block, thread = words[1:3].tolist()
                report = Report(self.graph, self.checks, grid, op, block, thread, words[3:])
                if watcher and topic == "finding":
                    raise watcher.finding()
                return getattr(report, topic)()  # type: ignore[no-any-return]

            watched = watcher.address if watcher else 0
            code.function.call(shared, parameters, geometry_address.value, watched, address, answer)
            if memory.size <= LARGEST_KEPT:
                _spare.memory, _spare.address = memory, address

        return GridCode(work, Limits(MOST_THREADS, self._static_bytes("shared")))
