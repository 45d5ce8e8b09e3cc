"""Finds a low point on a lattice by walking downhill, and looks at few of its points."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence

Point = tuple[int, ...]
WORTH_A_MOVE, LEVEL = 0.995, 1.02  # between these, a change may be noise


def _ray(start: Point, way: Point, points: Collection[Point], longest: int) -> Iterator[Point]:
    for steps in range(1, longest):
        if (point := tuple(a + steps * b for a, b in zip(start, way, strict=True))) in points:
            yield point


def climb(
    start: Point, points: Collection[Point], cost: Callable[[Point], float], dear: Sequence[bool]
) -> None:
    """`cost` is infinite where there is none, and remembers. A move along a `dear` axis compiles.

    Besides steps along one axis, it tries those that trade one cheap axis for another, such as a
    block's width for its height.
    """
    axes = [axis for axis in range(len(start)) if len({point[axis] for point in points}) > 1]
    longest = 1 + max((max(point) for point in points if point), default=0)

    def way(*moves: tuple[int, int]) -> Point:
        return tuple(dict(moves).get(axis, 0) for axis in range(len(start)))

    cheap = [axis for axis in axes if not dear[axis]]
    trades = [way((a, 1), (b, -1)) for a, b in itertools.combinations(cheap, 2)]
    lines = [way((axis, 1)) for axis in cheap] + trades
    dear_lines = [way((axis, 1)) for axis in axes if dear[axis]]

    def follow(here: Point, line: Point) -> Point:
        """As far as it falls, in the first direction in which it does."""
        for sign in (1, -1):
            best, failures = here, 0
            for point in _ray(here, tuple(sign * step for step in line), points, longest):
                if cost(point) < WORTH_A_MOVE * cost(best):
                    best = point
                    continue
                is_uphill = LEVEL * cost(best) < cost(point) < math.inf
                if is_uphill or (failures := failures + 1) > 1:  # one hole or level step is crossed
                    break
            if best != here:
                return best
        return here

    here, before = start, None
    while here != before:
        before = here
        for line in (*lines, *dear_lines):
            here = follow(here, line)
