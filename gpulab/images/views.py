"""`View`: the part of the plane that a picture shows. In a live view, drag and wheel move it."""

from typing import Any, NamedTuple

import numpy as np

WIDEST, NARROWEST = 1e9, 1e-12


class View(NamedTuple):
    """The centre, and the length of the picture's shorter side. The imaginary axis points up."""

    x: float = 0.0
    y: float = 0.0
    span: float = 2.0

    def point(self, x: Any, y: Any, width: Any, height: Any) -> complex:
        """The complex number at a pixel."""
        step = self.span / min(float(width), float(height))
        return complex(self.x + (x - width / 2) * step, self.y - (y - height / 2) * step)

    def moved(self, point: complex, x: float, y: float, size: tuple[int, int]) -> "View":
        """With `point` at pixel (x, y)."""
        shift = point - self.point(x, y, *size)
        return View(self.x + shift.real, self.y + shift.imag, self.span)

    def zoomed(self, factor: float, x: float, y: float, size: tuple[int, int]) -> "View":
        """Magnified about a pixel."""
        closer = self._replace(span=min(max(self.span / factor, NARROWEST), WIDEST))
        return closer.moved(self.point(x, y, *size), x, y, size)

    def shortfall(self, size: tuple[int, int]) -> str:
        """Words for when neighbouring pixels get the same float32 coordinate. Empty until then."""
        farthest = max(abs(self.x), abs(self.y)) + self.span / 2
        pixels = float(np.spacing(np.float32(farthest))) * min(size) / self.span
        if pixels <= 1:
            return ""
        return (
            f"float32 has run out: its numbers here are {pixels:,.{int(pixels < 10)}f} pixels "
            "apart, so the picture turns to blocks."
        )
