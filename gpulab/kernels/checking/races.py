"""The watcher of a checked launch, compiled by Numba: it stamps accesses and finds conflicts.

Numba keeps the compiled code until this file changes, so touch it after editing what it imports.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from gpulab.compiler.simt.graph import WARP
from gpulab.compiler.simt.watching import BARRIER, BEGIN, DEVICE_FENCE, END, SYNC_WARP
from gpulab.compiler.simt.worker import MOST_THREADS
from gpulab.kernels.checking import state as names
from gpulab.kernels.checking.clocks import (
    THREAD_BITS,
    bytes_at,
    comes_before,
    compiled,
    fence,
    hand_over,
    probe_at,
    spread_of,
    sync_warp,
    words_at,
)
from gpulab.kernels.checking.state import CLOCK_SHIFT, PROBE, PROBE_SHIFT, THREAD_SHIFT, WRITE

_ROW, _PROBE_BYTES = len(names.TRACE_FIELDS), PROBE.itemsize


@compiled
def _rival(state: Any, probe: Any, kind: int, cell: int, mine: int) -> int:
    """A stamp of that kind that does not come before mine, or 0."""
    stamp: int = words_at(probe.planes[kind, 0])[cell]
    if not comes_before(state, stamp, mine):
        return stamp
    second: int = words_at(probe.planes[kind, 1])[cell] if stamp & 3 else 0
    if second and not comes_before(state, second, mine):
        return second
    if stamp & 3 == names.ONE_WARP and state.syncs_warps:
        clock, lanes = divmod(words_at(probe.planes[kind, 2])[cell], 1 << WARP)
        common = (
            stamp & (-1 << state.block_shift | (1 << CLOCK_SHIFT) - 1) & ~(WARP - 1 << THREAD_SHIFT)
        )
        for lane in range(WARP):
            its: int = common | clock << CLOCK_SHIFT | lane << THREAD_SHIFT
            if lanes >> lane & 1 and not comes_before(state, its, mine):
                return its
    return 0


@compiled
def _visit(state: Any, probe: Any, cell: int, mine: int, offset: int) -> bool:
    """One thread's access to one cell. Gives whether it races."""
    floor = state.base if probe.shared >= 0 else 1  # earlier blocks' shared memory is gone
    for kind in range(3):
        if probe.rivals >> kind & 1 and words_at(probe.planes[kind, 0])[cell] >= floor:
            rival = _rival(state, probe, kind, cell, mine)
            if rival:
                state.finding, state.found_offset = names.RACE, offset
                state.found_stamp, state.found_rival = mine, rival
                return True
    if probe.shared >= 0 and words_at(probe.planes[WRITE, 0])[cell] < floor:
        if probe.kind == WRITE:
            state.unwritten[probe.shared] -= 1
        elif not state.finding:  # a race for this cell, if one follows, explains it better
            state.finding, state.found_stamp, state.found_offset = names.UNWRITTEN, mine, offset
    if probe.is_recorded:
        stamps = words_at(probe.planes[probe.kind, 0])
        stamp, spread = stamps[cell], spread_of(state, stamps[cell], mine)
        is_past = stamp < state.base + (state.barrier << CLOCK_SHIFT)
        if probe.kind == WRITE or stamp < floor or (is_past and max(spread, stamp & 3) < 3):
            stamps[cell] = mine
        elif spread == names.ONE_THREAD:
            stamps[cell] = mine | stamp & 3
        elif spread > stamp & 3 or spread == stamp & 3 == names.ONE_WARP:
            words_at(probe.planes[probe.kind, 1])[cell] = mine
            stamps[cell] = stamp & ~3 | spread
            if spread == names.ONE_WARP and state.syncs_warps:
                lanes = words_at(probe.planes[probe.kind, 2])
                if not stamp & 3:
                    clock = stamp - state.base >> CLOCK_SHIFT
                    lanes[cell] = clock << WARP | 1 << (stamp >> THREAD_SHIFT) % WARP
                lanes[cell] |= 1 << (mine >> THREAD_SHIFT) % WARP
    return False


@compiled
def _visit_run(state: Any, probe: Any, cell: int, step: int, count: int, mine: int) -> bool:
    """The usual case, for neighbouring threads at different cells. Gives whether it applied."""
    base, past = state.base, state.base + (state.barrier << CLOCK_SHIFT)
    floor, own = base if probe.shared >= 0 else 1, -1 << state.block_shift | THREAD_BITS | 3
    for kind in range(3):
        if probe.rivals >> kind & 1 or (kind == probe.kind and probe.is_recorded):
            stamps, is_settled = words_at(probe.planes[kind, 0] + 8 * cell), True
            for at in range(count):
                stamp = stamps[at * step]
                is_past = (base <= stamp) & (stamp < past) & (stamp & 3 != 3)
                is_mine = (stamp ^ (mine + (at << THREAD_SHIFT))) & own == 0
                is_settled &= (stamp < floor) | is_past | is_mine
            if not is_settled:
                return False
    if probe.shared >= 0 and state.unwritten[probe.shared]:
        stamps, unwritten = words_at(probe.planes[WRITE, 0] + 8 * cell), 0
        for at in range(count):
            unwritten += stamps[at * step] < floor
        if unwritten and probe.kind != WRITE:
            return False
        state.unwritten[probe.shared] -= unwritten
    if probe.is_recorded:
        stamps = words_at(probe.planes[probe.kind, 0] + 8 * cell)
        for at in range(count):
            stamps[at * step] = mine + (at << THREAD_SHIFT)
    return True


