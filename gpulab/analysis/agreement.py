"""Whether two launches gave the same results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.analysis.bench import UNWRITTEN

Results = Mapping[int, NDArray[Any]]
TOLERANCES = {
    2: 1e-2,
    4: 1e-3,
    8: 1e-8,
}  # by a float's bytes: sums in another order round otherwise


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(array.size, -1)


def _is_identical(a: NDArray[Any], b: NDArray[Any]) -> bool:
    bits = f"u{a.itemsize}" if a.itemsize in (1, 2, 4, 8) else f"V{a.itemsize}"
    return bool(np.array_equal(a.view(bits), b.view(bits)))


def _is_unwritten(array: NDArray[Any]) -> NDArray[np.bool_]:
    marks: NDArray[np.bool_] = (_bytes_of(array) == UNWRITTEN).all(axis=1).reshape(array.shape)
    return marks


def _differing(got: NDArray[Any], wanted: NDArray[Any], tolerance: float | None) -> Any:
    if wanted.dtype.names:
        each = [_differing(got[name], wanted[name], tolerance) for name in wanted.dtype.names]
        return np.any([mask.reshape(*wanted.shape, -1).any(axis=-1) for mask in each], axis=0)
    if wanted.dtype.kind not in "fc":
        return (
            _bytes_of(got)[:, 0].reshape(got.shape) != wanted
            if got.dtype == bool
            else got != wanted
        )
    if tolerance is None:
        tolerance = TOLERANCES[wanted.real.itemsize]
    sizes = np.abs(wanted.ravel()[:: wanted.size // 4096 | 1])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    usual = float(np.median(sizes)) if sizes.size else 0.0  # where terms cancel, errors do not
    with np.errstate(all="ignore"):
        return ~np.isclose(got, wanted, tolerance, tolerance * usual / 10, equal_nan=True)


class Difference:
    """The first array in which `got` differs from `wanted`. False if there is none.

    `writes_less` and `writes_more` say that it differs only where one of them wrote nothing.
    """

    def __init__(
        self, got: Results, wanted: Results, names: Mapping[int, str], tolerance: float | None
    ) -> None:
        self.text, self.writes_less, self.writes_more = "", False, False
        for at in sorted(got.keys() & wanted.keys()):
            ours, theirs = np.atleast_1d(got[at], wanted[at])
            if (
                _is_identical(ours, theirs)
                or not (mask := _differing(ours, theirs, tolerance)).any()
            ):
                continue
            index = np.unravel_index(np.argmax(mask), mask.shape)
            self.writes_less = bool(_is_unwritten(ours[mask]).all())
            self.writes_more = bool(_is_unwritten(theirs[mask]).all())
            value, other = (
                "unwritten" if _is_unwritten(each[index].reshape(1))[0] else str(each[index])
                for each in (ours, theirs)
            )
            self.text = f"{names[at]}[{', '.join(map(str, index))}] is {value}, not {other}"
            break

    def __bool__(self) -> bool:
        return bool(self.text)
