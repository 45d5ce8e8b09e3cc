"""Checked calls into the CUDA driver: one at a time, or a whole loop of them from compiled code."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from gpulab.errors import driver_error
from gpulab.interrupts import uninterrupted


def call(name: str, *arguments: Any) -> Any:
    """Call a driver function, raise if it fails, and give its result."""
    status, *results = getattr(driver, name)(*arguments)
    if status:
        raise driver_error("cuda", status, name)
    return results[0] if results else None


def _native(name: str, argument_count: int) -> Any:
    signature = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * argument_count)
    return signature(int(call("cuGetProcAddress", name.encode(), 12000, 0)))


@cache
def _compiled_loop() -> Callable[..., tuple[int, bool]]:
    import numba

    launch, synchronize = _native("cuLaunchKernelEx", 4), _native("cuStreamSynchronize", 1)

    def loop(
        config: int, function: int, pointers: int, stream: int, argument: Any, values: Any
    ) -> tuple[int, bool]:
        for value in values:
            argument[0] = value
            status = launch(config, function, pointers, 0)
            if status:
                return status, False
            status = synchronize(stream)
            if status:
                return status, True
        return 0, True

    compiled: Callable[..., tuple[int, bool]] = numba.njit(nogil=True)(loop)
    return compiled


@uninterrupted()  # the first call compiles
def launch_and_wait_for_each(
    config: Any, function: Any, pointers: int, argument: Any, values: NDArray[Any]
) -> None:
    """A small launch and its wait take 10 µs, to which the interpreter would add a tenth."""
    slot = np.frombuffer(argument, values.dtype)
    handles = config.getPtr(), int(function), pointers, int(config.hStream)
    status, launched = _compiled_loop()(*handles, slot, values)
    if status:
        raise driver_error(
            "cuda", status, "cuStreamSynchronize" if launched else "cuLaunchKernelEx"
        )
