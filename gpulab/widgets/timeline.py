"""Plots when tasks copied and ran."""

from collections.abc import Iterable

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.tasks.task import Task
from gpulab.widgets.plots import INK, Plot

_COLOURS = {"waiting": "#88888833", "copy in": "#4c9be8", "run": "#f28e2b", "copy out": "#59b36a"}
MOST_TASKS = 1000


def timeline(tasks: Iterable[Task]) -> Plot:
    """A bar for each task that has run: its wait in the queue, its copies and its kernel."""
    tasks = list(tasks)
    if not all(isinstance(task, Task) for task in tasks):
        raise ArgumentTypeError("A timeline takes tasks, as a queue gives them.")
    shown = sorted((task for task in tasks if task.stages), key=lambda task: task.queued)
    if not 1 <= len(shown) <= MOST_TASKS:
        raise ArgumentError(
            f"A timeline shows 1 to {MOST_TASKS:,} finished tasks, and there are {len(shown):,}."
        )
    figure = Figure(figsize=(8, min(1.4 + 0.16 * len(shown), 4.5)), layout="constrained")
    axes, origin = figure.subplots(), shown[0].queued
    for name, colour in _COLOURS.items():
        bars = [
            (row, 1000 * (end - start), 1000 * (start - origin))
            for row, task in enumerate(shown)
            for stage, start, end in [("waiting", task.queued, task.stages[0].start), *task.stages]
            if stage == name
        ]
        if bars:
            rows, lengths, starts = zip(*bars, strict=True)
            axes.barh(rows, lengths, 0.8, starts, color=colour, label=name)
    devices = ", ".join(dict.fromkeys(str(task.device) for task in shown))
    axes.set_xlabel(f"Milliseconds on {devices}", parse_math=False)
    axes.set(ylabel="Task", ylim=(len(shown) - 0.5, -0.5))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper right", ncols=4, frameon=False, labelcolor=INK)
    return Plot(figure, "timeline")
