"""`gpulab.kernel`: a Numba CUDA kernel that launches on any device, and can be checked."""

import copy
import functools
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from gpulab.backends import discovery
from gpulab.backends.contract import Device
from gpulab.compiler.numba_cuda import Source
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.interrupts import uninterrupted
from gpulab.kernels.grids import read_brackets
from gpulab.kernels.launching import Launcher
from gpulab.kernels.variants import Variants

if TYPE_CHECKING:
    from gpulab.kernels.checking.report import CheckReport

MOST_LAUNCHERS = 256
FORALL_BLOCK = 256
_NO_LAUNCH: tuple[Any, Any, Launcher | Any] = object(), object(), None


class _NeedsBrackets:
    __name__: str

    def __call__(self, *arguments: Any, **named: Any) -> None:
        raise ArgumentTypeError(f"A launch needs its grid: {self.__name__}[grid, block](…).")

    __iter__ = None  # or Python would iterate by launching


class Checker(_NeedsBrackets):
    def __init__(self, variants: Variants) -> None:
        self._variants, self.__name__ = variants, f"{variants.name}.check"

    def __getitem__(self, brackets: Any) -> Callable[..., "CheckReport"]:
        with uninterrupted():
            from gpulab.kernels.checking.checker import check

        return functools.partial(check, self._variants, *read_brackets(brackets))


class Kernel(_NeedsBrackets):
    """Launch it as `kernel[grid, block](arguments)`, which returns when the kernel has finished."""

    def __init__(self, source: Source) -> None:
        functools.update_wrapper(self, source.function, updated=())
        self.py_func, self._variants = source.function, Variants(source)
        self._device: Device | None = None
        self._launchers: dict[str, Launcher] = {}
        self._latest = _NO_LAUNCH
        self._on: dict[Device, Kernel] = {}

    def on(self, device: str | Device) -> "Kernel":
        """The same kernel, for launches on this device."""
        chosen = discovery.device(device)
        discovery.target_of(chosen, "kernels written in Python")
        if chosen not in self._on:
            self._on[chosen] = bound = copy.copy(self)
            bound._device, bound._launchers, bound._latest = chosen, {}, _NO_LAUNCH
        return self._on[chosen]

    @property
    def check(self) -> Checker:
        """`kernel.check[grid, block](arguments)` runs it on the CPU, and watches every access.

        It raises for a race, a bad index, a barrier that some threads miss, or a read of shared
        memory that nothing wrote. Otherwise it gives a `CheckReport`.
        """
        return Checker(self._variants)

    def __getitem__(self, brackets: Any) -> Launcher:
        grid, block, launcher = self._latest
        if (
            type(brackets) is tuple
            and len(brackets) == 2
            and brackets[0] is grid
            and brackets[1] is block
        ):
            return launcher
        key = repr(brackets)  # unlike the numbers themselves, it tells 4.0 from 4
        if (launcher := self._launchers.get(key)) is None:
            launcher = Launcher(self._variants, self._device, *read_brackets(brackets))
            if len(self._launchers) >= MOST_LAUNCHERS:
                self._launchers = {}
            if len(brackets) == 2 or not brackets[2]:  # a stream may not outlive this launch
                self._launchers[key] = launcher
        if len(brackets) == 2 and not any(isinstance(each, list) for each in brackets):
            self._latest = brackets[0], brackets[1], launcher
        return launcher

    def forall(self, threads: int) -> Callable[..., None]:
        """A launch on a 1-D grid with at least this many threads."""
        if operator.index(threads) < 0:
            raise ArgumentError(f"forall needs 0 threads or more, not {threads}.")
        return self[-(-threads // FORALL_BLOCK), FORALL_BLOCK] if threads else lambda *_: None

    def __repr__(self) -> str:
        return f"<Kernel {self.__name__}{f' on {self._device.id}' if self._device else ''}>"


@overload
def kernel(function: Callable[..., Any], *, device: str | Device | None = None) -> Kernel: ...
@overload
def kernel(
    function: str = "", *, device: str | Device | None = None
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Any = "", *, device: str | Device | None = None) -> Any:
    """Make a `Kernel` of a function written with `numba.cuda`, with or without `@cuda.jit`.

    As a decorator it also takes a signature, such as `@gpulab.kernel("void(float32[:], int32)")`.
    """
    if isinstance(function, str):
        signature = function
        return lambda function: _make(function, device, signature)
    return _make(function, device, "")


def _make(function: Any, device: str | Device | None, signature: str) -> Kernel:
    made = function if isinstance(function, Kernel) else Kernel(Source.of(function, signature))
    return made if device is None else made.on(device)
