"""What every back end provides: platforms, devices, and a queue that runs and times work."""

from __future__ import annotations

import itertools
import math
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from gpulab.errors import DeviceError, DriverError

if TYPE_CHECKING:
    from ctypes import _SimpleCData

    import numpy as np
    from numpy.typing import NDArray

    Scalar = _SimpleCData[Any]


@dataclass(frozen=True)
class Problem:
    """Why a platform, or one of its devices, cannot be used."""

    step: str
    cause: str
    remedy: str

    @classmethod
    def from_error(cls, error: DriverError) -> Problem:
        info = error.info
        cause = f"{info.name} ({info.code}): {info.description}"
        return cls(error.step, cause, info.remedy or "Reinstall or update the driver.")

    def __str__(self) -> str:
        return f"{self.step} failed. {self.cause} {self.remedy}"


@dataclass(frozen=True)
class Platform:
    """A driver and its devices. `problem` says why some or all of them are missing."""

    name: str
    devices: tuple[Device, ...] = ()
    problem: Problem | None = None

    def as_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "devices": [device.as_dict() for device in self.devices],
            "problem": self.problem and asdict(self.problem),
        }


@dataclass(frozen=True)
class Grid:
    """The shape of a launch. On the CPU each block is a piece of work for one thread."""

    blocks: tuple[int, int, int]
    threads: tuple[int, int, int] = (1, 1, 1)
    shared_bytes: int = 0  # of dynamic shared memory


@dataclass(eq=False)
class Buffer:
    """Memory on a device, freed when this object goes or the device closes."""

    nbytes: int
    address: int
    handle: Any = None


@dataclass(frozen=True)
class Limits:
    """What a block of a compiled kernel may have, and what it has already."""

    most_threads: int
    shared_bytes: int


class Launch(ABC):
    """A kernel bound to its arguments and its grid."""

    @abstractmethod
    def start(self, stream: int | None = None) -> None:
        """Queue the kernel with the arguments' present values; with `stream`, on that instead."""

    def run(self, stream: int | None = None) -> None:
        """Start it, and wait."""
        self.start(stream)

    def flush_prints(self) -> None:  # noqa: B027
        """Once it has finished."""

    def run_each(self, argument: Scalar, values: NDArray[Any]) -> None:
        """For each value in turn: set `argument`, launch, and wait for the device."""
        for argument.value in values.tolist():
            self.run()

    def abandon(self) -> None:  # noqa: B027
        """From any thread, give up this and every later run, on devices that can."""


class Queue(ABC):
    """A context with one in-order, profiling queue. Get it from `Device.use`."""

    runs_ahead = True  # whether queueing returns before the work is done
    serial = 0  # how many queues its device had opened before

    def enter(self) -> None:  # noqa: B027
        """Make the context usable from this thread."""

    def leave(self, error: BaseException | None) -> None:  # noqa: B027
        """Undo `enter`, after work that raised `error`."""

    def fork(self) -> Queue:
        """Another queue in the same context, whose work may overlap this one's."""
        return self

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer: ...

    def allocate_shared(self, nbytes: int) -> Buffer:
        """Memory that kernels write at its `address`, and the host reads through its `handle`."""
        raise NotImplementedError

    @abstractmethod
    def write(self, buffer: Buffer, array: NDArray[Any]) -> None:
        """Copy a contiguous array to the start of the buffer."""

    @abstractmethod
    def fill(self, buffer: Buffer, byte: int) -> None: ...

    @abstractmethod
    def read(self, buffer: Buffer, start: int = 0) -> NDArray[np.uint8]:
        """Wait, and give the bytes from `start` on. Writing to the buffer may change them."""

    def read_into(self, buffer: Buffer, array: NDArray[Any]) -> None:
        """Wait, and fill a contiguous array from the start of the buffer."""
        array.reshape(-1).view("u1")[:] = self.read(buffer)[: array.nbytes]

    def send(self, buffer: Buffer, array: NDArray[Any]) -> Any:
        """Queue a copy to the device. The array must stay as it is until that is done."""
        raise NotImplementedError

    def fetch(self, buffer: Buffer, array: NDArray[Any]) -> Any:
        """Queue a copy from the device."""
        raise NotImplementedError

    def copy(self, target: Buffer, source: Buffer) -> None:
        self.write(target, self.read(source))

    def limits_of(self, code: Any) -> Limits:
        raise NotImplementedError

    def bind(self, code: Any, arguments: Sequence[Scalar], grid: Grid) -> Launch:
        """Prepare to launch code that was compiled for the device's `target`."""
        raise DeviceError("This device does not run kernels compiled from Python.")

    @abstractmethod
    def finish(self, resting: bool = False) -> None:
        """Wait for all queued work, and raise if any of it failed.

        A `resting` wait leaves the core free, and takes some tens of microseconds longer.
        """

    def wait_for_stream(self, stream: int | None) -> None:  # noqa: B027
        """Wait for work that another library has queued on this device."""

    def expect_scattered_reads(self, count: int) -> None:  # noqa: B027
        """Say that a kernel is about to read `count` words that lie far apart."""

    @abstractmethod
    def mark(self, spent: Any = None) -> Any:
        """Queue a time stamp, using an earlier one again if that is given."""

    def has_passed(self, mark: Any) -> bool:
        return True

    def seconds_since(self, first: Any, last: Any) -> float:
        """As `seconds_between`, for two that have passed."""
        return self.seconds_between(first, last)

    @abstractmethod
    def seconds_between(self, first: Any, last: Any) -> float:
        """Wait for two time stamps, and give their distance by the device's own clock."""


