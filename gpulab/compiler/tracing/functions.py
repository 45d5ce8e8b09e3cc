"""Reads a Python function's bytecode through Numba, so that its source is never needed."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from numba.core import bytecode, errors, interpreter, ir, postproc

from gpulab.compiler.program import Untraceable
from gpulab.compiler.tracing.flow import Graph
from gpulab.compiler.tracing.library import is_traced
from gpulab.compiler.tracing.merging import Opaque

if TYPE_CHECKING:
    from gpulab.compiler.tracing.statements import Frame

_NO_MEMORY = "cannot be used: pixels are drawn side by side, and share nothing."
_REFUSED = {
    "STORE_GLOBAL": f"assigning to a global {_NO_MEMORY}",
    "STORE_ATTR": f"assigning to an attribute {_NO_MEMORY}",
    "IMPORT_NAME": "import must stand outside the function.",
    "PUSH_EXC_INFO": "try and with cannot be used. Test with if instead.",
    "UNPACK_EX": "starred assignment cannot be used. Take a slice instead.",
    "DICT_MERGE": "** cannot be used in a call. Name the arguments.",
    "LOAD_BUILD_CLASS": "a class cannot be defined here.",
    "MATCH_CLASS": "match can only compare with constants.",
    "MATCH_SEQUENCE": "match can only compare with constants.",
    "MATCH_MAPPING": "match can only compare with constants.",
    **dict.fromkeys(("FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC"), "text cannot be made."),
}


class Unreadable(Untraceable):
    """Something in a function's bytecode, at `line`, rules it out."""

    def __init__(self, reason: str, line: int) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(eq=False)
class InnerFunction(Opaque):
    """A def, lambda or comprehension within traced code. `frame` holds the names around it."""

    function: FunctionType
    frame: Frame

    @property
    def hides(self) -> bool:
        closed_over = self.function.__closure__ and self.frame.has_returned
        return bool(closed_over) or is_traced(self.function.__defaults__)

    @classmethod
    def make(cls, code: CodeType, defaults: Any, frame: Frame) -> InnerFunction:
        cells = tuple(CellType(None) for _ in code.co_freevars)
        return cls(FunctionType(code, frame.function.__globals__, None, defaults, cells), frame)


class Generator(Opaque):
    """A generator that has not run yet. `run` gives its items, or with a fold their total."""

    def __init__(self, run: Callable[[Any], Any]) -> None:
        self._run: Callable[[Any], Any] | None = run

    def run(self, fold: Any) -> Any:
        run, self._run = self._run, None
        if run is None:
            raise Untraceable("this generator is used twice. Make a tuple of it first.")
        return run(fold)


class _Interpreter(interpreter.Interpreter):  # type: ignore[misc]
    """Numba's, less two limits."""

    def _remove_unused_temporaries(self) -> None:
        """Keep them: Numba would drop one that `if a := b` still needs."""

    def get(self, name: str) -> Any:
        """Let an inner function refer to a name that is assigned after its def."""
        try:
            return super().get(name)
        except errors.NotDefinedError:
            if name not in self.code_cellvars:
                raise
            return self.store(ir.Expr.undef(self.loc), name)


def _numba_ir(function: FunctionType) -> Any:
    # With try refused, the exception table only tidies up after comprehensions, and Numba
    # misreads some of that. It insists on one for a generator.
    code = function.__code__
    if not code.co_flags & inspect.CO_GENERATOR:
        code = code.replace(co_exceptiontable=b"")
    # A bare copy: Numba would look through __wrapped__ at another function's signature.
    bare = FunctionType(code, function.__globals__, None, None, function.__closure__)
    identity = bytecode.FunctionIdentity.from_function(bare)
    instructions = bytecode.ByteCode(identity)
    instructions.exception_entries = ()
    function_ir = _Interpreter(identity).interpret(instructions)
    postproc.PostProcessor(function_ir).run()
    return function_ir


def read_graph(function: FunctionType) -> Graph:
    code = function.__code__
    line = code.co_firstlineno
    for instruction in dis.get_instructions(code):
        line = (instruction.positions and instruction.positions.lineno) or line
        if reason := _REFUSED.get(instruction.opname):
            raise Unreadable(reason, line)
        if instruction.opname == "STORE_DEREF" and instruction.argval in code.co_freevars:
            raise Unreadable("nonlocal cannot be used. Return the new value instead.", line)
    if code.co_flags & (inspect.CO_VARKEYWORDS | inspect.CO_COROUTINE):
        raise Unreadable("** parameters and async cannot be used.", code.co_firstlineno)
    try:
        return Graph(_numba_ir(function))
    except Exception as error:
        line = getattr(getattr(error, "loc", None), "line", code.co_firstlineno)
        reason = str(error).strip().partition("\n")[0]
        if "kwdefaults" in reason:
            raise Unreadable("an inner function cannot have * before a default.", line) from error
        raise Unreadable(f"Numba cannot read this function: {reason}", line) from error
