"""Draws each array as cells, coloured by the threads that touched them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Grid
from gpulab.compiler.simt.graph import Array
from gpulab.compiler.simt.reports import name_place
from gpulab.compiler.simt.watching import Probe
from gpulab.kernels.checking.findings import View, indices_at

MOST_ROWS, MOST_COLUMNS, FOLD = 34, 34, 32  # a 1-D array is folded into rows of a warp
MOST_PANELS, MOST_STRIPES, MOST_NAMED = 8, 4, 6
_DEEDS = {"load": "read", "store": "written", "atomic": "changed atomically"}
_UNTOUCHED = 'fill="currentColor" fill-opacity=".09"'


def draw(
    probes: list[Probe], views: Mapping[Array, View], trace: NDArray[np.int64], grid: Grid
) -> str:
    if not len(trace):
        return ""
    block = int(trace[:, 1].min())
    trace, threads = trace[trace[:, 1] == block], math.prod(grid.threads)
    numbers = defaultdict(list)
    for number in np.unique(trace[:, 0]):
        numbers[probes[number].array, probes[number].op.name].append(number)
    places = np.unravel_index(
        np.arange(threads), (grid.threads[0], threads // grid.threads[0]), "F"
    )
    cells = {(row, column): [at] for at, (column, row) in enumerate(zip(*places, strict=True))}
    if threads == grid.threads[0]:
        cells = {divmod(at, FOLD): [at] for at in range(threads)}
    title = f"Threads of block {name_place(block, grid.blocks)}"
    panels = [_panel(title, cells, dict.fromkeys(cells, ""), grid)]
    for (array, name), group in list(numbers.items())[:MOST_PANELS]:
        rows = trace[np.isin(trace[:, 0], group)]
        title = f"<code>{escape(array.name)}</code> ({array.space}), {_DEEDS[name]}"
        panels.append(_array(title, array.name, views[array], rows, grid))
    style = "display:flex;flex-wrap:wrap;gap:10px 22px;margin:10px 0;font-size:.9em"
    return f'<div style="{style}">{"".join(panels)}</div>'


def _array(title: str, name: str, view: View, rows: NDArray[np.int64], grid: Grid) -> str:
    """The part from the first element touched. Axes after the second share a cell."""
    indices = indices_at(view, rows[:, -1]) or [rows[:, -1] * 0]
    is_folded = len(indices) == 1
    down, across = np.divmod(indices[0], FOLD) if is_folded else indices[:2]
    length = view.shape[0] if view.shape else 1
    height, width = (-(-length // FOLD), min(length, FOLD)) if is_folded else view.shape[:2]
    top = 0 if height <= MOST_ROWS else int(down.min())
    left = 0 if width <= MOST_COLUMNS else int(across[down < top + MOST_ROWS].min())
    bottom = min(height, top + MOST_ROWS, max(int(down.max()) + 3, top + 8 * (not is_folded)))
    right = min(width, left + MOST_COLUMNS)
    cells: dict[Any, list[int]] = {
        (row, column): []
        for row in range(top, bottom)
        for column in range(left, right)
        if not is_folded or row * FOLD + column < length
    }
    for row, column, thread in sorted(
        set(zip(down.tolist(), across.tolist(), rows[:, 2].tolist(), strict=True))
    ):
        cells.get((row, column), []).append(thread)
    labels = {
        (row, column): f"{name}[{row * FOLD + column if is_folded else f'{row}, {column}'}]: "
        for row, column in cells
    }
    if (bottom - top, right - left) != (height, width):
        part = f"{top}:{bottom}, {left}:{right}"
        folded_part = f"{top * FOLD}:{min(bottom * FOLD, length)}"
        title += f" [{folded_part if is_folded else part}]"
    return _panel(title, cells, labels, grid)


def _colour(thread: int, grid: Grid) -> str:
    """Hue follows x. Lightness follows the row, or in a 1-D block the warp."""
    threads = math.prod(grid.threads)
    width = min(threads, FOLD) if threads == grid.threads[0] else grid.threads[0]
    (row, column), rows = divmod(thread, width), -(-threads // width)
    lightness = 82 - 40 * row / (rows - 1) if rows > 1 else 70
    return f"oklch({lightness:.0f}% .16 {25 + 300 * column / width:.0f})"


def _panel(
    title: str, cells: Mapping[Any, list[int]], labels: Mapping[Any, str], grid: Grid
) -> str:
    top, left = (min(place[axis] for place in cells) for axis in (0, 1))
    height = min(max(row for row, _ in cells) - top + 1, MOST_ROWS)
    width = min(max(column for _, column in cells) - left + 1, 2 * MOST_COLUMNS)
    shapes = []
    for (row, column), threads in cells.items():
        x, y = column - left, row - top
        named = [name_place(thread, grid.threads) for thread in threads[:MOST_NAMED]]
        more = f" and {len(threads) - MOST_NAMED} more" * (len(threads) > MOST_NAMED)
        who = (
            f"thread{'s' * (len(threads) > 1)} {', '.join(named)}{more}" if threads else "untouched"
        )
        shown = threads[:: -(-len(threads) // MOST_STRIPES) or 1]
        paints = [f'fill="{_colour(thread, grid)}"' for thread in shown] or [_UNTOUCHED]
        step = 0.9 / len(paints)
        stripes = "".join(
            f'<rect x="{x + at * step:.2f}" y="{y}" width="{step:.2f}" height=".9" {paint}/>'
            for at, paint in enumerate(paints)
        )
        shapes.append(f"<g><title>{escape(labels[row, column])}{who}</title>{stripes}</g>")
    side = max(min(300 // max(width, height), 18), 9)
    size = f'width="{width * side}" height="{height * side}" viewBox="0 0 {width} {height}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(shapes)}</svg>'
    return f"<div>{title}<br>{svg}</div>"
