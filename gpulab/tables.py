"""A result's labelled rows, as text and as a notebook's table."""

from collections.abc import Mapping
from html import escape


def rows_as_text(rows: Mapping[str, str]) -> str:
    width = 2 + max(map(len, rows))
    return "\n".join(f"{label:<{width}}{text}" for label, text in rows.items())


def rows_as_html(rows: Mapping[str, str]) -> str:
    row = '<tr><th>{}</th><td style="text-align:left">{}</td></tr>'
    cells = (row.format(label, escape(text)) for label, text in rows.items())
    return f"<table>{''.join(cells)}</table>"
