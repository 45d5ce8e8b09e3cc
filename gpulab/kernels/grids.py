"""Reads what stands in a launch's brackets, and holds it to CUDA's limits on every device."""

import math
import numbers
from typing import Any

from gpulab.backends.contract import Device, Grid
from gpulab.compiler.simt.memory import MOST_SHARED_BYTES
from gpulab.compiler.simt.worker import MOST_THREADS
from gpulab.errors import ArgumentError, ArgumentTypeError

_LONGEST = {"grid": (2**31 - 1, 65535, 65535), "block": (MOST_THREADS, MOST_THREADS, 64)}
_FORM = "[grid, block], or [grid, block, stream, bytes of dynamic shared memory]"


def read_brackets(given: Any) -> tuple[Grid, int | None]:
    """The grid, and the handle of a stream if one is named."""
    if not isinstance(given, tuple) or not 2 <= len(given) <= 4:
        raise ArgumentTypeError(f"A launch takes {_FORM}, not [{given!r}].")
    grid, block, stream, shared_bytes = (*given, 0, 0)[:4]
    if not isinstance(shared_bytes, numbers.Integral) or int(shared_bytes) < 0:
        raise ArgumentTypeError(f"{shared_bytes!r} is no number of bytes. A launch takes {_FORM}.")
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1] or 1
    elif stream not in (0, None):
        raise ArgumentTypeError(
            f"{stream!r} is not a stream; 0 means none. A launch takes {_FORM}."
        )
    return Grid(_sizes("grid", grid), _sizes("block", block), int(shared_bytes)), stream or None


def _sizes(name: str, given: Any) -> tuple[int, int, int]:
    sizes = list(given) if isinstance(given, (tuple, list)) else [given]
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"{name} {given!r} has {len(sizes)} dimensions; it can have 1 to 3.")
    if not all(isinstance(size, numbers.Integral) for size in sizes):
        advice = "To round up a division, write (n + block - 1) // block."
        raise ArgumentTypeError(f"{name} is {given!r}; it must be whole numbers. {advice}")
    if min(sizes) < 1:
        raise ArgumentError(f"{name} {given!r} has a size of {min(sizes)}; the least is 1.")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z


def shortened(sizes: tuple[int, ...]) -> int | tuple[int, ...]:
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes = sizes[:-1]
    return sizes if len(sizes) > 1 else sizes[0]


def as_written(sizes: tuple[int, ...]) -> str:
    return str(shortened(sizes))


def check_limits(
    grid: Grid, device: Device, most_threads: int = MOST_THREADS, static_bytes: int = 0
) -> None:
    """A compiled kernel may allow fewer threads, and have shared memory of its own."""
    if (threads := math.prod(grid.threads)) > most_threads:
        fitting = list(grid.threads)
        while math.prod(fitting) > most_threads or fitting[2] > _LONGEST["block"][2]:
            longest = max(fitting)
            fitting[fitting.index(longest)] = 1 << (longest - 1).bit_length() - 1
        whose = "" if most_threads == MOST_THREADS else " for this kernel"
        raise ArgumentError(
            f"block {as_written(grid.threads)} has {threads} threads; {device.id} allows "
            f"{most_threads}{whose}. Try {as_written(tuple(fitting))}."
        )
    for name, sizes in (("grid", grid.blocks), ("block", grid.threads)):
        for axis, size, longest in zip("xyz", sizes, _LONGEST[name], strict=True):
            if size > longest:
                raise ArgumentError(
                    f"{name} {as_written(sizes)} is {size} long in {axis}; {device.id} allows "
                    f"{longest}. Use another axis, or let each thread take several elements."
                )
    if (nbytes := static_bytes + grid.shared_bytes) > MOST_SHARED_BYTES:
        raise ArgumentError(
            f"A block would have {nbytes} bytes of shared memory ({static_bytes} static and "
            f"{grid.shared_bytes} dynamic); {device.id} allows {MOST_SHARED_BYTES}. "
            "Use smaller tiles."
        )
