"""An inspection as HTML that needs no kernel: its facts, and Python beside PTX beside SASS."""

import linecache
import re
from html import escape
from inspect import getblock
from typing import TYPE_CHECKING

from gpulab.analysis.listing import Instruction, Place
from gpulab.widgets.host import assets

if TYPE_CHECKING:
    from gpulab.analysis.inspection import Inspection

MOST_SHOWN = 4000  # instructions in a pane
GAP = 3  # lines that became nothing, which are still shown between those that did


def _python_places(found: "Inspection") -> list[Place]:
    """The whole kernel, and then what is needed of its helpers."""
    file, first = found._start
    own = range(first, first + len(getblock(linecache.getlines(file)[first - 1 :] or [""])))
    places = {Place(file, number) for number in own}
    for line in found.lines:
        places.add(Place(line.file, line.number))
        before = [Place(line.file, line.number - step) for step in range(1, GAP + 1)]
        opening = (
            n for n, each in enumerate(before) if each in places or each.source.startswith("def ")
        )
        places.update(before[: 1 + next(opening, -1)])
    return sorted(places, key=lambda each: (each.file != file or each.line not in own, each))


def _readable(text: str) -> str:
    """Without the kernel's mangled name, which runs to hundreds of letters."""
    return re.sub(r"_ZN\w+?_(param_\d+)", r"\1", text)


def _panes(found: "Inspection") -> str:
    numbers = {Place(line.file, line.number): at for at, line in enumerate(found.lines)}
    flagged = {Place(each.file, each.line) for each in found.mistakes}

    def row(place: Place | None, html: str) -> str:
        if place not in numbers:
            return f"<div>{html}</div>"
        return (
            f'<div data-line="{numbers[place]}" class="gpulab-hue{numbers[place] % 6}">{html}</div>'
        )

    def python(place: Place) -> str:
        count = len(found.lines[numbers[place]].sass) if place in numbers else 0
        number = f"<i>{'⚠ ' * (place in flagged)}{place.line}</i>"
        return row(place, f"{number}<u>{count or ''}</u>{escape(place.source) or ' '}")

    def code(instructions: list[Instruction]) -> list[str]:
        rows = [
            row(e.place if e.name else None, escape("  " * bool(e.name) + _readable(e.text)))
            for e in instructions[:MOST_SHOWN]
        ]
        more = len(instructions) - MOST_SHOWN
        return rows + [row(None, f"and {more:,} more")] * (more > 0)

    panes = {
        "Python, with each line's number of SASS instructions": [
            *map(python, _python_places(found))
        ],
        "PTX": code(found._listing.ptx),
        "SASS": code(found._listing.sass),
    }
    sections = (
        f"<section><b>{name}</b><div><div>{''.join(rows)}</div></div></section>"
        for name, rows in panes.items()
        if rows
    )
    script = escape(assets("inspection.js"))
    handlers = f'onmouseover="{script}" onclick="this.onmouseover(event)"'
    return f'<div class="gpulab-code" {handlers}>{"".join(sections)}</div>'


def page(found: "Inspection") -> str:
    facts = "".join(
        f"<tr><th>{escape(k)}</th><td>{escape(v)}</td></tr>" for k, v in found._facts().items()
    )
    mistakes = "".join(
        f"<li><b>Line {each.line}, {each.kind}.</b> <code>{escape(each.source)}</code>"
        f"<br><span>{escape(each.text)}</span></li>"
        for each in found.mistakes
    )
    verdict = f"<ul>{mistakes}</ul>" if mistakes else "<p>✓ None of the usual mistakes.</p>"
    notes = "".join(f"<p>{escape(note)}</p>" for note in found.notes)
    return (
        f'<style>{assets("inspection.css")}</style><div class="gpulab-inspection">'
        f"<table>{facts}</table>"
        f"{verdict}{notes}{found.plot().html()}<details open><summary>The code. Point at a line to "
        f"see its partners, and click to scroll to them.</summary>{_panes(found)}</details></div>"
    )
