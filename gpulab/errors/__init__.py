"""Exceptions, and the catalogue of driver codes."""

from gpulab.errors.catalogue import ErrorInfo, describe_error, driver_error
from gpulab.errors.exceptions import (
    ArgumentError,
    ArgumentTypeError,
    BarrierError,
    BoundsError,
    CompileError,
    DeviceError,
    DeviceNotFoundError,
    DriverError,
    GpuLabError,
    KernelError,
    RaceError,
    SearchInterrupted,
    UninitializedError,
)

__all__ = [
    "KernelError",
    "BoundsError",
    "RaceError",
    "BarrierError",
    "UninitializedError",
    "ArgumentError",
    "ArgumentTypeError",
    "CompileError",
    "DeviceError",
    "DeviceNotFoundError",
    "DriverError",
    "ErrorInfo",
    "GpuLabError",
    "SearchInterrupted",
    "describe_error",
    "driver_error",
]
