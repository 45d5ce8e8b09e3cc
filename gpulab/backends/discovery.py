"""Lists platforms and devices, and finds a device by its id. Each back end loads on first need."""

import os
import sys
import threading
from collections.abc import Iterable
from importlib import import_module

from gpulab.backends.contract import Device, Platform, Problem
from gpulab.backends.listing import DeviceList, PlatformList
from gpulab.errors import ArgumentError, ArgumentTypeError, DeviceError, DeviceNotFoundError
from gpulab.interrupts import uninterrupted

_BACKENDS = {"cuda": "CUDA", "cpu": "Host", "opencl": "OpenCL"}
_PYTHON_BACKENDS = ("cuda", "cpu")  # those that run kernels written in Python
_TYPES = ("all", "gpu", "cpu", "accelerator")
_discovered: dict[str, list[Platform]] = {}
_lock = threading.Lock()


@uninterrupted()
def _discover(backend: str) -> list[Platform]:
    if backend == "cuda" and sys.platform == "darwin":
        remedy = "Use the CPU, or a remote GPU box."
        return [Platform("CUDA", problem=Problem("Starting CUDA", "macOS has none.", remedy))]
    try:
        found: list[Platform] = import_module(f"gpulab.backends.{backend}").discover()
    except Exception as error:  # one back end's failure must not hide the others
        name = _BACKENDS[backend]
        remedy = f"If this machine supports {name}, reinstall gpulab and the driver."
        problem = Problem(f"Starting {name}", f"{type(error).__name__}: {error}.", remedy)
        return [Platform(name, problem=problem)]
    return found


def _platforms_of(backends: Iterable[str]) -> list[Platform]:
    platforms = []
    for backend in backends:
        with _lock:
            if backend not in _discovered:
                _discovered[backend] = _discover(backend)
        platforms += _discovered[backend]
    return platforms


def _devices_of(backends: Iterable[str]) -> list[Device]:
    return [found for platform in _platforms_of(backends) for found in platform.devices]


def platforms() -> PlatformList:
    """Every platform, with its devices or with the reason that it has none."""
    return PlatformList(_platforms_of(_BACKENDS))


def devices(type: str = "all") -> DeviceList:
    """The usable devices of one type: "all", "gpu", "cpu" or "accelerator"."""
    wanted = str(type).strip().lower()
    if wanted not in _TYPES:
        raise ArgumentError(f"type is {type!r}; it must be one of {', '.join(_TYPES)}.")
    return DeviceList(found for found in _devices_of(_BACKENDS) if wanted in ("all", found.type))


def python_devices() -> list[Device]:
    """The devices that run kernels written in Python."""
    return _devices_of(_PYTHON_BACKENDS)


def target_of(device: Device, job: str) -> str:
    """The code generator for a device, which must be one that runs kernels written in Python."""
    if device.target is None:
        able = ", ".join(map(str, python_devices()))
        raise DeviceError(f"{device} cannot run {job}. These can: {able}.")
    return device.target


def gpu_holding(address: int) -> Device:
    """The GPU on which another library allocated `address`."""
    platform = (_discovered.get("cuda") or _platforms_of(["cuda"]))[0]
    if len(platform.devices) == 1 and not platform.problem:
        return platform.devices[0]
    if not platform.devices:
        return device("cuda:0")  # which raises, with the reason
    return device(f"cuda:{import_module('gpulab.backends.cuda').ordinal_holding(address)}")


def is_chosen() -> bool:
    return bool(os.environ.get("GPULAB_DEVICE", "").strip())


def device(id: str | Device | None = None) -> Device:
    """The device with this id. With none, that of GPULAB_DEVICE, else the best for Python code."""
    if isinstance(id, Device):
        return id
    if id is not None:
        if not isinstance(id, str):
            raise ArgumentTypeError(f"device is {id!r}; give an id such as 'cpu' or 'cuda:0'.")
        return _find(id, "")
    if chosen := os.environ.get("GPULAB_DEVICE", "").strip():
        return _find(chosen, " (from GPULAB_DEVICE)")
    return max(python_devices(), key=lambda found: (found.type == "gpu", found.rating))


def _find(id: str, origin: str) -> Device:
    wanted = "".join(id.lower().split())
    backend = [name for name in _BACKENDS if name == wanted.partition(":")[0]]
    for found in _devices_of(backend):
        if wanted == found.id or found.id in (f"{wanted}:0", f"{wanted}:0:0"):
            return found
    lines = [f"There is no device {id!r}{origin}. Present: {', '.join(map(str, devices()))}."]
    lines += [f"{each.name}: {each.problem}" for each in _platforms_of(backend) if each.problem]
    raise DeviceNotFoundError("\n".join(lines))
