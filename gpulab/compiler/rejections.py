"""Boils down an error of Numba's, often a screenful, to its reason and the user's line."""

import re
import traceback
from collections.abc import Iterator

from gpulab.compiler.simt.sites import Site, is_numbas
from gpulab.errors import CompileError

# Words of Numba's, and what the kernel did to get them.
_SLIPS = {
    r"to none for": "A kernel cannot return a value. Store the result in an array instead.",
    r"NRT required|Only accept returning of array": (
        "A kernel cannot make new arrays or lists, as NumPy's operations on whole arrays do. "
        "Work on one element at a time, or use cuda.local.array."
    ),
    r"Unsupported array index type float": (
        "An index is a float. Divide with //, since / always gives a float."
    ),
    r"function (shared|local)\.array": (
        "The shape of a shared or local array must be plain numbers or global names, and its dtype "
        "one such as float32. For TILE + 1, define a global that holds it."
    ),
    r"get_function_type": "Generators are not covered.",
    r"setitem\(readonly": "That array is read-only. So is a global array: pass it as an argument.",
}
_PLACE = re.compile(r'File "(.+)", line (\d+)|\bat (\S.*) \((\d+)\)$', re.MULTILINE)


def _places(error: Exception, text: str) -> Iterator[tuple[str, int]]:
    """Innermost first. Errors that Numba did not expect have theirs only in its variables."""
    for found in _PLACE.finditer(text):
        yield found[1] or found[3], int(found[2] or found[4])
    for frame, _ in reversed([*traceback.walk_tb(error.__traceback__)]):
        for name in ("inst", "expr", "stmt", "self"):
            place = getattr(frame.f_locals.get(name), "loc", None)
            if getattr(place, "line", -1) > 0:
                yield place.filename, place.line  # type: ignore[union-attr]


def _reason(text: str) -> str:
    for sign, words in _SLIPS.items():
        if re.search(sign, text):
            return words
    call = re.search(r"No implementation of function .*\s+>>> (.*)", text)
    if call:
        detail = re.findall(r"specific error:\s+\w+: +(?!No implementation|Failed in)(.+)", text)
        return f"{call[1]} is not possible in a kernel" + (f": {detail[0]}" if detail else ".")
    return re.split(r'\n\s*(File "|During: )', text)[0].strip()


def rejection(name: str, error: Exception) -> CompileError:
    text = re.sub(r"\x1b\[\d+m|Failed in \w+ mode pipeline \(.*\)\n", "", str(error))
    place = next((each for each in _places(error, text) if not is_numbas(each[0])), None)
    where = f"\n  {Site(*place, '', None)}" if place else ""
    return CompileError(f"{name} does not compile. {_reason(text) or repr(error)}{where}")
