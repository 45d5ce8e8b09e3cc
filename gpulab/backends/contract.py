"""What every back end provides: platforms, devices, and a queue that runs and times work."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass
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


@dataclass(eq=False)
class Buffer:
    """Memory on a device, freed when this object goes or the device closes."""

    nbytes: int
    address: int
    handle: Any = None


class Launch(ABC):
    """A kernel bound to its arguments and its grid."""

    @abstractmethod
    def start(self) -> None:
        """Queue the kernel, with the arguments' present values."""

    @abstractmethod
    def run_each(self, argument: Scalar, values: NDArray[Any]) -> None:
        """For each value in turn: set `argument`, launch, and wait for the device."""

    def abandon(self) -> None:  # noqa: B027
        """From any thread, give up this and every later run, on devices that can."""


class Queue(ABC):
    """A context with one in-order, profiling queue. Get it from `Device.use`."""

    runs_ahead = True  # whether queueing returns before the work is done

    def current(self) -> AbstractContextManager[object]:
        """Make the context usable from this thread."""
        return nullcontext()

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer: ...

    @abstractmethod
    def fill(self, buffer: Buffer, byte: int) -> None: ...

    @abstractmethod
    def read(self, buffer: Buffer, start: int = 0) -> NDArray[np.uint8]:
        """Wait, and give the bytes from `start` on. Writing to the buffer may change them."""

    def bind(self, code: Any, arguments: Sequence[Scalar], grid: Grid) -> Launch:
        """Prepare to launch code that was compiled for the device's `target`."""
        raise DeviceError("This device does not run kernels compiled from Python.")

    @abstractmethod
    def finish(self) -> None:
        """Wait for all queued work, and raise if any of it failed."""

    @abstractmethod
    def mark(self) -> Any:
        """Queue a time stamp."""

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
    target: ClassVar[str | None] = None  # which of the compiler's code generators serves it

    def __post_init__(self) -> None:
        self._queue: Queue | None = None
        self._resources = ExitStack()
        self._users = 0
        self._changed = threading.Condition()

    @abstractmethod
    def _open(self, resources: ExitStack) -> Queue:
        """Open the context and the queue, leaving the release of each with `resources`."""

    @contextmanager
    def use(self) -> Iterator[Queue]:
        """Lend the queue to this thread. `close` waits until it is handed back."""
        with self._changed:
            if self._queue is None:
                with ExitStack() as resources:
                    self._queue = self._open(resources)
                    self._resources = resources.pop_all()
            queue = self._queue
            self._users += 1
        try:
            with queue.current():
                yield queue
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify_all()

    @property
    def is_open(self) -> bool:
        return self._queue is not None

    def close(self) -> None:
        """Release the queue, the context and all their memory. The next use opens new ones."""
        with self._changed:
            self._changed.wait_for(lambda: self._users == 0)
            self._queue = None
            self._resources.close()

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


def estimate_rating(compute_units: int, lanes: int, clock_mhz: int) -> int:
    """Place the nominal float32 rate on a log scale, from 10 GFLOP/s (1) to 100 TFLOP/s (100)."""
    gigaflops = 2 * compute_units * lanes * (clock_mhz or 2000) / 1000
    return min(100, 1 + round(99 / 4 * math.log10(max(gigaflops / 10, 1))))
