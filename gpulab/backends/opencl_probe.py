"""Run as a script, prints one OpenCL driver's platforms as JSON.

A broken driver can crash or hang whoever loads it, so each is first asked in a process of its own.
The arguments are a folder for the answer and, unless the driver is pyopencl's own, its library.
"""

import ctypes
import json
import os
import sys
from pathlib import Path
from typing import Any

import pyopencl as cl


def _failure(error: Any) -> dict[str, Any]:
    return {"failure": {"step": error.routine, "code": error.code}}


def _chip(device: Any) -> str | None:
    if device.type & cl.device_type.CPU:
        return "host"
    if "cl_nv_device_attribute_query" in device.extensions:
        return f"pci:{device.pci_domain_id_nv}:{device.pci_bus_id_nv}"
    return None


def _describe_device(device: Any) -> dict[str, Any]:
    kinds = {"gpu": cl.device_type.GPU, "cpu": cl.device_type.CPU}
    return {
        "name": device.name.strip(),
        "type": next((name for name, bit in kinds.items() if device.type & bit), "accelerator"),
        "driver": device.driver_version.strip(),
        "architecture": " ".join(device.version.split()[:2]),
        "compute_units": device.max_compute_units,
        "clock_mhz": device.max_clock_frequency,
        "memory_bytes": device.global_mem_size,
        "local_memory_bytes": device.local_mem_size,
        "max_work_group_size": device.max_work_group_size,
        "max_work_item_sizes": device.max_work_item_sizes,
        "chip": _chip(device),
        "lanes": device.native_vector_width_float,
    }


def _describe_platform(platform: Any) -> dict[str, Any]:
    description = {"name": platform.name, "version": platform.version, "devices": []}
    try:
        description["devices"] = [_describe_device(device) for device in platform.get_devices()]
    except cl.Error as error:
        description |= _failure(error)
    return description


def _probe(folder: str, library: str | None = None) -> dict[str, Any]:
    if library is not None:
        os.environ["PYOPENCL_HOME"] = folder  # hides the driver in pyopencl's own folder
        try:
            ctypes.CDLL(library)  # the loader would skip it without saying why
        except OSError as error:
            return {"unloadable": str(error)}
    try:
        return {"platforms": [_describe_platform(platform) for platform in cl.get_platforms()]}
    except cl.Error as error:
        return _failure(error)


if __name__ == "__main__":
    # Not to standard output: drivers write there too.
    Path(sys.argv[1], "answer.json").write_text(json.dumps(_probe(*sys.argv[1:])))
