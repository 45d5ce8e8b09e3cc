"""Drives Numba's CUDA compiler on users' kernels, with no need of a driver.

The CPU needs no toolkit either. On macOS, which numba-cuda does not serve, the CUDA target that
comes with Numba does the work.
"""

import builtins
import dis
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import pairwise
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import llvmlite.binding
import numba.core.lowering
import numpy as np
from numba import cuda, types
from numba.core.dispatcher import Dispatcher
from numba.core.sigutils import normalize_signature
from numpy.typing import NDArray

from gpulab.compiler.rejections import rejection
from gpulab.compiler.simt.fittings import add_entry
from gpulab.compiler.simt.marking import Lowered, Marker
from gpulab.errors import ArgumentError, ArgumentTypeError, CompileError
from gpulab.interrupts import uninterrupted

if TYPE_CHECKING:
    from gpulab.backends.cuda import CudaCode

if numba.config.ENABLE_CUDASIM:
    raise CompileError("NUMBA_ENABLE_CUDASIM is set. Unset it: gpulab needs no simulator.")

from numba.cuda import codegen, compiler, dispatcher
from numba.cuda.cudadrv import driver, nvvm

_JITTED = (Dispatcher, dispatcher.CUDADispatcher)
_LIBRARIES = ("numba", "numpy", "math", "cmath", "operator")
_ANY_GPU = (9, 0)
MOST_CONSTANT_BYTES = 2**16
_call_template = dispatcher.CUDADispatcher.get_call_template
_CORE = "numba.cuda.core" if cuda.implementation == "NVIDIA" else "numba.core"
_Interpreter = import_module(f"{_CORE}.interpreter").Interpreter
_remove_temporaries = _Interpreter._remove_unused_temporaries
_Lower = getattr(compiler, "lowering", numba.core.lowering).Lower
_helpers: dict[str, dict[Any, Any]] = {}


@dataclass(frozen=True)
class Source:
    """A kernel's function, with what `cuda.jit` was told about it."""

    function: FunctionType
    options: dict[str, Any]
    signatures: tuple[tuple[Any, ...], ...] = ()

    @classmethod
    @uninterrupted()
    def of(cls, given: Any, signature: str = "") -> "Source":
        function = given.py_func if isinstance(given, _JITTED) else given
        if not isinstance(function, FunctionType):
            raise ArgumentTypeError(f"A kernel is made of a function, not of {given!r}.")
        jitted = given if isinstance(given, dispatcher.CUDADispatcher) else cuda.jit(function)
        if jitted.targetoptions.get("device"):
            raise ArgumentTypeError(
                f"{function.__name__} is a device function. Call it from a kernel, or remove "
                "device=True."
            )
        declared = () if jitted._can_compile else tuple(jitted.overloads)
        try:
            declared = (normalize_signature(signature)[0],) if signature else declared
        except Exception as error:
            raise ArgumentError(f"{signature!r} is not a Numba signature: {error}.") from None
        return cls(function, jitted.targetoptions, declared)

    @uninterrupted()
    def frozen(self, constants: Mapping[str, Any] | None = None) -> "Source":
        """With the present values of its globals, so that every device gets the same kernel.

        `constants` replace those of the same names, in its helpers too.
        """
        return Source(_Copier(constants).function(self.function), self.options, self.signatures)

    @uninterrupted()
    def outside_names(self) -> set[str]:
        """Those of the globals and enclosed variables that it and its helpers read."""
        (copier := _Copier()).function(self.function)
        names = ({*each.__globals__, *each.__code__.co_freevars} for each in copier.functions)
        return {name for name in set[str]().union(*names) if not name.startswith("__")}


