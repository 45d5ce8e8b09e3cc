"""Whether two launches gave the same results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Results = Mapping[int, NDArray[Any]]
TOLERANCES = {
    2: 1e-2,
    4: 1e-4,
    8: 1e-9,
}  # by a float's bytes: sums in another order round otherwise
LAST_PLACES = 4


def _is_same(a: NDArray[Any], b: NDArray[Any]) -> Any:
    """Bit for bit, for each item."""
    bits = f"u{a.itemsize}" if a.itemsize in (1, 2, 4, 8) else f"V{a.itemsize}"
    return a.view(bits) == b.view(bits)


def _differing(got: Any, wanted: Any, before: Any, tolerance: float | None) -> Any:
    """The tolerance is a share of an item or, if that is less, of what the launch added to it."""
    if names := wanted.dtype.names:
        each = [_differing(got[n], wanted[n], before[n], tolerance) for n in names]
        return np.any([mask.reshape(*wanted.shape, -1).any(axis=-1) for mask in each], axis=0)
    if wanted.dtype.kind not in "fc":
        return ~_is_same(got, wanted)
    with np.errstate(all="ignore"):
        sizes = np.fmin(np.abs(wanted), np.abs(wanted - before))
        some = sizes.ravel()[:: sizes.size // 4096 | 1]
        some = some[np.isfinite(some) & (some > 0)]
        sizes += np.median(some) / 4 if some.size else 0  # where terms cancel, errors do not
        sizes *= TOLERANCES[wanted.real.itemsize] if tolerance is None else tolerance
        sizes += LAST_PLACES * np.spacing(np.abs(wanted))
        is_close = (np.abs(got - wanted) <= sizes) | (got == wanted)
    return ~(is_close | (np.isnan(got) & np.isnan(wanted)))


@dataclass(frozen=True)
class Difference:
    """`writes_less` and `writes_more` say that they differ only where one of them wrote nothing."""

    text: str
    writes_less: bool
    writes_more: bool


@dataclass(frozen=True)
class Reference:
    """One launch's arrays, before it and after."""

    name: str
    before: Results
    after: Results

    @property
    def is_idle(self) -> bool:
        return all(_is_same(self.before[at], self.after[at]).all() for at in self.after)

    def difference(
        self, got: Results, names: Mapping[int, str], tolerance: float | None = None
    ) -> Difference | None:
        """In the first array that has one."""
        for at in sorted(got.keys() & self.after.keys()):
            ours, theirs, before = np.atleast_1d(got[at], self.after[at], self.before[at])
            if _is_same(ours, theirs).all():
                continue
            if not (mask := _differing(ours, theirs, before, tolerance)).any():
                continue
            index = np.unravel_index(np.argmax(mask), mask.shape)
            untouched = [_is_same(each[mask], before[mask]) for each in (ours, theirs)]
            value, other = (
                "unwritten" if left[0] else str(each[index])
                for each, left in zip((ours, theirs), untouched, strict=True)
            )
            text = f"{names[at]}[{', '.join(map(str, index))}] is {value}, not {other}"
            return Difference(text, bool(untouched[0].all()), bool(untouched[1].all()))
        return None
