"""A result that prints as labelled rows, and shows as a table in a notebook."""

import math
from abc import ABC, abstractmethod
from html import escape


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{scale * seconds:,.{1 if scale * seconds >= 10 else 2}f} {unit}"


def scaled(amount: float, unit: str) -> str:
    """To three digits and with a prefix, as in 3.21 GB."""
    rounded = float(f"{amount:.3g}")
    power = min(int(math.log10(max(rounded, 1)) // 3), 4)
    return f"{rounded / 1000**power:,g} {['', 'k', 'M', 'G', 'T'][power]}{unit}"


class Tabular(ABC):
    @abstractmethod
    def _rows(self) -> dict[str, str]: ...

    def __str__(self) -> str:
        rows = self._rows()
        width = 2 + max(map(len, rows))
        return "\n".join(f"{label:<{width}}{text}" for label, text in rows.items())

    def _repr_html_(self) -> str:
        row = '<tr><th>{}</th><td style="text-align:left">{}</td></tr>'
        cells = (row.format(escape(label), escape(text)) for label, text in self._rows().items())
        return f"<table>{''.join(cells)}</table>"
