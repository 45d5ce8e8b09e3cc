"""The result of a check that found nothing wrong: how the kernel used memory."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Grid
from gpulab.compiler.simt.graph import Array, Block
from gpulab.compiler.simt.watching import Probe
from gpulab.kernels.checking import patterns, picture
from gpulab.kernels.checking.findings import View
from gpulab.kernels.grids import as_written

KINDS = {"load": "read", "store": "write", "atomic": "atomic"}


@dataclass(frozen=True)
class Seen:
    probes: list[Probe]
    views: Mapping[Array, View]
    totals: list[int]  # by probe
    most: Mapping[tuple[str, str], int]  # of any one thread, by space and operation
    trace: NDArray[np.int64]  # of a sample of blocks and of loops' turns
    entries: Mapping[Block, int]  # of threads into the blocks that compute


@dataclass(frozen=True)
class Access:
    """The reads, writes or atomics of one array on one line.

    `coalescing`, for global memory, is the share of the 32-byte sectors fetched that are needed.
    `bank_ways`, for shared memory, is 1 with no bank conflict and 32 at worst. Both are None for a
    line that no sampled block reached.
    """

    array: str
    space: str
    kind: str
    line: int
    source: str
    count: int
    coalescing: float | None
    bank_ways: int | None
    _sectors: tuple[float, float] = field(repr=False)  # needed and touched
    _probe: Probe = field(repr=False)

    @property
    def pattern(self) -> str:
        if self.coalescing is not None:
            return f"{self.coalescing:.0%} coalesced"
        if self.bank_ways is None:
            return "not sampled"
        return f"{self.bank_ways}-way bank conflict" if self.bank_ways > 1 else "no bank conflict"


def _most(space: str, operation: str) -> Any:
    doc = f"The most {space} {KINDS[operation]}s that any one thread made."
    return property(lambda self: self._seen.most[space, operation], doc=doc)


@dataclass(frozen=True, repr=False)
class CheckReport:
    """A launch with no fault. Its counts are of the code as written, for all threads."""

    kernel: str
    grid: Grid
    device: str
    _seen: Seen

    global_reads, shared_reads = _most("global", "load"), _most("shared", "load")
    global_writes, shared_writes = _most("global", "store"), _most("shared", "store")
    global_atomics, shared_atomics = _most("global", "atomic"), _most("shared", "atomic")

    @property
    def threads(self) -> int:
        return math.prod(self.grid.blocks + self.grid.threads)

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        """In the order of the code."""
        groups = defaultdict(list)
        for number, probe in enumerate(self._seen.probes):
            if self._seen.totals[number] and (site := probe.op.site):
                groups[site.file, site.line, probe.array, probe.op.name].append(number)
        return tuple(map(self._access, groups.values()))

    def _access(self, numbers: list[int]) -> Access:
        seen, touched, needed, ways = self._seen, 0.0, 0.0, []
        for number in numbers:
            probe, trace = seen.probes[number], seen.trace[seen.trace[:, 0] == number]
            if len(trace) and probe.array.space == "shared":
                ways.append(patterns.bank_ways(trace, probe.op.nbytes))
            elif len(trace):
                weight = seen.totals[number] / len(trace)
                its_touched, its_needed = patterns.sectors(trace, probe.op.nbytes)
                touched, needed = touched + weight * its_touched, needed + weight * its_needed
        array, site = probe.array, probe.op.site
        assert site
        count = sum(seen.totals[number] for number in numbers)
        patterns_seen = needed / touched if touched else None, max(ways, default=None)
        what = array.name, array.space, KINDS[probe.op.name], site.line, site.text
        return Access(*what, count, *patterns_seen, (needed, touched), probe)

    @property
    def coalescing(self) -> float:
        """Of all global accesses together, from 1 down to 1/32."""
        touched = sum(access._sectors[1] for access in self.accesses)
        return sum(access._sectors[0] for access in self.accesses) / touched if touched else 1.0

    @property
    def bank_ways(self) -> int:
        """The worst bank conflict. 1 is none."""
        return max((access.bank_ways or 1 for access in self.accesses), default=1)

    def _launch(self) -> str:
        return f"{self.kernel}[{as_written(self.grid.blocks)}, {as_written(self.grid.threads)}]"

    def _summary(self) -> list[str]:
        lines = [f"{self._launch()}: no races, bad indices, missed barriers or unwritten reads."]
        for space in ("global", "shared"):
            counts = {kind: self._seen.most[space, name] for name, kind in KINDS.items()}
            if words := [f"{n:,} {kind}{'s' * (n != 1)}" for kind, n in counts.items() if n]:
                lines.append(f"{space.capitalize()} memory, most for a thread: {', '.join(words)}.")
        return lines

    def _table(self) -> list[list[str]]:
        rows = [["line", "array", "memory", "access", "mean per thread", "pattern"]]
        for each in self.accesses:
            mean = each.count / self.threads
            share = f"{mean:,.0f}" if mean >= 100 else f"{mean:.3g}"
            rows.append([str(each.line), each.array, each.space, each.kind, share, each.pattern])
        return rows

    def _credit(self) -> str:
        is_whole = len(self._seen.trace) == sum(self._seen.totals)
        sample = "" if is_whole else ", from a sample of the blocks and of loops' turns"
        return f"Counted on {self.device}. Patterns follow a GPU's rules{sample}."

    def __repr__(self) -> str:
        return f"<CheckReport {self._launch()}: no faults>"

    def __str__(self) -> str:
        rows = self._table()
        widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        table = ["".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*self._summary(), *table, self._credit()])

    def _repr_html_(self) -> str:
        verdict, *counts = map(escape, self._summary())
        sources = ["source", *(f"<code>{escape(each.source)}</code>" for each in self.accesses)]
        rows = [
            "".join(
                f'<{tag} style="text-align:left">{cell}</{tag}>'
                for cell in (*map(escape, row), source)
            )
            for row, source in zip(self._table(), sources, strict=True)
            for tag in ["th" if source == "source" else "td"]
        ]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        return (
            f"<p><b>✓ {verdict}</b><br>{' '.join(counts)}</p>{self.picture()}"
            f'<table style="margin-left:0">{table}</table>'
            f'<p style="opacity:.7;font-size:.9em">{escape(self._credit())}</p>'
        )

    def picture(self) -> str:
        """HTML that shows which thread touched which element."""
        return picture.draw(self._seen.probes, self._seen.views, self._seen.trace, self.grid)
