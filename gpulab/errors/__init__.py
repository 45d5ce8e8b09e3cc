"""Exceptions, and the catalogue of driver codes."""

from gpulab.errors.catalogue import ErrorInfo, describe_error, driver_error
from gpulab.errors.exceptions import (
    ArgumentError,
    ArgumentTypeError,
    CompileError,
    DeviceError,
    DeviceNotFoundError,
    DriverError,
    GpuLabError,
)

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "CompileError",
    "DeviceError",
    "DeviceNotFoundError",
    "DriverError",
    "ErrorInfo",
    "GpuLabError",
    "describe_error",
    "driver_error",
]
