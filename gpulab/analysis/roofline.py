"""Sets a launch's time against what its bytes and flops would take at the device's peaks."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gpulab.analysis import peaks
from gpulab.backends.contract import Device
from gpulab.compiler.simt.graph import bits_of
from gpulab.interrupts import uninterrupted
from gpulab.kernels.arguments import Part
from gpulab.kernels.checking.patterns import SECTOR_BYTES
from gpulab.kernels.checking.report import CheckReport
from gpulab.tables import Tabular, duration, scaled

if TYPE_CHECKING:
    from gpulab.widgets.plots import Plot

NEAR, RUNS, MOST_SECONDS = 0.7, 7, 1.0
SHORT_SECONDS = {"gpu": 10e-6, "cpu": 100e-6}  # in which starting the threads is much of the time


@dataclass
class Work:
    """What a launch does, counted from its code as written.

    `nbytes` is the least that must cross to and from memory, with caches that keep all they see.
    `requested_bytes` is what warps ask of the caches, in whole sectors. A multiply-add is two
    flops. A division, a root or a function of `math` is one `special` operation, and no flop.
    """

    nbytes: float = 0.0
    requested_bytes: float = 0.0
    shared_bytes: float = 0.0
    flops: dict[int, float] = field(default_factory=lambda: {32: 0.0, 64: 0.0})  # by floats' bits
    special: float = 0.0

    @classmethod
    def of_kernel(cls, report: CheckReport, scale: float, parts: Sequence[Part]) -> "Work":
        work, arrays = cls(), [part for part in parts if part.array]
        moved: dict[Any, float] = defaultdict(float)
        for access in report.accesses:
            probe = access._probe
            plain = scale * access.count * probe.op.nbytes
            if access.space == "shared":
                work.shared_bytes += plain
                continue
            requested = scale * access._sectors[1] * SECTOR_BYTES or plain
            work.requested_bytes += requested
            for way in ("read", "write") if access.kind == "atomic" else (access.kind,):
                moved[arrays[probe.array.number].span, way] += requested
        work.nbytes = sum(min(moved[span, way], span[1] - span[0]) for span, way in moved)
        for block, entries in report._seen.entries.items():
            for op in (op for op in block.ops if op.is_float_arithmetic):
                if op.name in ("fadd", "fsub", "fmul") or op.data == "fma":
                    work.flops[bits_of(op.type)] += scale * entries * (1 + (op.data == "fma"))
                else:
                    work.special += scale * entries
        return work


@dataclass(frozen=True, repr=False)
class Roofline(Tabular):
    """`seconds` is the median of launches that found the caches empty. Rates are per second."""

    name: str
    device: str
    seconds: float
    work: Work
    bandwidth: float
    peaks: dict[int, float]  # flops a second, by floats' bits
    verdict: str = ""

    nbytes = property(lambda self: self.work.nbytes)
    flops = property(lambda self: sum(self.work.flops.values()))
    intensity = property(lambda self: self.flops / max(self.nbytes, 1), doc="Flops for each byte.")

    @property
    def _least_seconds(self) -> dict[str, float]:
        arithmetic = sum(self.work.flops[bits] / peak for bits, peak in self.peaks.items())
        return {"memory": self.work.nbytes / self.bandwidth, "arithmetic": arithmetic}

    @property
    def bound(self) -> str:
        """The roof above it: "memory" or "arithmetic"."""
        return max(self._least_seconds, key=self._least_seconds.__getitem__)

    @property
    def share(self) -> float:
        """How high it reaches, with that roof as 1."""
        return self._least_seconds[self.bound] / self.seconds

    def _rows(self) -> dict[str, str]:
        work, seconds = self.work, self.seconds
        special = f", and {scaled(work.special, '').strip()} special operations" * bool(
            work.special
        )
        flops = f"{scaled(self.flops, 'FLOP')} at {scaled(self.flops / seconds, 'FLOP/s')}"
        return {
            "Time": f"{duration(seconds)} on {self.device}",
            "Memory": f"{scaled(work.nbytes, 'B')} at {scaled(work.nbytes / seconds, 'B/s')}",
            "Arithmetic": flops + special if self.flops or special else "none",
            "Verdict": self.verdict,
        }

    def plot(self) -> "Plot":
        with uninterrupted():
            from gpulab.widgets.charts import rooflines

        return rooflines([self])

    def __repr__(self) -> str:
        return f"<Roofline {self.name}: {self.share:.0%} of the {self.bound} roof of {self.device}>"


def _verdict(point: Roofline, device: Device, suspects: Sequence[str]) -> str:
    work, share = point.work, point.share
    if point.bound == "memory":
        roof = f"the {scaled(point.bandwidth, 'B/s')} that memory can move"
        advice = "To go faster, move fewer bytes."
    else:
        bits = max(point.peaks, key=lambda bits: work.flops[bits] / point.peaks[bits])
        roof = f"the {scaled(point.peaks[bits], 'FLOP/s')} of float{bits} arithmetic"
        advice = f"To go faster, {'use float32' if bits == 64 else 'do fewer operations'}."
    if share > 1.1:
        return f"It is above {roof}, so the caches or the compiler spare it some of that work."
    if share >= NEAR:
        return f"It is bound by {point.bound}, at {share:.0%} of {roof}. {advice}"
    if point.seconds < SHORT_SECONDS[device.type]:
        cause = (
            "It is too short to say more: starting it takes much of its time. Give it more work."
        )
    elif suspects:
        cause = f"Look first at {' and '.join(suspects)}."
    elif (repeats := (work.requested_bytes + work.shared_bytes) / max(work.nbytes, 1)) > 4:
        cause = (
            f"It asks caches and shared memory for {repeats:,.0f} times its data, which is the "
            "likely limit. Keep what is used again in registers."
        )
    elif 16 * work.special > point.flops:
        cause = "Its divisions, roots and functions are the likely limit: each costs many flops."
    else:
        cause = "The rest is likely waiting for loads, integer work, and threads that branch apart."
    amount = f"{share:.0%}" if share >= 0.01 else "under 1%"
    return f"Its roof is {point.bound}, and it reaches {amount} of {roof}. {cause}"


def measure(
    name: str,
    device: Device,
    work: Work,
    launch: Callable[[Callable[[], None]], float],
    suspects: Sequence[str],
) -> Roofline:
    """`launch(before)` gives the device's seconds for one launch, after calling `before`."""
    empty_caches, deadline = peaks.cache_emptier(device), time.perf_counter() + MOST_SECONDS
    times = [launch(empty_caches)]
    while len(times) <= RUNS and time.perf_counter() < deadline:
        times.append(launch(empty_caches))
    del empty_caches
    rates = {bits: peaks.flops(device, bits) for bits in (32, 64) if bits == 32 or work.flops[bits]}
    facts = (
        name,
        str(device),
        statistics.median(times[1:] or times),
        work,
        peaks.bandwidth(device),
        rates,
    )
    return Roofline(*facts, _verdict(Roofline(*facts), device, suspects))
