"""A GPU lab: write a kernel in Python, see it live under sliders, read true figures about it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpulab.backends.contract import Device, Platform
from gpulab.backends.discovery import device, devices, platforms
from gpulab.errors import (
    ArgumentError,
    ArgumentTypeError,
    CompileError,
    DeviceError,
    DeviceNotFoundError,
    DriverError,
    GpuLabError,
    describe_error,
)

if TYPE_CHECKING:
    from gpulab.images.benchmark import Benchmark
    from gpulab.images.parameters import Color, Mouse, Slider
    from gpulab.images.shaders import Shader, shader
    from gpulab.images.waves import wave
    from gpulab.widgets.view import LiveView, live

# These need NumPy, Numba or ipywidgets, which are slow to import.
_LOADED_ON_USE = {
    "Benchmark": "images.benchmark",
    "Color": "images.parameters",
    "LiveView": "widgets.view",
    "Mouse": "images.parameters",
    "Shader": "images.shaders",
    "Slider": "images.parameters",
    "live": "widgets.view",
    "shader": "images.shaders",
    "wave": "images.waves",
}

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Benchmark",
    "Color",
    "CompileError",
    "Device",
    "DeviceError",
    "DeviceNotFoundError",
    "DriverError",
    "GpuLabError",
    "LiveView",
    "Mouse",
    "Platform",
    "Shader",
    "Slider",
    "describe_error",
    "device",
    "devices",
    "live",
    "platforms",
    "shader",
    "wave",
]


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'gpulab' has no attribute {name!r}")
    return getattr(import_module(f"gpulab.{_LOADED_ON_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
