"""Brings arrays to the device of a launch and back. Views of one array stay views of one."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Buffer, Device, Queue
from gpulab.kernels.arguments import Part, array_words


def overlapping(arrays: dict[int, Placed]) -> list[dict[int, Placed]]:
    """Groups of the arrays whose stretches of memory overlap."""
    groups: list[dict[int, Placed]] = []
    reach = "", 0
    for key, array in sorted(
        arrays.items(), key=lambda item: (item[1].device.id, item[1].span.start)
    ):
        if (array.device.id, array.span.start) >= reach:
            groups.append({})
        groups[-1][key] = array
        reach = max(reach, (array.device.id, array.span.stop))
    return groups


@contextmanager
def staged(parts: Sequence[Part], device: Device, queue: Queue) -> Iterator[list[Part]]:
    """The parts with all their arrays on `device`. Results go home unless the launch fails."""
    away = {at: p.array for at, p in enumerate(parts) if p.array and p.array.device is not device}
    moved, returns = list(parts), []
    for group in overlapping({at: array for at, array in away.items() if array.span}):
        copies, bring_back = copy_group(group, device, queue)
        for at, copy in copies.items():
            moved[at] = parts[at]._replace(array=copy, words=array_words(copy))
        returns.append(partial(bring_back, [at for at in group if parts[at].writable]))
    yield moved
    for send_home in returns:
        send_home()


def copy_group(
    group: dict[int, Placed], device: Device, queue: Queue
) -> tuple[dict[int, Placed], Callable[[list[int]], None]]:
    (first, one), *others = group.items()
    if isinstance(one.owner, np.ndarray) and not others:
        host = one.owner if one.owner.flags.forc else np.ascontiguousarray(one.owner)
        buffer = queue.allocate(host.nbytes)
        queue.write(buffer, in_order := host.reshape(-1, order="A"))

        def bring_back_one(written: list[int]) -> None:
            if written:
                queue.read_into(buffer, in_order)
                if host is not one.owner:
                    one.owner[...] = host

        return {
            first: Placed(device, buffer.address, one.shape, host.strides, one.dtype, buffer)
        }, bring_back_one

    start = one.span.start - one.span.start % max(each.dtype.alignment for each in group.values())
    nbytes = max(each.span.stop for each in group.values()) - start
    with one.device.use() as home:
        for each in group.values():
            home.wait_for_stream(each.stream)
        memory = memoryview((ctypes.c_uint8 * nbytes).from_address(start))
        original = Buffer(nbytes, start, np.frombuffer(memory, np.uint8))
        buffer = queue.allocate(nbytes)
        queue.write(buffer, home.read(original))

    def bring_back(written: list[int]) -> None:
        if not written:
            return
        result = queue.read(buffer)
        if not all(isinstance(each.owner, np.ndarray) for each in group.values()):
            with one.device.use() as home:
                home.write(original, result)
            return
        for each in map(group.__getitem__, written):  # what lies between is not the kernel's
            offset = each.address - start
            each.owner[...] = np.ndarray(each.shape, each.dtype, result.data, offset, each.strides)

    shift = buffer.address - start
    copies = {
        at: each._replace(device=device, address=each.address + shift, owner=buffer, stream=None)
        for at, each in group.items()
    }
    return copies, bring_back
