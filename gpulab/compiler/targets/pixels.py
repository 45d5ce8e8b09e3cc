"""What every target's pixel kernel takes and does.

A pixel program reads the inputs "column", "row" and "frame", and any of the kernel's arguments by
position. Its result is one RGBA word. The kernel stores that for each pixel of `frames` frames,
which lie one after another, without padding, at `address`.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from gpulab.backends.contract import Grid
from gpulab.compiler.targets.instructions import I32, I64

ADDRESS, WIDTH, HEIGHT, FRAMES = range(4)
LEADING_TYPES = (ctypes.c_uint64, ctypes.c_int32, ctypes.c_int32, ctypes.c_int32)


@dataclass(frozen=True)
class PixelKernel:
    """`grid(compute_units, width, height, frames)` shapes a launch of `code`."""

    code: Any
    grid: Callable[[int, int, int, int], Grid]


def pixel_pointer(builder: Any, inputs: dict[Any, Any], address_space: int = 0) -> Any:
    line = builder.add(builder.mul(inputs["frame"], inputs[HEIGHT]), inputs["row"])
    start = builder.mul(builder.zext(line, I64), builder.zext(inputs[WIDTH], I64))
    first = builder.inttoptr(inputs[ADDRESS], ir.PointerType(I32, address_space))
    return builder.gep(first, [builder.add(start, builder.zext(inputs["column"], I64))])
