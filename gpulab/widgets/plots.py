"""A matplotlib figure as a picture that suits light and dark pages."""

import io
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

INK, DPI = "#888888", 150


@dataclass(frozen=True, repr=False)
class Plot:
    """It shows in a notebook. Elsewhere, use `figure.savefig`."""

    figure: Figure
    name: str

    def png(self) -> bytes:
        for axes in self.figure.axes:
            axes.xaxis.label.set_color(INK)
            axes.yaxis.label.set_color(INK)
            axes.tick_params(colors=INK)
            axes.spines[:].set_color(INK)
        picture = io.BytesIO()
        self.figure.savefig(picture, format="png", dpi=DPI, transparent=True)
        return picture.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, Any]]:
        return self.png(), {"width": round(100 * self.figure.get_figwidth())}

    def __repr__(self) -> str:
        return f"<Plot: {self.name}>"
