"""Plots for inspect, tune and compare."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter, PercentFormatter

from gpulab.analysis.space import SIDES
from gpulab.tables import duration, scaled
from gpulab.widgets.plots import INK, Plot

if TYPE_CHECKING:
    from gpulab.analysis.comparison import Comparison
    from gpulab.analysis.inspection import Inspection
    from gpulab.analysis.roofline import Roofline
    from gpulab.analysis.tuning import Tuning

BLUE, ORANGE, GREEN, RED = "#4c9be8", "#f28e2b", "#59b36a", "#e15759"
_LIMITS = {"warp slots": BLUE, "block slots": GREEN, "registers": ORANGE, "shared memory": RED}
_MARKS = {"wrong": "wrong", "faulty": "fault", "impossible": "–"}
_SMALL: dict[str, Any] = {"fontsize": 9, "color": INK, "parse_math": False}
LONGEST_SIDE = 16  # of a heat map with a time in each cell


def _draw_mix(axes: Any, found: "Inspection") -> None:
    bars = axes.barh([*found.mix], [*found.mix.values()], color=BLUE)
    axes.bar_label(bars, padding=2, **_SMALL)
    axes.invert_yaxis()
    axes.margins(x=0.2)
    axes.set(xlabel="Instructions in the SASS", xticks=[])
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _draw_occupancy(axes: Any, found: "Inspection") -> None:
    everything = found.occupancies
    for limit, colour in _LIMITS.items():
        if own := [each for each in everything if each.limit == limit]:
            axes.bar(
                [each.threads for each in own],
                [each.share for each in own],
                26,
                color=colour,
                label=limit,
            )
    axes.plot(math.prod(found.launch.threads), found.occupancy + 0.04, "v", color=INK)
    axes.set(
        xlabel="Threads in a block", ylabel=f"Occupancy on {found.architecture}", ylim=(0, 1.1)
    )
    axes.set_xticks(range(0, 1025, 256))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0, "handlelength": 0.8}
    axes.legend(ncols=2, frameon=False, labelcolor=INK, fontsize=8, columnspacing=1, **place)


def _draw_roofs(axes: Any, points: Sequence["Roofline"]) -> None:
    bandwidth, peaks = points[0].bandwidth, {b: p.peaks[b] for p in points for b in p.peaks}
    known = [peaks[32] / bandwidth, *(each.intensity for each in points if each.flops)]
    left, right = min(*known, 0.2) / 4, max(known) * 40
    for bits, peak in peaks.items():
        ridge = max(peak / bandwidth, left)
        axes.plot(
            [left, ridge, right],
            [min(left * bandwidth, peak), peak, peak],
            color=BLUE,
            ls="-" if bits == 32 else ":",
        )
        place = {
            "xytext": (0, 5 if bits == 32 else -12),
            "textcoords": "offset points",
            "ha": "right",
        }
        axes.annotate(f"float{bits}, {scaled(peak, 'FLOP/s')}", (right, peak), **place, **_SMALL)
    middle = math.sqrt(left * min(peaks[32] / bandwidth, right))
    axes.text(
        middle / 1.2, middle * bandwidth * 1.2, scaled(bandwidth, "B/s"), ha="right", **_SMALL
    )
    for each in points:  # with no arithmetic it stands at the edge, as far under the roof as it is
        x = each.intensity if each.flops else 1.3 * left
        y = each.flops / each.seconds if each.flops else each.share * x * bandwidth
        axes.plot(x, y, "o", color=ORANGE)
        label = f"{each.share:.0%}" + ", with no flops" * (not each.flops)
        axes.annotate(label, (x, y), (6, -8), textcoords="offset points", **_SMALL)
    axes.set(xscale="log", yscale="log", xlim=(left, right), ylabel="FLOP/s")
    axes.margins(y=0.15)
    axes.set_xlabel("Flops for each byte")
    axes.set_title(points[0].device[:44], **_SMALL)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)


def rooflines(points: Sequence["Roofline"]) -> Plot:
    figure = Figure(figsize=(5, 3.2), layout="constrained")
    _draw_roofs(figure.subplots(), points)
    return Plot(figure, "roofline")


def overview(found: "Inspection") -> Plot:
    parts: list[tuple[Any, Any, float]] = [(_draw_mix, found, 2.7)] * bool(found.mix)
    parts += [(_draw_occupancy, found, 3.0)]
    parts += [(_draw_roofs, [found.roofline], 3.6)] * bool(found.roofline)
    widths = [width for *_, width in parts]
    figure = Figure(figsize=(sum(widths), 2.6), layout="constrained")
    for (draw, subject, _), part in zip(
        parts, figure.subfigures(1, len(parts), False, width_ratios=widths)[0], strict=True
    ):
        draw(part.subplots(), subject)
        part.set_facecolor("none")
    return Plot(figure, "instructions, occupancy and roofline")


def heat_map(tuning: "Tuning") -> Plot:
    """Over the two settings with the most values. A cell has the best of the others."""
    values = tuning._axes
    settings = [
        each.parameters | dict(zip(SIDES, each.block, strict=True)) for each in tuning.trials
    ]
    widest = sorted(values, key=lambda name: -len(values[name]))[:2]
    names = [name for name in values if name in widest and len(values[name]) > 1] or widest[:1]
    across, down = values[names[0]], values[names[1]] if names[1:] else [""]
    seconds, marks = np.full((len(down), len(across)), np.inf), {}
    for named, trial in zip(settings, tuning.trials, strict=True):
        cell = down.index(named[names[1]]) if names[1:] else 0, across.index(named[names[0]])
        seconds[cell], marks[cell] = (
            min(seconds[cell], trial.seconds),
            _MARKS.get(trial.outcome, ""),
        )
    size = min(max(2.6 + 0.62 * len(across), 5), 9.5), min(1.2 + 0.36 * len(down), 5)
    figure = Figure(figsize=size, layout="constrained")
    axes, ratios = figure.subplots(), np.ma.masked_invalid(seconds / seconds.min())
    scale, unit = (1e6, "µs") if seconds.min() < 1e-3 else (1e3, "ms")
    shades = LogNorm(1, min(max(ratios.max(), 1.1), 4), clip=True)
    axes.imshow(ratios, cmap="viridis_r", norm=shades, aspect="auto", origin="lower")
    for (row, column), mark in marks.items() if max(seconds.shape) <= LONGEST_SIDE else ():
        time = scale * seconds[row, column]
        text, ink = mark, INK
        if np.isfinite(time):
            text = f"{time:,.0f}" if time >= 100 else f"{time:.3g}"
            ink = "black" if shades(ratios[row, column]) < 0.5 else "white"
        weight = "bold" if time == scale * seconds.min() else None
        axes.text(column, row, text, ha="center", va="center", fontsize=9, color=ink, weight=weight)
    for axis, name, ticks in zip(
        (axes.xaxis, axes.yaxis), [*names, ""], (across, down), strict=False
    ):
        step = -(-len(ticks) // LONGEST_SIDE)
        shown = range(0, len(ticks) * bool(name), step)
        axis.set_ticks(shown, [str(ticks[at]) for at in shown], parse_math=False)
        axis.set_label_text(name, parse_math=False)
    axes.set_title(f"{unit} on {tuning.device}. Blank: not tried", **_SMALL)
    return Plot(figure, "heat map")


def spreads(comparison: "Comparison") -> Plot:
    """A bar to the median, and a dot for each run."""
    timings = comparison.timings
    figure = Figure(figsize=(7.5, 0.9 + 0.4 * len(timings)), layout="constrained")
    axes, devices = figure.subplots(), [*dict.fromkeys(each.device for each in timings)]
    for row, each in enumerate(timings):
        axes.barh(row, each.seconds, 0.6, color=RED if each.difference else BLUE, alpha=0.6)
        scatter = np.random.default_rng(0).uniform(-0.22, 0.22, len(each.times))
        axes.plot(each.times, row + scatter, ".", color=INK, markersize=3)
    names = [each.name + f"\n{each.device}" * (len(devices) > 1) for each in timings]
    axes.set_yticks(range(len(timings)), names, parse_math=False)
    axes.invert_yaxis()
    medians = [each.seconds for each in timings]
    if max(medians) > 30 * min(medians):
        axes.set(xscale="log", xlim=(min(medians) / 3, None))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(0, 1.15 * max(each.spread[1] for each in timings))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda value, _: duration(value) if value else "0")
    )
    axes.set_xlabel(
        "Time for a launch" + f" on {devices[0]}" * (len(devices) == 1), parse_math=False
    )
    axes.spines[["top", "right"]].set_visible(False)
    return Plot(figure, "times")
