"""`check_hashes`, and `HashBatch` for hashes that are checked again and again."""

import os
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpulab.backends import discovery
from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Buffer, Device, Queue
from gpulab.compiler.sweeps import Sweep
from gpulab.compiler.targets.sweeping import NOTHING
from gpulab.errors import ArgumentError, DeviceError
from gpulab.hashing import comparison
from gpulab.hashing.parsing import NONCES, integer
from gpulab.hashing.rows import read_nonces, read_rows, strides_of
from gpulab.hashing.targets import Target, as_target

_JOB = comparison.Job._make([*[0] * 9, (0,) * 8])
_NO_OTHER = (0, 0, 0)
ROWS = Sweep(comparison.row_if_passing, _JOB, scattered=True)
LISTED_ROWS = Sweep(comparison.listed_row_if_passing, _JOB)
TO_PLANES = Sweep(comparison.copy_to_planes, _JOB)
FIRST_IN_PLANES = Sweep(comparison.first_of_four, _JOB)
COUNT_IN_PLANES = Sweep(comparison.count_of_four, _JOB, adds=True)

Layout = tuple[int, int, int, int, int]  # the first fields of a job


def _layout(rows: Placed) -> Layout:
    return (rows.address, rows.shape[0], *strides_of(rows))


def _smallest_listed(
    device: Device, queue: Queue, layout: Layout, start_nonce: int, target: Target, nonces: Any
) -> int | None:
    given = read_nonces(nonces)
    vector = given.ready_on(device, queue)
    other = vector.address, vector.strides[0], vector.dtype.itemsize == 8
    job = (*layout, *other, start_nonce, *target.words)
    result = LISTED_ROWS.run(device, queue, 0, vector.shape[0], job)
    if result < comparison.LISTED:
        last = start_nonce + layout[1] - 1
        holds = f"holds {start_nonce:,} to {last:,}" if layout[1] else "is empty"
        nonce = int(given.to_host()[result])
        raise ArgumentError(f"nonces[{result}] is {nonce:,}, outside the batch, which {holds}.")
    return None if result == NOTHING else start_nonce + result - comparison.LISTED


def check_hashes(
    hashes: Any,
    target: Target,
    start_nonce: int = 0,
    nonces: Any = None,
    *,
    device: str | Device | None = None,
) -> int | None:
    """The smallest nonce whose hash is at most the target, or None.

    Row i belongs to nonce `start_nonce + i`. With `nonces`, only those are looked at. With no
    `device`, the check runs where the hashes are; GPULAB_DEVICE moves only those on the host.
    """
    if isinstance(hashes, HashBatch):
        if (
            start_nonce not in (0, hashes.start_nonce)
            or discovery.device(device or hashes.device) is not hashes.device
        ):
            raise ArgumentError(f"{hashes} keeps the start_nonce and the device it was made with.")
        return hashes.check(target, nonces)
    target, start_nonce = as_target(target), integer("start_nonce", start_nonce, NONCES - 1)
    rows = read_rows(hashes, start_nonce)
    stays = device is None and (rows.stream or not os.environ.get("GPULAB_DEVICE"))
    chosen = rows.device if stays else discovery.device(device)
    with chosen.use() as queue:
        if nonces is not None or chosen is not rows.device:
            rows = rows.ready_on(chosen, queue)
        if nonces is not None:
            return _smallest_listed(chosen, queue, _layout(rows), start_nonce, target, nonces)
        count, job = rows.shape[0], (*_layout(rows), *_NO_OTHER, start_nonce, *target.words)
        if abs(rows.strides[0]) > 32:
            queue.expect_scattered_reads(count)
        row = ROWS.run(chosen, queue, 0, count, job, rows.stream)
    return None if row == NOTHING else start_nonce + row


class HashBatch:
    """A copy of some hashes, kept on a device with each word in a plane of its own.

    A check then reads 4 bytes of a hash, all side by side, and not one piece of every row.
    """

    def __init__(
        self, hashes: Any, start_nonce: int = 0, *, device: str | Device | None = None
    ) -> None:
        self.start_nonce = integer("start_nonce", start_nonce, NONCES - 1)
        rows = read_rows(hashes, self.start_nonce)
        self.device = rows.device if rows.stream and device is None else discovery.device(device)
        discovery.target_of(self.device, "hash kernels")
        self._count = count = rows.shape[0]
        self._groups = -(-count // 4)
        # Planes a power of two apart would compete for the same sets of a cache.
        plane = 256 * (-(-count // 64) | 1)
        with self.device.use() as queue:
            rows = rows.ready_on(self.device, queue)
            self._queue, planes = queue, queue.allocate(8 * plane)
            queue.fill(planes, 0xFF)  # the last four may reach past the last row
            job = (*_layout(rows), planes.address, plane, 0, 0, *_JOB.target)
            TO_PLANES.run(self.device, queue, 0, count, job)
        self._planes: Buffer | None = planes
        self._layout = (planes.address, count, 4, plane, 0)

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<HashBatch of {self._count:,} from nonce {self.start_nonce:,} on {self.device}>"

    def _held(self, queue: Queue) -> Buffer:
        """The planes, for the caller to hold on to while a kernel reads them."""
        if (planes := self._planes) is None or queue is not self._queue:
            raise DeviceError(f"{self} was closed, or its device was. Make it again.")
        return planes

    def _sweep(self, sweep: Sweep, queue: Queue, target: Target, output: int = 0) -> int:
        job = (*self._layout, output, 0, 0, self.start_nonce, *as_target(target).words)
        _planes = self._held(queue)
        return sweep.run(self.device, queue, 0, self._groups, job)

    def check(self, target: Target, nonces: Any = None) -> int | None:
        """The smallest passing nonce, of all or of those listed, or None."""
        with self.device.use() as queue:
            if nonces is not None:
                _planes, goal = self._held(queue), as_target(target)
                return _smallest_listed(
                    self.device, queue, self._layout, self.start_nonce, goal, nonces
                )
            row = self._sweep(FIRST_IN_PLANES, queue, target)
        return None if row == NOTHING else self.start_nonce + row

    def count(self, target: Target) -> int:
        """How many pass."""
        with self.device.use() as queue:
            return self._sweep(COUNT_IN_PLANES, queue, target)

    def passing(self, target: Target) -> NDArray[np.uint32]:
        """Every passing nonce, in ascending order."""
        with self.device.use() as queue:
            listing = queue.allocate(4 + 4 * self._sweep(COUNT_IN_PLANES, queue, target))
            queue.fill(listing, 0)
            self._sweep(COUNT_IN_PLANES, queue, target, listing.address)
            return np.sort(queue.read(listing).view(np.uint32)[1:])

    @property
    def is_open(self) -> bool:
        """False once it, or its device, has been closed."""
        with self.device.use() as queue:
            return self._planes is not None and queue is self._queue

    def close(self) -> None:
        """Free its memory now, and not when the last reference to it goes."""
        self._planes = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
