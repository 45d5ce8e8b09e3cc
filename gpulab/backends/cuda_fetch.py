"""Narrows the pieces in which a GPU fetches memory, while kernels gain from that.

By default it fetches 64 bytes for a word. At 32, scattered reads go twice as fast. But the setting
belongs to the whole context, which other libraries share, and changing it takes 0.3 ms. So it is
changed only once that much has been lost without it, and put back soon after the last such read.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

from gpulab.backends.cuda_calls import call

WORTH_CHANGING = 2**25  # reads
IDLE_SECONDS = 0.1
_LIMIT = driver.CUlimit.CU_LIMIT_MAX_L2_FETCH_GRANULARITY


class FetchSize:
    """`in_context(function, argument)` makes a call with the context current, from any thread."""

    def __init__(self, in_context: Callable[[Callable[[Any], object], Any], None]) -> None:
        self._in_context = in_context
        self._reads, self._last_read = 0, 0.0
        self._restorer: threading.Thread | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()

    def expect_scattered_reads(self, count: int) -> None:
        now = time.monotonic()
        earlier = self._reads if now - self._last_read < IDLE_SECONDS else 0
        self._reads, self._last_read = earlier + count, now
        if self._restorer is None and earlier >= WORTH_CHANGING:
            with self._lock:
                if self._restorer is None:
                    before = call("cuCtxGetLimit", _LIMIT)
                    self._restorer = threading.Thread(target=self._restore, args=[before])
                    self._restorer.start()
                    driver.cuCtxSetLimit(_LIMIT, 32)  # only a hint, which a GPU may refuse

    def _restore(self, before: int) -> None:
        while not self._closing.wait(self._last_read + IDLE_SECONDS - time.monotonic()):
            if time.monotonic() - self._last_read >= IDLE_SECONDS:
                break
        with self._lock:
            self._in_context(lambda size: driver.cuCtxSetLimit(_LIMIT, size), before)
            self._restorer = None

    def close(self) -> None:
        self._closing.set()
        if restorer := self._restorer:
            restorer.join()
