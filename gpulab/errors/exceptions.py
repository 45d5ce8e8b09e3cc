"""Every exception that gpulab raises on purpose."""

from __future__ import annotations

import queue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpulab.errors.catalogue import ErrorInfo


class GpuLabError(Exception):
    """The base of all gpulab's errors."""

    def _render_traceback_(self) -> list[str]:
        """In IPython, show the message alone: gpulab's own frames would only bury it."""
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}", *getattr(self, "__notes__", ())]


class ArgumentError(GpuLabError, ValueError):
    """An argument has a value that cannot be used."""


class ArgumentTypeError(GpuLabError, TypeError):
    """An argument has the wrong type or name."""


class CompileError(GpuLabError):
    """A function cannot be compiled. The message quotes the line at fault."""


class DeviceError(GpuLabError):
    """A device cannot do what was asked."""


class DeviceNotFoundError(DeviceError, ValueError):
    """No device has the given id."""


class FileError(GpuLabError, OSError):
    """A file cannot be read or written."""


class KernelError(GpuLabError):
    """A kernel went wrong while it ran."""


class BoundsError(KernelError, IndexError):
    """A thread used an index outside its array."""


class RaceError(KernelError):
    """Two threads used the same memory, one of them writing, with nothing to say who goes first."""


class BarrierError(KernelError):
    """Threads waited for others that went another way."""


class UninitializedError(KernelError):
    """A thread read shared memory that nothing had written."""


class QueueFull(GpuLabError, queue.Full):
    """A task queue has no room, and the caller would not wait."""


class QueueClosed(GpuLabError, RuntimeError):
    """A task queue takes no more tasks, or was closed under a running one."""


class SearchInterrupted(KeyboardInterrupt):
    """No nonce below `resume` passed. Being an interrupt, it gets past `except Exception`."""

    def __init__(self, resume: int) -> None:
        super().__init__(resume)
        self.resume = resume

    def __str__(self) -> str:
        return f"Nothing passed so far. Resume with start={self.resume}."

    _render_traceback_ = GpuLabError._render_traceback_


class DriverError(DeviceError):
    """A CUDA or OpenCL call failed: `step` names the call and `info` explains its code."""

    def __init__(self, step: str, info: ErrorInfo) -> None:
        super().__init__(step, info)
        self.step, self.info = step, info

    def __str__(self) -> str:
        return f"{self.step} failed with {self.info}"
