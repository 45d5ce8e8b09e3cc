"""Has workers of any speed do a range in pieces, and gives the results in order.

They keep only a few pieces ahead of whoever takes the results, so memory stays flat. An idle worker
does again the piece that all are waiting for, so a slow or lost one holds nothing up.
"""

import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from gpulab.tasks.sharing import GLANCE_SECONDS, IN_FLIGHT, Piece, Worker

AHEAD = 4  # pieces, for each worker


def in_order(
    count: int, at_a_time: int, team: Callable[[], Sequence[Worker]]
) -> Generator[tuple[Worker, Piece], None, None]:
    loans: dict[Future[Piece], tuple[Worker, int]] = {}
    done: dict[int, tuple[Worker, Piece]] = {}

    def lend(workers: Sequence[Worker], first: int) -> None:
        window = range(first, count, at_a_time)[: AHEAD * len(workers)]
        taken = {start for _, start in loans.values()} | done.keys()
        free = [start for start in window if start not in taken]
        loads = Counter(worker for worker, _ in loans.values())
        for busy in range(IN_FLIGHT):
            for worker in (each for each in workers if loads[each] == busy):
                if free or (not busy and first not in done):
                    start = free.pop(0) if free else first
                    loans[worker.submit(start, min(start + at_a_time, count))] = worker, start
                    loads[worker] += 1

    def collect(workers: Sequence[Worker], first: int) -> None:
        for future, (worker, start) in list(loans.items()):
            if worker not in workers or start < first:
                future.cancel()
            if future.done() or worker not in workers:
                del loans[future]
                if future.done() and not future.cancelled() and start >= first:
                    done.setdefault(start, (worker, future.result()))

    try:
        for first in range(0, count, at_a_time):
            while True:
                collect(workers := team(), first)
                lend(workers, first)
                if first in done:
                    break
                wait(loans, GLANCE_SECONDS, FIRST_COMPLETED) if loans else time.sleep(
                    GLANCE_SECONDS
                )
            yield done.pop(first)
    finally:
        for future in loans:
            future.cancel()
