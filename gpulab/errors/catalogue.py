"""Turns a CUDA or OpenCL status code into a name, a kind, a description and a remedy."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

from gpulab.errors import advice
from gpulab.errors.exceptions import ArgumentError, ArgumentTypeError, DriverError
from gpulab.interrupts import uninterrupted

_RETIRED = "This code is no longer in use."


@dataclass(frozen=True)
class ErrorInfo:
    """What a driver's status code means. `remedy` is empty where there is no general one."""

    library: str
    code: int
    name: str
    kind: str
    description: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.name} ({self.code}): {self.description} {self.remedy}".rstrip()


@dataclass(frozen=True)
class _Entry:
    code: int
    name: str
    description: str


@cache
@uninterrupted()
def _cuda_entries() -> list[_Entry]:
    """The driver's codes, then the runtime's. Where both have a code, they mean the same."""
    if find_spec("cuda") is None:  # macOS
        return []
    from cuda.bindings import driver, runtime

    return [
        _Entry(int(status), status.name, _plain_text(status.__doc__ or "") or _RETIRED)
        for status in (*driver.CUresult, *runtime.cudaError_t)
    ]


@cache
@uninterrupted()
def _opencl_entries() -> list[_Entry]:
    from pyopencl import status_code

    return [
        _Entry(getattr(status_code, name), f"CL_{name}", advice.describe_opencl(name))
        for name in dir(status_code)
        if name.isupper()
    ]


def _plain_text(docstring: str) -> str:
    return " ".join(re.sub(r":py:obj:`~?\.?|`|\[Deprecated]", "", docstring).split())


_LIBRARIES: dict[str, tuple[Callable[[], list[_Entry]], dict[int, str]]] = {
    "cuda": (_cuda_entries, advice.CUDA_REMEDIES),
    "opencl": (_opencl_entries, advice.OPENCL_REMEDIES),
}


def describe_error(library: str, code: int | str) -> ErrorInfo:
    """Explain a status code of "cuda" or "opencl", given as a number or by its name."""
    key = str(library).strip().lower()
    if key not in _LIBRARIES:
        raise ArgumentError(f"library is {library!r}; it must be 'cuda' or 'opencl'.")
    list_entries, remedies = _LIBRARIES[key]
    entries = list_entries()
    number = _code_number(code, entries)
    for entry in entries:
        if entry.code == number:
            kind = advice.kind_of(entry.name)
            remedy = remedies.get(number, advice.REMEDIES_BY_KIND.get(kind, ""))
            return ErrorInfo(key, number, entry.name, kind, entry.description, remedy)
    return ErrorInfo(
        key,
        number,
        f"UNKNOWN_{key.upper()}_ERROR",
        "unknown",
        f"The installed {key} library does not define code {number}.",
        "It may come from a newer driver or a vendor's extension: see the driver's manual.",
    )


def _code_number(code: int | str, entries: list[_Entry]) -> int:
    if not isinstance(code, str):
        try:
            return operator.index(code)
        except TypeError:
            raise ArgumentTypeError(f"code is {code!r}; give a whole number or a name.") from None
    text = code.strip().lower()
    for entry in entries:
        if entry.name.lower() in (text, f"cl_{text}", f"cuda_error_{text}"):
            return entry.code
    try:
        return int(text, 16 if "0x" in text else 10)
    except ValueError:
        raise ArgumentError(f"code {code!r} is neither a number nor a known name.") from None


def driver_error(library: str, code: int, step: str) -> DriverError:
    """The exception for a driver call, named by `step`, that returned `code`."""
    return DriverError(step, describe_error(library, code))
