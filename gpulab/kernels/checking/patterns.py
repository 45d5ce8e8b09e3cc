"""What a GPU's memory would make of the warps' requests in a trace."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpulab.compiler.simt.graph import WARP

SECTOR_BYTES, BANK_BYTES = 32, 4  # and there are as many banks as lanes
_SCRAMBLE = 0x2545F4914F6CDD1D


def _requests(trace: NDArray[np.int64], lanes: int) -> NDArray[np.int64]:
    """A number for each row, the same for those that `lanes` neighbours make together."""
    _, block, thread, turn, _ = trace.T
    keys = (turn * _SCRAMBLE + block) * _SCRAMBLE + thread // lanes
    starts = np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))  # a gang's rows lie together
    return np.repeat(
        np.unique(keys[starts], return_inverse=True)[1], np.diff(starts, append=len(keys))
    )


def _distinct(requests: NDArray[np.int64], places: NDArray[np.int64]) -> tuple[Any, Any]:
    """The pairs of request and place, without repeats."""
    span = int(places.max()) + 1
    pairs = np.sort(requests * span + places)
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], span)


def sectors(trace: NDArray[np.int64], nbytes: int) -> tuple[int, int]:
    """The sectors that one access's requests touch, and the fewest that could hold their bytes."""
    requests, offsets = _requests(trace, WARP), trace[:, -1]
    elements = np.bincount(_distinct(requests, offsets)[0])
    fewest = -(-elements * nbytes // SECTOR_BYTES)
    return len(_distinct(requests, offsets // SECTOR_BYTES)[0]), int(fewest.sum())


def bank_ways(trace: NDArray[np.int64], nbytes: int) -> int:
    """The most different words that any request wants from one bank. 1 is no conflict."""
    width = max(nbytes, BANK_BYTES)  # 8-byte requests are served half a warp at a time
    lanes = WARP * BANK_BYTES // width
    requests, words = _distinct(_requests(trace, lanes), trace[:, -1] // width)
    return int(np.bincount(requests * lanes + words % lanes).max())
