"""Shows how far long work has come."""

import sys
import time
from collections.abc import Callable
from typing import Any, Self

from tqdm import tqdm

QUIET_SECONDS = 0.3


class Progress:
    """With `wanted` true, a bar once the work has lasted a while. A function gets each count."""

    def __init__(
        self, wanted: bool | Callable[[int], object], total: int, unit: str, name: Callable[[], str]
    ) -> None:
        self._wanted, self._name, self._began = wanted, name, time.perf_counter()
        self._options: dict[str, Any] = {
            "total": total,
            "unit": unit,
            "unit_scale": total > 10**6,
            "leave": False,
        }
        if "ipykernel" in sys.modules:  # where stderr would leave a red band behind
            self._options["file"] = sys.stdout
        self._bar: Any = None

    def reach(self, count: int, at_once: bool = False) -> None:
        if callable(self._wanted):
            self._wanted(count)
        elif self._bar is not None:
            self._bar.update(count - self._bar.n)
        elif self._wanted and (at_once or time.perf_counter() - self._began > QUIET_SECONDS):
            self._bar = tqdm(desc=self._name()[:60], initial=count, **self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
