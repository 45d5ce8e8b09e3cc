"""An array's place in memory, on the host or on a GPU, and how to bring it to a device."""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.backends import discovery
from gpulab.backends.contract import Buffer, Device, Queue

DEFAULT_STREAM = 1


@lru_cache(maxsize=64)
def packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Of an array whose rows lie end to end."""
    return tuple(itemsize * math.prod(shape[at + 1 :]) for at in range(len(shape)))


@cache
def _host() -> Device:
    return discovery.device("cpu")


class Placed(NamedTuple):
    """`owner` keeps the memory alive. Strides are in bytes."""

    device: Device
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: Any
    stream: int | None = None  # on which another library may still be writing it

    @classmethod
    def on_host(cls, array: NDArray[Any]) -> "Placed":
        return cls(_host(), array.ctypes.data, array.shape, array.strides, array.dtype, array)

    @classmethod
    def on_gpu(cls, array: Any) -> "Placed | None":
        """For an array of Numba, CuPy or PyTorch on a GPU. None for anything else."""
        if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
            return None
        address, shape = interface["data"][0], interface["shape"]
        dtype = array.dtype if "V" in interface["typestr"] else np.dtype(interface["typestr"])
        strides = packed_strides(shape, dtype.itemsize)
        if 0 in shape:  # it has no address
            return cls.on_host(np.empty(shape, dtype))
        device, strides = discovery.gpu_holding(address), interface.get("strides") or strides
        stream = interface.get("stream") or DEFAULT_STREAM
        return cls._make((device, address, shape, strides, dtype, array, stream))

    @property
    def span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        start = self.address + sum(reach for reach in reaches if reach < 0)
        nbytes = sum(map(abs, reaches)) + self.dtype.itemsize
        return range(start, start + (nbytes if all(self.shape) else 0))

    def wait(self) -> None:
        with self.device.use() as queue:
            queue.wait_for_stream(self.stream)

    def to_host(self) -> NDArray[Any]:
        if isinstance(self.owner, np.ndarray):
            return self.owner
        span = self.span
        with self.device.use() as queue:
            queue.wait_for_stream(self.stream)
            is_ours = isinstance(self.owner, Buffer)
            data = queue.read(self.owner if is_ours else Buffer(len(span), span.start)).data
            offset = self.address - (self.owner.address if is_ours else span.start)
            return np.ndarray(self.shape, self.dtype, data, offset, self.strides)

    def ready_on(self, device: Device, queue: Queue) -> "Placed":
        """The array where `queue` can read it. It is copied only if it is on another device."""
        if device is self.device:
            queue.wait_for_stream(self.stream)
            return self
        array = np.ascontiguousarray(self.to_host())
        buffer = queue.allocate(max(array.nbytes, 1))
        queue.write(buffer, array)
        return Placed(device, buffer.address, array.shape, array.strides, array.dtype, buffer)
