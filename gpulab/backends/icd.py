"""Finds the installed OpenCL drivers (ICDs), and keeps the broken ones out of this process."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpulab.backends.contract import Problem
from gpulab.errors import driver_error

PROBE_SECONDS = 20
_environment_lock = threading.Lock()


@dataclass(frozen=True)
class Icd:
    """A driver's library. With none, whatever pyopencl finds alone: its PoCL, or the system's."""

    label: str
    library: str | None = None
    problem: Problem | None = None


def _from_file(path: Path) -> Icd:
    try:
        library = path.read_text(errors="replace").strip()
    except OSError as error:
        cause = f"{error.strerror}."
    else:
        if library and library.isprintable():
            return Icd(str(path), library)
        cause = "It does not hold the name of one library."
    return Icd(str(path), problem=Problem(f"Reading {path}", cause, _reinstall(str(path))))


def _reinstall(label: str) -> str:
    return f"Reinstall this driver, or remove {label}."


def installed() -> list[Icd]:
    """The drivers in the places where the ICD loader looks."""
    chosen = os.environ.get("OCL_ICD_VENDORS") or os.environ.get("OPENCL_VENDOR_PATH")
    places = [chosen] if chosen else [f"{sys.prefix}/etc/OpenCL/vendors", "/etc/OpenCL/vendors"]
    libraries = os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)
    found = [Icd(library, library) for library in libraries if library]
    for place in map(Path, places):
        if place.suffix == ".icd":
            found.append(_from_file(place))
        elif place.is_file():
            found.append(Icd(str(place), str(place)))
        else:
            found.extend(map(_from_file, sorted(place.glob("*.icd"))))
    return [*{icd.library or icd.label: icd for icd in found}.values(), Icd("pyopencl's driver")]


def _environment(folder: str, icds: Sequence[Icd]) -> dict[str, str]:
    """This process's environment, changed so that the loader sees only `icds`, in `folder`."""
    for number, icd in enumerate(icds):
        if icd.library:
            Path(folder, f"{number}.icd").write_text(icd.library + "\n")
    environment = os.environ | {"OCL_ICD_VENDORS": folder}
    environment.pop("OCL_ICD_FILENAMES", None)  # left empty, it corrupts the loader's heap
    if all(icd.library for icd in icds):
        environment["PYOPENCL_HOME"] = folder
    return environment


def failure_problem(failure: dict[str, Any]) -> Problem:
    return Problem.from_error(driver_error("opencl", failure["code"], failure["step"]))


def probe(icd: Icd) -> list[dict[str, Any]] | Problem:
    """Ask one driver for its platforms, from a child process."""
    if icd.problem:
        return icd.problem
    step, remedy = f"Loading {icd.label}", _reinstall(icd.label)
    script = Path(__file__).with_name("opencl_probe.py")
    with tempfile.TemporaryDirectory() as folder:
        try:
            child = subprocess.run(
                [sys.executable, "-P", script, folder, *filter(None, [icd.library])],
                env=_environment(folder, [icd]),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=PROBE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return Problem(step, f"It did not answer in {PROBE_SECONDS} s.", remedy)
        if not (answer_file := Path(folder, "answer.json")).exists():
            last_words = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
            cause = " ".join([f"It ended its process (status {child.returncode}).", *last_words])
            return Problem(step, cause, remedy)
        answer = json.loads(answer_file.read_text())
    if "unloadable" in answer:
        return Problem(step, f"{answer['unloadable']}.", remedy)
    if "failure" in answer:
        return failure_problem(answer["failure"])
    platforms: list[dict[str, Any]] = answer["platforms"]
    return platforms


@contextmanager
def only(icds: Sequence[Icd]) -> Iterator[None]:
    """Show this process's loader only `icds`. It looks once, at the first call for platforms."""
    with _environment_lock, tempfile.TemporaryDirectory() as folder:
        before = dict(os.environ)
        _set_loader_variables(_environment(folder, icds))
        try:
            yield
        finally:
            _set_loader_variables(before)


def _set_loader_variables(environment: dict[str, str]) -> None:
    for name in ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "PYOPENCL_HOME"):
        if name in environment:
            os.environ[name] = environment[name]
        else:
            os.environ.pop(name, None)
