"""A lane is a thread that runs its tasks on one device, in order, many in flight at a time."""

import threading
import time
from collections import deque
from itertools import takewhile

from gpulab.backends.contract import Device
from gpulab.errors import GpuLabError
from gpulab.tasks.ledger import Ledger, Outcome
from gpulab.tasks.stations import Station
from gpulab.tasks.task import Task

BATCH = 64
AHEAD_SECONDS = 0.02  # of work on the device, where it can no longer be cancelled
HEAVY_BYTES = 2**18  # of copies, from which a task is worth overlapping with others
IDLE_SECONDS = 1.0  # after which the thread ends, so that a forgotten queue holds nothing
EAGER_SECONDS, LONGEST_NAP = 100e-6, 0.001


class Lane:
    def __init__(self, device: Device, ledger: Ledger, passed: threading.Condition) -> None:
        """`passed` is notified when a task is through."""
        self.device, self._ledger, self._passed = device, ledger, passed
        self.load = 0  # tasks that are not through
        self.thread: threading.Thread | None = None
        self._waiting: deque[Task] = deque()
        self._arrived = threading.Condition(ledger.lock)
        self._flying: deque[Task] = deque()
        self._station: Station | None = None
        self._window = 2  # of tasks in flight

    def add(self, task: Task) -> None:
        """With the lock held."""
        self._waiting.append(task)
        self.load += 1
        if self.thread is None or len(self._waiting) == 1:
            self.wake()

    def recover(self, task: Task) -> None:
        """After an interrupt, at any point before or in `add`."""
        if task not in self._waiting:
            self._waiting.append(task)
        self.wake()

    def wake(self) -> None:
        if self._waiting and not (self.thread and self.thread.is_alive()):
            self.thread = threading.Thread(target=self._serve, name="gpulab-lane", daemon=True)
            self.thread.start()
        self._arrived.notify()

    def _serve(self) -> None:
        ledger, waiting, me = self._ledger, self._waiting, threading.current_thread()
        ledger.lane_threads.add(threading.get_ident())
        while self.thread is me:
            with ledger.lock:
                self._arrived.wait_for(lambda: waiting or ledger.is_shut, IDLE_SECONDS)
                if self.thread is not me:
                    break
                if not waiting:
                    self.thread = self._station = None
                    break
                batch = deque(waiting.popleft() for _ in range(min(len(waiting), BATCH)))
            try:
                self._run(batch)
            except BaseException as error:  # the device itself, and not one task
                self._station, lost = None, [*self._flying, *batch]
                self._flying.clear()
                self._settle([(task, None, (), error) for task in lost if not task._is_through])
        ledger.lane_threads.discard(threading.get_ident())

    def _run(self, batch: deque[Task]) -> None:
        with self.device.use() as queue:
            if self._station is None or self._station.parent is not queue:
                self._station = Station(queue)
            station = self._station
            station.waited_for.clear()
            while batch:
                self._start(batch[0], station)
                work = batch.popleft()._work
                if not queue.runs_ahead or (work and work.copied_bytes >= HEAVY_BYTES):
                    self._land(station)
                elif len(self._flying) >= self._window:
                    self._land(station, self._window // 2)
            self._land(station)

    def _start(self, task: Task, station: Station) -> None:
        work = task._work
        for other in task._follows:
            # The device keeps a lane's kernels in order, but knows nothing of copies on the host.
            earlier = other._work
            is_kept = other._lane is self and not work.copied_bytes
            if earlier and (earlier.copied_bytes or not is_kept):
                self._land(station)
                with self._passed:
                    while not other._is_through and self._is_open(task):
                        self._passed.wait()
        if not work.fits(station):
            self._land(station)
        outcome: Outcome = task, None, (), None
        if self._ledger.begin(task):
            try:
                work.start(station)
                self._flying.append(task)
                return
            except BaseException as error:
                outcome = task, None, (), error
        self._land(station)
        self._settle([outcome])

    def _is_open(self, task: Task) -> bool:
        """A cancelled task still waits, since others count on it to. A closed queue's does not."""
        return not (task._has_outcome and self._ledger.is_shut)

    def _land(self, station: Station, left: int = 0) -> None:
        flying, since = self._flying, time.perf_counter()
        while len(flying) > left:
            if flying[-1]._work.is_done(station):
                done = [*flying]
            else:
                done = [*takewhile(lambda task: task._work.is_done(station), flying)]
            if done:
                self._settle([self._outcome(task, station) for task in done])
                if spans := done[-1]._spans:
                    fitting = AHEAD_SECONDS / max(spans[-1][2] - spans[0][1], 1e-9)
                    self._window = int(min(max(fitting, 2), BATCH))
                for _ in done:
                    flying.popleft()
                since = time.perf_counter()
            elif (idle := time.perf_counter() - since) > EAGER_SECONDS:
                time.sleep(min(idle / 100, LONGEST_NAP))
        if not flying:
            station.settle_down()

    @staticmethod
    def _outcome(task: Task, station: Station) -> Outcome:
        try:
            return task, *task._work.finish(station), None
        except BaseException as error:
            return task, None, (), error

    def _settle(self, outcomes: list[Outcome]) -> None:
        for *_, error in outcomes:
            if isinstance(error, GpuLabError):  # its frames would keep the arrays, and say nothing
                error.__traceback__ = error.__context__ = error.__cause__ = None
        asked = self._ledger.settle(outcomes)
        with self._ledger.lock:
            for task, *_ in outcomes:  # which lets go of its arrays
                task._is_through, task._follows, task._work = True, (), None  # type: ignore[assignment]
            self.load -= len(outcomes)
            self._passed.notify_all()
        self._ledger.call_back(asked)
