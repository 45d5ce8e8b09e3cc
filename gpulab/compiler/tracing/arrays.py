"""An array that a shader gets as a parameter: its numbers and its shape come with each launch."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from gpulab.compiler.maths.primitives import record
from gpulab.compiler.maths.reals import Real, convert
from gpulab.compiler.maths.vectors import vector
from gpulab.compiler.program import Kind, Untraceable
from gpulab.compiler.tracing.merging import Opaque
from gpulab.compiler.tracing.sequences import nearest_position, position_in, subscript, whole_pixels


@dataclass(eq=False)
class ArrayArgument(Opaque):
    """`lengths` and `steps`, in items, are words. A short last axis has a constant length."""

    dtype: np.dtype[Any]
    address: Real
    lengths: tuple[Any, ...]
    steps: tuple[Any, ...]
    is_plane: bool = False  # a float32 for each pixel of the picture, in rows without gaps
    offset: Any = None

    @property
    def hides(self) -> bool:
        return self.offset is not None

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(convert(n, Kind.INT) if isinstance(n, Real) else n for n in self.lengths)

    @property
    def ndim(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        first, *others = index if isinstance(index, tuple) else (index,)
        if len(others) >= self.ndim:
            raise Untraceable(f"{1 + len(others)} indices are too many for {self.ndim} axes.")
        if isinstance(first, slice) or first is Ellipsis:
            raise Untraceable(
                "an array parameter is read item by item. Only channels can be sliced."
            )
        offset = convert(position_in(first, self.lengths[0]), Kind.WORD) * self.steps[0]
        offset = offset if self.offset is None else self.offset + offset
        rest = replace(self, lengths=self.lengths[1:], steps=self.steps[1:], offset=offset)
        if not rest.ndim:
            return rest._load()
        if rest.ndim == 1 and isinstance(channels := rest.lengths[0], int):
            items = vector([rest[channel] for channel in range(channels)])
            return subscript(items, others[0]) if others else items
        return rest[tuple(others)] if others else rest

    def nearest(self, x: Any, y: Any) -> Any:
        """The item that covers a point, or that at the nearest edge."""
        row, column = map(nearest_position, (y, x), self.lengths)
        item, whole = self[row, column], whole_pixels(x)
        if not (self.is_plane and whole and whole[0].data == "column"):
            return item
        start = convert(row * self.steps[0], Kind.WORD).node
        return Real(
            record("beside", Kind.FLOAT, item.node, self.address.node, start, data=whole[1])
        )

    def _load(self) -> Any:
        kind = Kind.FLOAT if self.dtype.kind == "f" else Kind.INT
        item = Real(record("load", kind, self.address.node, self.offset.node, data=self.dtype))
        return item != 0 if self.dtype.kind == "b" else item

    def __iter__(self) -> NoReturn:
        raise Untraceable("loop over an array parameter with range(len(…)) and an index.")
