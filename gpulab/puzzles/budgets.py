"""Limits on how a kernel uses memory, which tell a parallel answer from one that is only right."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gpulab.kernels.checking.report import Access, CheckReport

# A figure, and the line that did most to make it so.
Reading = tuple[float, Access | None]


@dataclass(frozen=True)
class Limit:
    label: str
    bound: float
    advice: str
    read: Callable[[CheckReport], Reading]
    is_share: bool = False  # of which more is better

    def show(self, value: float) -> str:
        return f"{value:.0%}" if self.is_share else f"{round(value, 1):,g}"

    @property
    def allowed(self) -> str:
        if not self.bound:
            return "none"
        return f"at {'least' if self.is_share else 'most'} {self.show(self.bound)}"

    def allows(self, value: float) -> bool:
        return value >= self.bound if self.is_share else value <= self.bound


def _select(report: CheckReport, space: str | None, kind: str | None = None) -> list[Access]:
    return [
        access
        for access in report.accesses
        if space in (None, access.space) and kind in (None, access.kind)
    ]


def _busiest(accesses: Iterable[Access]) -> Access | None:
    return max(accesses, key=lambda access: access.count, default=None)


def per_thread(space: str, kind: str, most: int, advice: str) -> Limit:
    def read(report: CheckReport) -> Reading:
        return getattr(report, f"{space}_{kind}s"), _busiest(_select(report, space, kind))

    return Limit(f"{space.capitalize()} {kind}s by the busiest thread", most, advice, read)


def per_block(space: str | None, kind: str, most: int, advice: str) -> Limit:
    """For work that a block may divide among its threads as it likes. No `space` means both."""

    def read(report: CheckReport) -> Reading:
        accesses = _select(report, space, kind)
        total = sum(access.count for access in accesses)
        return total / math.prod(report.grid.blocks), _busiest(accesses)

    what = f"{space} {kind}s" if space else f"{kind}s"
    return Limit(f"{what.capitalize()} by the average block", most, advice, read)


def coalescing(least: float, advice: str) -> Limit:
    def read(report: CheckReport) -> Reading:
        worst = min(_select(report, "global"), key=lambda each: each.coalescing or 1, default=None)
        return report.coalescing, worst

    return Limit("Coalescing of global memory", least, advice, read, is_share=True)


def bank_ways(most: int, advice: str) -> Limit:
    def read(report: CheckReport) -> Reading:
        worst = max(_select(report, "shared"), key=lambda each: each.bank_ways or 1, default=None)
        return report.bank_ways, worst

    return Limit("Words that a warp wants from one bank", most, advice, read)


def spread_out(reads: int) -> Limit:
    """What a loop over the whole array in one thread exceeds."""
    advice = "One thread is doing the work of many. Let each thread handle only its own share."
    return per_thread("global", "read", reads, advice)


WRITE_ONCE = per_thread(
    "global",
    "write",
    2,
    "Each thread should store its own element, once. Keep the sum in a variable until then: a "
    "variable is a register, and costs no trip to memory.",
)
