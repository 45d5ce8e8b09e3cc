"""Runs a kernel on the CPU with a watcher for each worker, and gathers what they saw."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpulab.backends import discovery
from gpulab.backends.contract import Grid, Queue
from gpulab.compiler.simt.watching import COUNTERS, Checks
from gpulab.compiler.simt.worker import MOST_THREADS
from gpulab.errors import BoundsError
from gpulab.kernels.arguments import Part, nbytes_of
from gpulab.kernels.checking import findings, races
from gpulab.kernels.checking import state as names
from gpulab.kernels.checking.planning import Plan
from gpulab.kernels.checking.report import CheckReport, Seen
from gpulab.kernels.grids import check_limits
from gpulab.kernels.launching import Binding
from gpulab.kernels.staging import staged
from gpulab.kernels.variants import Variant, Variants

TRACED_THREADS = 1024


class _Watch:
    """What the workers of one checked launch have in common."""

    def __init__(
        self, checks: Checks, grid: Grid, parts: Sequence[Part], is_sample: bool, races: bool
    ) -> None:
        self.checks, self.grid, self.plan = checks, grid, Plan(checks, grid, parts, races)
        self._planes = self.plan.add_planes(self.plan.table, self.plan.of_arguments)
        blocks, threads = math.prod(grid.blocks), math.prod(grid.threads)
        scopes = {op.data for op in checks.graph.ops("fence")}
        self._fences = np.zeros(blocks * (threads + 1) * bool(scopes - {"cta"}), np.int64)
        every = -(-blocks // max(TRACED_THREADS // threads, 2))
        self.settings = {
            "probe_count": len(checks.probes),
            "threads": threads,
            "block_shift": names.STAMP_BITS - blocks.bit_length(),
            # With an even step, a 2-D grid's traced blocks are often its edge.
            "trace_every": 1 if is_sample else every + (every > 1),
            "syncs_warps": self.plan.syncs_warps,
            "has_fences": bool(scopes),
            "fences": self._fences.ctypes.data if self._fences.size else 0,
            "is_counted": [
                any((probe.array.space, probe.op.name) == counter for probe in checks.probes)
                for counter in COUNTERS
            ],
        }
        self.watchers: list[_Watcher] = []

    def new_watcher(self) -> "_Watcher":
        self.watchers.append(watcher := _Watcher(self))
        return watcher

    def seen(self) -> Seen:
        probes, states = self.checks.probes, [watcher.state for watcher in self.watchers]
        arrays = {probe.array for probe in probes}
        views = {each: findings.view_of(each, self.plan.arguments, self.grid) for each in arrays}
        sums = np.sum([state["totals"] for state in states], axis=0).tolist()
        totals = sums[: len(probes)]
        entries = dict(zip(self.checks.computing, sums[len(probes) :], strict=False))
        most = np.max([state["most"] for state in states], axis=0).tolist()
        trace = np.concatenate([watcher.trace for watcher in self.watchers])
        return Seen(probes, views, totals, dict(zip(COUNTERS, most, strict=True)), trace, entries)


class _Watcher:
    def __init__(self, watch: _Watch) -> None:
        self._checks, self._arguments, self._grid = watch.checks, watch.plan.arguments, watch.grid
        self._table = watch.plan.table.copy()
        self._planes = watch.plan.add_planes(self._table, watch.plan.of_shared)
        self._trace = np.empty((names.MOST_TRACED, len(names.TRACE_FIELDS)), np.int64)
        self._turns = np.zeros((len(self._table), MOST_THREADS), np.uint8)
        self.state = state = np.zeros((), names.STATE)
        for name, value in watch.settings.items():
            state[name] = value
        state["probes"], state["trace"] = self._table.ctypes.data, self._trace.ctypes.data
        state["turns"] = self._turns.ctypes.data
        for number, region in enumerate(watch.plan.of_shared):
            state["cell_counts"][number] = region.cells
        parts = (state[name].ctypes.data for name in ("wanted", "totals", "counters"))
        self._places = np.array([races.watch.address, state.ctypes.data, *parts])
        self.address: int = self._places.ctypes.data

    @property
    def trace(self) -> Any:
        return self._trace[: self.state["traced"]]

    def finding(self) -> Exception:
        return findings.explain(self.state, self._checks.probes, self._arguments, self._grid)


def check(variants: Variants, grid: Grid, stream: int | None, *arguments: Any) -> CheckReport:
    cpu = discovery.device("cpu")
    check_limits(grid, cpu)
    variant, parts = variants.for_arguments(arguments)
    with cpu.use() as queue, staged(parts, cpu, queue) as here:
        return run_checked(variant, grid, here, queue)


def run_checked(
    variant: Variant,
    grid: Grid,
    parts: Sequence[Part],
    queue: Queue,
    sample: tuple[int, ...] = (),
    races: bool = True,
) -> CheckReport:
    """The parts are on the CPU. A `sample` names the only blocks to run."""
    cpu, kernel = discovery.device("cpu"), variant.checked
    assert kernel.checks
    watch = _Watch(kernel.checks, grid, parts, bool(sample), races)
    code = kernel.code_for(grid, watch.new_watcher, sample)
    try:
        Binding(variant, code, grid, cpu, queue, nbytes_of(parts)).run(parts)
    except BoundsError:
        for watcher in watch.watchers:  # an index that was read from unwritten memory
            if watcher.state["finding"]:
                raise watcher.finding() from None
        raise
    return CheckReport(variant.source.function.__name__, grid, str(cpu), watch.seen())
