"""Keeps a little device and pinned host memory for reuse: getting either costs many frames' time.

Every method expects the owning context to be current.
"""

import ctypes
import gc
import mmap
import threading
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from gpulab.backends.cpu import aligned_bytes
from gpulab.errors import driver_error

MOST_KEPT, LARGEST_KEPT = 3, 2**26
SMALLEST_PINNED = 2**18


class DeviceMemory:
    def __init__(self) -> None:
        self._spares: list[tuple[int, int]] = []
        self._lock = threading.RLock()  # the garbage collector may call `give_back` at any point

    def take(self, nbytes: int) -> int:
        with self._lock:
            spares, self._spares = self._spares, []
            found = next((spare for spare in spares if spare[0] == nbytes), None)
            self._spares += [spare for spare in spares if spare is not found]
        return found[1] if found else self._allocate(nbytes)

    def _allocate(self, nbytes: int) -> int:
        status, address = driver.cuMemAlloc(nbytes)
        if status:
            gc.collect()  # a cycle, such as an old traceback, may be all that holds an array
            with self._lock:
                self.release()
            status, address = driver.cuMemAlloc(nbytes)
        if not status:
            return int(address)
        _, free, _ = driver.cuMemGetInfo()
        raise driver_error(
            "cuda", status, f"cuMemAlloc of {nbytes:,} bytes, with {free or 0:,} free,"
        )

    def give_back(self, nbytes: int, address: int) -> None:
        if nbytes > LARGEST_KEPT:
            driver.cuMemFree(address)
            return
        with self._lock:
            self._spares.append((nbytes, address))
            self.release(keep=MOST_KEPT)

    def release(self, keep: int = 0) -> None:
        while len(self._spares) > keep:
            driver.cuMemFree(self._spares.pop(0)[1])


@dataclass(eq=False)
class _Pinned:
    memory: NDArray[np.uint8]
    borrower: "weakref.ref[Any]"


class HostMemory:
    """Arrays that the GPU writes at full speed.

    They are ordinary memory, pinned for as long as it is kept here, so they outlive the context.
    """

    def __init__(self) -> None:
        self._pinned: list[_Pinned] = []
        self._lock = threading.Lock()

    def take(self, nbytes: int) -> NDArray[np.uint8]:
        if not SMALLEST_PINNED <= nbytes <= LARGEST_KEPT:
            return np.empty(nbytes, np.uint8)
        with self._lock:
            free = (p for p in self._pinned if p.memory.size == nbytes and p.borrower() is None)
            if reused := next(free, None):
                self._pinned.remove(reused)
                memory = reused.memory
            else:
                self.release(keep=MOST_KEPT - 1)
                memory = aligned_bytes(nbytes, mmap.PAGESIZE)
                if driver.cuMemHostRegister(memory.ctypes.data, nbytes, 0)[0]:
                    return memory  # pinning is only for speed
            # Every view of the array refers to this object, so it tells when all are gone.
            borrower: Any = (ctypes.c_uint8 * nbytes).from_buffer(memory.data)
            self._pinned.append(_Pinned(memory, weakref.ref(borrower)))
        return np.frombuffer(borrower, np.uint8)

    def release(self, keep: int = 0) -> None:
        while len(self._pinned) > keep:
            oldest = self._pinned.pop(0)
            driver.cuMemHostUnregister(oldest.memory.ctypes.data)
