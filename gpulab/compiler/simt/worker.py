"""What one CPU thread of a launch has: its arguments, its own memory, and a way to call Python."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from gpulab.compiler.simt.graph import Op
from gpulab.compiler.simt.vectors import POINTER, Vectors
from gpulab.compiler.targets.cpu import HostFunction
from gpulab.compiler.targets.instructions import I32, I64

MOST_THREADS = 1024
# A report is the number of a topic, a block, a thread, and then the values.
REPORT_WORDS = 3 + 256
PAUSE_FOR_BREATH = -1  # a topic that lets Python recruit threads, and raise for an interrupt
# In operations on vectors: the first breath comes after about 50 µs, and then every 20 ms at most.
FIRST_BREATH, LONGEST_BREATH = 2**17, 2**25


class Worker(HostFunction):
    """The function is called with the GIL, and leaves an exception set if Python raised one."""

    def __init__(self, lanes: int) -> None:
        super().__init__([ctypes.c_uint64] * 4 + [ctypes.py_object])
        builder = self.builder
        self.code = code = Vectors(builder, lanes)
        *addresses, self._python = self.arguments
        pointers = [builder.inttoptr(each, POINTER) for each in addresses]
        self.parameters, self.geometry, self.watcher, self._memory = pointers
        self.nbytes = 0
        self.topics: list[tuple[str, Op | None]] = []
        self._report = self.reserve(8 * REPORT_WORDS)
        self._thread_state = code.call("PyEval_SaveThread", POINTER)
        self._fuel, self._breath = (code.variable(I64(FIRST_BREATH)) for _ in range(2))
        self._failing, self._leaving = builder.append_basic_block(), builder.append_basic_block()
        self.first_thread: Any = I32(0)  # of the gang that is running

    def reserve(self, nbytes: int) -> Any:
        """Memory that no other worker uses. It holds anything at first."""
        start, self.nbytes = self.nbytes, self.nbytes + nbytes + -nbytes % 64
        builder = ir.IRBuilder()
        builder.position_after(self._memory)
        pointer = builder.gep(self._memory, [I64(start)])
        self.builder.position_at_end(self.builder.block)
        return pointer

    def clear(self, pointer: Any, nbytes: Any) -> None:
        cgutils.memset(self.builder, pointer, I64(nbytes) if isinstance(nbytes, int) else nbytes, 0)

    def begin_block(self, number: Any) -> None:
        self.code.put(number, self.code.at(self._report, 8))

    def spend(self, operations: int) -> None:
        builder = self.builder
        left = builder.sub(builder.load(self._fuel), I64(operations))
        builder.store(left, self._fuel)
        with builder.if_then(builder.icmp_signed("<", left, I64(0)), likely=False):
            doubled = builder.shl(builder.load(self._breath), I64(1))
            breath = self.code.intrinsic("smin", doubled, I64(LONGEST_BREATH))
            builder.store(breath, self._breath)
            builder.store(breath, self._fuel)
            self.code.put(I64(PAUSE_FOR_BREATH), self._report)
            self._go_on_if(builder.and_(self._call_python(), self.may_go_on()))

    def _go_on_if(self, condition: Any) -> None:
        after = self.builder.append_basic_block()
        self.builder.cbranch(condition, after, self._leaving).set_weights([1000, 1])
        self.builder.position_at_end(after)

    def _call_python(self) -> Any:
        """Gives whether it returned."""

        def body(code: Vectors, python: Any, thread_state: Any) -> Any:
            code.call("PyEval_RestoreThread", ir.VoidType(), thread_state)
            result = code.call("PyObject_CallNoArgs", POINTER, python)
            code.call("Py_DecRef", ir.VoidType(), result)
            code.call("PyEval_SaveThread", POINTER)
            return cgutils.is_not_null(code.builder, result)

        call = self.code.outlined("python", ir.IntType(1), body, self._python, self._thread_state)
        call.attributes.update(["cold"])
        return call

    def _write_report(self, topic: str, op: Op | None, thread: Any, values: Sequence[Any]) -> None:
        code = self.code
        self.topics.append((topic, op))
        code.put(I64(len(self.topics) - 1), self._report)
        for at, value in enumerate([thread, *values], 2):
            is_integer = isinstance(value.type, ir.IntType)
            code.put(
                code.resize(value, I64) if is_integer else value, code.at(self._report, 8 * at)
            )

    def tell(self, topic: str, op: Op | None, thread: Any, *values: Any) -> None:
        self._write_report(topic, op, thread, values)
        self._go_on_if(self._call_python())

    def fail(self, topic: str, op: Op | None, thread: Any, *values: Any) -> None:
        """End the launch. Python raises the error for the topic."""
        self._write_report(topic, op, thread, values)
        self.builder.branch(self._failing)

    @contextmanager
    def first_of(self, lanes: Any) -> Iterator[tuple[Any, Any]]:
        """If the mask has any lanes, which is rare: the first, and its thread."""
        with self.builder.if_then(self.code.any(lanes), likely=False):
            lane = self.code.first_lane(lanes)
            yield lane, self.builder.add(self.first_thread, lane)

    def finish(self) -> None:
        builder, done = self.builder, self.builder.append_basic_block()
        builder.branch(done)
        builder.position_at_end(self._failing)
        self._call_python()
        builder.branch(self._leaving)
        builder.position_at_end(self._leaving)
        self.abandon()
        builder.branch(done)
        builder.position_at_end(done)
        self.code.call("PyEval_RestoreThread", ir.VoidType(), self._thread_state)
