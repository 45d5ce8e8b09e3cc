"""Tries one launch after another: is it possible, is it right, and how long does it take?"""

import math
import statistics
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpulab.analysis.agreement import Reference
from gpulab.analysis.ahead import Prepared, prepare, processes_for
from gpulab.analysis.bench import UNWRITTEN, Bench
from gpulab.analysis.climbing import Point
from gpulab.analysis.coverage import Sizes
from gpulab.analysis.jobs import Job, UnknownGrid
from gpulab.analysis.space import Candidate, Space
from gpulab.errors import ArgumentError, ArgumentTypeError, CompileError, GpuLabError, KernelError
from gpulab.kernels.grids import as_written

RUNS, HOPELESS, PATIENCE_SECONDS = 7, 1.15, 0.02
FINALISTS, CLOSE = 5, 1.08
FEWEST_PROCESSES, KERNELS_A_PROCESS = 4, 4


@dataclass(frozen=True)
class Trial:
    """`outcome` is "ok", "impossible", "faulty" or "wrong", and `reason` says why it is not ok."""

    block: Sizes
    parameters: dict[str, Any]
    outcome: str
    reason: str = ""
    times: tuple[float, ...] = ()

    @property
    def seconds(self) -> float:
        """The median. Infinite unless it is ok."""
        return statistics.median(self.times) if self.times else math.inf


