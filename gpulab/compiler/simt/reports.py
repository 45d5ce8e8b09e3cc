"""What a running kernel tells Python: text to print, or a fault, which is put into words here."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.backends.contract import Grid
from gpulab.compiler.simt.graph import WARP, Graph, Op
from gpulab.compiler.simt.watching import Checks
from gpulab.errors import BarrierError, BoundsError, KernelError

_EVERYONE_OR_NO_ONE = (
    "Every thread of a block that has not returned must reach the same barrier. Move it out of the "
    "branch, or give its loop the same length for all."
)
_NOTHING_THERE = "Check the index against the array's shape before using it."


def name_place(number: int, sizes: tuple[int, int, int]) -> str:
    rank = max((axis + 1 for axis, size in enumerate(sizes) if size > 1), default=1)
    place = tuple(map(int, np.unravel_index(number, sizes[:rank], order="F")))
    return str(place if rank > 1 else number)


def name_thread(grid: Grid, block: int, thread: int) -> str:
    return f"thread {name_place(thread, grid.threads)} of block {name_place(block, grid.blocks)}"


@dataclass(frozen=True)
class Report:
    """Each public method answers the topic of its name."""

    graph: Graph
    checks: Checks | None
    grid: Grid
    op: Any
    block: int
    thread: int
    words: NDArray[np.int64]

    def _who(self, thread: int | None = None) -> str:
        return name_thread(self.grid, self.block, self.thread if thread is None else thread)

    def _numbers(self, kinds: str) -> list[Any]:
        types = {"i": np.int64, "u": np.uint64, "f": np.float64, "b": np.int64}
        numbers = [self.words.view(types[kind])[at].item() for at, kind in enumerate(kinds)]
        return [bool(n) if kind == "b" else n for n, kind in zip(numbers, kinds, strict=True)]

    def print(self) -> None:
        site = self.op.site
        sys.stdout.write(site.text_of_its_own.format(*self._numbers(site.kinds)) + "\n")

    def index(self) -> None:
        site = self.op.site
        numbers = self._numbers("".join(kind + "i" for kind in site.kinds))
        indices, lengths = numbers[::2], numbers[1::2]
        axis, index, length = next(
            each
            for each in zip(site.axes, indices, lengths, strict=True)
            if not -each[2] <= each[1] < each[2]
        )
        array = site.name or "the array"
        where = array if site.axes == (0,) else f"axis {axis} of {array}"
        advice = _NOTHING_THERE
        dynamic = (each for each in self.graph.arrays if each.space == "shared" and not each.nbytes)
        if any(each.name == site.name for each in dynamic):
            advice = "Dynamic shared memory is sized in bytes: kernel[grid, block, 0, nbytes]."
        raise BoundsError(
            f"Index {index} is out of bounds for {where}, which has length {length}.\n"
            f"  {self._who()} uses {site.name}{indices}\n    at {site}\n{advice}"
        )

    def outside(self) -> None:
        names = " or ".join(array.name for array in self.op.arrays)
        raise BoundsError(
            f"An access is out of bounds for {names}.\n"
            f"  {self._who()} makes it\n    at {self.op.site}\n{_NOTHING_THERE}"
        )

    def raised(self) -> None:
        site = self.op.site
        what = "uses arguments that an operation does not take, such as a step of 0"
        if self.op.data != "inside Numba":
            what = f"raises {site.name}" + f": {site.text_of_its_own}" * bool(site.text_of_its_own)
        raise KernelError(
            f"{self._who().capitalize()} {what}\n    at {site}\n"
            "On a GPU the thread would end there without a word."
        )

    def deadlock(self) -> None:
        number, named, here = self.words[:3].tolist()
        pause: Op = [block.pause for block in self.graph.blocks if block.pause][number - 1]
        lanes = [str(lane) for lane in range(WARP) if (named & ~here) >> lane & 1]
        listed = ", ".join(lanes if len(lanes) < 5 else [*lanes[:2], "…", lanes[-1]])
        raise BarrierError(
            f"A warp waits for lanes that never come: {listed}.\n"
            f"  {self._who()} waits\n    at {pause.site}\n"
            "Every lane in the mask that has not returned must make the same call, with the same "
            "mask. Move the call out of the branch, or name only the lanes that take it."
        )

    def _barrier(self, number: int) -> Any:
        assert self.checks
        return self.checks.barriers[number].pause

    def apart(self) -> None:
        number, other = self.words[:2].tolist()
        theirs = self._barrier(number)
        how = "in another turn of the loop" if theirs is self.op else "at another barrier"
        raise BarrierError(
            "Only some threads of a block reach a barrier.\n"
            f"  {self._who(other)} waits\n    at {theirs.site}\n"
            f"  {self._who()} waits {how}\n    at {self.op.site}\n{_EVERYONE_OR_NO_ONE}"
        )

    def bypassed(self) -> None:
        assert self.checks
        number, bypasser = self.words[:2].tolist()
        index, other = divmod(bypasser, 2**32)
        sign = self.checks.signs[self.graph.blocks[index - 1]]
        deed = "comes to the kernel's end" if sign.name == "end" else "is still at work"
        raise BarrierError(
            "Only some threads of a block reach a barrier.\n"
            f"  {self._who()} waits\n    at {self._barrier(number).site}\n"
            f"  {self._who(other)} goes past without it, and {deed}\n"
            + f"    at {sign.site}\n" * (sign.name != "end")
            + _EVERYONE_OR_NO_ONE
        )

    def unnamed(self) -> None:
        raise BarrierError(
            f"Lane {self.thread % WARP} is not in its own mask, {self.words[0]:#010x}.\n"
            f"  {self._who()} makes the call\n    at {self.op.site}\n"
            "Only the lanes that the mask names may make it."
        )
