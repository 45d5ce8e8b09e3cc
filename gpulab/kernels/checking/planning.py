"""Works out which of a kernel's accesses could conflict, so that only those are stamped."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from gpulab.backends.contract import Grid
from gpulab.compiler.simt.graph import Array, Block, Op, is_same
from gpulab.compiler.simt.ordering import needed_by, reached, reverse_postorder
from gpulab.compiler.simt.watching import Checks, Probe
from gpulab.errors import DeviceError
from gpulab.kernels.arguments import Part
from gpulab.kernels.checking.ownership import Ownership
from gpulab.kernels.checking.state import ATOMIC, MOST_PROBES, PROBE, READ, WRITE
from gpulab.kernels.staging import overlapping


def _kind(at: int, probes: list[Probe], stored: set[Op]) -> int:
    op = probes[at].op
    if op.name != "load":
        return WRITE if op.name == "store" else ATOMIC
    # A look before a minimum or a compare-and-swap is harmless: the atomic looks again.
    is_look = any(
        later.op.name == "atomic"
        and (
            later.op.data == "cas" or (later.op.data.endswith(("min", "max")) and op not in stored)
        )
        and later.block in reached(probes[at].block)
        and is_same(op.operands[0], later.op.operands[0])
        for later in probes[at:]
    )
    return ATOMIC if is_look else READ


@dataclass(frozen=True)
class Habits:
    """For each probe: its kind, whether it acquires, and its stretches between barriers."""

    kinds: list[int]
    acquires: list[bool]
    stretches: list[set[Block]]


@lru_cache(maxsize=16)
def habits_of(checks: Checks) -> Habits:
    graph, probes = checks.graph, checks.probes
    if max(len(probes), len(checks.computing)) > MOST_PROBES:
        raise DeviceError(f"{graph.name} has {len(probes)} accesses; check takes {MOST_PROBES}.")
    starts = [graph.blocks[0], *(barrier.targets[0] for barrier in checks.barriers)]
    covered = {
        start: set(reverse_postorder(start, lambda b: [] if b in checks.barriers else b.targets))
        for start in starts
    }
    used = needed_by(each for op in graph.ops() for each in op.operands)
    used |= {block.condition for block in graph.blocks if block.condition}
    has_fences, stored = (
        any(graph.ops("fence")),
        needed_by(op.operands[1] for op in graph.ops("store")),
    )
    return Habits(
        [_kind(at, probes, stored) for at in range(len(probes))],
        [has_fences and probe.op.name == "atomic" and probe.op in used for probe in probes],
        [{start for start in starts if probe.block in covered[start]} for probe in probes],
    )


@dataclass(frozen=True)
class Region:
    """Memory with planes of its own: a shared array, or arguments that overlap."""

    probes: list[int]
    cells: int
    kinds: set[int]  # that have planes


class Plan:
    """The parts' arrays are on the host. Without `races`, no access is a rival of another."""

    def __init__(self, checks: Checks, grid: Grid, parts: Sequence[Part], races: bool) -> None:
        self._checks, self._habits, self._races = checks, habits_of(checks), races
        self.table = np.zeros(len(checks.probes), PROBE)
        self.table["kind"], self.table["acquires"] = self._habits.kinds, self._habits.acquires
        self.table["shared"], has_fences = -1, any(checks.graph.ops("fence"))
        self.table["hands_over"] = [has_fences and p.op.name == "atomic" for p in checks.probes]
        self.syncs_warps = any(op.data == "sync" for op in checks.graph.ops("exchange"))
        arrays, placed = checks.graph.arrays, dict(enumerate(p.array for p in parts if p.array))
        self.arguments = {arrays[at]: placed[at] for at in placed}  # they come first
        ownership = Ownership(checks.graph, grid, parts)
        self.of_arguments = [
            self._region({arrays[at]: each.span for at, each in group.items()}, group.values())
            for group in overlapping(placed)
            if len(group) > 1 or not ownership.is_private(arrays[min(group)], group[min(group)])
        ]
        shared = dict.fromkeys(
            probe.array for probe in checks.probes if probe.array.space == "shared"
        )
        self.of_shared = [
            self._region({each: range(each.nbytes or grid.shared_bytes)}) for each in shared
        ]
        for number, region in enumerate(self.of_shared):
            self.table["shared"][region.probes] = number
        nbytes = sum(8 * region.cells * len(region.kinds) for region in self.of_arguments)
        if nbytes > 2**28 and nbytes > (free := psutil.virtual_memory().available):
            raise DeviceError(
                f"Checking these arrays takes {nbytes:,} bytes, and {free:,} are free. "
                "Check a smaller case."
            )

    def _region(self, spans: Mapping[Array, range], views: Any = ()) -> Region:
        probes, kinds = self._checks.probes, self._habits.kinds
        members = [at for at, probe in enumerate(probes) if probe.array in spans]
        first = min(span.start for span in spans.values())
        steps = [step for view in views for step in (*view.strides, view.dtype.itemsize)]
        steps += [span.start - first for span in spans.values()]
        cell = math.gcd(8, *steps, *(probes[at].op.nbytes for at in members))
        is_shared, planes = not views, set()
        for at in members:
            rivals = {
                kinds[other]
                for other in (members if self._races else ())
                if WRITE in (kinds[at], kinds[other]) or kinds[at] != kinds[other]
                if not is_shared or self._habits.stretches[at] & self._habits.stretches[other]
            }
            row = self.table[at]
            row["rivals"] = sum(1 << kind for kind in rivals)
            row["is_recorded"] = bool(rivals) or (is_shared and kinds[at] == WRITE)
            row["start"] = spans[probes[at].array].start - first
            row["cell_shift"], row["cells"] = cell.bit_length() - 1, probes[at].op.nbytes // cell
            planes |= rivals
        nbytes = max(span.stop for span in spans.values()) - first
        return Region(members, -(-nbytes // cell), planes | ({WRITE} if is_shared else set()))

    def add_planes(self, table: NDArray[Any], regions: list[Region]) -> list[NDArray[np.int64]]:
        """Gives the planes, which take room only where they are used."""
        planes = []
        for region in regions:
            for kind in region.kinds:
                for which in range(1 if kind == WRITE else 2 + self.syncs_warps):
                    planes.append(np.zeros(region.cells, np.int64))
                    table["planes"][region.probes, kind, which] = planes[-1].ctypes.data
        return planes
