"""Makes machine code callable, and frees it when it is no longer used.

Numba's own engine keeps all code for good: over a megabyte for each edit of a shader.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding as llvm
from numpy.typing import NDArray


class NativeFunction:
    """A function of an object file. `call` is valid for as long as this object lives."""

    def __init__(
        self, code: bytes, name: str, argument_types: Sequence[Any], holds_gil: bool
    ) -> None:
        self._made_of = code, name, argument_types, holds_gil
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        context = llvm.create_context()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", context), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        signature = (ctypes.PYFUNCTYPE if holds_gil else ctypes.CFUNCTYPE)(None, *argument_types)
        self.call: Callable[..., None] = signature(engine.get_function_address(name))
        weakref.finalize(self, _free, engine, context).atexit = False

    def __call__(self, shared: NDArray[np.int64], values: tuple[Any, ...]) -> None:
        self.call(shared.ctypes.data, *values)

    def __reduce__(self) -> Any:
        return NativeFunction, self._made_of


def _free(engine: Any, context: Any) -> None:
    """The engine first: its module belongs to the context."""
    engine.close()
    context.close()
