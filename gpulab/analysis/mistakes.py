"""The usual reasons for a slow kernel, each with its line."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpulab.analysis.architectures import Architecture
from gpulab.analysis.listing import Listing, Place
from gpulab.backends.contract import Grid
from gpulab.compiler.simt.graph import WARP, Graph
from gpulab.kernels.arguments import Part
from gpulab.kernels.checking.report import Access, CheckReport

LEAST_COALESCING, LEAST_SHARE = 0.6, 0.05
_FLOAT64 = re.compile(r"(add|sub|mul|fma|div|sqrt|rcp|rsqrt|min|max|abs|neg|setp)\..*f64")
_ANGLE_REDUCTION = "0d3BF921FB54442D19"  # float32's own sine uses it, for huge angles only


@dataclass(frozen=True)
class Mistake:
    """`kind` is fault, float64, spill, local array, uncoalesced, bank conflict, small grid or
    partial warp. One about the launch as a whole has the line of the kernel's `def`.
    """

    kind: str
    text: str
    file: str
    line: int

    @property
    def source(self) -> str:
        return Place(self.file, self.line).source.strip()

    def __str__(self) -> str:
        return f"line {self.line}, {self.kind}: {self.text}"


def float64(listing: Listing, parts: Sequence[Part], scalars: Sequence[str]) -> Iterator[Mistake]:
    """With float64 arrays it is meant. `scalars` name the arguments that are Python floats."""
    if any(part.array and part.array.dtype.char in "dD" for part in parts):
        return
    counts = Counter(
        each.place
        for each in listing.ptx
        if _FLOAT64.match(each.name) and _ANGLE_REDUCTION not in each.text
    )
    for place in sorted(filter(None, counts)):
        named = [name for name in scalars if re.search(rf"\b{name}\b", place.source)]
        cause = (
            f"{named[0]} is a Python float, which is float64. Pass np.float32({named[0]})."
            if named
            else "A constant such as 0.5, a sum that starts at 0.0, or an integer beside a float "
            "makes it so, here or earlier. Write float32(0.5) and float32(i)."
        )
        yield Mistake(
            "float64", f"No array is float64, but this line computes in it. {cause}", *place
        )


def spills(listing: Listing, start: Place) -> Iterator[Mistake]:
    if listing.spill_bytes:
        counts = Counter(each.place for each in listing.sass if each.kind == "local memory")
        places = [place for place, _ in (counts - _local_accesses(listing)).most_common() if place]
        text = (
            f"Values outnumber a thread's {listing.registers} registers, so "
            f"{listing.spill_bytes:,} bytes go to local memory, which is as slow as global memory. "
            "Keep fewer alive at once, or raise max_registers."
        )
        yield Mistake("spill", text, *(places or [start])[0])


def _local_accesses(listing: Listing) -> Counter[Place | None]:
    return Counter(each.place for each in listing.ptx if re.match(r"(ld|st)\.local", each.name))


def local_arrays(listing: Listing, graph: Graph) -> Iterator[Mistake]:
    """The graph tells the user's arrays from those in the rare paths of sines and the like."""
    indexed = {
        Place(op.site.file, op.site.line)
        for op in graph.ops("load", "store")
        if op.site and op.site.name and op.arrays[0].space == "local"
        if op.operands[0].name != "constant"
    }
    for place in sorted(indexed & _local_accesses(listing).keys())[: listing.local_bytes > 0]:
        text = (
            "An index that is not a constant keeps this array out of registers, in local memory. "
            "Loop over it a fixed number of times, or use plain variables."
        )
        yield Mistake("local array", text, *place)


def _takes_whole_items(report: CheckReport, access: Access, scale: float) -> bool:
    """Such as all three colours of each pixel: the rest of each sector is used a moment later."""
    array = access._probe.array
    shape = report._seen.views[array].shape
    alike = (
        each for each in report.accesses if (each._probe.array, each.kind) == (array, access.kind)
    )
    is_all_used = scale * sum(each.count for each in alike) >= 0.9 * math.prod(shape)
    return shape[-1] <= 4 and is_all_used and shape[-1] * (access.coalescing or 0) >= 0.75


def access_patterns(report: CheckReport, scale: float) -> Iterator[Mistake]:
    """Accesses that are a sliver of their memory's traffic are let go."""
    sectors = sum(each._sectors[1] for each in report.accesses)
    shared = sum(each.count for each in report.accesses if each.space == "shared")
    for each in report.accesses:
        site, what = each._probe.op.site, f"{each.kind}s of {each.array}"
        assert site
        is_much = each._sectors[1] >= LEAST_SHARE * sectors
        if (
            each.coalescing
            and each.coalescing < LEAST_COALESCING
            and is_much
            and not _takes_whole_items(report, each, scale)
        ):
            text = (
                f"A warp's {what} use {each.coalescing:.0%} of the memory that they move. Let "
                "threads that are neighbours in x use neighbours in the array's last axis."
            )
            yield Mistake("uncoalesced", text, site.file, site.line)
        if (ways := each.bank_ways or 1) > 1 and each.count * ways >= LEAST_SHARE * shared:
            text = (
                f"A warp's {what} want {ways} words of one bank, which serves them in turn. Make "
                "the tile's rows one longer, or let neighbouring threads use neighbouring words."
            )
            yield Mistake("bank conflict", text, site.file, site.line)


def launch_shape(grid: Grid, gpu: Architecture, resident: int, start: Place) -> Iterator[Mistake]:
    """`resident` blocks fit on a multiprocessor."""
    blocks, threads = math.prod(grid.blocks), math.prod(grid.threads)
    warps, count = -(-threads // WARP), gpu.multiprocessors
    share = blocks * warps / (count * gpu.most_warps)
    if blocks < count or (share < 0.25 and blocks < resident * count):
        idle = f"{count - blocks} stay idle" if blocks < count else f"they are {share:.0%} full"
        text = (
            f"With {blocks:,} block{'s' * (blocks != 1)} for the {count} multiprocessors of the "
            f"{gpu.gpu}, {idle}. Use more blocks, with less work for each thread."
        )
        yield Mistake("small grid", text, *start)
    if threads < 0.9 * warps * WARP:
        text = (
            f"A block of {threads} threads takes {warps * WARP} lanes, since a warp has {WARP}. "
            f"Use a multiple of {WARP}."
        )
        yield Mistake("partial warp", text, *start)


def python_floats(names: Sequence[str], arguments: Sequence[object]) -> list[str]:
    pairs = zip(names, arguments, strict=True)
    return [name for name, value in pairs if isinstance(value, float | np.float64)]
