"""A Dask cluster's workers as a team, each with a device of its own."""

import socket
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from gpulab.backends import discovery
from gpulab.backends.contract import Device
from gpulab.errors import ArgumentTypeError, DeviceError
from gpulab.tasks import choosing
from gpulab.tasks.sharing import Pace, Piece, Worker

PIECE_SECONDS = 0.25  # long beside the scheduler's time for a task
ROLL_CALL_SECONDS, PATIENCE_SECONDS = 0.5, 60.0
# It is given a device, and gives what tries a range there. Both must pickle.
Prepare = Callable[[Device], Callable[[int, int], Piece]]


def _offer(device: str | None) -> tuple[str, list[tuple[str, str]]]:
    """On a worker: its host, and the ids and chips of the devices it may use, the best first."""
    choice = device or (None if discovery.is_chosen() else choosing.ALL)
    return socket.gethostname(), [
        (each.id, each.chip) for each in choosing.for_python(choice, "this")
    ]


def _get_ready(prepare: Prepare, chosen: dict[str, str], dask_worker: Any) -> str:
    prepare(device := discovery.device(chosen[dask_worker.address]))
    return f"{device} of worker {dask_worker.name}"


def _try(prepare: Prepare, device: str, start: int, stop: int) -> tuple[Piece, float]:
    attempt, piece, began = prepare(discovery.device(device)), Piece(start), time.perf_counter()
    while piece.stop < stop and piece.hit is None:
        piece = attempt(piece.stop, stop)
    return piece, time.perf_counter() - began


class _Remote(Worker):
    def __init__(self, client: Any, address: str, name: str, prepare: Prepare, device: str) -> None:
        self.name, self.pace = name, Pace(PIECE_SECONDS)
        self._client, self._address, self._job = client, address, (prepare, device)

    def submit(self, start: int, stop: int) -> Future[Piece]:
        from distributed import KilledWorker

        ours: Future[Piece] = Future()
        theirs = self._client.submit(
            _try, *self._job, start, stop, workers=[self._address], pure=False
        )

        def pass_on(_: Any) -> None:
            with suppress(InvalidStateError):  # it was cancelled meanwhile
                try:
                    piece, seconds = theirs.result(timeout=PATIENCE_SECONDS)
                except Exception as error:
                    is_lost = theirs.cancelled() or isinstance(error, (KilledWorker, TimeoutError))
                    ours.cancel() if is_lost else ours.set_exception(error)
                else:
                    self.pace.learn(piece.stop - start, seconds)
                    ours.set_result(piece)

        def withdraw(_: Any) -> None:
            if ours.cancelled():
                ours.set_running_or_notify_cancel()
                with suppress(Exception):  # the client may be closed
                    theirs.cancel()

        ours.add_done_callback(withdraw)
        theirs.add_done_callback(pass_on)
        return ours


class Team:
    """Call it for the workers that are there now."""

    def __init__(self, client: Any, prepare: Prepare, device: str | None) -> None:
        if (
            not all(hasattr(client, name) for name in ("submit", "run", "nthreads"))
            or client.asynchronous
        ):
            raise ArgumentTypeError(f"cluster is {client!r}; give a dask.distributed.Client.")
        self._client, self._prepare, self._device = client, prepare, device
        self._workers: dict[str, _Remote] = {}
        self._chips: dict[str, tuple[str, str]] = {}  # host and chip, by address
        self._called, self._manned = 0.0, time.monotonic()

    def __call__(self) -> list[_Remote]:
        if time.monotonic() - self._called > ROLL_CALL_SECONDS:
            self._call_the_roll()
            self._called = time.monotonic()
        if self._workers:
            self._manned = time.monotonic()
        elif time.monotonic() - self._manned > PATIENCE_SECONDS:
            raise DeviceError(f"The cluster has had no worker for {PATIENCE_SECONDS:.0f} s.")
        return [*self._workers.values()]

    def _call_the_roll(self) -> None:
        if self._client.status != "running":
            raise DeviceError(f"The cluster's client is {self._client.status}.")
        present = self._client.nthreads()
        for address in self._workers.keys() - present.keys():
            del self._workers[address], self._chips[address]
        chips, chosen = dict(self._chips), {}
        for address, (host, offered) in self._ask(
            present.keys() - self._workers.keys(), _offer, self._device
        ).items():
            free = [each for each in offered if (host, each[1]) not in chips.values()]
            chosen[address], chip = free[0] if free else offered[-1]
            chips[address] = host, chip
        for address, name in self._ask(chosen, _get_ready, self._prepare, chosen).items():
            self._workers[address] = _Remote(
                self._client, address, name, self._prepare, chosen[address]
            )
            self._chips[address] = chips[address]

    def _ask(self, addresses: Any, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Workers that die meanwhile are left out."""
        if not addresses:
            return {}
        answers = self._client.run(
            function, *arguments, workers=sorted(addresses), on_error="return"
        )
        for address, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise DeviceError(f"The worker at {address} cannot take part: {answer}") from answer
        return {
            key: answers[key] for key in sorted(answers) if not isinstance(answers[key], OSError)
        }
