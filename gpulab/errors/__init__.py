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
    FileError,
    GpuLabError,
    KernelError,
    QueueClosed,
    QueueFull,
    RaceError,
    SearchInterrupted,
    UninitializedError,
)

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "BarrierError",
    "BoundsError",
    "CompileError",
    "DeviceError",
    "DeviceNotFoundError",
    "DriverError",
    "ErrorInfo",
    "FileError",
    "GpuLabError",
    "KernelError",
    "QueueClosed",
    "QueueFull",
    "RaceError",
    "SearchInterrupted",
    "UninitializedError",
    "describe_error",
    "driver_error",
]
