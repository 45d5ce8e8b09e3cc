"""Turns LLVM modules into machine code for this CPU."""

from collections.abc import Sequence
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


def has_feature(name: str) -> bool:
    return f"+{name}" in _processor()[1].split(",")


def register_lanes() -> int:
    """How many 32-bit numbers fit a vector register."""
    return 16 if has_feature("avx512f") else 8 if has_feature("avx") else 4


def _machine() -> Any:
    processor, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(processor, features, 3, jit=True)


def run_passes(module: Any, names: Sequence[str] = (), machine: Any = None) -> None:
    """The named passes, or else LLVM's usual ones."""
    with llvm.create_pipeline_tuning_options(speed_level=2) as tuning:
        tuning.loop_vectorization = tuning.loop_unrolling = False  # it is vector code already
        machine = machine or _machine()
        with llvm.create_pass_builder(machine, tuning) as builder:
            passes = (
                llvm.create_new_module_pass_manager() if names else builder.getModulePassManager()
            )
            for name in names:
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, builder)
            llvm.ffi.lib.LLVMPY_DisposeNewModulePassManger(passes)  # its own close() does not
            passes.detach()


def machine_code(modules: Sequence[str], optimise: bool) -> bytes:
    """An object file of these modules, linked."""
    machine = _machine()
    with llvm.create_context() as context, llvm.parse_assembly(modules[0], context) as linked:
        linked.triple, linked.data_layout = machine.triple, str(machine.target_data)
        for module in modules[1:]:
            linked.link_in(llvm.parse_assembly(module, context))
        linked.verify()
        if optimise:
            run_passes(linked, machine=machine)
        code: bytes = machine.emit_object(linked)
    return code