@dataclass(eq=False, repr=False)
class Device(ABC):
    """A device's properties. Its context opens on first use and stays until `close`."""

    id: str
    name: str
    type: str
    platform: str
    driver: str
    architecture: str
    compute_units: int
    clock_mhz: int
    memory_bytes: int
    local_memory_bytes: int | None
    max_work_group_size: int | None
    max_work_item_sizes: tuple[int, ...] | None
    rating: int
    chip: str  # the same for one processor on every platform
    measured_gigaflops: float | None = None
    target: ClassVar[str | None] = None  # which of the compiler's code generators serves it

    def __post_init__(self) -> None:
        self._queue: Queue | None = None
        self._resources = ExitStack()
        self._serials, self._lock = itertools.count(), threading.Lock()
        self._loans: set[weakref.ref[Any]] = set()

    @abstractmethod
    def _open(self, resources: ExitStack) -> Queue:
        """Open the context and the queue, leaving the release of each with `resources`."""

    def use(self) -> AbstractContextManager[Queue]:
        """Lend the queue to a `with` statement. `close` waits until that has ended."""
        return _Loan(self)

    @contextmanager
    def held(self) -> Iterator[Queue]:
        """`use`, for an `ExitStack`."""
        with self.use() as queue:
            yield queue

    def _lend(self, loan: weakref.ref[Any]) -> Queue:
        with self._lock:
            if self._queue is None:
                with ExitStack() as resources:
                    queue = self._open(resources)
                    queue.serial = next(self._serials)
                    self._resources, self._queue = resources.pop_all(), queue
            self._loans.add(loan)
            return self._queue

    @property
    def is_open(self) -> bool:
        return self._queue is not None

    def close(self) -> None:
        """Release the queue, the context and all their memory. The next use opens new ones."""
        while True:
            with self._lock:
                if not self._loans:
                    self._queue = None
                    return self._resources.close()
            time.sleep(0.0005)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def write_bandwidth(self) -> float:
        """Measure, in bytes a second, how fast the device fills a buffer far beyond its caches."""
        nbytes = min(2**30 if self.type == "gpu" else 2**28, self.memory_bytes // 8)
        with self.use() as queue:
            buffer = queue.allocate(nbytes)
            marks = []
            for byte in range(1, 8):
                queue.fill(buffer, byte)
                marks.append(queue.mark())
            return nbytes / min(map(queue.seconds_between, marks, marks[1:]))

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return f"{self.id} ({self.name})"

    def __repr__(self) -> str:
        return f"<Device {self}>"


class _Loan:
    """A class and not a generator, which would add a third to a small kernel's round trip."""

    __slots__ = ("_device", "_loan", "_queue")

    def __init__(self, device: Device) -> None:
        self._device = device

    @property
    def __exit__(self) -> Callable[..., None]:
        """The loan lasts while `with` holds this, and so ends even if an interrupt skips it."""
        leave = partial(self._leave)
        self._loan = weakref.ref(leave, self._device._loans.discard)
        hash(self._loan)  # which a dead reference can give only if it has done so before
        return leave

    def __enter__(self) -> Queue:
        self._queue = queue = self._device._lend(self._loan)
        queue.enter()
        return queue

    def _leave(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._queue.leave(error)


def rating_of(gigaflops: float) -> int:
    """A float32 rate on a log scale, from 10 GFLOP/s (1) to 100 TFLOP/s (100)."""
    return min(100, 1 + round(99 / 4 * math.log10(max(gigaflops / 10, 1))))


def gigaflops_of(rating: int) -> float:
    return float(10 * 10 ** ((rating - 1) * 4 / 99))


def estimate_rating(compute_units: int, lanes: int, clock_mhz: int) -> int:
    return rating_of(2 * compute_units * lanes * (clock_mhz or 2000) / 1000)
