"""A result that prints as labelled rows, and shows as a table in a notebook."""

from abc import ABC, abstractmethod
from html import escape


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
