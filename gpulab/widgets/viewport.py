"""The control for a `View`: it follows the pointer, and says where the picture is."""

import math
from typing import Any

import ipywidgets
import traitlets

from gpulab.images.parameters import Control
from gpulab.images.views import View

WHEEL_PIXELS = 300  # that double the magnification


class Viewport(ipywidgets.HBox):  # type: ignore[misc]
    value = traitlets.Any()
    size = traitlets.Tuple((1, 1))

    def __init__(self, control: Control, first: View) -> None:
        self._control, self._first = control, first
        self._text = ipywidgets.HTML()
        self._held: complex | None = None
        home = ipywidgets.Button(icon="home", tooltip="Back to the first view")
        home.on_click(lambda _: setattr(self, "value", first))
        super().__init__([self._text, home])
        self.add_class("gpulab-viewport")
        self.observe(self._describe, ["value", "size"])
        self.value = first

    @traitlets.validate("value")
    def _check(self, proposal: Any) -> Any:
        return self._control.check(proposal.value)

    def steer(self, across: float, down: float, pressed: bool, *, wheel: float) -> None:
        """The pointer's place is in shares of the picture's sides."""
        view, place = self.value, (across * self.size[0], down * self.size[1])
        if self._held is not None:
            view = view.moved(self._held, *place, self.size)
        if wheel:
            view = view.zoomed(2 ** max(min(-wheel / WHEEL_PIXELS, 8), -8), *place, self.size)
        self._held = view.point(*place, *self.size) if pressed else None
        self.value = view

    def _describe(self, change: Any) -> None:
        x, y, span = view = self.value
        places, zoom = max(3 - math.floor(math.log10(span)), 0), self._first.span / span
        times = f"{zoom:,.0f}" if zoom >= 100 else f"{zoom:.3g}"
        shortfall = view.shortfall(self.size)
        advice = f"<b>{shortfall}</b>" if shortfall else "Drag to move, scroll to zoom."
        self._text.value = f"{x:.{places}f} {y:+.{places}f}i, magnified {times}×<br>{advice}"
