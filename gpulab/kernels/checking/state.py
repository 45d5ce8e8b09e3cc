"""The memory in which one worker of a checked launch keeps its findings and its clocks.

Beside every array that could be raced for lie planes of stamps, one stamp for each cell. From its
lowest bits up, a stamp is a spread, a probe, a thread, its block's clock, and its block plus one.
Writes keep only the last stamp. Reads and atomics keep two, as far apart as have been seen: the
spread says whether those are of one thread, one warp, one block, or two blocks. With `syncwarp`,
a third plane has all the lanes of that one warp, below the clock of the first of them.
"""

import numpy as np

from gpulab.compiler.simt.graph import WARP
from gpulab.compiler.simt.watching import COUNTER_LENGTH, COUNTERS
from gpulab.compiler.simt.worker import MOST_THREADS

PROBE_SHIFT, THREAD_SHIFT, CLOCK_SHIFT, STAMP_BITS = 2, 14, 24, 63
MOST_PROBES = 2 ** (THREAD_SHIFT - PROBE_SHIFT)
ONE_THREAD, ONE_WARP, ONE_BLOCK, TWO_BLOCKS = range(4)
WRITE, READ, ATOMIC = range(3)
RACE, UNWRITTEN, CLOCK_RAN_OUT = range(1, 4)

TRACED_TURNS = 32  # of a probe, for each thread
MOST_TRACED = 100_000  # accesses, for each worker
TRACE_FIELDS = ("probe", "block", "thread", "turn", "offset")

PROBE = np.dtype(
    [
        ("kind", "i8"),
        ("rivals", "i8"),  # a bit for each kind of access that it may conflict with
        ("is_recorded", "i8"),
        ("hands_over", "i8"),
        ("acquires", "i8"),
        ("shared", "i8"),  # the number of its shared array, or -1
        ("start", "i8"),  # of its array, in bytes from the first cell of the planes
        ("cell_shift", "i8"),
        ("cells", "i8"),  # that one access covers
        ("planes", "i8", (3, 3)),  # addresses, by kind
    ]
)

STATE = np.dtype(
    [(name, "i8") for name in ("probes", "probe_count", "threads", "block_shift", "trace_every")]
    + [(name, "i8") for name in ("syncs_warps", "has_fences", "fences", "trace", "traced")]
    + [(name, "i8") for name in ("block", "base", "clock", "barrier", "is_tracing")]
    + [(name, "i8") for name in ("anyone_acquired", "block_acquired")]
    + [(name, "i8") for name in ("finding", "found_stamp", "found_rival", "found_offset")]
    + [
        ("most", "i8", len(COUNTERS)),
        ("is_counted", "i8", len(COUNTERS)),
        ("counters", "i4", (len(COUNTERS), COUNTER_LENGTH)),
        ("wanted", "u1", MOST_PROBES),
        ("totals", "i8", 2 * MOST_PROBES),  # and then entries into blocks that compute
        ("cell_counts", "i8", MOST_PROBES),  # by shared array
        ("unwritten", "i8", MOST_PROBES),
        ("acquired", "u1", MOST_THREADS),
        ("first_block", "i8", MOST_PROBES),
        ("fenced", "i8", MOST_THREADS),  # up to when each thread has handed its accesses over
        ("pending", "i8", (MOST_THREADS, 3)),  # a fence's clock, barrier, and if it is the device's
        ("known", "i8", (MOST_THREADS, WARP)),  # up to when a thread has synchronised with a lane
        ("turns", "i8"),  # the address of counts of traced accesses, by probe and thread
    ],
    align=True,
)
