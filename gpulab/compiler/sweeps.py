"""A sweep calls a function for every index of a range, on a device, and combines the results.

The result is the least, or the sum, so it does not depend on the order in which threads run.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from gpulab.backends.contract import Device, Grid, Queue
from gpulab.compiler import store
from gpulab.compiler.kernels import KernelCache
from gpulab.compiler.targets import compile_sweep
from gpulab.compiler.targets.sweeping import (
    ANSWER,
    FIRST,
    LEADING,
    OFFSET_BITS,
    ONE,
    SCRATCH,
    Recipe,
    SweepKernel,
)
from gpulab.compiler.word_programs import WordProgram
from gpulab.compiler.words import Word

GLANCES = 4000  # some 150 µs
SLOW_TO_COMPILE = 5000  # operations


class _Binding:
    """A sweep's kernel, bound to one grid and to the memory for its answer."""

    def __init__(self, queue: Queue, kernel: SweepKernel, grid: Grid, argument_count: int) -> None:
        self.queue, self._scratch, self._answer = (
            queue,
            queue.allocate(16),
            queue.allocate_shared(8),
        )
        queue.fill(self._scratch, 0)
        queue.finish()
        self.answer = ctypes.c_int64.from_buffer(self._answer.handle)
        self.arguments = (ctypes.c_int64 * argument_count)()
        self.arguments[SCRATCH], self.arguments[ANSWER] = (
            self._scratch.address,
            self._answer.address,
        )
        self.arguments[ONE] = 1
        self.pack = struct.Struct(f"{argument_count - FIRST}q").pack_into
        scalars = [
            ctypes.c_int64.from_buffer(self.arguments, 8 * at) for at in range(argument_count)
        ]
        self.launch = queue.bind(kernel.code, scalars, grid)

    def wait(self, kernel: SweepKernel, brief: bool, stream: int | None) -> int:
        """A short kernel's answer shows in memory microseconds before the driver says so."""
        answer, before = self.answer, kernel.answer_before
        if brief and self.queue.runs_ahead:
            for _ in range(GLANCES):
                if answer.value != before:
                    return answer.value
        self.queue.wait_for_stream(stream)
        self.queue.finish(resting=not brief)
        return answer.value


class Sweep:
    """`function` is a `WordProgram`, or plain Numba code `function(index, job)` that gives an int.

    `job` is a sample of the second argument: a named tuple of integers, and of tuples of them.
    A `scattered` function waits on reads that lie far apart, and gets a thread for each index. So
    does one whose index stands for a `size` of several items.
    """

    def __init__(
        self,
        function: Callable[[int, Any], int] | WordProgram,
        job: Any = (),
        adds: bool = False,
        scattered: bool = False,
        size: int = 1,
    ) -> None:
        self.recipe = Recipe(function, job, adds, scattered, size)
        self._kernels = KernelCache("hash kernels", partial(compile_sweep, self.recipe))
        self.kernel_for = self._kernels.kernel_for
        self._idle: dict[tuple[Device, int], list[_Binding]] = {}

    def is_slow_to_compile(self, device: Device) -> bool:
        program = self.recipe.function
        is_long = isinstance(program, WordProgram) and program.cost() > SLOW_TO_COMPILE
        return is_long and not (self._kernels.has(device) or store.holds(self.recipe.form, device))

    def run(
        self,
        device: Device,
        queue: Queue,
        first: int,
        stop: int,
        job: Sequence[int],
        stream: int | None = None,
        waits: bool = True,
    ) -> int:
        """`job` is flat. A long sweep leaves the host's core free while it waits.

        Running on the `stream` that made the input is quicker than waiting for it first. A sweep
        that is run for what it stores need not wait, and then gives nothing of use.
        """
        kernel, scale = self.kernel_for(device), (stop - first).bit_length()
        idle = self._idle.setdefault((device, scale), [])
        try:
            binding = idle.pop()
        except IndexError:
            binding = None
        if binding is None or binding.queue is not queue:
            grid = kernel.grid(device, 1 << max(scale - 1, 0))
            binding = _Binding(queue, kernel, grid, LEADING + len(job))
        binding.pack(binding.arguments, 8 * FIRST, first, stop, *job)
        binding.answer.value = kernel.answer_before
        binding.launch.start(stream)
        answer = binding.wait(kernel, stop - first <= kernel.brief, stream) if waits else 0
        idle.append(binding)
        return answer


class WordSweep(Sweep):
    """A sweep of a function on words."""

    def __init__(self, program: WordProgram) -> None:
        super().__init__(program)
        self._arguments_for = lru_cache(maxsize=8)(program.argument_values)

    @staticmethod
    def of(function: Callable[[Word, list[Word]], Word], widths: Sequence[int]) -> "WordSweep":
        """Functions that compute alike share their kernels."""
        return _word_sweep(WordProgram(function, widths))

    def run_on(
        self,
        device: Device,
        queue: Queue,
        first: int,
        stop: int,
        inputs: tuple[int, ...],
        least: int = -1,
    ) -> tuple[int, int]:
        """The least word, and its first index's place in the range. `least` may end it early."""
        result = self.run(device, queue, first, stop, (*self._arguments_for(inputs), least))
        return divmod(result, 1 << OFFSET_BITS)

    def start(
        self, device: Device, queue: Queue, first: int, stop: int, inputs: tuple[int, ...]
    ) -> None:
        self.run(device, queue, first, stop, (*self._arguments_for(inputs), -1), waits=False)


_word_sweep = lru_cache(maxsize=48)(WordSweep)
