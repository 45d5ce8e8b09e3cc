"""A kernel's compiled forms: one for each set of argument types, kind of device, and use."""

import inspect
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numba import types

from gpulab.backends.contract import Device, Grid
from gpulab.compiler import numba_cuda
from gpulab.compiler.kernels import KernelCache
from gpulab.compiler.numba_cuda import Source
from gpulab.compiler.simt.host import HostKernel
from gpulab.compiler.simt.marking import Lowered
from gpulab.errors import ArgumentTypeError, CompileError
from gpulab.kernels.arguments import Part, find_arrays, leaves, numba_type, take_apart

LARGE_BYTES = 2**22


class Variant:
    """A kernel for one set of argument types."""

    def __init__(
        self, source: Source, signature: Sequence[Any], names: Sequence[str], parts: Sequence[Part]
    ) -> None:
        self.source, self.signature = source, signature
        typed = [leaf for pair in zip(signature, names, strict=True) for leaf in leaves(*pair)]
        places = find_arrays(parts)
        self._arrays = {word: (typed[at][1], typed[at][0].ndim) for word, at in places.items()}
        self._places, self.has_compiled = [*places.values()], False
        self._codes = KernelCache("kernels written in Python", self._compile)

    @cached_property
    def _lowered(self) -> Lowered:
        return numba_cuda.lower_with_marks(self.source, self.signature)

    def _for_host(self, checked: bool) -> HostKernel:
        kernel = HostKernel(self.source.function.__name__, self._lowered, self._arrays, checked)
        self.has_compiled = True
        return kernel

    @cached_property
    def plain(self) -> HostKernel:
        return self._for_host(checked=False)

    @cached_property
    def checked(self) -> HostKernel:
        return self._for_host(checked=True)

    def _may(self, *accesses: str) -> dict[int, bool]:
        try:
            graph = self.plain.graph
        except CompileError:
            return dict.fromkeys(self._places, True)
        used = {array for op in graph.ops(*accesses) for array in op.arrays}
        return {at: each in used for at, each in zip(self._places, graph.arrays, strict=False)}

    @cached_property
    def writes(self) -> dict[int, bool]:
        """Whether it may write each array, by the number of the array's part."""
        return self._may("store", "atomic")

    @cached_property
    def reads(self) -> dict[int, bool]:
        return self._may("load", "atomic")

    @property
    def array_names(self) -> dict[int, str]:
        return {at: name for at, (name, _) in zip(self._places, self._arrays.values(), strict=True)}

    def with_writes_known(self, parts: Sequence[Part]) -> Sequence[Part]:
        """Arrays that it only reads need no copy back. Finding them pays if they are large."""
        if sum(part.span[1] - part.span[0] for part in parts) < LARGE_BYTES:
            return parts
        return [
            p if self.writes.get(at) else p._replace(writable=False) for at, p in enumerate(parts)
        ]

    def _compile(self, device: Device) -> Callable[[Grid], Any]:
        if device.target == "cpu":
            return self.plain.code_for
        code = numba_cuda.compile_for_gpu(self.source, self.signature, device.architecture)
        self.has_compiled = True
        return lambda grid: code

    def adopt(
        self, device: Device, code: Any, reads: dict[int, bool], writes: dict[int, bool]
    ) -> None:
        """Take what another process has made of it for a GPU."""
        self._codes.keep(device, lambda grid: code)
        self.reads, self.writes, self.has_compiled = reads, writes, True

    def code_for(self, device: Device, grid: Grid) -> Any:
        return self._codes.kernel_for(device)(grid)


class Variants:
    def __init__(self, source: Source) -> None:
        self._given = self._source = source
        self.name = source.function.__name__
        self.names = list(inspect.signature(source.function).parameters)
        self._known: dict[Hashable, Variant] = {}
        self._making = threading.Lock()

    @property
    def source(self) -> Source:
        """With its globals as they were at its first launch, if it has had one."""
        has_compiled = any(each.has_compiled for each in self._known.values())
        return self._source if has_compiled else self._given

    def for_arguments(self, arguments: Sequence[Any]) -> tuple[Variant, list[Part]]:
        if len(arguments) != len(self.names):
            raise ArgumentTypeError(
                f"{self.name}({', '.join(self.names)}) takes {len(self.names)} arguments, "
                f"but got {len(arguments)}."
            )
        parts: list[Part] = []
        kinds = tuple(
            [take_apart(*pair, parts) for pair in zip(arguments, self.names, strict=False)]
        )
        if (variant := self._known.get(kinds)) and variant.has_compiled:
            return variant, parts
        signature = given = tuple(map(numba_type, kinds, self.names))
        if self._given.signatures:
            signature = numba_cuda.closest_signature(self._given, given)
            casts = [_cast(*each) for each in zip(arguments, given, signature, strict=True)]
            if any(new is not old for new, old in zip(casts, arguments, strict=True)):
                return self.for_arguments(casts)
        with self._making:
            if self.source is self._given:
                # Until one has compiled, the user may still be putting its globals right.
                self._known, self._source = {}, self._given.frozen()
            if kinds not in self._known:
                self._known[kinds] = Variant(self._source, signature, self.names, parts)
            return self._known[kinds], parts


def _cast(value: Any, given: Any, declared: Any) -> Any:
    if given == declared or isinstance(declared, types.Array):
        return value
    if isinstance(declared, types.BaseTuple):
        return tuple(map(_cast, value, given, declared))
    return np.asarray(value).astype(str(declared))[()]
