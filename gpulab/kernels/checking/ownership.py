"""Proves, for the commonest kind of array, that each element belongs to one thread.

`out[cuda.grid(1)]` cannot be raced for, so it needs no stamps, which would take more memory and
time than the kernel itself.
"""

import ctypes
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Grid
from gpulab.compiler.simt.graph import Array, Graph, Op
from gpulab.kernels.arguments import Part, find_arrays

# A sum of multiples of a thread's coordinates, of 1, and of the turn of a grid-stride loop.
Sum = dict[Any, int]
_ONE, _TURN = 1, "turn"
_LARGEST = 2**31  # of a multiple, far from any overflow


def _tells_apart(terms: Iterable[tuple[int, float]]) -> bool:
    """For factors and lengths. As with digits, each must outweigh all smaller ones together."""
    reach: float = 0
    for factor, length in sorted(terms):
        if factor <= reach:
            return False
        reach += factor * (length - 1)
    return True


class Ownership:
    def __init__(self, graph: Graph, grid: Grid, parts: Sequence[Part]) -> None:
        self._graph, self._words = graph, memoryview(b"".join(p.words for p in parts)).cast("q")
        self._data_words = dict(zip(graph.arrays, find_arrays(parts), strict=False))
        names = [f"{name}.{axis}" for name in ("tid", "ctaid") for axis in "xyz"]
        self._lengths = dict(zip(names, grid.threads + grid.blocks, strict=True))
        self._sums: dict[Op, Sum | None] = {}

    def is_private(self, array: Array, view: Placed) -> bool:
        return self._addresses_tell(array) or self._indices_tell(array, view)

    def _tell_all(self, names: set[Any]) -> bool:
        return all(length == 1 or name in names for name, length in self._lengths.items())

    def _terms(self, total: Sum) -> list[tuple[int, float]]:
        return [(total[name], self._lengths.get(name, math.inf)) for name in total.keys() - {_ONE}]

    def _addresses_tell(self, array: Array) -> bool:
        """Whether each thread keeps to a stretch of its own, as to one record."""
        totals, reach = [], []
        for op in self._graph.accesses_to(array):
            if (total := self._sum(op.operands[0])) is None:
                return False
            totals.append(total | {_ONE: 0})
            reach += [total.get(_ONE, 0), total.get(_ONE, 0) + op.nbytes]
        return not totals or (
            all(total == totals[0] for total in totals)
            and _tells_apart([(1, max(reach) - min(reach)), *self._terms(totals[0])])
            and self._tell_all(set(totals[0]))
        )

    def _indices_tell(self, array: Array, view: Placed) -> bool:
        """Whether the indices, as far as all accesses agree on them, tell which thread it is."""
        axes = zip(view.strides, view.shape, strict=True)
        if not _tells_apart((abs(stride), length) for stride, length in axes if length > 1):
            return False
        shape = [("parameter", self._data_words[array] + 1 + at) for at in range(len(view.shape))]
        indices = []
        for check in self._index_checks(array):
            if not check or [(each.name, each.data) for each in check.operands[1::2]] != shape:
                return False  # it goes through a view
            indices.append([*map(self._sum, check.operands[::2])])
        told: set[Any] = set()
        for first, *others in zip(*indices, strict=True):
            is_agreed = first and first.get(_ONE, 0) >= 0 and all(first == each for each in others)
            if first and is_agreed and _tells_apart(self._terms(first)):
                told |= first.keys()
        return self._tell_all(told)

    def _index_checks(self, array: Array) -> Iterator[Op | None]:
        for block in self._graph.blocks:
            latest = None
            for op in block.ops:
                latest = op if op.name == "index" else latest
                if array in op.arrays:
                    yield latest if latest and latest.site is op.site else None

    def _sum(self, op: Op) -> Sum | None:
        if op not in self._sums:
            self._sums[op] = None  # in case it depends on itself
            total = self._work_out(op)
            if total is not None and all(abs(factor) < _LARGEST for factor in total.values()):
                self._sums[op] = {name: factor for name, factor in total.items() if factor}
        return self._sums[op]

    def _work_out(self, op: Op) -> Sum | None:
        if op.name == "register":
            if op.data in self._lengths:
                return {op.data: int(self._lengths[op.data] > 1)}
            return {_ONE: self._lengths[op.data[1:]]} if op.data[1:] in self._lengths else None
        if op.name == "sext" or (op.name == "zext" and op.operands[0].name == "register"):
            return self._sum(op.operands[0])
        if op.name == "parameter" and op.type == "i32":
            return {_ONE: ctypes.c_int32(self._words[op.data]).value}
        if op.type != "i64":
            return None
        if op.name in ("constant", "parameter"):
            number = op.data if op.name == "constant" else self._words[op.data]
            return {_ONE: 0 if op.arrays else number}
        # These two are how an index wraps, which it does not if it is never negative.
        if op.name == "select" and (test := op.operands[0]).data == "slt":
            is_never = self._sum(test.operands[1]) == {} and self._is_natural(test.operands[0])
            return self._sum(op.operands[2]) if is_never else None
        if op.name == "and" and (sign := op.operands[0]).name == "ashr":
            is_zero = self._sum(sign.operands[1]) == {_ONE: 63} and self._is_natural(
                sign.operands[0]
            )
            return {} if is_zero else None
        if op.name == "phi":
            return self._strided(op)
        if op.name not in ("add", "mul", "shl"):
            return None
        first, second = map(self._sum, op.operands)
        if first is None or second is None:
            return None
        if op.name == "add":
            return {name: first.get(name, 0) + second.get(name, 0) for name in first | second}
        if op.name == "mul" and second.keys() - {_ONE}:
            first, second = second, first
        if second.keys() - {_ONE}:
            return None
        factor = second.get(_ONE, 0) if op.name == "mul" else 2 ** (second.get(_ONE, 0) % 2**8)
        return {name: each * factor for name, each in first.items()}

    def _is_natural(self, op: Op) -> bool:
        total = self._sum(op)
        return total is not None and all(factor > 0 for factor in total.values())

    def _strided(self, phi: Op) -> Sum | None:
        """A counter that starts at a sum, and rises by a number."""
        rises = [each for each in phi.operands if each.name == "add" and phi in each.operands]
        if len(phi.operands) != 2 or len(rises) != 1:
            return None
        start = self._sum(next(each for each in phi.operands if each is not rises[0]))
        step = self._sum(rises[0].operands[rises[0].operands[0] is phi])
        if start is None or step is None or _TURN in start or step.keys() != {_ONE}:
            return None
        return start | {_TURN: step[_ONE]}
