"""`TaskQueue`: named commands, run in the background on one device or several."""

import numbers
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, Self

from gpulab.backends import discovery
from gpulab.backends.contract import Device, Grid
from gpulab.errors import ArgumentError, ArgumentTypeError, DeviceError, QueueClosed
from gpulab.interrupts import uninterrupted
from gpulab.tasks import choosing
from gpulab.tasks.choosing import Choice
from gpulab.tasks.commands import Call, Command
from gpulab.tasks.hazards import Hazards
from gpulab.tasks.lanes import HEAVY_BYTES, Lane
from gpulab.tasks.ledger import Ledger
from gpulab.tasks.task import Task, Work

HEAVY_LANES = 4  # on a GPU: while one task computes, others copy in, copy out, and fill memory
DEEPEST, CLOSING_SECONDS = 2**20, 5.0
Name = str | int
Sizes = int | Sequence[int]
_open_queues: weakref.WeakSet["TaskQueue"] = weakref.WeakSet()


class TaskQueue:
    """Holds at most `depth` unfinished tasks. Any thread may use it.

    Tasks that use the same memory run in the order of submission if one of them writes it. Others
    may overlap. Leave a task's arrays alone until it is done.
    """

    def __init__(self, depth: int = 64, device: Choice = None) -> None:
        if not (hasattr(depth, "__index__") and 1 <= int(depth) <= DEEPEST):
            raise ArgumentError(f"depth is {depth!r}; it must be a whole number, 1 to {DEEPEST:,}.")
        self._choice = (
            device if device is None or choosing.is_all(device) else choosing.named(device)
        )
        self._ledger = Ledger(int(depth))
        self._passed = threading.Condition(self._ledger.lock)
        self._commands: dict[Name, Command] = {}
        self._dealers: dict[Name, choosing.Dealer] = {}
        self._lanes: dict[tuple[Device, int], Lane] = {}
        self._hazards = Hazards()
        self._is_inherited = False
        _open_queues.add(self)

    @property
    def depth(self) -> int:
        return self._ledger.depth

    @property
    def outstanding(self) -> int:
        """How many tasks have been submitted and are not done."""
        return self._ledger.outstanding()

    def register(
        self, name: Name, kernel: Any, function: str | None = None, *, device: Choice = None
    ) -> None:
        """Name a gpulab kernel, or an OpenCL C file and a function in it.

        The file is built at once. Registering a name again replaces it for later tasks.
        """
        if not isinstance(name, (str, numbers.Integral)):
            raise ArgumentTypeError(f"A command's name is text or a whole number, not {name!r}.")
        choice = self._choice if device is None else device
        command: Command
        if isinstance(kernel, (str, os.PathLike)):
            with uninterrupted():
                from gpulab.tasks.opencl_commands import OpenClCommand

            command = OpenClCommand(kernel, function, choosing.for_opencl(choice))
        elif function is not None:
            raise ArgumentTypeError("A function's name goes with the path of an OpenCL C file.")
        else:
            with uninterrupted():
                from gpulab.kernels.kernel import kernel as make_kernel
                from gpulab.tasks.kernel_commands import KernelCommand

            made = make_kernel(kernel)
            choice = made._device if device is None and made._device else choice
            command = KernelCommand(made, choosing.for_python(choice, "kernels written in Python"))
        self._dealers.pop(name, None)
        if len(command.devices) > 1:
            self._dealers[name] = dealer = choosing.Dealer(command.devices)
            command.choose = partial(self._choose, dealer)
        self._commands[name] = command

    def submit(
        self,
        name: Name,
        /,
        *arguments: Any,
        grid: Sizes,
        block: Sizes,
        shared_bytes: int = 0,
        wait: bool = True,
    ) -> Task:
        """Queue one launch of `grid` blocks. If the queue is full, wait, or raise `QueueFull`."""
        return self._add(name, self._prepare(name, arguments, grid, block, shared_bytes), wait)

    def submit_all(
        self,
        steps: Iterable[Sequence[Any]],
        *,
        grid: Sizes | None = None,
        block: Sizes | None = None,
    ) -> list[Task]:
        """Queue `(name, *arguments)` steps that run one after another. All are checked first.

        A step may end with a dict of its own `grid`, `block` and `shared_bytes`.
        """
        prepared = []
        for step in steps:
            if not isinstance(step, (tuple, list)) or not step:
                raise ArgumentTypeError(f"A step is a tuple (name, *arguments), not {step!r}.")
            name, *arguments = step
            own = arguments.pop() if arguments and isinstance(arguments[-1], dict) else {}
            if unknown := own.keys() - {"grid", "block", "shared_bytes"}:
                raise ArgumentError(f"A step takes grid, block and shared_bytes, not {unknown}.")
            launch: dict[str, Any] = {"grid": grid, "block": block, "shared_bytes": 0} | own
            prepared.append((name, self._prepare(name, arguments, **launch)))
        tasks: list[Task] = []
        for name, work in prepared:
            tasks.append(self._add(name, work, True, tasks[-1:]))
        if tasks:
            tasks[-1]._leaders = tasks[:-1]
        return tasks

    def map(
        self,
        name: Name,
        argument_sets: Iterable[Any],
        *,
        grid: Sizes,
        block: Sizes,
        shared_bytes: int = 0,
    ) -> list[Task]:
        """Queue a task for each tuple of arguments. On one device, all are checked first."""
        sets = (each if isinstance(each, (tuple, list)) else (each,) for each in argument_sets)
        if len(self._command(name).devices) > 1:  # whose choice must wait for earlier tasks
            return [
                self.submit(name, *each, grid=grid, block=block, shared_bytes=shared_bytes)
                for each in sets
            ]
        works = [self._prepare(name, each, grid, block, shared_bytes) for each in sets]
        return [self._add(name, work, True) for work in works]

    def call(self, device: str | Device, function: Callable[..., Any], /, *arguments: Any) -> Task:
        """Queue a Python function that drives `device`. Its result is the task's.

        It is taken to read and write the arrays among its arguments.
        """
        work = Call(discovery.device(device), function, arguments)
        return self._add(getattr(function, "__name__", "call"), work, True)

    def _command(self, name: Name) -> Command:
        try:
            return self._commands[name]
        except (KeyError, TypeError):
            known = ", ".join(map(repr, self._commands)) or "none yet"
            raise ArgumentError(f"No command is named {name!r}. Registered: {known}.") from None

    def _prepare(
        self, name: Name, arguments: Sequence[Any], grid: Any, block: Any, shared_bytes: int
    ) -> Work:
        if type(grid) is type(block) is type(shared_bytes) is int:
            shape = _plain_grid(grid, block, shared_bytes)
        else:
            shape = _same_grid(_read_grid(grid, block, shared_bytes))
        return self._command(name).prepare(arguments, shape)

    def _choose(self, dealer: choosing.Dealer) -> Device:
        with self._ledger.lock:
            loads: Counter[Device] = Counter()
            for lane in self._lanes.values():
                loads[lane.device] += lane.load
            return dealer.soonest(loads)

    def _add(self, name: Name, work: Work, wait: bool, after: Sequence[Task] = ()) -> Task:
        ledger, task, device = self._ledger, Task(self._ledger, name, work), work.device
        if self._is_inherited:
            raise DeviceError("This queue is the parent process's. Make one in this process.")
        with ledger.lock:
            try:
                ledger.admit(task, wait)
                if work.copied_bytes >= HEAVY_BYTES and device.type != "cpu":
                    lanes = [self._lane(device, 1 + number) for number in range(HEAVY_LANES)]
                    task._lane = min(lanes, key=lambda lane: lane.load)
                else:
                    task._lane = self._lanes.get((device, 0)) or self._lane(device, 0)
                task._follows = self._hazards.earlier_than(task, ledger.open.values())
                if after:
                    task._follows = [*after, *task._follows]
                if dealer := self._dealers.get(name):
                    dealer.watch(task)
                task._lane.add(task)
            except BaseException:
                if task in ledger.open.values():  # an interrupt: it must still pass through a lane
                    task._follows = [each for each in ledger.open.values() if each is not task]
                    task.cancel()
                    task._lane = task._lane or self._lane(device, 0)
                    task._lane.recover(task)
                raise
        return task

    def _lane(self, device: Device, number: int) -> Lane:
        if (device, number) not in self._lanes:
            self._lanes[device, number] = Lane(device, self._ledger, self._passed)
        return self._lanes[device, number]

    def poll(self) -> list[Task]:
        """The tasks that have finished, failed or been cancelled since the last call."""
        return self._ledger.poll()

    def flush(self, timeout: float | None = None) -> None:
        """Wait until nothing is outstanding. Failures stay with their futures."""
        if not self._ledger.wait_for_all(timeout):
            raise TimeoutError(f"{self.outstanding} tasks are not done after {timeout} s.")

    def close(self, timeout: float | None = CLOSING_SECONDS) -> None:
        """Take no more tasks, and give the outstanding ones `timeout` seconds.

        After that, those that have not begun are cancelled, and running ones fail.
        """
        ledger = self._ledger
        if self._is_inherited:
            return
        try:
            ledger.close(for_good=False)
            if threading.get_ident() not in ledger.lane_threads:
                ledger.wait_for_all(timeout)
        finally:
            ledger.close(for_good=True)
            with ledger.lock:
                left = [*ledger.open.values()]
            running = [task for task in reversed(left) if not task.cancel()]
            works = [task._work for task in running if not task._has_outcome]
            error = QueueClosed("The queue was closed while this task ran.")
            asked = ledger.settle([(task, None, (), error) for task in running])
            for work in filter(None, works):
                work.abandon()
            with ledger.lock:
                self._passed.notify_all()
                for lane in self._lanes.values():
                    lane.wake()
            ledger.call_back(asked)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        """The block's end waits for every task. An error gives them a while, an interrupt none."""
        self.close(None if kind is None else CLOSING_SECONDS if issubclass(kind, Exception) else 0)

    def __repr__(self) -> str:
        state = "closed" if self._ledger.is_closed else f"{self.outstanding} of {self.depth} tasks"
        return f"<TaskQueue: {state}>"


def _read_grid(grid: Any, block: Any, shared_bytes: Any) -> Grid:
    from gpulab.kernels.grids import read_brackets

    return read_brackets((grid, block, 0, shared_bytes))[0]


@lru_cache(maxsize=256)
def _same_grid(grid: Grid) -> Grid:
    """One object for equal grids, so that commands can look them up by identity."""
    return grid


_plain_grid = lru_cache(maxsize=256)(_read_grid)


def _note_fork() -> None:
    for queue in _open_queues:
        queue._is_inherited = True


def _close_all() -> None:
    for queue in list(_open_queues):
        queue.close(0)
        for lane in list(queue._lanes.values()):
            if (thread := lane.thread) and thread.is_alive():
                thread.join(0.5)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
# Before Python joins the CPU's pool of threads, which `atexit` would be too late for.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]
