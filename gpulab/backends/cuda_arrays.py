"""Reads arrays that Numba, CuPy or PyTorch keep on a GPU, through `__cuda_array_interface__`."""

from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from gpulab.backends import discovery
from gpulab.backends.contract import Buffer
from gpulab.backends.cuda_calls import call


class ForeignArray:
    def __init__(self, array: Any) -> None:
        self._array, self._interface = array, array.__cuda_array_interface__
        self._address = self._interface["data"][0]
        ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        self.device = discovery.device(
            f"cuda:{call('cuPointerGetAttribute', ordinal, self._address)}"
        )

    def wait(self) -> None:
        """Wait for the stream that the owner names; with none named, for the default one."""
        stream = self._interface.get("stream") or driver.CU_STREAM_LEGACY
        with self.device.use():
            call("cuStreamSynchronize", driver.CUstream(stream))

    def to_host(self) -> NDArray[Any]:
        shape, dtype = self._interface["shape"], np.dtype(self._interface["typestr"])
        strides = self._interface.get("strides") or np.empty(shape, dtype).strides
        reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0)
        extent = Buffer(sum(map(abs, reaches)) + dtype.itemsize, self._address - before)
        with self.device.use() as queue:
            return np.ndarray(shape, dtype, queue.read(extent).data, before, strides)
