"""Correct Numba CUDA kernels, each with its launch, its arguments and a reference result."""

from . import arrays, atomics, classics, control, maps, numbers, shared, warps
from .case import Case, assert_agree

CASES = {
    each.name: each
    for topic in (maps, numbers, arrays, shared, atomics, warps, control, classics)
    for each in topic.cases
}

__all__ = ["CASES", "Case", "assert_agree"]
