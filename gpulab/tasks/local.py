"""This machine's devices as workers, on one queue that carries the lab's own long work."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache

from gpulab.backends.contract import Device
from gpulab.tasks.queue import DEEPEST, TaskQueue
from gpulab.tasks.sharing import Pace, Piece, Worker


@cache
def lab_queue() -> TaskQueue:
    return TaskQueue(DEEPEST)


if hasattr(os, "register_at_fork"):  # a child has none of its threads
    os.register_at_fork(after_in_child=lab_queue.cache_clear)


class Local(Worker):
    def __init__(self, device: Device, pace: Pace, attempt: Callable[[int, int], Piece]) -> None:
        self.name, self.pace, self._device, self._attempt = str(device), pace, device, attempt

    def submit(self, start: int, stop: int) -> Future[Piece]:
        return lab_queue().call(self._device, self._attempt, start, stop)
