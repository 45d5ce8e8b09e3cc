"""Which of two accesses comes first, for the compiled watcher.

One does if a barrier or a `syncwarp` lies between them, or if the first is followed by a fence and
then an atomic, and the second follows an atomic whose result is used.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from gpulab.compiler.simt.graph import WARP
from gpulab.compiler.simt.worker import MOST_THREADS
from gpulab.kernels.checking import state as names
from gpulab.kernels.checking.state import CLOCK_SHIFT, PROBE, THREAD_SHIFT

THREAD_BITS = (MOST_THREADS - 1) << THREAD_SHIFT
_Function = TypeVar("_Function")
compiled: Callable[[_Function], _Function] = numba.njit(
    _nrt=False, error_model="numpy", no_cpython_wrapper=True, forceinline=True
)


def _from_address(result: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.inttoptr(given[0], context.get_value_type(result))

    return intrinsic(lambda typing, address: (result(types.int64), generate))


bytes_at, words_at = (_from_address(types.CPointer(each)) for each in (types.uint8, types.int64))
probe_at = _from_address(numba.from_dtype(PROBE))


@compiled
def spread_of(state: Any, stamp: int, mine: int) -> int:
    if (stamp ^ mine) >> state.block_shift:
        return names.TWO_BLOCKS
    threads = ((stamp ^ mine) & THREAD_BITS) >> THREAD_SHIFT
    return int(threads > 0) + int(threads >= WARP)


@compiled
def comes_before(state: Any, stamp: int, mine: int) -> bool:
    spread, block = spread_of(state, stamp, mine), (stamp >> state.block_shift) - 1
    clock = (stamp - ((block + 1) << state.block_shift)) >> CLOCK_SHIFT
    thread, me = (stamp & THREAD_BITS) >> THREAD_SHIFT, (mine & THREAD_BITS) >> THREAD_SHIFT
    has_acquired = state.block_acquired or state.acquired[me]
    if spread == names.TWO_BLOCKS:
        if not (has_acquired and state.fences):
            return False
        fences = words_at(state.fences + 8 * block * (state.threads + 1))
        return bool(clock < max(fences[thread], fences[state.threads]))
    return bool(
        spread == names.ONE_THREAD
        or clock < state.barrier
        or (spread == names.ONE_WARP and clock < state.known[me, thread % WARP])
        or (has_acquired and clock < state.fenced[thread])
    )


@compiled
def sync_warp(state: Any, first: int, mask: int, companies: Any) -> None:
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


@compiled
def fence(state: Any, first: int, mask: int, is_for_device: bool) -> None:
    for lane in range(WARP):
        if mask >> lane & 1:
            pending = state.pending[first + lane]
            pending[0], pending[1] = state.clock, state.barrier
            pending[2] |= is_for_device


@compiled
def hand_over(state: Any, first: int, mask: int) -> None:
    """At an atomic, the fences before it take effect for all that came before them."""
    fences = words_at(state.fences + 8 * state.block * (state.threads + 1))
    for thread in range(state.threads):
        pending, warp = state.pending[thread], thread - thread % WARP
        clock, barrier, is_for_device = pending[0], pending[1], pending[2]
        is_mine = first <= thread < first + WARP and mask >> (thread - first) & 1
        is_known = (
            warp == first and clock <= state.known[first + trailing_zeros(mask), thread % WARP]
        )
        if clock and (is_mine or clock <= state.barrier or (state.syncs_warps and is_known)):
            pending[0] = pending[2] = 0
            for other in range(warp, min(warp + WARP, state.threads)):
                known = state.known[thread, other % WARP] if state.syncs_warps else 0
                covered = clock if other == thread else min(known, clock)
                state.fenced[other] = max(state.fenced[other], covered)
                if is_for_device:
                    fences[other] = max(fences[other], covered)
            if is_for_device:
                fences[state.threads] = max(fences[state.threads], barrier)
