"""The watcher of a checked launch, compiled by Numba: it stamps accesses and finds conflicts.

One access comes before another if a barrier or a `syncwarp` lies between them, or if the first is
followed by a fence and the second follows an atomic operation whose result is used.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic

from gpulab.compiler.simt.graph import WARP
from gpulab.compiler.simt.watching import BARRIER, BEGIN, DEVICE_FENCE, END, SYNC_WARP
from gpulab.compiler.simt.worker import MOST_THREADS
from gpulab.kernels.checking import state as names
from gpulab.kernels.checking.state import CLOCK_SHIFT, PROBE, PROBE_SHIFT, THREAD_SHIFT, WRITE

_THREAD_BITS = (MOST_THREADS - 1) << THREAD_SHIFT
_ROW = len(names.TRACE_FIELDS)
_PROBE_BYTES = PROBE.itemsize
_Function = TypeVar("_Function")
_compiled: Callable[[_Function], _Function] = numba.njit(
    _nrt=False, error_model="numpy", no_cpython_wrapper=True, forceinline=True
)


def _from_address(result: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.inttoptr(given[0], context.get_value_type(result))

    return intrinsic(lambda typing, address: (result(types.int64), generate))


_bytes, _words = (_from_address(types.CPointer(each)) for each in (types.uint8, types.int64))
_probe = _from_address(numba.from_dtype(PROBE))


@_compiled
def _spread(state: Any, stamp: int, mine: int) -> int:
    if (stamp ^ mine) >> state.block_shift:
        return names.TWO_BLOCKS
    threads = ((stamp ^ mine) & _THREAD_BITS) >> THREAD_SHIFT
    return int(threads > 0) + int(threads >= WARP)


@_compiled
def _comes_before(state: Any, stamp: int, mine: int) -> bool:
    spread, block = _spread(state, stamp, mine), (stamp >> state.block_shift) - 1
    clock = (stamp - ((block + 1) << state.block_shift)) >> CLOCK_SHIFT
    thread, me = (stamp & _THREAD_BITS) >> THREAD_SHIFT, (mine & _THREAD_BITS) >> THREAD_SHIFT
    has_acquired = state.block_acquired or state.acquired[me]
    if spread == names.TWO_BLOCKS:
        if not (has_acquired and state.fences):
            return False
        fences = _words(state.fences + 8 * block * (state.threads + 1))
        return bool(clock < max(fences[thread], fences[state.threads]))
    return bool(
        spread == names.ONE_THREAD
        or clock < state.barrier
        or (spread == names.ONE_WARP and clock < state.known[me, thread % WARP])
        or (has_acquired and clock < state.fenced[thread])
    )


@_compiled
def _visit(state: Any, probe: Any, cell: int, mine: int, offset: int) -> bool:
    """One thread's access to one cell. Gives whether it races."""
    floor = state.base if probe.shared >= 0 else 1  # earlier blocks' shared memory is gone
    for kind in range(3):
        if probe.rivals >> kind & 1 and _words(probe.planes[kind, 0])[cell] >= floor:
            rival = _words(probe.planes[kind, 0])[cell]
            if rival & 3 and _comes_before(state, rival, mine):
                rival = _words(probe.planes[kind, 1])[cell]
            if rival and not _comes_before(state, rival, mine):
                state.finding, state.found_offset = names.RACE, offset
                state.found_stamp, state.found_rival = mine, rival
                return True
    if probe.shared >= 0 and _words(probe.planes[WRITE, 0])[cell] < floor:
        if probe.kind == WRITE:
            state.unwritten[probe.shared] -= 1
        elif not state.finding:  # a race for this cell, if one follows, explains it better
            state.finding, state.found_stamp, state.found_offset = names.UNWRITTEN, mine, offset
    if probe.is_recorded:
        stamps = _words(probe.planes[probe.kind, 0])
        stamp, spread = stamps[cell], _spread(state, stamps[cell], mine)
        is_past = stamp < state.base + (state.barrier << CLOCK_SHIFT)
        if probe.kind == WRITE or stamp < floor or (is_past and max(spread, stamp & 3) < 3):
            stamps[cell] = mine
        elif spread == names.ONE_THREAD:
            stamps[cell] = mine | stamp & 3
        elif spread > stamp & 3 or spread == stamp & 3 == names.ONE_WARP:
            _words(probe.planes[probe.kind, 1])[cell] = mine
            stamps[cell] = stamp & ~3 | spread
    return False


