"""A GPU lab: write a kernel in Python, see it live under sliders, read true figures about it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpulab.backends.contract import Device, Platform
from gpulab.backends.discovery import device, devices, platforms
from gpulab.errors import (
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
    describe_error,
)
from gpulab.interrupts import uninterrupted

if TYPE_CHECKING:
    from gpulab import gallery, hashes, puzzles
    from gpulab.analysis.comparison import Comparison, compare
    from gpulab.analysis.inspection import Inspection, inspect
    from gpulab.analysis.tuning import Tuning, tune
    from gpulab.compiler.words import Word
    from gpulab.hashing.blocks import BITCOIN_BLOCKS, QUARKCOIN_GENESIS
    from gpulab.hashing.checks import HashBatch, check_hashes
    from gpulab.hashing.headers import Header
    from gpulab.hashing.searching import Found, search
    from gpulab.hashing.targets import Target
    from gpulab.images.benchmark import Benchmark
    from gpulab.images.export import Saved
    from gpulab.images.helpers import clamp, colormap, hsv, mix, pixel, sample, smoothstep
    from gpulab.images.parameters import Color, Mouse, Slider
    from gpulab.images.shaders import Shader, shader
    from gpulab.images.simulations import Simulation, simulation
    from gpulab.images.views import View
    from gpulab.images.waves import wave
    from gpulab.kernels.arrays import DeviceArray, device_array, random_states, to_device
    from gpulab.kernels.checking.report import CheckReport
    from gpulab.kernels.kernel import Kernel, kernel
    from gpulab.tasks.queue import TaskQueue
    from gpulab.tasks.ratings import measure_ratings
    from gpulab.tasks.task import Task
    from gpulab.widgets.hash_lab import HashPanel, hash_panel
    from gpulab.widgets.timeline import timeline
    from gpulab.widgets.view import LiveView, live

# These need NumPy, Numba or ipywidgets, which are slow to import.
_LOADED_ON_USE = {
    "BITCOIN_BLOCKS": "hashing.blocks",
    "QUARKCOIN_GENESIS": "hashing.blocks",
    "Word": "compiler.words",
    "Found": "hashing.searching",
    "HashBatch": "hashing.checks",
    "HashPanel": "widgets.hash_lab",
    "Header": "hashing.headers",
    "Target": "hashing.targets",
    "check_hashes": "hashing.checks",
    "hash_panel": "widgets.hash_lab",
    "search": "hashing.searching",
    "Benchmark": "images.benchmark",
    "Color": "images.parameters",
    "LiveView": "widgets.view",
    "Mouse": "images.parameters",
    "Shader": "images.shaders",
    "Slider": "images.parameters",
    "live": "widgets.view",
    "shader": "images.shaders",
    "wave": "images.waves",
    "TaskQueue": "tasks.queue",
    "Task": "tasks.task",
    "measure_ratings": "tasks.ratings",
    "timeline": "widgets.timeline",
    "Kernel": "kernels.kernel",
    "kernel": "kernels.kernel",
    "DeviceArray": "kernels.arrays",
    "to_device": "kernels.arrays",
    "device_array": "kernels.arrays",
    "random_states": "kernels.arrays",
    "CheckReport": "kernels.checking.report",
    "View": "images.views",
    "Simulation": "images.simulations",
    "simulation": "images.simulations",
    "Saved": "images.export",
    "clamp": "images.helpers",
    "colormap": "images.helpers",
    "hsv": "images.helpers",
    "mix": "images.helpers",
    "pixel": "images.helpers",
    "sample": "images.helpers",
    "smoothstep": "images.helpers",
    "inspect": "analysis.inspection",
    "Inspection": "analysis.inspection",
    "tune": "analysis.tuning",
    "Tuning": "analysis.tuning",
    "compare": "analysis.comparison",
    "Comparison": "analysis.comparison",
}

__all__ = [
    "BITCOIN_BLOCKS",
    "QUARKCOIN_GENESIS",
    "ArgumentError",
    "ArgumentTypeError",
    "BarrierError",
    "Benchmark",
    "BoundsError",
    "CheckReport",
    "Color",
    "Comparison",
    "CompileError",
    "Device",
    "DeviceArray",
    "DeviceError",
    "DeviceNotFoundError",
    "DriverError",
    "FileError",
    "Found",
    "GpuLabError",
    "HashBatch",
    "HashPanel",
    "Header",
    "Inspection",
    "Kernel",
    "KernelError",
    "LiveView",
    "Mouse",
    "Platform",
    "QueueClosed",
    "QueueFull",
    "RaceError",
    "Saved",
    "SearchInterrupted",
    "Shader",
    "Simulation",
    "Slider",
    "Target",
    "Task",
    "TaskQueue",
    "Tuning",
    "UninitializedError",
    "View",
    "Word",
    "check_hashes",
    "clamp",
    "colormap",
    "compare",
    "describe_error",
    "device",
    "device_array",
    "devices",
    "gallery",
    "hash_panel",
    "hashes",
    "hsv",
    "inspect",
    "kernel",
    "live",
    "measure_ratings",
    "mix",
    "pixel",
    "platforms",
    "puzzles",
    "random_states",
    "sample",
    "search",
    "shader",
    "simulation",
    "smoothstep",
    "timeline",
    "to_device",
    "tune",
    "wave",
]


@uninterrupted()
def __getattr__(name: str) -> Any:
    if name in ("gallery", "hashes", "puzzles"):
        return import_module(f"gpulab.{name}")
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'gpulab' has no attribute {name!r}")
    value = getattr(import_module(f"gpulab.{_LOADED_ON_USE[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
