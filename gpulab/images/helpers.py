"""What shaders often need: blends, colours and pictures. Plain Python can call them too."""

import difflib
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpulab.compiler.maths import reals, vectors
from gpulab.compiler.maths.primitives import record
from gpulab.compiler.maths.reals import Real
from gpulab.compiler.program import Kind
from gpulab.compiler.tracing.arrays import ArrayArgument
from gpulab.compiler.tracing.sequences import nearest_position, subscript
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.interrupts import uninterrupted

LEVEL = 1 / 255
Function = TypeVar("Function", bound=Callable[..., Any])


def _helper(function: Function) -> Function:
    """The tracer calls it as it is, with numbers that record what is done to them."""
    function.takes_traced_numbers = True  # type: ignore[attr-defined]
    return function


def _each(function: Callable[..., Any], *operands: Any) -> Any:
    """On numbers, or item by item on colours and other vectors."""
    if not any(isinstance(each, tuple | list | np.ndarray) for each in operands):
        return function(*operands)
    return _vector(vectors.item_by_item(function, *operands))


def _vector(items: Any) -> Any:
    items = vectors.vector(items)
    return items if any(isinstance(each, Real) for each in items.flat) else items.astype(float)


def _saturate(value: Any) -> Any:
    return reals.apply("saturate", value) if isinstance(value, Real) else reals.clamp(value, 0, 1)


def _floor(value: Any) -> Any:
    return reals.apply("floor", value) if isinstance(value, Real) else float(math.floor(value))


@_helper
def mix(a: Any, b: Any, share: Any) -> Any:
    """`a` where `share` is 0 and `b` where it is 1. Each may be a number or a colour."""
    return _each(lambda a, b, share: a + (b - a) * share, a, b, share)


@_helper
def clamp(value: Any, low: Any = 0.0, high: Any = 1.0) -> Any:
    """`value`, held between `low` and `high`."""
    return _each(reals.clamp, value, low, high)


@_helper
def smoothstep(start: Any, end: Any, value: Any) -> Any:
    """0 up to `start` and 1 from `end` on, with an S-curve between. `end` may be the lower."""

    def step(start: Any, end: Any, value: Any) -> Any:
        is_sharp = not isinstance(width := end - start, Real) and width == 0
        share = (value > start) * 1.0 if is_sharp else _saturate((value - start) / width)
        return share * share * (3 - 2 * share)

    return _each(step, start, end, value)


@_helper
def hsv(hue: Any, saturation: Any = 1.0, value: Any = 1.0) -> Any:
    """(r, g, b). The hue goes round once from 0 to 1, beginning at red."""
    sixths = 6 * (hue - _floor(hue))
    pure = abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)
    grey, range_ = value - value * saturation, value * saturation
    return _vector([grey + range_ * _saturate(part) for part in pure])


def _colours(name: str) -> NDArray[np.int32]:
    """One word for each colour, so that a pixel needs one look-up."""
    with uninterrupted():
        from matplotlib import colormaps

    alike = (each for each in colormaps if each.lower() == name.strip().lower())
    if not (found := name if name in colormaps else next(alike, None)):
        close = difflib.get_close_matches(name, list(colormaps), 3) or ["viridis", "magma"]
        raise ArgumentError(f"matplotlib has no colour map {name!r}. Try {', '.join(close)}.")
    colours = colormaps[found]  # not kept, as a user may register another under its name
    levels = colours(np.arange(colours.N), bytes=True)
    return np.asarray(levels.view("<i4").ravel() & 0xFFFFFF)


@_helper
def _packed_colour(name: str, value: Any) -> Any:
    if not isinstance(name, str):
        raise ArgumentTypeError("colormap takes a name first, as in colormap('viridis', value).")
    colours = _colours(name)
    packed = subscript(colours, nearest_position(value * float(len(colours)), len(colours)))
    return Real(record("convert", Kind.WORD, packed.node)) if isinstance(packed, Real) else packed


@_helper
def _unpacked(packed: Any) -> Any:
    return _vector([(packed >> shift & 255) * LEVEL for shift in (0, 8, 16)])


def colormap(name: str, value: Any) -> Any:
    """(r, g, b) for a value in 0..1, from the matplotlib colour map of this name."""
    return _unpacked(_packed_colour(name, value))


@_helper
def pixel(image: Any, x: Any, y: Any) -> Any:
    """The item of an array in column `x` and row `y`, or at the nearest edge.

    Bytes count from 0 to 1, as a shader's colours do.
    """
    image = image if isinstance(image, ArrayArgument) else np.asarray(image)
    if image.ndim not in (2, 3):
        raise ArgumentTypeError(f"A picture has 2 or 3 axes, and this array has {image.ndim}.")
    channels = (image.lengths if isinstance(image, ArrayArgument) else image.shape)[2:]
    if channels and (isinstance(channels[0], Real) or channels[0] > 4):
        raise ArgumentError(
            "A picture's third axis holds up to 4 channels. If they come first, pass "
            "np.moveaxis(image, 0, 2)."
        )
    if isinstance(image, ArrayArgument):
        item = image.nearest(x, y)
    else:
        item = subscript(image, tuple(map(nearest_position, (y, x), image.shape)))
    return _each(lambda part: part * (LEVEL if image.dtype == np.uint8 else 1.0), item)


@_helper
def sample(image: Any, x: Any, y: Any) -> Any:
    """As `pixel`, but between whole coordinates it blends the four neighbours."""
    left, top = _floor(x), _floor(y)
    upper, lower = (
        mix(pixel(image, left, row), pixel(image, left + 1, row), x - left)
        for row in (top, top + 1)
    )
    return mix(upper, lower, y - top)
