"""Takes a launch's arguments apart into the 8-byte words that a Numba kernel receives."""

import enum
import math
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from gpulab.backends.arrays import Placed, packed_strides
from gpulab.backends.contract import Queue
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.kernels.arrays import DeviceArray

DATA_WORD = 4  # of an array's words, after two unused ones, its size and its item size
# Scalars whose type alone decides their kind. An int past 63 bits raises struct.error.
PACKERS = {
    kind: struct.Struct(f"{letter}{8 - struct.calcsize(letter)}x").pack
    for kind, letter in [(float, "d"), (int, "q"), (np.float32, "f"), (np.float64, "d")]
    + [(each, np.dtype(each).char) for each in (np.int32, np.uint32, np.int64, np.uint64)]
}


class Part(NamedTuple):
    """An array or a scalar. Parts with equal `kind` have the same type."""

    kind: Hashable
    words: bytes
    array: Placed | None = None
    writable: bool = True
    span: tuple[int, int] = (0, 0)  # of an array's addresses
    home: str = ""  # for an array that never moves: its kind, its queue and its stream


def array_words(array: Placed) -> bytes:
    shape = array.shape
    words = 0, 0, math.prod(shape), array.dtype.itemsize, array.address, *shape, *array.strides
    return _packer(len(words))(*words)


@cache
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}q").pack


def _array_part(array: Placed, layout: str = "", writable: bool = True) -> Part:
    if not layout:
        shape, strides, itemsize = array.shape, array.strides, array.dtype.itemsize
        is_c = strides == packed_strides(shape, itemsize)
        layout = (
            "C" if is_c else "F" if strides[::-1] == packed_strides(shape[::-1], itemsize) else "A"
        )
    kind = array.dtype, len(array.shape), layout, writable
    if layout == "A":
        span = array.span.start, array.span.stop
    else:
        span = array.address, array.address + math.prod(array.shape) * array.dtype.itemsize
    return Part(kind, array_words(array), array, writable, span)


def _settle(value: Any, array: Placed, queue: Queue | None) -> Part:
    """Leave the part with its array, where later launches find it."""
    part = _array_part(array)
    value._gpulab_part = part = part._replace(
        home=f"{part.kind} {array.device.id} {queue and queue.serial} {array.stream}"
    )
    return part


def nbytes_of(parts: Sequence[Part]) -> int:
    return sum(len(part.words) for part in parts)


def at_a_glance(arguments: Sequence[Any]) -> tuple[tuple[Any, ...], list[bytes]]:
    """For numbers and device arrays that have been launched before: a key, and their words.

    Equal keys mean equal types on one device. The key is empty for any other arguments.
    """
    kinds: list[Any] = []
    words = []
    try:
        for value in arguments:
            if pack := PACKERS.get(kind := type(value)):
                kinds.append(kind)
                words.append(pack(value))
            else:
                kinds.append((part := value._gpulab_part).home)
                words.append(part.words)
    except (AttributeError, struct.error):
        return (), []
    return tuple(kinds), words


def take_apart(value: Any, name: str, parts: list[Part]) -> Hashable:
    """Add the value's parts to `parts`, and give its kind."""
    kind: Any = type(value)
    if kind is DeviceArray:
        value._refuse_if_freed()
        part = value._gpulab_part or _settle(value, value._placed, value._queue)
    elif kind in PACKERS and (kind is not int or -(2**63) <= value < 2**63):
        part = Part(kind, PACKERS[kind](value))
    elif isinstance(value, tuple):
        return kind, tuple([take_apart(each, name, parts) for each in value])
    else:
        part = (kind is not np.ndarray and getattr(value, "_gpulab_part", None)) or _other_part(
            value, name
        )
    parts.append(part)
    return part.kind


def _other_part(value: Any, name: str) -> Part:
    if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
        flags = value.flags
        if value.dtype.hasobject:
            raise ArgumentTypeError(f"{name} has dtype object. Pass {name}.astype(…).")
        if not (flags.aligned and value.dtype.isnative):
            raise ArgumentError(f"{name} is unaligned or has swapped bytes. Pass {name}.astype(…).")
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
        return _array_part(Placed.on_host(value), layout, flags.writeable)
    if isinstance(value, enum.Enum):
        return _other_part(value.value, name)._replace(kind=type(value))
    if isinstance(value, (bool, int, float, complex, np.number, np.bool_)):
        scalar = np.asarray(value)
        if scalar.dtype.hasobject:
            raise ArgumentError(f"{name} is {value}, which does not fit 64 bits.")
        halves = (scalar.real, scalar.imag) if scalar.dtype.kind == "c" else (scalar,)
        return Part(scalar.dtype, b"".join(half.tobytes().ljust(8, b"\0") for half in halves))
    if array := Placed.on_gpu(value):
        if not hasattr(value, "copy_to_host"):
            return _array_part(array)
        # Numba's arrays never move, and take longer to describe themselves than a launch takes.
        return _settle(value, array._replace(owner=None), None)
    advice = f" Pass np.array({name})." if isinstance(value, (list, range)) else ""
    raise ArgumentTypeError(
        f"{name} is a {type(value).__name__}; a kernel takes arrays, numbers and tuples of them."
        + advice
    )


def numba_type(kind: Any, name: str) -> Any:
    try:
        match kind:
            case (np.dtype() as dtype, rank, layout, writable):
                return types.Array(numba.from_dtype(dtype), rank, layout, readonly=not writable)
            case (container, members):
                members = [numba_type(each, name) for each in members]
                return types.BaseTuple.from_types(members, container)
            case enum.EnumMeta():
                return numba.typeof(next(iter(kind)))
        return numba.from_dtype(np.dtype(kind))
    except (NotImplementedError, numba.core.errors.NumbaError):
        dtype = kind[0] if isinstance(kind, tuple) else kind
        raise ArgumentTypeError(f"{name} has dtype {dtype}, which is not covered.") from None


def leaves(type: Any, name: str) -> Iterator[tuple[Any, str]]:
    """The type and the name of each part."""
    if isinstance(type, types.BaseTuple):
        for at, member in enumerate(type):
            yield from leaves(member, f"{name}[{at}]")
    else:
        yield type, name


def find_arrays(parts: Sequence[Part]) -> dict[int, int]:
    """Which parts are arrays, by the position of the word with the array's address."""
    starts = accumulate((len(part.words) // 8 for part in parts), initial=DATA_WORD)
    return {
        word: at for at, (part, word) in enumerate(zip(parts, starts, strict=False)) if part.array
    }
