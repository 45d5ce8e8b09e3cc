"""`search`: the smallest nonce that makes a header's hash pass."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from gpulab.backends.contract import Device
from gpulab.errors import ArgumentError, GpuLabError, SearchInterrupted
from gpulab.hashing.algorithms import Algorithm, as_algorithm
from gpulab.hashing.chains import Hash
from gpulab.hashing.headers import Header, as_header
from gpulab.hashing.parsing import NONCES, integer
from gpulab.hashing.scanning import Scanner, longest_piece, traced
from gpulab.hashing.targets import Target, as_target
from gpulab.tables import Tabular
from gpulab.tasks.choosing import Choice, for_python
from gpulab.tasks.cluster import Team
from gpulab.tasks.local import Local
from gpulab.tasks.progress import Progress
from gpulab.tasks.sharing import Piece, Race


@dataclass(frozen=True, repr=False)
class Found(Tabular):
    """A search's outcome. `nonce` and `hash` are None if no nonce in the range passes.

    `hashes` counts the attempts up to the find. `rate` is that over `seconds`, which leave out
    compiling. `shares` has each device's part of the attempts.
    """

    nonce: int | None
    hash: str | None
    hashes: int
    seconds: float
    rate: float
    device: str
    shares: dict[str, int] = field(default_factory=dict, hash=False)

    def __bool__(self) -> bool:
        return self.nonce is not None

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _rows(self) -> dict[str, str]:
        shares = self.shares if len(self.shares) > 1 else {}
        return {
            "Nonce": "none passes" if self.nonce is None else f"{self.nonce} ({self.nonce:#010x})",
            **({"Hash": self.hash} if self.hash else {}),
            "Attempts": f"{self.hashes:,}",
            "Time": f"{self.seconds * 1000:,.1f} ms",
            "Rate": f"{self.rate / 1e6:,.1f} MH/s on {self.device}",
            **{
                name: f"{count / self.hashes:.1%} of the attempts" for name, count in shares.items()
            },
        }

    def __repr__(self) -> str:
        return f"<Found nonce {self.nonce} at attempt {self.hashes:,}, {self._rows()['Rate']}>"


def search(
    header: Header | str | bytes,
    target: Target | None = None,
    start: int = 0,
    stop: int = NONCES,
    algorithm: str | Hash = "sha256d",
    *,
    form: str | None = None,
    device: Choice = None,
    cluster: Any = None,
    progress: bool | Callable[[int], object] = True,
) -> Found:
    """Try the nonces from `start` up to `stop`, against `target` or else the header's own.

    `algorithm` is "sha256d", "quark", or a function on words. `form` is "branching", for one
    kernel, or "staged", for one for each step of a chain; by default it is the faster.
    `device` may also be a list or "all". With `cluster`, a Dask client, its workers do the work.
    A search that lasts shows a bar. If `progress` is a function, it gets the number of attempts
    as it grows instead. An interrupt raises `SearchInterrupted`, with where to resume.
    """
    header, hasher = as_header(header), as_algorithm(algorithm)
    target = header.target if target is None else as_target(target)
    start, stop = integer("start", start, NONCES), integer("stop", stop, NONCES)
    if start > stop:
        raise ArgumentError(f"start is {start:,}, which is past stop, {stop:,}.")
    job, race = _Job(hasher, hasher.form(form), header, target), None

    def report() -> None:
        assert race
        bar.reach(race.position - start + (race.position == race.limit and race.hit is not None))

    def names() -> str:
        assert race
        return ", ".join(dict.fromkeys([*(worker.name for worker in first_team), *race.shares]))

    try:
        traced(hasher, form)  # here, so that a mistake in it is not taken for a worker's
        team = (
            job.here(device, progress is True) if cluster is None else Team(cluster, job.on, device)
        )
        first_team, race = team(), Race(start, stop, team, longest_piece(target))
        began = time.perf_counter()
        with Progress(progress, stop - start, "H", names) as bar:
            race.run(report)
    except KeyboardInterrupt:
        raise SearchInterrupted(race.position if race else start) from None
    except GpuLabError as error:
        if race and race.position > start:
            error.add_note(f"Nothing passed so far. Resume with start={race.position}.")
        raise
    seconds, is_found = time.perf_counter() - began, race.hit is not None
    nonce, found = (race.position, f"{race.hit:064x}") if is_found else (None, None)
    attempts = race.position - start + is_found
    return Found(nonce, found, attempts, seconds, attempts / seconds, names(), dict(race.shares))


@dataclass
class _Job:
    algorithm: Algorithm
    form: str
    header: Header
    target: Target
    _lowest: int = NONCES  # hit, so that pieces queued beyond it are not begun

    def on(self, device: Device) -> Callable[[int, int], Piece]:
        return partial(self._attempt, Scanner(self.algorithm, device, self.form))

    def _attempt(self, scanner: Scanner, start: int, stop: int) -> Piece:
        if start > self._lowest:
            return Piece(stop)
        stretch = scanner.scan(self.header, self.target, start, stop)
        if not stretch.passes:
            return Piece(stretch.stop)
        self._lowest = min(self._lowest, stretch.nonce)
        return Piece(stretch.stop, stretch.hash)

    def here(self, choice: Choice, progress: bool) -> Callable[[], list[Local]]:
        devices = for_python(choice, "hash kernels")
        scanners = [Scanner(self.algorithm, each, self.form, progress) for each in devices]
        return [
            Local(each.device, each.pace, partial(self._attempt, each)) for each in scanners
        ].copy
