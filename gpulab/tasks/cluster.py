"""A Dask cluster's workers as a team, each with a device of its own."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any

from gpulab.backends import discovery
from gpulab.backends.contract import Device
from gpulab.errors import ArgumentTypeError, DeviceError
from gpulab.tasks import choosing
from gpulab.tasks.sharing import Pace, Piece, Worker

PIECE_SECONDS = 0.25  # long beside the scheduler's time for a task
ROLL_CALL_SECONDS, GATHERING_SECONDS, PATIENCE_SECONDS = 0.5, 5.0, 60.0
# It is given a device, and gives what tries a range there. Both must pickle.
Prepare = Callable[[Device], Callable[[int, int], Piece]]


def _offer(device: str | None) -> tuple[str, list[tuple[str, str]]]:
    """On a worker: its host, and the ids and chips of the devices it may use, the best first."""
    choice = device or (None if discovery.is_chosen() else choosing.ALL)
    return socket.gethostname(), [
        (each.id, each.chip) for each in choosing.for_python(choice, "kernels written in Python")
    ]


def _get_ready(prepare: Prepare, id: str, dask_worker: Any) -> str:
    prepare(device := discovery.device(id))
    return f"{device} of worker {dask_worker.name}"


@contextmanager
def _explained(client: Any) -> Iterator[None]:
    try:
        if client.status != "running":
            raise OSError(f"its client is {client.status}")
        yield
    except Exception as error:
        raise DeviceError(f"The cluster cannot be reached: {error}") from error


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
        with _explained(self._client):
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

    def __init__(self, client: Any, prepare: Prepare, device: choosing.Choice) -> None:
        if not (device is None or isinstance(device, str)):
            raise ArgumentTypeError(
                "With a cluster, device is an id that every worker has, or None."
            )
        if (
            not all(hasattr(client, name) for name in ("submit", "run", "nthreads"))
            or client.asynchronous
        ):
            raise ArgumentTypeError(f"cluster is {client!r}; give a dask.distributed.Client.")
        self._client, self._prepare, self._device = client, prepare, device
        self._workers: dict[str, _Remote] = {}
        self._invited: set[str] = set()
        self._chips: dict[str, tuple[str, str]] = {}  # host and chip, by address
        self._choosing = threading.Lock()
        self._refusals: list[Exception] = []
        self._called, self._manned = 0.0, time.monotonic()
        # Most come at once. The work begins without those that do not.
        invitations, deadline = self._call_the_roll(), time.monotonic() + GATHERING_SECONDS
        for thread in invitations:
            thread.join(max(deadline - time.monotonic(), 0))

    def __call__(self) -> list[_Remote]:
        if time.monotonic() - self._called > ROLL_CALL_SECONDS or self._client.status != "running":
            self._call_the_roll()
        if self._refusals:
            raise self._refusals[0]
        if self._workers:
            self._manned = time.monotonic()
        elif time.monotonic() - self._manned > PATIENCE_SECONDS:
            raise DeviceError(f"The cluster has had no worker for {PATIENCE_SECONDS:.0f} s.")
        return sorted([*self._workers.values()], key=lambda worker: worker.name)

    def _call_the_roll(self) -> list[threading.Thread]:
        with _explained(self._client):
            present = set(self._client.nthreads())
        with self._choosing:
            for address in self._chips.keys() - present:
                del self._chips[address]
                self._workers.pop(address, None)
        new, self._invited, self._called = present - self._invited, present, time.monotonic()
        threads = [threading.Thread(target=self._invite, args=[each], daemon=True) for each in new]
        for thread in threads:
            thread.start()
        return threads

    def _invite(self, address: str) -> None:
        def ask(function: Callable[..., Any], *arguments: Any) -> Any:
            return self._client.run(function, *arguments, workers=[address])[address]

        try:
            host, offered = ask(_offer, self._device)
            with self._choosing:
                free = [each for each in offered if (host, each[1]) not in self._chips.values()]
                device, chip = free[0] if free else offered[-1]
                self._chips[address] = host, chip
            name = ask(_get_ready, self._prepare, device)
            with self._choosing:
                if address in self._chips:
                    self._workers[address] = _Remote(
                        self._client, address, name, self._prepare, device
                    )
        except (OSError, KeyError):
            pass  # it died meanwhile
        except Exception as error:
            self._refusals.append(DeviceError(f"The worker at {address} cannot take part: {error}"))
