"""A lane is a thread that runs its tasks on one device, in order, many in flight at a time."""

import threading
import time
from collections import deque
from itertools import takewhile

from gpulab.backends.contract import Device
from gpulab.tasks.ledger import Ledger, Outcome
from gpulab.tasks.stations import Station
from gpulab.tasks.task import LOCK, Task

BATCH = 64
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
        self._arrived = threading.Condition(LOCK)
        self._flying: deque[Task] = deque()
        self._station: Station | None = None

    def add(self, task: Task) -> None:
        """With the lock held."""
        self._waiting.append(task)
        self.load += 1
        if self.thread is None:
            self.thread = threading.Thread(target=self._serve, name="gpulab-lane", daemon=True)
            self.thread.start()
        elif len(self._waiting) == 1:
            self._arrived.notify()

    def wake(self) -> None:
        self._arrived.notify()

    def _serve(self) -> None:
        ledger, waiting = self._ledger, self._waiting
        ledger.lane_threads.add(threading.get_ident())
        while True:
            with LOCK:
                if (
                    not self._arrived.wait_for(lambda: waiting or ledger.is_closed, IDLE_SECONDS)
                    or not waiting
                ):
                    ledger.lane_threads.discard(threading.get_ident())
                    self.thread = self._station = None
                    return
                batch = deque(waiting.popleft() for _ in range(min(len(waiting), BATCH)))
            try:
                self._run(batch)
            except BaseException as error:  # the device itself, and not one task
                self._station, lost = None, [*self._flying, *batch]
                self._flying.clear()
                self._settle([(task, None, (), error) for task in lost if not task._is_through])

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
            self._land(station)

    def _start(self, task: Task, station: Station) -> None:
        work = task._work
        for other in task._follows:
            # The device keeps a lane's kernels in order, but knows nothing of copies on the host.
            earlier = other._work
            if earlier and (other._lane is not self or earlier.copied_bytes or work.copied_bytes):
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
        return task.id in self._ledger.open or not self._ledger.is_closed

    def _land(self, station: Station) -> None:
        flying, since = self._flying, time.perf_counter()
        while flying:
            if flying[-1]._work.is_done(station):
                done = [*flying]
            else:
                done = [*takewhile(lambda task: task._work.is_done(station), flying)]
            if done:
                self._settle([self._outcome(task, station) for task in done])
                for _ in done:
                    flying.popleft()
                since = time.perf_counter()
            elif (idle := time.perf_counter() - since) > EAGER_SECONDS:
                time.sleep(min(idle / 100, LONGEST_NAP))
        station.settle_down()

    @staticmethod
    def _outcome(task: Task, station: Station) -> Outcome:
        try:
            return task, *task._work.finish(station), None
        except BaseException as error:
            return task, None, (), error

    def _settle(self, outcomes: list[Outcome]) -> None:
        with self._passed:
            for task, *_ in outcomes:  # which lets go of its arrays
                task._is_through, task._follows, task._work = True, (), None  # type: ignore[assignment]
            self.load -= len(outcomes)
            self._passed.notify_all()
            settled = self._ledger.settle(outcomes)
        for task in settled:
            task._call_back()
