"""Puts a race, or a read of unwritten memory, into words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gpulab.backends.arrays import Placed, packed_strides
from gpulab.backends.contract import Grid
from gpulab.compiler.simt.graph import Array, is_same
from gpulab.compiler.simt.reports import name_thread
from gpulab.compiler.simt.watching import Probe
from gpulab.compiler.simt.worker import MOST_THREADS
from gpulab.errors import DeviceError, RaceError, UninitializedError
from gpulab.kernels.checking import state as names

_VERBS = {"load": "reads it", "store": "writes it", "atomic": "changes it atomically"}


class View(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def view_of(array: Array, arguments: Mapping[Array, Placed], grid: Grid) -> View:
    if array in arguments:
        return View(arguments[array].shape, arguments[array].strides)
    shape = array.shape if array.nbytes else (grid.shared_bytes // array.itemsize,)
    return View(shape, packed_strides(shape, array.itemsize))


def indices_at(view: View, offsets: Any) -> list[Any]:
    """For each axis, the indices of the elements at these offsets from the lowest byte."""
    indices: list[Any] = [offsets * 0] * len(view.shape)
    for axis in sorted(range(len(view.shape)), key=lambda axis: -abs(view.strides[axis])):
        length, stride = view.shape[axis], view.strides[axis]
        if length > 1 and stride:
            index = np.minimum(offsets // abs(stride), length - 1)
            offsets = offsets - index * abs(stride)
            indices[axis] = index if stride > 0 else length - 1 - index
    return indices


def _is_updated(probe: Probe, probes: list[Probe]) -> bool:
    """Whether one statement and the next read a cell and write it, as `total[0] += x` does."""
    alike = [each.op for each in probes if is_same(each.op.operands[0], probe.op.operands[0])]
    return any(
        (read.name, write.name) == ("load", "store") and 0 <= write.site.line - read.site.line <= 1  # type: ignore[union-attr]
        for read in alike
        for write in alike
    )


def explain(
    state: Any, probes: list[Probe], arguments: Mapping[Array, Placed], grid: Grid
) -> Exception:
    if state["finding"] == names.CLOCK_RAN_OUT:
        most = 2 ** (int(state["block_shift"]) - names.CLOCK_SHIFT)
        return DeviceError(f"With this many blocks, check follows {most:,} barriers. Use fewer.")

    def unpack(stamp: int) -> tuple[Probe, int, int]:
        probe = probes[(stamp >> names.PROBE_SHIFT) % names.MOST_PROBES]
        block, thread = (stamp >> int(state["block_shift"])) - 1, stamp >> names.THREAD_SHIFT
        return probe, block, thread % MOST_THREADS

    def describe(probe: Probe, block: int, thread: int) -> str:
        who = name_thread(grid, block, thread)
        return f"  {who} {_VERBS[probe.op.name]}\n    at {probe.op.site}\n"

    second = probe, block, _ = unpack(int(state["found_stamp"]))
    indices = indices_at(view_of(probe.array, arguments, grid), int(state["found_offset"]))
    cell = f"{probe.array.name or 'shared'}[{', '.join(map(str, indices)) or '()'}]"
    if state["finding"] == names.UNWRITTEN:
        return UninitializedError(
            f"{cell}, in shared memory, is read before anything was written to it.\n"
            f"{describe(*second)}Shared memory begins with whatever was there before. Write every "
            "cell that is read, also in threads past the data's end, then call cuda.syncthreads()."
        )
    first = rival, its_block, _ = unpack(int(state["found_rival"]))
    text = f"Two threads race for {cell}, in {probe.array.space} memory.\n"
    if rival.array is not probe.array:
        text += f"  {rival.array.name} and {probe.array.name} are the same memory\n"
    text += describe(*first) + describe(*second) + "Nothing says which goes first. "
    atomics = any(each.op.name == "atomic" for each in probes)
    is_update = rival.op.name != "atomic" != probe.op.name and _is_updated(probe, probes)
    if rival.op is probe.op or (is_update and is_same(rival.op.operands[0], probe.op.operands[0])):
        text += (
            "Give each thread a cell of its own, or use cuda.atomic, such as atomic.add or .min."
        )
    elif its_block != block:
        text += (
            "Blocks run in any order, and cuda.syncthreads() holds only one block. Leave the "
            "second step to a second launch"
        )
        text += (
            ", or call cuda.threadfence() before the atomic that hands over." if atomics else "."
        )
    elif "atomic" in (rival.op.name, probe.op.name):
        text += "Put cuda.syncthreads() between the two, or use the value that the atomic returns."
    else:
        text += "Put cuda.syncthreads() between the two."
        if rival.op.site and probe.op.site and rival.op.site.line == probe.op.site.line:
            text += " If they come in one turn, read into a variable, wait, and then write."
    return RaceError(text)
