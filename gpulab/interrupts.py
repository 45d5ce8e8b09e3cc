"""Holds Ctrl+C back during work that cannot be begun again.

A library that is half imported stays broken until Python restarts, and so do Numba's half-filled
tables.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

PATIENCE_SECONDS = 5.0  # after which another interrupt gets through at once


class _Holder(list[float]):
    """A signal handler that notes when it was called."""

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.append(time.monotonic())
        if self[-1] - self[0] > PATIENCE_SECONDS:
            self.clear()
            raise KeyboardInterrupt


@contextmanager
def uninterrupted() -> Iterator[None]:
    """An interrupt takes effect at the end. Also a decorator."""
    handler = signal.getsignal(signal.SIGINT)
    is_main = threading.current_thread() is threading.main_thread()  # no other is interrupted
    if not is_main or not callable(handler) or isinstance(handler, _Holder):
        yield
        return
    signal.signal(signal.SIGINT, held := _Holder())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(signal.SIGINT, None)
