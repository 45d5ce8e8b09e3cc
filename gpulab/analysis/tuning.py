"""`tune`: the fastest launch of a kernel that gives the right result."""

import math
import numbers
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from inspect import signature
from typing import TYPE_CHECKING, Any

from gpulab.analysis.bench import Bench
from gpulab.analysis.climbing import climb
from gpulab.analysis.jobs import Job
from gpulab.analysis.space import Candidate, Space, with_parameters
from gpulab.analysis.trials import Trial, Trials
from gpulab.backends import discovery
from gpulab.backends.contract import Device, Grid
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.images.parameters import real_number
from gpulab.interrupts import uninterrupted
from gpulab.kernels.grids import shortened
from gpulab.kernels.kernel import Kernel
from gpulab.kernels.launching import Launcher
from gpulab.tables import Tabular, duration
from gpulab.tasks.progress import Progress

if TYPE_CHECKING:
    from gpulab.widgets.plots import Plot

MOST_LAUNCHERS = 64


def _sizes_of(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """What a grid may follow from."""
    return tuple(
        [
            _sizes_of(each)
            if isinstance(each, tuple)
            else getattr(each, "shape", None)
            or (each if isinstance(each, numbers.Integral) else None)
            for each in arguments
        ]
    )


@dataclass(frozen=True, repr=False)
class Tuning(Tabular):
    """The best launch. Call it with the kernel's arguments, which may be of other sizes.

    `seconds` is its time on `device`, and `tuning_seconds` what finding it took.
    """

    kernel: Kernel
    grid: Any
    block: Any
    parameters: dict[str, Any]
    seconds: float
    device: str
    trials: tuple[Trial, ...]
    candidates: int
    tuning_seconds: float
    _best: Candidate
    _axes: dict[str, list[Any]]  # the values of each free parameter and side of a block
    _place: Device
    _launch: Grid
    _shapes: tuple[Any, ...] | None  # of the tuned arguments, if the grid is good only for those
    _launchers: dict[Any, Launcher] = field(default_factory=dict)

    def launch_for(self, arguments: Sequence[Any]) -> tuple[Launcher, Sequence[Any]]:
        """The kernel with its brackets, and the arguments with the tuned ones in their places."""
        arguments = with_parameters(self.kernel._variants.names, arguments, self.parameters)
        if (launcher := self._launchers.get(key := _sizes_of(arguments))) is None:
            if len(self._launchers) >= MOST_LAUNCHERS:
                self._launchers.clear()
            grid = self._grid_for(Job(self.kernel._variants, arguments))
            self._launchers[key] = launcher = Launcher(
                self.kernel._variants, self._place, grid, None
            )
        return launcher, arguments

    def _grid_for(self, job: Job) -> Grid:
        if self._shapes is None and (blocks := job.covering(self._launch.threads)):
            return replace(self._launch, blocks=blocks)
        if _sizes_of(job.arguments) != self._shapes:
            raise ArgumentError(
                f"The tuned grid is for arguments of sizes {self._shapes}, not "
                f"{_sizes_of(job.arguments)}. "
                "Tune again, or launch .kernel[grid, block] with a grid of your own."
            )
        return self._launch

    def __call__(self, *arguments: Any) -> None:
        launcher, filled = self.launch_for(arguments)
        launcher(*filled)

    def _rows(self) -> dict[str, str]:
        outcomes = Counter(trial.outcome for trial in self.trials)
        ratio = max(trial.seconds for trial in self.trials if trial.times) / self.seconds
        rows = {
            "Best": f"{self._best}, grid {self.grid}",
            "Time": f"{duration(self.seconds)} on {self.device}"
            + f"; the slowest tried took {ratio:.1f} times that" * (ratio >= 1.1),
            "Tried": f"{len(self.trials):,} of {self.candidates:,} "
            f"in {duration(self.tuning_seconds)}",
        }
        for outcome in ("wrong", "faulty", "impossible"):
            if first := next((each for each in self.trials if each.outcome == outcome), None):
                example = (
                    f"{Candidate(first.block, first.parameters)}: {first.reason.splitlines()[0]}"
                )
                rows[outcome.capitalize()] = f"{outcomes[outcome]}, such as {example}"
        return rows

    def plot(self) -> "Plot":
        """A heat map of the times."""
        with uninterrupted():
            from gpulab.widgets.charts import heat_map

        return heat_map(self)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + self.plot().html()

    def __repr__(self) -> str:
        return f"<Tuning of {self.kernel.__name__}>"


def tune(
    kernel: Any,
    /,
    *arguments: Any,
    parameters: Mapping[str, Any] | None = None,
    block: Any = None,
    grid: Any = None,
    shared_bytes: Any = None,
    check: Callable[..., Any] | None = None,
    tolerance: float | None = None,
    exhaustive: bool = False,
    device: str | Device | None = None,
    progress: bool | Callable[[int], object] = True,
) -> Tuning:
    """Search block shapes and `parameters` for the fastest launch. It runs on copies of the arrays.

    `parameters` gives values to try, by the name of a parameter of the kernel or of a constant
    that it reads; a function there derives one from others. `block` is a list of shapes, or a
    function of those names. `grid` and `shared_bytes` are fixed, or functions of `block` and those
    names; by default the grid covers the arrays. Results must agree with each other, with those of
    `kernel[grid, block]` if that is given, or else pass `check(*arguments)`.
    """
    began, cpu = time.perf_counter(), discovery.device("cpu")
    if not isinstance(parameters or {}, Mapping):
        raise ArgumentTypeError("parameters is a dict of names and values, as {'TILE': [16, 32]}.")
    if check is not None and not callable(check):
        raise ArgumentTypeError("check is a function of the kernel's arguments, after a launch.")
    if tolerance is not None and real_number("tolerance", tolerance) < 0:
        raise ArgumentError(f"tolerance is {tolerance}; it must be 0 or more.")
    space = Space(kernel, arguments, parameters or {}, block, grid, shared_bytes)
    try:
        if check:
            signature(check).bind(*space.arguments)
    except TypeError:
        names = ", ".join(space.given.variants.names)
        raise ArgumentTypeError(f"check= must take the kernel's arguments: {names}.") from None
    place, points = space.given.device(device), space.candidates
    with ExitStack() as stack:
        benches = {
            each: Bench(space.given.parts, each, stack.enter_context(each.held()))
            for each in dict.fromkeys([cpu, place])
        }
        name = f"{space.given.variants.name} on {place.id}"
        bar = stack.enter_context(Progress(progress, len(points), "launch", lambda: name))
        trials = Trials(
            space, benches[place], benches[cpu], check, tolerance, exhaustive, bar.reach
        )
        if not any(math.isfinite(trials.cost(point)) for point in points):
            first = next(iter(trials.done.values()))
            raise ArgumentError(
                f"None of the {len(points):,} launches will do. "
                f"With {Candidate(first.block, first.parameters)}: {first.reason}"
            )
        trials.try_many_kernels()
        for point in points if exhaustive else ():
            trials.cost(point)
        starts = set()
        while (start := min(trials.done, key=trials.cost)) not in starts:
            starts.add(start)
            climb(start, points, trials.cost, space.dear)
        best = trials.best()
    job, candidate = space.job(points[best]), points[best]
    assert job.grid
    return Tuning(
        space.kernel(candidate).on(place),
        shortened(job.grid.blocks),
        shortened(job.grid.threads),
        candidate.parameters,
        trials.done[best].seconds,
        str(place),
        tuple(trials.done.values()),
        len(points),
        time.perf_counter() - began,
        candidate,
        space.axes,
        place,
        job.grid,
        None if space.is_covering else _sizes_of(job.arguments),
    )
