"""Arrays that stay on a device between launches, whichever device that is."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpulab.backends import discovery
from gpulab.backends.arrays import DEFAULT_STREAM, Placed, packed_strides
from gpulab.backends.contract import Device, Queue
from gpulab.errors import ArgumentError, ArgumentTypeError, DeviceError
from gpulab.interrupts import uninterrupted


class DeviceArray:
    """An array in a device's memory, in C order. Get one from `to_device` or `device_array`."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: Device) -> None:
        if dtype.hasobject:
            raise ArgumentTypeError(f"A device cannot hold Python objects, and dtype is {dtype}.")
        discovery.target_of(device, "kernels written in Python")
        self._shape, self._dtype, self._device = shape, dtype, device
        with device.use() as queue:
            self._buffer, self._queue = queue.allocate(max(self.nbytes, 1)), queue
        strides = packed_strides(shape, dtype.itemsize)
        self._placed = Placed(device, self._buffer.address, shape, strides, dtype, self._buffer)
        self._gpulab_part: Any = None  # what a launch made of it

    shape = property(lambda self: self._shape)
    dtype = property(lambda self: self._dtype)
    device = property(lambda self: self._device)
    ndim = property(lambda self: len(self._shape))
    size = property(lambda self: math.prod(self._shape))
    nbytes = property(lambda self: self.size * self._dtype.itemsize)

    def __len__(self) -> int:
        return self._shape[0] if self._shape else 0

    def _refuse_if_freed(self) -> None:
        if self._device._queue is not self._queue:
            raise DeviceError(f"{self!r} went with its device's close(). Make it again.")

    def _ready(self, queue: Queue) -> None:
        self._refuse_if_freed()
        queue.wait_for_stream(self._placed.stream)

    def copy_to_host(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Its values in a new NumPy array, or in `out`."""
        if out is not None:
            self._match(out)
            out[...] = self.copy_to_host()
            return out
        out = np.empty(self._shape, self._dtype)
        with self._device.use() as queue:
            self._ready(queue)
            queue.read_into(self._buffer, out)
        return out

    def copy_to_device(self, values: ArrayLike) -> None:
        """Replace its values by those of an array of the same shape and type."""
        array = np.asarray(values, order="C")
        self._match(array)
        with self._device.use() as queue:
            self._ready(queue)
            queue.write(self._buffer, array)

    def _match(self, array: NDArray[Any]) -> None:
        if (array.shape, array.dtype) != (self._shape, self._dtype):
            raise ArgumentError(
                f"A {array.dtype} array of shape {array.shape} does not fit {self!r}."
            )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError(f"{self!r} cannot be read without a copy.")
        return np.asarray(self.copy_to_host(), dtype)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(element := self.copy_to_host()[index], np.ndarray):
            raise ArgumentError(
                f"{self!r} gives only single elements. Slice its copy_to_host(), or slice it "
                "inside the kernel."
            )
        return element

    def __setitem__(self, index: Any, value: Any) -> None:
        raise ArgumentTypeError(f"Change {self!r} with a kernel, or with copy_to_device().")

    def __iter__(self) -> Any:
        return iter(self.copy_to_host())

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._device.target != "cuda":
            raise AttributeError(f"{self!r} is not on a GPU")
        self._refuse_if_freed()
        # From now on another library may be writing it.
        if not self._placed.stream:
            self._placed = self._placed._replace(stream=DEFAULT_STREAM)
            if part := self._gpulab_part:
                self._gpulab_part = part._replace(array=self._placed, home=f"{part.home} lent")
        types = {"typestr": self._dtype.str, "descr": self._dtype.descr}
        return {"shape": self._shape, **types, "data": (self._placed.address, False), "version": 3}

    def __repr__(self) -> str:
        return f"<DeviceArray {self._dtype} {self._shape} on {self._device.id}>"


def to_device(values: ArrayLike, device: str | Device | None = None) -> DeviceArray:
    """Copy an array to a device, where it stays until it is no longer used."""
    on_gpu = None if isinstance(values, DeviceArray) else Placed.on_gpu(values)
    host = np.asarray(on_gpu.to_host() if on_gpu else values)
    array = DeviceArray(host.shape, host.dtype, discovery.device(device))
    array.copy_to_device(host)
    return array


def device_array(
    shape: int | tuple[int, ...], dtype: DTypeLike = np.float64, device: str | Device | None = None
) -> DeviceArray:
    """An array of zeros on a device."""
    try:
        like = np.broadcast_to(np.zeros((), dtype), shape)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"No array has shape {shape!r} and dtype {dtype!r}: {error}.") from None
    array = DeviceArray(like.shape, like.dtype, discovery.device(device))
    with array.device.use() as queue:
        queue.fill(array._buffer, 0)
        queue.finish()
    return array


@uninterrupted()
def random_states(count: int, seed: int, device: str | Device | None = None) -> DeviceArray:
    """States for `numba.cuda.random`, as `create_xoroshiro128p_states` makes them on a GPU."""
    from gpulab.compiler.numba_cuda import xoroshiro_states

    return to_device(xoroshiro_states(count, seed), device)
