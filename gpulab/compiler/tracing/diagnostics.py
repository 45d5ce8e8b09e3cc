"""Turns a failure while tracing into a short message with the user's line."""

import linecache
import re
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from types import CodeType

from gpulab.compiler.program import Untraceable
from gpulab.errors import CompileError, GpuLabError

_LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[2]),
    "<frozen ",
)


def is_library(code: CodeType) -> bool:
    return code.co_filename.startswith(_LIBRARY_FOLDERS)


def compile_error(error: Exception, calls: Sequence[tuple[CodeType, int]]) -> CompileError:
    """`calls` runs from the outermost function, with the line that each had reached."""
    reason = str(error)
    if not isinstance(error, Untraceable | GpuLabError):
        reason = f"{type(error).__name__}: {re.sub(r'''(?<=['])Real(?=['])''', 'number', reason)}"
    own = [at for at, (code, _) in enumerate(calls) if not is_library(code)]
    place = own[-1] if own else len(calls) - 1
    if place < len(calls) - 1 and not isinstance(error, GpuLabError):
        reason = f"{calls[place + 1][0].co_qualname}() cannot be used here. Within it, {reason}"
    code, line = calls[place]
    path = Path(code.co_filename)
    is_cell = path.parent.name.startswith("ipykernel_") or path.name.startswith("<")
    where = f"line {line}" if is_cell else f"{path.name}, line {line}"
    source = linecache.getline(code.co_filename, line).strip()
    lines = [f"Cannot compile {calls[0][0].co_name}: {reason}", f"  {where}, in {code.co_name}"]
    return CompileError("\n".join([*lines, f"    {source}"] if source else lines))
