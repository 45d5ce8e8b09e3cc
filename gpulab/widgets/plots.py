"""A matplotlib figure as a picture that suits light and dark pages."""

import base64
import io
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from gpulab.interrupts import uninterrupted

INK, DPI = "#888888", 150


@dataclass(frozen=True, repr=False)
class Plot:
    """It shows in a notebook. Elsewhere, use `figure.savefig`."""

    figure: Figure
    name: str

    @uninterrupted()  # the first imports a back end
    def png(self) -> bytes:
        for axes in self.figure.axes:
            axes.xaxis.label.set_color(INK)
            axes.yaxis.label.set_color(INK)
            axes.title.set_color(INK)
            axes.tick_params(colors=INK, which="both")
            axes.spines[:].set_color(INK)
        picture = io.BytesIO()
        self.figure.savefig(picture, format="png", dpi=DPI, transparent=True)
        return picture.getvalue()

    def html(self) -> str:
        data, width = base64.b64encode(self.png()).decode(), round(100 * self.figure.get_figwidth())
        return f'<img alt="{self.name}" width="{width}" src="data:image/png;base64,{data}">'

    def _repr_png_(self) -> tuple[bytes, dict[str, Any]]:
        return self.png(), {"width": round(100 * self.figure.get_figwidth())}

    def __repr__(self) -> str:
        return f"<Plot: {self.name}>"