class _Copier:
    """Copies a function and all that it calls, which leaves the user's own caches alone."""

    def __init__(self, constants: Mapping[str, Any] | None = None, **overrides: bool) -> None:
        self._constants = constants or {}
        self._overrides = overrides  # of device functions' options
        self.functions: set[FunctionType] = set()
        self._copies: dict[Any, Any] = {}

    def function(self, original: FunctionType, ready: Callable[[Any], Any] = id) -> FunctionType:
        code, cells = original.__code__, original.__closure__ or ()
        scope = {"__name__": original.__module__, "__builtins__": builtins}
        closure = tuple(CellType() for _ in cells)
        copy = FunctionType(code, scope, original.__name__, original.__defaults__, closure)
        self.functions.add(copy)
        ready(copy)  # before its globals, among which it may be itself
        names, known = _names_in(code), original.__globals__
        scope.update({name: self._value(known[name], names) for name in names & known.keys()})
        scope.update({name: self._constants[name] for name in scope.keys() & self._constants})
        for name, new, old in zip(code.co_freevars, closure, cells, strict=True):
            new.cell_contents = self._constants.get(name, self._value(old.cell_contents, names))
        return copy

    def _value(self, value: Any, names: set[str], depth: int = 0) -> Any:
        if isinstance(value, ModuleType) and not _is_library(value.__name__) and depth < 3:
            used = names & vars(value).keys()
            members = {name: self._value(vars(value)[name], names, depth + 1) for name in used}
            if all(members[name] is vars(value)[name] for name in used):
                return value
            module = ModuleType(value.__name__)
            vars(module).update(members)
            return module
        if type(value) is np.ndarray and value.nbytes <= MOST_CONSTANT_BYTES:
            return value.copy(order="K")
        function = value.py_func if isinstance(value, _JITTED) else value
        if not isinstance(function, FunctionType) or _is_library(function.__module__ or ""):
            return value
        if value not in self._copies:
            if function is value and _is_known_to_numba(value):
                return value
            self.function(function, partial(self._jit, value))
        return self._copies[value]

    def _jit(self, like: Any, function: FunctionType) -> None:
        model = (
            like if isinstance(like, dispatcher.CUDADispatcher) else cuda.jit(function, device=True)
        )
        jitted = dispatcher.CUDADispatcher(function, model.targetoptions | self._overrides)
        is_fixed = not getattr(like, "_can_compile", True)
        jitted.declared = like.nopython_signatures if is_fixed else getattr(like, "declared", ())
        if jitted.declared:
            jitted.get_call_template = _only_as_declared(jitted)
        self._copies[like] = jitted


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _is_known_to_numba(function: FunctionType) -> bool:
    context = dispatcher.CUDADispatcher.targetdescr.typing_context
    context.refresh()
    return context._get_global_type(function) is not None


def _only_as_declared(jitted: Any) -> Callable[..., Any]:
    """Declared signatures compile on the first call, once the function's globals are all there."""

    def get_call_template(*arguments: Any) -> Any:
        del jitted.get_call_template
        for signature in jitted.declared:
            jitted.compile_device(signature.args, signature.return_type)
        jitted.disable_compile()
        return jitted.get_call_template(*arguments)

    return get_call_template


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _has_nvvm() -> bool:
    try:
        nvvm.NVVM()
    except Exception:  # each version of the bindings has its own error for this
        return False
    return True


def _constant_if_it_fits(make: Callable[..., Any], builder: Any, type: Any, array: Any) -> Any:
    """Numba would spend seconds on it, before a GPU's linker refuses it."""
    if array.nbytes > MOST_CONSTANT_BYTES:
        raise ValueError(
            f"A global array takes {array.nbytes:,} bytes, and constant memory holds "
            f"{MOST_CONSTANT_BYTES:,}. Pass it as an argument."
        )
    return make(builder, type, array)


def _with_stars(jitted: Any, arguments: Any, named: Any) -> Any:
    """Numba's own CUDA target forgets `*args`, and so cannot compile `min` or `max`."""
    signature, folded = jitted._compiler.fold_argument_types(arguments, named)
    template, *_ = _call_template(jitted, folded, {})
    return template, signature, folded, {}


def _tidy(interpreter: Any) -> None:
    """Numba would drop a value that `if (i := cuda.grid(1)) < n` still needs."""
    steps = pairwise(each.opname for each in dis.get_instructions(interpreter.func_id.code))
    if not any(first == "COPY" and then.startswith("STORE_") for first, then in steps):
        _remove_temporaries(interpreter)


@contextmanager
def _compiling(source: Source, capability: tuple[int, int], flags: Any) -> Iterator[ExitStack]:
    """Numba asks the driver for the GPU's kind whenever it meets a device function.

    It also keeps its helpers, such as that for `**`, with the fast maths and line marks of the
    first kernel to use them. So each value of `flags` gets helpers of its own.
    """
    gpu = SimpleNamespace(compute_capability=capability)
    with compiler.global_compiler_lock, ExitStack() as patches:
        patches.enter_context(patch.object(dispatcher, "get_current_device", lambda: gpu))
        context = dispatcher.CUDADispatcher.targetdescr.target_context
        if_it_fits = partial(_constant_if_it_fits, context.make_constant_array)
        patches.enter_context(patch.object(context, "make_constant_array", if_it_fits))
        helpers = _helpers.setdefault(repr(flags), {})
        patches.enter_context(patch.object(context, "cached_internal_func", helpers))
        patches.enter_context(patch.object(_Interpreter, "_remove_unused_temporaries", _tidy))
        if cuda.implementation != "NVIDIA":
            folding = patch.object(dispatcher.CUDADispatcher, "get_call_template", _with_stars)
            patches.enter_context(folding)
        try:
            yield patches
        except Exception as error:
            raise rejection(source.function.__name__, error) from error


