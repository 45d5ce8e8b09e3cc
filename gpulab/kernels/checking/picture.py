"""Draws each array as cells, coloured by the threads that touched them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Grid
from gpulab.compiler.simt.graph import Array
from gpulab.compiler.simt.reports import name_place
from gpulab.compiler.simt.watching import Probe
from gpulab.kernels.checking.findings import View, indices_at

MOST_ROWS, MOST_COLUMNS, FOLD = 34, 34, 32  # a 1-D array is folded into rows of a warp
MOST_PANELS, MOST_STRIPES, MOST_NAMED = 8, 4, 6
CELL_PIXELS = range(9, 19)
_DEEDS = {"load": "read", "store": "written", "atomic": "changed atomically"}
_CAPTION = (
    "Each element has the colour of the thread that touched it, or stripes if several did. "
    "Hover over one for their numbers."
)


@dataclass(frozen=True)
class _Panel:
    """For each row and column, a label and the threads."""

    title: str
    cells: Mapping[tuple[int, int], tuple[str, list[int]]]

    @property
    def box(self) -> tuple[int, int, int, int]:
        rows, columns = zip(*self.cells, strict=True)
        width, height = max(columns) - min(columns) + 1, max(rows) - min(rows) + 1
        return min(columns), min(rows), min(width, MOST_COLUMNS), min(height, MOST_ROWS)


def draw(
    probes: list[Probe], views: Mapping[Array, View], trace: NDArray[np.int64], grid: Grid
) -> str:
    if not len(trace):
        return ""
    blocks, counts = np.unique(trace[:, 1], return_counts=True)
    blocks = blocks[2 * counts > counts.max()]
    block = int(blocks[(len(blocks) - 1) // 2])  # one with neighbours, so that halos show
    trace, threads = trace[trace[:, 1] == block], math.prod(grid.threads)
    across = min(threads, FOLD) if threads == grid.threads[0] else grid.threads[0]
    busy = np.unique(trace[:, 2]).tolist()
    cells = {divmod(at, across): ("", [at] if at in busy else []) for at in range(threads)}
    panels = [_Panel(f"Threads of block {name_place(block, grid.blocks)}", cells)]
    numbers = defaultdict(list)
    for number in np.unique(trace[:, 0]):
        numbers[probes[number].array, probes[number].op.name].append(number)
    for (array, name), group in list(numbers.items())[:MOST_PANELS]:
        title = f"<code>{escape(array.name)}</code> ({array.space}), {_DEEDS[name]}"
        panels.append(_array(title, array.name, views[array], trace[np.isin(trace[:, 0], group)]))
    side = 300 // max(length for panel in panels for length in panel.box[2:])
    side, colours = min(max(side, CELL_PIXELS[0]), CELL_PIXELS[-1]), _colours(busy, across)
    drawings = "".join(_drawing(panel, side, colours, grid) for panel in panels)
    row = f'<div style="display:flex;flex-wrap:wrap;gap:10px 22px">{drawings}</div>'
    caption = f'<figcaption style="opacity:.7">{_CAPTION}</figcaption>'
    return f'<figure style="margin:10px 0;font-size:.9em">{row}{caption}</figure>'


def _array(title: str, name: str, view: View, rows: NDArray[np.int64]) -> _Panel:
    """The part around the first elements touched. Axes after the second share a cell."""
    indices = indices_at(view, rows[:, -1]) or [rows[:, -1] * 0]
    is_folded = len(indices) == 1
    down, across = np.divmod(indices[0], FOLD) if is_folded else indices[:2]
    length = view.shape[0] if view.shape else 1
    height, width = (-(-length // FOLD), min(length, FOLD)) if is_folded else view.shape[:2]
    top = 0 if height <= MOST_ROWS else int(down.min())
    left = 0 if width <= MOST_COLUMNS else int(across[down < top + MOST_ROWS].min())
    bottom = min(height, top + MOST_ROWS, max(int(down.max()) + 3, top + 8 * (not is_folded)))
    right = min(width, left + MOST_COLUMNS)
    cells: dict[tuple[int, int], tuple[str, list[int]]] = {
        (row, column): (f"{name}{[row * FOLD + column] if is_folded else [row, column]}: ", [])
        for row in range(top, bottom)
        for column in range(left, right)
        if not is_folded or row * FOLD + column < length
    }
    for row, column, thread in np.unique([down, across, rows[:, 2]], axis=1).T.tolist():
        if (row, column) in cells:
            cells[row, column][1].append(thread)
    if (bottom - top, right - left) != (height, width):
        title += f"; a part from {escape(cells[top, left][0][:-2])}"
    return _Panel(title, cells)


def _colours(threads: list[int], across: int) -> dict[int, str]:
    """Hue follows the column among these threads, and lightness the row."""
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in np.divmod(threads, across))
    lightnesses = 82 - 40 * rows / rows.max() if rows.any() else rows + 70
    hues = 25 + 320 * columns / (columns.max() + 1)
    shades = (f"oklch({a:.0f}% .16 {b:.0f})" for a, b in zip(lightnesses, hues, strict=True))
    return dict(zip(threads, shades, strict=True))


def _drawing(panel: _Panel, side: int, colours: Mapping[int, str], grid: Grid) -> str:
    shapes = []
    for (y, x), (label, threads) in panel.cells.items():
        who = ", ".join(name_place(thread, grid.threads) for thread in threads[:MOST_NAMED])
        who += f" and {len(threads) - MOST_NAMED} more" * (len(threads) > MOST_NAMED)
        who = f"thread{'s' * (len(threads) > 1)} {who}" if threads else "untouched"
        shown = threads[:: -(-len(threads) // MOST_STRIPES) or 1]
        paints = [f'fill="{colours[thread]}"' for thread in shown] or ['opacity=".1"']
        step = 0.9 / len(paints)
        stripes = "".join(
            f'<path d="M{x + at * step:g} {y}h{step:g}v.9h-{step:g}" {paint}/>'
            for at, paint in enumerate(paints)
        )
        shapes.append(f"<g><title>{escape(label)}{who}</title>{stripes}</g>")
    box = panel.box
    size = f'width="{box[2] * side}" height="{box[3] * side}" viewBox="{" ".join(map(str, box))}"'
    return f'<div>{panel.title}<br><svg {size} fill="currentColor">{"".join(shapes)}</svg></div>'
