"""What the suites share: the check of a peer's picture, fair turns, and the table."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import chain

import numpy as np


def check_picture(
    name: str, picture: np.ndarray, expected: np.ndarray, has_edges: bool = False
) -> None:
    """A rate counts only if the picture is right."""
    wrong = np.abs(picture.reshape(expected.shape).astype(np.int16) - expected) > 1
    # Rounding decides the side on which a fractal's edge pixels fall.
    if wrong.mean() > (0.03 if has_edges else 0.01 if "mandelbrot" in name else 0):
        raise SystemExit(f"{name} drew {wrong.mean():.2%} of its picture wrongly.")


def in_turns(contenders: Mapping[str, Callable[[], float]], rounds: int = 5) -> dict[str, float]:
    """Each one's median. Taking turns spreads a busy spell of the machine over all of them."""
    results = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(result[name] for result in results) for name in contenders}


def median_of(repeats: int, measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(repeats))


def seconds_to_get(work: Callable[[], object], expected: object) -> float:
    began = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - began
    if result != expected:
        raise SystemExit(f"Expected {expected}, and got {result}.")
    return seconds


def print_table(title: str, head: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    head = list(head)
    print(f"\n{title}\n")
    for row in chain([head, ["---"] * len(head)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def in_milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.{0 if seconds > 0.03 else 1 if seconds > 0.003 else 2}f}"