@_compiled
def _visit_run(state: Any, probe: Any, cell: int, step: int, count: int, mine: int) -> bool:
    """The usual case, for neighbouring threads at different cells. Gives whether it applied."""
    base, past = state.base, state.base + (state.barrier << CLOCK_SHIFT)
    floor, own = base if probe.shared >= 0 else 1, -1 << state.block_shift | _THREAD_BITS | 3
    for kind in range(3):
        if probe.rivals >> kind & 1 or (kind == probe.kind and probe.is_recorded):
            stamps, is_settled = _words(probe.planes[kind, 0] + 8 * cell), True
            for at in range(count):
                stamp = stamps[at * step]
                is_past = (base <= stamp) & (stamp < past) & (stamp & 3 != 3)
                is_mine = (stamp ^ (mine + (at << THREAD_SHIFT))) & own == 0
                is_settled &= (stamp < floor) | is_past | is_mine
            if not is_settled:
                return False
    if probe.shared >= 0 and state.unwritten[probe.shared]:
        stamps, unwritten = _words(probe.planes[WRITE, 0] + 8 * cell), 0
        for at in range(count):
            unwritten += stamps[at * step] < floor
        if unwritten and probe.kind != WRITE:
            return False
        state.unwritten[probe.shared] -= unwritten
    if probe.is_recorded:
        stamps = _words(probe.planes[probe.kind, 0] + 8 * cell)
        for at in range(count):
            stamps[at * step] = mine + (at << THREAD_SHIFT)
    return True


@_compiled
def _is_needed(state: Any, probe: Any) -> bool:
    may_be_unwritten = probe.shared >= 0 and state.unwritten[probe.shared] > 0
    return bool(probe.rivals or probe.is_recorded or probe.acquires or may_be_unwritten)


@_compiled
def _access(
    state: Any, number: int, first: int, mask: int, start: int, stride: int, vector: Any, turn: int
) -> bool:
    probe = _probe(state.probes + number * _PROBE_BYTES)
    low, high = trailing_zeros(mask), 64 - leading_zeros(mask)
    turns = _bytes(state.turns + number * MOST_THREADS + first)
    if state.is_tracing and turns[low] < names.TRACED_TURNS:
        for lane in range(low, high):
            if mask >> lane & 1 and state.traced < names.MOST_TRACED:
                turns[lane] += 1
                row = _words(state.trace + 8 * _ROW * state.traced)
                row[0], row[1], row[2], row[3] = number, state.block, first + lane, turn
                row[4] = vector[lane] if start < 0 else start + lane * stride
                state.traced += 1
    if not _is_needed(state, probe):
        state.wanted[number] = state.is_tracing
        return False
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


@_compiled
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
            _bytes(state.turns)[number * MOST_THREADS + thread] = 0
    if state.has_fences:
        state.anyone_acquired = state.block_acquired = 0
        for thread in range(state.threads):
            state.acquired[thread] = state.fenced[thread] = 0
    for thread in range(state.threads if state.syncs_warps else 0):
        for lane in range(WARP):
            state.known[thread, lane] = 0


@_compiled
def _end(state: Any) -> None:
    for kind in range(len(state.most)):
        most = np.int32(0)
        for thread in range(state.threads if state.is_counted[kind] else 0):
            most = max(most, state.counters[kind, thread])
            state.counters[kind, thread] = 0
        state.most[kind] = max(state.most[kind], most)


@_compiled
def _sync_warp(state: Any, first: int, mask: int, companies: Any) -> None:
    """Each company learns all that any of its lanes knew."""
    while mask:
        leader = first + trailing_zeros(mask)
        company = companies[leader - first] | 1 << leader - first
        mask &= ~company
        for lane in range(WARP):
            if company >> lane & 1:
                state.acquired[leader] |= state.acquired[first + lane]
                for other in range(WARP):
                    known = max(state.known[leader, other], state.known[first + lane, other])
                    state.known[leader, other] = state.clock if company >> other & 1 else known
        for lane in range(WARP):
            if company >> lane & 1:
                state.acquired[first + lane] = state.acquired[leader]
                for other in range(WARP):
                    state.known[first + lane, other] = state.known[leader, other]


@_compiled
def _fence(state: Any, first: int, mask: int, is_for_device: bool) -> None:
    """A fence covers the thread's own accesses, and all that came before them."""
    fences = _words(state.fences + 8 * state.block * (state.threads + 1))
    for lane in range(WARP):
        if mask >> lane & 1:
            me = first + lane
            state.known[me, me % WARP] = state.clock
            for other in range(me - me % WARP, min(me - me % WARP + WARP, state.threads)):
                if other == me or state.syncs_warps:
                    state.fenced[other] = max(state.fenced[other], state.known[me, other % WARP])
                    if is_for_device:
                        fences[other] = max(fences[other], state.known[me, other % WARP])
    if is_for_device:
        fences[state.threads] = state.barrier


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
        _sync_warp(state, first, mask, vector)
    else:
        _fence(state, first, mask, event == DEVICE_FENCE)
    return 0
