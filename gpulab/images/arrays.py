"""Arrays and images as the values of a shader's parameters."""

import math
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from gpulab.backends.arrays import Placed
from gpulab.errors import ArgumentError, ArgumentTypeError

MOST_CHANNELS, MOST_ITEMS = 4, 2**30


class ArrayType(NamedTuple):
    """What is compiled in. `channels` is the length of the last axis, if that is short."""

    dtype: np.dtype[Any]
    ndim: int
    channels: int | None
    is_packed: bool  # whether the items along the last axis lie side by side
    is_plane: bool = False  # of a simulation


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | Image.Image) or any(
        hasattr(type(value), name) for name in ("__cuda_array_interface__", "__dlpack__")
    )


def _pixels_of(image: Image.Image) -> np.ndarray[Any, Any]:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return np.asarray(image, np.float32) / 65535
    if image.mode not in ("L", "F", "I"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return np.asarray(image)


def place(name: str, value: Any) -> Placed:
    """Where the array is, in a form that kernels read."""
    if isinstance(value, Placed):
        return value
    if not is_array(value):
        given = "has no array yet" if value is None else f"is a {type(value).__name__}"
        raise ArgumentTypeError(f"{name} {given}. Pass {name}= an array or a Pillow image.")
    if hasattr(value, "_placed"):
        value._refuse_if_freed()
        array: Placed = value._placed
    elif on_gpu := Placed.on_gpu(value):
        array = on_gpu
    else:
        host = _pixels_of(value) if isinstance(value, Image.Image) else np.asarray(value)
        dtype = np.float32 if host.dtype == np.float16 else host.dtype.newbyteorder("=")
        array = Placed.on_host(np.require(host, dtype, "A"))
    dtype, shape = array.dtype, array.shape
    if dtype.kind not in "biuf" or dtype.char in "eg":
        raise ArgumentTypeError(f"{name} holds {dtype}. Pass {name}.astype(np.float32).")
    if not shape or not 0 < max(math.prod(shape), len(array.span) // dtype.itemsize) <= MOST_ITEMS:
        raise ArgumentError(f"{name} has shape {shape}; it needs 1 to {MOST_ITEMS:,} items.")
    return array


def type_of(array: Placed) -> ArrayType:
    has_channels = len(array.shape) > 1 and array.shape[-1] <= MOST_CHANNELS
    channels, is_packed = array.shape[-1], array.strides[-1] == array.dtype.itemsize
    return ArrayType(array.dtype, len(array.shape), channels if has_channels else None, is_packed)
