"""Builds a user's OpenCL C, and says what its kernels take."""

import ctypes
import os
import re
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from llvmlite import binding as llvm

from gpulab.backends.contract import Grid
from gpulab.backends.opencl import POCL
from gpulab.errors import ArgumentError, CompileError

_DTYPES = {"char": "i1", "short": "i2", "int": "i4", "long": "i8"}
_DTYPES |= {f"u{name}": code.replace("i", "u") for name, code in _DTYPES.items()}
_DTYPES |= {"half": "f2", "float": "f4", "double": "f8"}
_SPACES = {"GLOBAL": "global", "CONSTANT": "global", "LOCAL": "local", "PRIVATE": "private"}
_WIDEST_TYPE = 128  # bytes
_CPU_NAMES = {
    feature: ctypes.create_string_buffer(name)
    for feature, name in {
        "avx512f": b"skylake-avx512",
        "avx2": b"haswell",
        "sse2": b"x86-64",
    }.items()
}


@dataclass(frozen=True)
class Parameter:
    """`dtype` is that of its elements, or None for a structure."""

    type: str
    name: str
    space: str
    is_written: bool
    dtype: np.dtype[Any] | None = None
    length: int = 1  # of a vector
    width: int = 1  # the same in memory, where three take the room of four
    nbytes: int = 0  # of an element that has no `dtype`, unless it is void

    def of_type(self, type: str, nbytes: int = 0) -> "Parameter":
        found = re.fullmatch(r"([a-z]+)(\d*) ?\*?", type.replace("unsigned ", "u"))
        if not (found and found[1] in _DTYPES):
            return replace(self, nbytes=nbytes)
        length, dtype = int(found[2] or 1), np.dtype(_DTYPES[found[1]])
        return replace(self, dtype=dtype, length=length, width=length + (length == 3))

    def __str__(self) -> str:
        return f"{'local ' * (self.space == 'local')}{self.type} {self.name}"


def _parameter(kernel: Any, at: int) -> Parameter:
    name, type, address, qualifiers = (
        kernel.get_arg_info(at, getattr(cl.kernel_arg_info, key))
        for key in ("NAME", "TYPE_NAME", "ADDRESS_QUALIFIER", "TYPE_QUALIFIER")
    )
    space = cl.kernel_arg_address_qualifier.to_string(address)
    if re.match(r"(image\dd\w*|sampler|queue)_t", type):
        raise CompileError(f"{kernel.function_name} takes `{type} {name}`, which is not covered.")
    is_written = space == "GLOBAL" and not qualifiers & cl.kernel_arg_type_qualifier.CONST
    return Parameter(type, name, _SPACES[space], is_written).of_type(type)


def _name_the_cpu(device: Any) -> None:
    """PoCL's wheel calls a CPU newer than itself "generic", and then cannot compile for it.

    That version has no setting for the name, so it is replaced in the device's record. Reading
    through /proc is safe for the words there that are no pointers.
    """
    if (device.driver_version, device.version.rpartition("-")[2]) != ("3.0-rc2", "generic"):
        return
    features = llvm.get_host_cpu_features()
    name = next(name for feature, name in _CPU_NAMES.items() if features.get(feature))
    words = (ctypes.c_uint64 * 128).from_address(device.int_ptr)
    with open("/proc/self/mem", "rb", 0) as memory:
        for at, word in enumerate(words):
            with suppress(OSError, OverflowError):
                if os.pread(memory.fileno(), 8, word) == b"generic\0":
                    words[at] = ctypes.addressof(name)


def build(context: Any, source: str, path: Path) -> Any:
    (device,), folder = context.devices, str(path.absolute().parent)
    _name_the_cpu(device)
    # PoCL takes no quotes round a folder, so one with a space in its name is left out.
    options = ["-cl-kernel-arg-info", *([] if re.search(r"[\s'\"]", folder) else ["-I", folder])]
    program = cl._cl._Program(context, f"{source}\n")  # the kind that pyopencl does not cache
    try:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program.build(" ".join(options).encode(), [device])
    except cl.Error as error:
        log = program.get_build_info(device, cl.program_build_info.LOG).strip() or str(error)
        log = re.sub(r"\S*tempfile\S*\.cl|<kernel>|<source>", lambda _: path.name, log)
        if "-I" not in options and "file not found" in log:
            log += f"\n#include cannot look in {folder}, whose name has a space or a quote."
        raise CompileError(f"{path} does not build on {device.name.strip()}:\n{log}") from None
    return program


