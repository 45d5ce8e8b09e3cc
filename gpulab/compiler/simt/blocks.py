"""Emits the function that a launch's CPU threads run: it claims blocks, and runs their gangs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Grid
from gpulab.compiler.simt.divergence import Divergence, Layout
from gpulab.compiler.simt.gangs import Gang
from gpulab.compiler.simt.graph import WARP, Graph, Op
from gpulab.compiler.simt.memory import Memory
from gpulab.compiler.simt.pauses import Pauses
from gpulab.compiler.simt.values import Values
from gpulab.compiler.simt.vectors import filled, scalar_type
from gpulab.compiler.simt.warps import Warps
from gpulab.compiler.simt.watching import Checks, Watch
from gpulab.compiler.simt.worker import MOST_THREADS, Worker
from gpulab.compiler.targets.instructions import I32, I64
from gpulab.compiler.targets.loading import NativeFunction
from gpulab.compiler.targets.native import register_lanes

NARROWEST_ROW = 8  # that gets a gang to itself
THREADS_AT_A_TIME = 2**14  # that a worker claims
_SIZES = [f"{name}.{axis}" for name in ("nctaid", "ntid") for axis in "xyz"]
_SIZES += ["dynamic_bytes", "threads", "gangs", "blocks_at_a_time", "sampled"]
_TABLES = ["firsts", "masks", "tid.x", "tid.y", "tid.z"]
LARGEST_SAMPLE = MOST_THREADS
GEOMETRY = np.dtype(
    [(name, "i4") for name in _SIZES]
    + [(name, "i4", MOST_THREADS + WARP) for name in [*_TABLES, "sample"]]
)


def layout_for(graph: Graph, block: tuple[int, int, int] | None) -> Layout:
    """There are few layouts, because each is compiled by itself. With no block, one for any."""
    if block is None:
        return Layout(WARP if graph.uses_warps else register_lanes(), False)
    width, is_one_row = block[0], math.prod(block) == block[0]
    if graph.uses_warps:
        return Layout(WARP, is_one_row or width % WARP == 0)
    widest = 2 * register_lanes()
    if is_one_row or width < NARROWEST_ROW:
        return Layout(widest, is_one_row)
    return Layout(min(widest, 1 << (width - 1).bit_length()), True)


@lru_cache(maxsize=64)
def geometry_of(grid: Grid, layout: Layout, sample: tuple[int, ...]) -> NDArray[Any]:
    threads = math.prod(grid.threads)
    row = grid.threads[0] if layout.rows else threads
    starts = [(at, x) for at in range(0, threads, row) for x in range(0, row, layout.lanes)]
    at_a_time = max(
        1, min(THREADS_AT_A_TIME // threads, (len(sample) or math.prod(grid.blocks)) // 256)
    )
    sizes = (
        *grid.blocks,
        *grid.threads,
        grid.shared_bytes,
        threads,
        len(starts),
        at_a_time,
        len(sample),
    )
    tables: list[Any] = [
        [at + x for at, x in starts],
        [2 ** min(row - x, layout.lanes) - 1 for _, x in starts],
    ]
    tables += np.unravel_index(np.arange(threads), grid.threads, order="F")
    geometry = np.zeros((), GEOMETRY)
    for name, size in zip(_SIZES, sizes, strict=True):
        geometry[name] = size
    for name, table in zip(_TABLES, tables, strict=True):
        geometry[name][: len(table)] = np.array(table).astype("i4")
    geometry["sample"][: len(sample)] = sample
    return geometry


@dataclass(frozen=True)
class BlockCode:
    """`function.call(shared, parameters, geometry, watcher, memory, python)` is one worker.

    It calls `python()` with a report at the start of its `memory`, which has `nbytes`.
    """

    function: NativeFunction
    nbytes: int
    topics: list[tuple[str, Op | None]]


def compile_blocks(
    graph: Graph, ranks: Mapping[int, int], layout: Layout, checks: Checks | None
) -> BlockCode:
    worker, divergence = Worker(layout.lanes), Divergence(graph, layout)
    code, builder = worker.code, worker.builder
    values = Values(code, divergence)

    def field(name: str, index: Any = 0) -> Any:
        return code.at(code.at(worker.geometry, GEOMETRY.fields[name][1]), index, 4)  # type: ignore[index]

    given = values.given
    given.update({name: code.get(I32, field(name)) for name in _SIZES})
    for axis in "xyz":  # The masks change nothing, but tell LLVM that no index is negative.
        given[f"ntid.{axis}"] = builder.and_(given[f"ntid.{axis}"], I32(2 * MOST_THREADS - 1))
    for op in graph.parameters:
        given[op.data] = code.get(scalar_type(op.type), code.at(worker.parameters, 8 * op.data))
    watch = checks.emit_into(worker, values) if checks else Watch()
    warps = Warps(worker, values) if any(graph.ops("exchange")) else None
    memory = Memory(worker, graph, values, ranks, watch)
    pauses = Pauses(worker, graph, divergence, values, warps, watch)
    across, down, deep = (builder.zext(given[f"nctaid.{axis}"], I64) for axis in "xyz")
    count = builder.mul(builder.mul(across, down), deep)
    is_sample = code.any(given["sampled"])
    count = builder.select(is_sample, builder.zext(given["sampled"], I64), count)
    with worker.share_of(count, builder.zext(given["blocks_at_a_time"], I64)) as turn:
        listed = code.get(I32, field("sample", builder.select(is_sample, turn, I64(0))))
        number = builder.select(is_sample, builder.zext(listed, I64), turn)
        worker.begin_block(number)
        watch.begin_block(number)
        row = builder.udiv(number, across)
        places = builder.urem(number, across), builder.urem(row, down), builder.udiv(row, down)
        for axis, place in zip("xyz", places, strict=True):
            given[f"ctaid.{axis}"] = builder.and_(builder.trunc(place, I32), I32(2**31 - 1))
        if warps:
            warps.begin_block(field("masks"))
        started, header = code.variable(I32(0)), [code.slot(I32) for _ in range(3)]
        following, finished = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(following)
        builder.position_at_end(following)
        gang = builder.load(started)
        with builder.if_else(builder.icmp_signed("<", gang, given["gangs"])) as (fresh, paused):
            with fresh:
                builder.store(builder.add(gang, I32(1)), started)
                words = [I32(0), *(code.get(I32, field(name, gang)) for name in _TABLES[:2])]
                for word, slot in zip(words, header, strict=True):
                    builder.store(word, slot)
            with paused:
                if pauses.blocks:
                    words = pauses.take(given["threads"], finished)
                    for word, slot in zip(words, header, strict=True):
                        builder.store(word, slot)
                else:
                    builder.branch(finished)
        point, first, mask = map(builder.load, header)
        worker.first_thread = given["thread"] = first
        for name in _TABLES[2:]:
            place = code.get(I32 if layout.rows else code.of(I32), field(name, first))
            given[name] = builder.and_(place, filled(place.type, MOST_THREADS - 1))
        emitter = Gang(worker, graph, divergence, values, memory, pauses, warps, watch)
        emitter.emit(point, builder.trunc(mask, code.mask_type), following)
        builder.position_at_end(finished)
        watch.end_block()
    worker.finish()
    return BlockCode(worker.native(holds_gil=True), worker.nbytes, worker.topics)