@compiled
def _is_needed(state: Any, probe: Any) -> bool:
    may_be_unwritten = probe.shared >= 0 and state.unwritten[probe.shared] > 0
    return bool(probe.rivals or probe.is_recorded or probe.hands_over or may_be_unwritten)


@compiled
def _access(
    state: Any, number: int, first: int, mask: int, start: int, stride: int, vector: Any, turn: int
) -> bool:
    probe = probe_at(state.probes + number * _PROBE_BYTES)
    low, high = trailing_zeros(mask), 64 - leading_zeros(mask)
    turns = bytes_at(state.turns + number * MOST_THREADS + first)
    if not state.first_block[number]:  # so that a line that few blocks reach is sampled too
        state.first_block[number] = state.base
    is_tracing = state.is_tracing or state.first_block[number] == state.base
    if is_tracing and turns[low] < names.TRACED_TURNS:
        for lane in range(low, high):
            if mask >> lane & 1 and state.traced < names.MOST_TRACED:
                turns[lane] += 1
                row = words_at(state.trace + 8 * _ROW * state.traced)
                row[0], row[1], row[2], row[3] = number, state.block, first + lane, turn
                row[4] = vector[lane] if start < 0 else start + lane * stride
                state.traced += 1
    if not _is_needed(state, probe):
        state.wanted[number] = is_tracing
        return False
    if probe.hands_over:
        hand_over(state, first, mask)
    if probe.acquires:
        state.anyone_acquired = 1
        for lane in range(low, high):
            state.acquired[first + lane] |= mask >> lane & 1
    mine = (
        state.base
        + (state.clock << CLOCK_SHIFT)
        + (first << THREAD_SHIFT)
        + (number << PROBE_SHIFT)
    )
    if stride and probe.cells == 1 and mask == (1 << high) - (1 << low):
        cell = (probe.start + start + low * stride) >> probe.cell_shift
        step, count, its = stride >> probe.cell_shift, high - low, mine + (low << THREAD_SHIFT)
        if step == 1:  # a copy of its own, which vectorises
            if _visit_run(state, probe, cell, 1, count, its):
                return False
        elif _visit_run(state, probe, cell, step, count, its):
            return False
    # Where all read one cell, the lanes at the ends stand for the others.
    leap = max(high - low - 1, 1) if start >= 0 and not (stride or state.syncs_warps) else 1
    for lane in range(low, high, leap):
        if mask >> lane & 1:
            offset = vector[lane] if start < 0 else start + lane * stride
            cell = (probe.start + offset) >> probe.cell_shift
            for part in range(probe.cells):
                if _visit(state, probe, cell + part, mine + (lane << THREAD_SHIFT), offset):
                    return True
    return False


@compiled
def _begin(state: Any, block: int) -> None:
    state.block, state.base, state.clock, state.barrier = (
        block,
        (block + 1) << state.block_shift,
        0,
        0,
    )
    state.is_tracing = block % state.trace_every == 0
    for number in range(state.probe_count):
        state.wanted[number], state.unwritten[number] = 1, state.cell_counts[number]
        for thread in range(state.threads if state.is_tracing else 0):
            bytes_at(state.turns)[number * MOST_THREADS + thread] = 0
    if state.has_fences:
        state.anyone_acquired = state.block_acquired = 0
        for thread in range(state.threads):
            state.acquired[thread] = state.fenced[thread] = 0
            state.pending[thread, 0] = state.pending[thread, 2] = 0
    for thread in range(state.threads if state.syncs_warps else 0):
        for lane in range(WARP):
            state.known[thread, lane] = 0


@compiled
def _end(state: Any) -> None:
    for kind in range(len(state.most)):
        most = np.int32(0)
        for thread in range(state.threads if state.is_counted[kind] else 0):
            most = max(most, state.counters[kind, thread])
            state.counters[kind, thread] = 0
        state.most[kind] = max(state.most[kind], most)


@numba.cfunc(  # type: ignore[untyped-decorator]
    types.int64(
        numba.from_dtype(names.STATE), *[types.int64] * 5, types.CPointer(types.int64), types.int64
    ),
    cache=True,
    _nrt=False,
    error_model="numpy",
)
def watch(
    state: Any, event: int, first: int, mask: int, start: int, stride: int, vector: Any, turn: int
) -> int:
    if event >= 0:
        return int(_access(state, event, first, mask, start, stride, vector, turn))
    if event == BEGIN:
        _begin(state, first)
        return 0
    if event == END:
        _end(state)
        return int(state.finding)
    state.clock += 1
    if state.clock >> (state.block_shift - CLOCK_SHIFT):
        state.finding = names.CLOCK_RAN_OUT
        return 1
    if event == BARRIER:
        state.barrier, state.block_acquired = state.clock, state.anyone_acquired
        return int(state.finding)
    if event == SYNC_WARP:
        sync_warp(state, first, mask, vector)
    else:
        fence(state, first, mask, event == DEVICE_FENCE)
    return 0
