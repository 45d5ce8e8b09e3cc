"""Turns an LLVM module into machine code for this CPU, which is freed when it is no longer used.

Numba's own engine keeps all code for good: over a megabyte for each edit of a shader.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, config


@cache
def _processor() -> tuple[str, str]:
    """As Numba sees it, so that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES apply."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = (
        codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    )
    return config.CPU_NAME or llvm.get_host_cpu_name(), features


def register_lanes() -> int:
    """How many 32-bit numbers fit a vector register."""
    features = _processor()[1].split(",")
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


def _optimise(module: Any, machine: Any) -> None:
    with llvm.create_pipeline_tuning_options(speed_level=2) as tuning:
        tuning.loop_vectorization = tuning.loop_unrolling = False  # it is vector code already
        with llvm.create_pass_builder(machine, tuning) as builder:
            passes = builder.getModulePassManager()
            passes.run(module, builder)
            llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)  # its own close() does not
            passes.detach()


class NativeFunction:
    """`call` releases the GIL, and is valid for as long as this object lives."""

    def __init__(
        self, module: Any, name: str, argument_types: Sequence[Any], optimise: bool
    ) -> None:
        processor, features = _processor()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(processor, features, 3, jit=True)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        context = llvm.create_context()
        parsed = llvm.parse_assembly(str(module), context)
        parsed.verify()
        if optimise:
            _optimise(parsed, machine)
        engine = llvm.create_mcjit_compiler(parsed, machine)
        engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, *argument_types)
        self.call: Callable[..., None] = signature(engine.get_function_address(name))
        weakref.finalize(self, _free, engine, context).atexit = False


def _free(engine: Any, context: Any) -> None:
    """The engine first: its module belongs to the context."""
    engine.close()
    context.close()
