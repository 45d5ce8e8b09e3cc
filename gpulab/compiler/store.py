"""Keeps compiled kernels on disk, so that the next process need not compile them again.

A kernel's name is a hash of what it computes and of all that made it, so none goes stale.
"""

import hashlib
import os
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from llvmlite import binding as llvm
from platformdirs import user_cache_path

from gpulab.backends.contract import Device

MOST_KEPT = 500
Kernel = TypeVar("Kernel")


def folder() -> Path:
    return Path(os.path.expanduser(os.environ.get("GPULAB_CACHE") or user_cache_path("gpulab")))


def _stamps() -> list[tuple[str, int, int]]:
    """Of gpulab's files and its compilers', which are too slow to import for it."""
    specs = filter(None, map(find_spec, ("numba", "llvmlite", "numba_cuda")))
    files = [*Path(__file__).parents[1].rglob("*.py"), *(Path(str(each.origin)) for each in specs)]
    return sorted((str(file), (stat := file.stat()).st_mtime_ns, stat.st_size) for file in files)


_STAMPS = _stamps()  # now, since an upgrade may change them under a running process


@cache
def _tools(target: str | None) -> bytes:
    settings = [each for each in os.environ.items() if each[0].startswith("NUMBA_")]
    machine = (
        import_module("cuda.bindings.nvjitlink").version()
        if target == "cuda"
        else llvm.get_host_cpu_features().flatten()
    )
    made_with = sys.version, _STAMPS, sorted(settings), machine
    return hashlib.sha256(repr(made_with).encode()).digest()


def _path(form: Any, device: Device) -> Path:
    name = hashlib.sha256(_tools(device.target) + pickle.dumps((device.architecture, form)))
    return folder() / f"{name.hexdigest()}.kernel"


def holds(form: Any, device: Device) -> bool:
    return os.path.exists(_path(form, device))


def kept(form: Any, device: Device, compile_kernel: Callable[[], Kernel]) -> Kernel:
    """`form` says all that the kernel computes. A damaged or unwritable store costs only time."""
    path = _path(form, device)
    try:
        pickled = zlib.decompress(path.read_bytes())  # which has a checksum
    except (OSError, zlib.error):
        kernel = compile_kernel()
        with suppress(OSError):
            _write(path, zlib.compress(pickle.dumps(kernel), 1))
        return kernel
    with suppress(OSError):
        path.touch()
    found: Kernel = pickle.loads(pickled)
    return found


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as drafts:
        (draft := Path(drafts, path.name)).write_bytes(data)
        draft.replace(path)
    files = list(path.parent.glob("[0-9a-f]" * len(path.stem) + path.suffix))  # only its own
    if len(files) > MOST_KEPT:
        for unused in sorted(files, key=os.path.getmtime)[: len(files) - MOST_KEPT * 3 // 4]:
            unused.unlink()