@contextmanager
def no_compiler_at_work() -> Iterator[None]:
    """For a fork, whose child could never take a lock that another thread held."""
    with compiler.global_compiler_lock, llvmlite.binding.ffi.lib._lock:
        yield


@uninterrupted()
def lower_with_marks(source: Source, argument_types: Sequence[Any]) -> Lowered:
    copier = _Copier(debug=False, lineinfo=False, fastmath=False)
    kernel = copier.function(source.function)

    def lower_statement(lower: Any, statement: Any) -> None:
        if lower.func_ir.func_id.func in copier.functions:
            marker.lower(lower, statement)
        else:
            plainly(lower, statement)

    with _compiling(source, _ANY_GPU, "cpu") as patches:
        plainly = _Lower.lower_inst
        marker = Marker(kernel, plainly)
        patches.enter_context(patch.object(_Lower, "lower_inst", lower_statement))
        if not _has_nvvm():
            toolkit = SimpleNamespace(data_layout="e-i64:64", get_ir_version=lambda: (2, 0, 3, 1))
            patches.enter_context(patch.object(nvvm, "NVVM", lambda: toolkit))
        result = compiler.compile_cuda(
            kernel,
            types.void,
            tuple(argument_types),
            debug=False,
            nvvm_options={},
            cc=_ANY_GPU,
        )
        add_entry(result.library.get_function(result.fndesc.llvm_func_name))
        modules = [str(module) for module in dict.fromkeys(result.library.modules)]
    return Lowered(modules, marker.sites)


@uninterrupted()
def compile_for_gpu(
    source: Source, argument_types: Sequence[Any], architecture: str, lineinfo: bool = False
) -> "CudaCode":
    """The very code that `cuda.jit` would run. `lineinfo` also gets the assembler's log."""
    from gpulab.backends.cuda import CudaCode

    name, capability = source.function.__name__, divmod(int(architecture.removeprefix("sm_")), 10)
    options = source.options | {"link": list(source.options.get("link") or ())}
    marks = {"lineinfo": True} if lineinfo else {}
    if options.get("debug") or options.get("extensions"):
        raise CompileError(
            f"{name} cannot run on a GPU: debug=True and extensions are not covered. Without them, "
            f"{name}.check reports failed assertions and bad indices."
        )
    flags = options.get("fastmath"), lineinfo or options.get("lineinfo")
    with _compiling(source, capability, flags) as patches:
        patches.enter_context(
            patch.object(codegen.CUDACodeLibrary, "_ensure_cc", lambda *_: capability)
        )
        if lineinfo:
            talkative = partial(driver.LinkerOptions, verbose=True, ptxas_options="-v")
            patches.enter_context(patch.object(driver, "LinkerOptions", talkative))
            patches.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "(?s).*Could not find source")
        function = _Copier(None, **marks).function(source.function)
        kernel = dispatcher._Kernel(function, tuple(argument_types), **options | marks)
        if not kernel.cooperative:
            library = kernel.library
            cubin, ptx = bytes(library.get_cubin().code), library.get_asm_str()
            return CudaCode(cubin, kernel.entry_name, ptx, library.get_linkerinfo(capability))
    raise CompileError(f"{name} cannot run: cooperative groups (cuda.cg) are not covered.")


@uninterrupted()
def closest_signature(source: Source, given: Sequence[Any]) -> tuple[Any, ...]:
    context = dispatcher.CUDADispatcher.targetdescr.typing_context
    costs = {
        declared: [*map(context.can_convert, given, declared)]
        for declared in source.signatures
        if len(declared) == len(given)
    }
    if fitting := [declared for declared in costs if None not in costs[declared]]:
        return min(fitting, key=lambda declared: sorted(costs[declared], reverse=True))
    offered = " or ".join(map(str, source.signatures))
    raise ArgumentTypeError(f"{source.function.__name__} is declared for {offered}, not {given}.")


def xoroshiro_states(count: int, seed: int) -> NDArray[Any]:
    from numba.cuda import random

    states = np.empty(count, random.xoroshiro128p_dtype)
    random.init_xoroshiro128p_states_cpu(states, seed, 0)
    return states
