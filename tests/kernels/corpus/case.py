"""The record that describes one test kernel, and the means to declare one briefly."""

import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

# Relative and absolute, since sums of terms near 1 can cancel to almost nothing.
TOLERANCES = {np.dtype(np.float32): 2e-5, np.dtype(np.float64): 1e-12}
BLANK = 77


@dataclass(frozen=True)
class Case:
    """A kernel to run as `kernel[launch](*arguments())`, and how to judge the result.

    Two right implementations agree bit for bit when `comparison` is "exact" and up to rounding
    when it is "close". When it is "unordered" they may differ, and only `verify` applies.
    """

    name: str
    kernel: Callable
    launch: tuple
    arguments: Callable[[], tuple]
    verify: Callable[[tuple, tuple], None]
    comparison: str


class Data:
    """Random arrays that depend only on a name."""

    def __init__(self, name):
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))

    def ints(self, shape, low=-100, high=100, dtype=np.int32):
        return self.rng.integers(low, high, shape).astype(dtype)

    def bits(self, shape, dtype):
        """Integers from the whole range of the type."""
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def floats(self, shape, low=-1, high=1, dtype=np.float32):
        return self.rng.uniform(low, high, shape).astype(dtype)


def blank(shape, dtype=np.int32):
    """An output array that is not zero, so that a missing write shows."""
    return np.full(shape, BLANK, dtype)


def zeros(shape, dtype=np.int32):
    return np.zeros(shape, dtype)


def blocks(x, size):
    """One row for each block or warp, with zeros after the end of `x`."""
    return np.pad(x, (0, -len(x) % size)).reshape(-1, size)


def assert_agree(actual, expected, comparison="exact", name=""):
    """Compare one argument. Integers must be equal even when floats need only be close."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"{name}: shape {actual.shape}, not {expected.shape}"
    if comparison == "close" and actual.dtype.kind in "fc":
        tolerance = TOLERANCES[actual.real.dtype]
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


class Cases(list):
    """One topic's cases. Its decorators go above `@cuda.jit`.

    Each takes the launch, a function from `Data` to the arguments, and a reference. For `exact`
    and `close`, the reference takes the arguments and returns the expected outputs by parameter
    name; the other arguments must not change. For `unordered`, it takes the arguments before and
    after as two namespaces, and asserts.
    """

    def exact(self, launch, make, expect, variant=None):
        return self._declare("exact", launch, make, expect, variant)

    def close(self, launch, make, expect, variant=None):
        return self._declare("close", launch, make, expect, variant)

    def unordered(self, launch, make, check, variant=None):
        return self._declare("unordered", launch, make, check, variant)

    def _declare(self, comparison, launch, make, reference, variant):
        def register(kernel):
            name = kernel.py_func.__name__
            if variant is not None:
                name += f"_{getattr(variant, '__name__', variant)}"
            parameters = list(inspect.signature(kernel.py_func).parameters)

            def verify(before, after):
                old = dict(zip(parameters, before, strict=True))
                new = dict(zip(parameters, after, strict=True))
                if comparison == "unordered":
                    reference(SimpleNamespace(**old), SimpleNamespace(**new))
                    return
                outputs = reference(*before)
                for key, expected in (old | outputs).items():
                    assert_agree(new[key], expected, comparison if key in outputs else "exact", key)

            self.append(Case(name, kernel, launch, lambda: make(Data(name)), verify, comparison))
            return kernel

        return register
