"""Compiles many of a kernel's variants for a GPU at once, in forked processes.

Numba compiles one kernel at a time in a process, and that is most of the time that tuning a
constant takes. A fork has the user's function and arrays already, and never calls the driver.
"""

import gc
import multiprocessing
import signal
import sys
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from gpulab.analysis.bench import Bench
from gpulab.analysis.climbing import Point
from gpulab.analysis.space import Space
from gpulab.backends.contract import Grid
from gpulab.compiler import numba_cuda
from gpulab.errors import GpuLabError

PATIENCE_SECONDS = 60.0  # for a process. What it has not done by then is compiled as it is needed
MOST_PROCESSES = 16


class Prepared(NamedTuple):
    """A launch whose edges ran on the CPU without a fault, with its code."""

    grid: Grid
    code: Any
    reads: dict[int, bool]
    writes: dict[int, bool]


def processes_for(cores: int) -> int:
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    return min(cores, MOST_PROCESSES) if can_fork else 1


_prepare_in_child: Callable[[Point], Any]


def _begin(prepare: Callable[[Point], Any]) -> None:
    global _prepare_in_child
    _prepare_in_child = prepare
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears an interrupt, and ends them
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # collecting the parent's garbage would call the driver


def _work(point: Point) -> Any:
    return point, _prepare_in_child(point)


def prepare(
    space: Space, points: Sequence[Point], host: Bench, architecture: str, processes: int
) -> Generator[tuple[Point, Prepared | GpuLabError | None], None, None]:
    """As they come."""

    def one(point: Point) -> Prepared | GpuLabError | None:
        try:
            job = space.job(space.candidates[point])
            assert job.grid
            if fault := job.fault(host, job.grid):
                return fault
            if not space.given.grid and job.shortfall():
                return None  # for the parent to judge
            code = numba_cuda.compile_for_gpu(
                job.variant.source, job.variant.signature, architecture
            )
            return Prepared(job.grid, code, job.variant.reads, job.variant.writes)
        except GpuLabError as error:
            return error

    with ExitStack() as stack:
        with numba_cuda.no_compiler_at_work(), warnings.catch_warnings():
            warnings.simplefilter(
                "ignore", DeprecationWarning
            )  # of threads, which might hold locks
            pool = multiprocessing.get_context("fork").Pool(
                min(processes, len(points)), _begin, [one]
            )
        results = stack.enter_context(pool).imap_unordered(_work, points)
        with suppress(multiprocessing.TimeoutError):
            for _ in points:
                yield results.next(PATIENCE_SECONDS)
