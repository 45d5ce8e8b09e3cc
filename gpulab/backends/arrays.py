"""An array's place in memory, on the host or on a GPU, and how to bring it to a device."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpulab.backends import discovery
from gpulab.backends.contract import Buffer, Device, Queue

_DEFAULT_STREAM = 1


@lru_cache(maxsize=64)
def _packed(typestr: str, shape: tuple[int, ...]) -> tuple[np.dtype[Any], tuple[int, ...]]:
    """An array's type, and its strides if its rows lie end to end."""
    dtype = np.dtype(typestr)
    return dtype, tuple(dtype.itemsize * math.prod(shape[at + 1 :]) for at in range(len(shape)))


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
        cpu = discovery.device("cpu")
        return cls(cpu, array.ctypes.data, array.shape, array.strides, array.dtype, array)

    @classmethod
    def on_gpu(cls, array: Any) -> "Placed | None":
        """For an array of Numba, CuPy or PyTorch on a GPU. None for anything else."""
        if (interface := getattr(array, "__cuda_array_interface__", None)) is None:
            return None
        address, shape = interface["data"][0], interface["shape"]
        dtype, strides = _packed(interface["typestr"], shape)
        if 0 in shape:  # it has no address
            return cls.on_host(np.empty(shape, dtype))
        device, strides = discovery.gpu_holding(address), interface.get("strides") or strides
        stream = interface.get("stream") or _DEFAULT_STREAM
        return cls._make((device, address, shape, strides, dtype, array, stream))

    def wait(self) -> None:
        with self.device.use() as queue:
            queue.wait_for_stream(self.stream)

    def to_host(self) -> NDArray[Any]:
        if isinstance(self.owner, np.ndarray):
            return self.owner
        shape, strides = self.shape, self.strides
        reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        extent = Buffer(sum(map(abs, reaches)) + self.dtype.itemsize, self.address - before)
        with self.device.use() as queue:
            queue.wait_for_stream(self.stream)
            return np.ndarray(shape, self.dtype, queue.read(extent).data, before, strides)

    def ready_on(self, device: Device, queue: Queue) -> "Placed":
        """The array where `queue` can read it. It is copied only if it is on another device."""
        if device is self.device:
            queue.wait_for_stream(self.stream)
            return self
        array = np.ascontiguousarray(self.to_host())
        buffer = queue.allocate(max(array.nbytes, 1))
        queue.write(buffer, array)
        return Placed(device, buffer.address, array.shape, array.strides, array.dtype, buffer)
