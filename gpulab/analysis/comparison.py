"""`compare`: kernels, shaders or devices side by side, with the spread of their times."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gpulab.analysis.agreement import Reference
from gpulab.analysis.bench import Bench
from gpulab.analysis.jobs import Job
from gpulab.analysis.scenes import Scene
from gpulab.backends import discovery
from gpulab.backends.contract import Device, Queue
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.images.animations import Animation
from gpulab.images.parameters import whole_number
from gpulab.interrupts import uninterrupted
from gpulab.tables import Tabular, duration
from gpulab.tasks.choosing import Choice, for_python, is_all, named

if TYPE_CHECKING:
    from gpulab.widgets.plots import Plot

USUAL_RUNS, FEWEST_RUNS, SECONDS_EACH = 51, 5, 0.5


@dataclass(frozen=True)
class Timing:
    """`difference` says where a kernel's result is not the first one's."""

    name: str
    device: str
    times: tuple[float, ...] = field(repr=False)
    difference: str = ""

    @property
    def seconds(self) -> float:
        """The median."""
        return float(np.median(self.times))

    @property
    def spread(self) -> tuple[float, float]:
        """The 5th and 95th percentiles."""
        low, high = np.percentile(self.times, [5, 95])
        return float(low), float(high)


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    timings: tuple[Timing, ...]

    def __getitem__(self, name: str | int) -> Timing:
        """By position, or the first of that name."""
        if isinstance(name, int):
            return self.timings[name]
        return {each.name: each for each in reversed(self.timings)}[name]

    def _rows(self) -> dict[str, str]:
        first, rows = self.timings[0], {}
        for each in self.timings:
            low, high = each.spread
            text = f"{duration(each.seconds)} ({duration(low)} to {duration(high)})"
            if each is not first:
                is_level = (
                    low <= first.seconds <= high
                    or first.spread[0] <= each.seconds <= first.spread[1]
                )
                text += f", {first.seconds / each.seconds:.3g}× the first's speed"
                text += ", within the spread" * is_level
            differs = f". Its result differs: {each.difference}" * bool(each.difference)
            rows[f"{each.name} on {each.device}"] = text + differs
        return rows

    def plot(self) -> "Plot":
        with uninterrupted():
            from gpulab.widgets.charts import spreads

        return spreads(self)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + self.plot().html()

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(dict.fromkeys(each.name for each in self.timings))}>"


def _by_name(subjects: Any) -> dict[str, Any]:
    if isinstance(subjects, Mapping):
        return {str(name): each for name, each in subjects.items()}
    found: dict[str, Any] = {}
    for each in subjects if isinstance(subjects, list | tuple) else [subjects]:
        plain = getattr(each, "kernel", each)
        name = plain.__name__ if isinstance(plain, Animation) else Job.take_apart(plain)[0].name
        found[f"{name} ({len(found) + 1})" if name in found else name] = each
    return found


class _Field:
    """Binds the contenders. Kernels share one copy of the arrays on each device."""

    def __init__(
        self, stack: ExitStack, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> None:
        self._stack, self._arguments, self._options = stack, arguments, options
        self._benches: dict[Device, Bench] = {}
        self._first: Reference | None = None

    def _queue(self, device: Device) -> Queue:
        return self._stack.enter_context(device.held())

    def _bench(self, job: Job, device: Device) -> Bench:
        if device not in self._benches:
            self._benches[device] = Bench(job.parts, device, self._queue(device))
        return self._benches[device]

    def bind(self, subject: Any, device: Device | None) -> tuple[Device, Callable[[], float], str]:
        if isinstance(subject, Animation):
            if self._arguments:
                raise ArgumentTypeError("A shader's size, t and controls are given by name.")
            device = discovery.device(device)
            launch = Scene(subject, self._options).bind(device, self._queue(device))[0]
            launch()
            return device, launch, ""
        job = Job.of(subject, self._arguments).with_launch(**self._options)
        device, host = job.device(device), self._bench(job, discovery.device("cpu"))
        job, bench = job.with_a_grid(host), self._bench(job, device)
        assert job.grid
        if bench is not host and (fault := job.fault(host, job.grid)):
            raise fault
        with device.use():
            launch = bench.bind(job.variant, job.parts, job.grid)
            bench.reset()
            launch()
            if self._first is None:
                self._first = bench.reference(job.variants.name)
                return device, launch, ""
            difference = self._first.difference(bench.results(), job.variant.array_names)
        return device, launch, difference.text if difference else ""


def compare(
    subjects: Any,
    /,
    *arguments: Any,
    device: Choice = None,
    runs: int | None = None,
    **options: Any,
) -> Comparison:
    """Time kernels on the same arguments, or shaders with the same options of `render`, in turns.

    `subjects` is one, a list, or a dict by name. A kernel may have its brackets, or be what `tune`
    gave. `device` may be a list or "all". It runs on copies of the arrays.
    """
    if not (contenders := _by_name(subjects)):
        raise ArgumentError("There is nothing to compare. Give a list or a dict of kernels.")
    most = USUAL_RUNS if runs is None else whole_number("runs", runs, 1, 100_000)
    chosen: Any = for_python(device, "kernels") if is_all(device) else device and named(device)
    with ExitStack() as stack:
        contest = _Field(stack, arguments, options)
        places: list[Any] = [*dict.fromkeys(chosen or [None])]
        entries = [(n, *contest.bind(each, d)) for n, each in contenders.items() for d in places]
        times: list[list[float]] = [[] for _ in entries]
        deadline = time.perf_counter() + SECONDS_EACH * len(entries)
        for run in range(most):
            if runs is None and run >= FEWEST_RUNS and time.perf_counter() > deadline:
                break
            for (_, place, launch, _), own in zip(entries, times, strict=True):
                with place.use():
                    own.append(launch())
    pairs = zip(entries, times, strict=True)
    return Comparison(tuple(Timing(n, str(d), (*own,), odd) for (n, d, _, odd), own in pairs))