class Trials:
    """`host` is a bench on the CPU, where each launch's edges are tried before a GPU sees it.

    Unless it is `thorough`, a launch that is plainly slower than the best is timed only briefly.
    """

    def __init__(
        self,
        space: Space,
        bench: Bench,
        host: Bench,
        check: Callable[..., Any] | None,
        tolerance: float | None,
        thorough: bool,
        report: Callable[[int], None],
    ) -> None:
        self._space, self._bench, self._host = space, bench, host
        self._check, self._tolerance, self._thorough, self._report = (
            check,
            tolerance,
            thorough,
            report,
        )
        self.done: dict[Point, Trial] = {}
        self._launches: dict[Point, Callable[[], float]] = {}
        self._reference: Reference | None = None
        self._prepared: dict[Point, Prepared | GpuLabError | None] = {}
        self._refusals: dict[Any, str] = {}  # of the compiler, by kernel
        self._check_can_fail = False
        if check:
            # If the arrays hold the answer already, a launch that did nothing would pass.
            bench.fills_with = 0 if self._passes(space.given) else None
        elif grid := space.given.grid:
            if fault := self._fault(space.given):
                raise fault
            self._run(space.given)
            self._take_as_reference(f"block {as_written(grid.threads)}")

    def _take_as_reference(self, name: str) -> None:
        self._reference = self._bench.reference(name)
        if self._reference.is_idle:
            raise ArgumentError(
                f"With {name}, the kernel changes none of these arrays, so a wrong launch would "
                "not show. Give it real inputs, or pass check=."
            )

    def _fault(self, job: Job, thoroughly: bool = False) -> KernelError | None:
        assert job.grid
        is_needed = thoroughly or self._bench is not self._host
        return job.fault(self._host, job.grid, thoroughly) if is_needed else None

    def _run(self, job: Job) -> tuple[Callable[[], float], float]:
        assert job.grid
        launch = self._bench.bind(job.variant, job.parts, job.grid)
        self._bench.reset()
        return launch, launch()

    def _verdict(self, job: Job, spoils: bool = False) -> Any:
        """What `check` makes of the arrays, or of junk in place of those that were written."""
        assert self._check
        numbers, written = iter(range(len(job.parts))), self._bench.results()

        def on_host(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple.__new__(type(value), map(on_host, value))
            if (at := next(numbers)) not in self._bench.copies:
                return value
            array = (written[at] if at in written else self._bench.copies[at].to_host()).copy()
            if spoils and at in written:
                array.reshape(-1).view("u1")[:] = UNWRITTEN
            return array

        try:
            return self._check(*map(on_host, job.arguments))
        except AssertionError:
            return False

    def _passes(self, job: Job) -> bool:
        if (verdict := self._verdict(job)) is not None:
            return bool(np.all(verdict))
        if not self._check_can_fail and self._bench.results():
            with suppress(Exception):  # which is a way to fail too
                self._check_can_fail = True
                self._check_can_fail = self._verdict(job, spoils=True) is not None
            if not self._check_can_fail:
                raise ArgumentError("check= returns None even for junk. Is its `return` missing?")
        return True

    def try_many_kernels(self) -> None:
        """With cores to spare, compiling all the likely ones takes less time than a few in turn."""
        gpu, processes = self._bench.device, processes_for(self._host.device.compute_units)
        points = [each for each in self._space.one_for_each_kernel() if each not in self.done]
        if gpu.target == "cuda" and min(processes, len(points)) >= FEWEST_PROCESSES:
            points = points if self._thorough else points[: KERNELS_A_PROCESS * processes]
            ready = prepare(self._space, points, self._host, gpu.architecture, processes)
            with closing(ready):
                for point, prepared in ready:
                    self._prepared[point] = prepared
                    self.cost(point)

    def cost(self, point: Point) -> float:
        if point not in self.done:
            candidate = self._space.candidates[point]
            self.done[point] = Trial(
                candidate.block, candidate.parameters, *self._try(point, candidate)
            )
            self._report(len(self.done))
        return self.done[point].seconds

    def _try(self, point: Point, candidate: Candidate) -> tuple[str, str, tuple[float, ...]]:
        kernel = self._space.kernel(candidate)
        is_trusted = bool(self._check or self._space.given.grid)
        if refusal := self._refusals.get(kernel):
            return "impossible", refusal, ()
        try:
            if isinstance(prepared := self._prepared.get(point), GpuLabError):
                raise prepared
            job = self._space.job(candidate, prepared.grid if prepared else None)
            if prepared:
                job.variant.adopt(self._bench.device, *prepared[1:])
            elif fault := self._fault(job, thoroughly=not (is_trusted or self._reference)):
                raise fault
            launch, first = self._run(job)
        except CompileError as error:
            _ = self._space.given.graph  # which raises if the kernel does not compile as it is
            self._refusals[kernel] = str(error)
            return "impossible", str(error), ()
        except UnknownGrid as error:
            if self._space.given.covering(candidate.block):  # so these parameters are to blame
                return "impossible", str(error), ()
            raise
        except ArgumentTypeError:
            raise
        except ArgumentError as error:
            return "impossible", str(error), ()
        except KernelError as error:
            if error.__cause__:  # the GPU's own fault, which it does not get over
                raise
            return "faulty", str(error), ()
        if not (is_trusted or prepared) and (shortfall := job.shortfall()):
            return "wrong", shortfall, ()
        if reason := self._why_wrong(job, candidate, is_trusted):
            return "wrong", reason, ()
        self._launches[point] = launch
        return "ok", "", self._time(launch, first)

    def _why_wrong(self, job: Job, candidate: Candidate, is_trusted: bool) -> str:
        if self._check:
            return "" if self._passes(job) else "check= did not pass it"
        if not self._reference:
            self._take_as_reference(str(candidate))
            return ""
        got, names = self._bench.results(), job.variant.array_names
        if not (difference := self._reference.difference(got, names, self._tolerance)):
            return ""
        is_float = not (difference.writes_less or difference.writes_more) and "." in difference.text
        rounding = " If that is rounding, raise tolerance=." * is_float
        if is_trusted or difference.writes_less:
            return f"{difference.text}.{rounding}"
        if not difference.writes_more:
            if fault := self._fault(job, thoroughly=True):
                return str(fault)
            raise ArgumentError(
                f"With {candidate}, {difference.text} as with {self._reference.name}, and neither "
                f"has a fault.{rounding} To say what is right, pass a good launch, "
                f"{job.variants.name}[grid, block], or check=."
            )
        fuller = self._bench.reference(str(candidate))
        if fault := self._fault(job, thoroughly=True):
            return str(fault)
        self._reference = fuller
        for point, trial in self.done.items():
            if trial.times:
                reason = f"it leaves unwritten what {candidate} writes"
                self.done[point] = replace(trial, outcome="wrong", reason=reason, times=())
        return ""

    def _time(self, launch: Callable[[], float], first: float) -> tuple[float, ...]:
        """The first launch also loaded the code, which matters only to a short one."""
        if self._thorough:
            return tuple(launch() for _ in range(RUNS))
        best = min((trial.seconds for trial in self.done.values()), default=math.inf)
        times = [first] if first > PATIENCE_SECONDS / 4 else [min(launch(), launch())]
        deadline = time.perf_counter() + PATIENCE_SECONDS
        while len(times) < RUNS and min(times) < HOPELESS * best and time.perf_counter() < deadline:
            times.append(launch())
        return tuple(times)

    def best(self) -> Point:
        """After timing the closest few again, in turns."""
        ranked = sorted(self.done, key=lambda point: self.done[point].seconds)
        fastest = self.done[ranked[0]].seconds
        close = [p for p in ranked[:FINALISTS] if self.done[p].seconds < CLOSE * fastest]
        rounds = min(max(round(2 * PATIENCE_SECONDS / fastest), 1), 2 * RUNS) * (len(close) > 1)
        for point in close * rounds:
            trial = self.done[point]
            self.done[point] = replace(trial, times=(*trial.times, self._launches[point]()))
        return min(close, key=lambda point: self.done[point].seconds)
