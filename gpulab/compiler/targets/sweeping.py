"""What every target's sweep kernel takes and does.

Its arguments are int64s: 16 zeroed bytes of scratch, which it leaves zeroed; the address of its
answer; a 1 that the compiler cannot see; the range of indices; and then the job. A `WordProgram`'s
result for an index is its word, followed by `OFFSET_BITS` bits of the index's place in the range.
Its job ends with the least word that there can be. Indices after one that gives it may be skipped.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpulab.backends.contract import Device, Grid
from gpulab.compiler.word_programs import WordProgram

SCRATCH, ANSWER, ONE, FIRST, STOP, LEADING = range(6)
NOTHING = 2**63 - 1  # the least of no results
OFFSET_BITS = 31


@dataclass(frozen=True)
class Recipe:
    function: Callable[[int, Any], int] | WordProgram
    job: Any
    adds: bool
    scattered: bool
    size: int

    @property
    def empty(self) -> int:
        return 0 if self.adds else NOTHING

    @property
    def argument_count(self) -> int:
        if isinstance(self.function, WordProgram):
            return LEADING + len(self.function.arguments) + 1
        return LEADING + sum(len(part) if isinstance(part, tuple) else 1 for part in self.job)

    @property
    def form(self) -> Any:
        """Equal for recipes that compile alike. Plain functions are all gpulab's own."""
        function = self.function
        what = function.form if isinstance(function, WordProgram) else function
        return what, self.job, self.adds, self.scattered, self.size


@dataclass(frozen=True)
class SweepKernel:
    """`grid(device, count)` shapes a launch. Up to `brief` indices take about 1 ms at most.

    The answer must hold `answer_before` at the launch.
    """

    code: Any
    grid: Callable[[Device, int], Grid]
    brief: int
    answer_before: int