def _look_up(types: set[str], context: Any, source: str, path: Path) -> dict[str, tuple[str, int]]:
    """OpenCL gives only a typedef's name, so the compiler is asked what it is, and its size."""
    if not types:
        return {}
    has_double = "cl_khr_fp64" in context.devices[0].extensions
    scalars = [name for name in _DTYPES if name != "half" and (has_double or name != "double")]
    plain = ["", *(f"{name}{length}" for name in scalars for length in ("", 2, 3, 4, 8, 16))]
    lines = [source, "kernel void gpulab_types(global int *out) {"]
    for at, name in enumerate(types):
        tests = (
            f"{n} * __builtin_types_compatible_p({name}, {p})" for n, p in enumerate(plain) if n
        )
        lines += [f"out[{2 * at}] = 0; out[{2 * at + 1}] = sizeof({name});", "#ifdef __clang__"]
        lines += [f"out[{2 * at}] = {' + '.join(tests)};", "#endif"]
    kernel = cl.Kernel(build(context, "\n".join([*lines, "}"]), path), "gpulab_types")
    answers, queue = np.empty((len(types), 2), np.int32), cl.CommandQueue(context)
    kernel.set_arg(0, buffer := cl.Buffer(context, 0, answers.nbytes))
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), None)
    cl.enqueue_copy(queue, answers, buffer)
    return {name: (plain[n], size) for name, (n, size) in zip(types, answers.tolist(), strict=True)}


class OpenClKernel:
    """With no `function`, the file must have just one kernel."""

    def __init__(self, queue: Any, source: str, path: Path, function: str | None) -> None:
        self.queue, (device,) = queue, queue.context.devices
        program = build(queue.context, source, path)
        # NVIDIA's driver crashes when asked for the names of no kernels.
        has_any = program.get_info(cl.program_info.NUM_KERNELS)
        names = program.get_info(cl.program_info.KERNEL_NAMES).split(";") if has_any else []
        self.name = names[0] if function is None and len(names) == 1 else str(function).strip()
        if not names:
            raise ArgumentError(f"{path} has no function that is marked `kernel`.")
        if self.name not in names:
            wanted = (
                "Name a kernel of" if function is None else f"There is no kernel {function!r} in"
            )
            raise ArgumentError(f"{wanted} {path}. It has: {', '.join(names)}.")

        self._kernel = kernel = cl.Kernel(program, self.name)
        declared = [_parameter(kernel, at) for at in range(kernel.num_args)]
        unknown = {each.type.rstrip(" *") for each in declared if not each.dtype} - {"void"}
        found = _look_up(unknown, queue.context, source, path)
        self.parameters = [
            each.of_type(*found[name]) if (name := each.type.rstrip(" *")) in found else each
            for each in declared
        ]
        self.array_parameters, self.local_parameters = (
            [at for at, each in enumerate(self.parameters) if each.space == space]
            for space in ("global", "local")
        )
        arrays = (self.parameters[at] for at in self.array_parameters)
        widths = (
            each.dtype.itemsize * each.width if each.dtype else _WIDEST_TYPE for each in arrays
        )
        self.alignment = max(widths, default=1)
        self.most_threads, self.local_bytes = (
            kernel.get_work_group_info(getattr(cl.kernel_work_group_info, key), device)
            for key in ("WORK_GROUP_SIZE", "LOCAL_MEM_SIZE")
        )
        required = cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE
        self.required_threads = tuple(kernel.get_work_group_info(required, device))
        self.is_coherent = device.platform.name == POCL  # it never copies a host's array
        is_plain = (each.space == "private" and each.width == 1 for each in self.parameters)
        dtypes = [
            each.dtype if plain else None
            for each, plain in zip(self.parameters, is_plain, strict=True)
        ]
        kernel.set_scalar_arg_dtypes(dtypes)  # or pyopencl spends 10 µs on each number
        self._setting = threading.Lock()

    def enqueue(self, queue: Any, values: Sequence[Any], grid: Grid) -> Any:
        """`values` has a number of bytes for each local parameter."""
        values = list(values)
        for at in self.local_parameters:
            values[at] = cl.LocalMemory(values[at])
        (x, y, z), threads = grid.blocks, grid.threads
        everyone = x * threads[0], y * threads[1], z * threads[2]
        rank = 3 if everyone[2] > 1 else 2 if everyone[1] > 1 else 1
        with self._setting:
            self._kernel.set_args(*values)
            return cl.enqueue_nd_range_kernel(
                queue.commands, self._kernel, everyone[:rank], threads[:rank]
            )
