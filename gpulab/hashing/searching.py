"""`search`: the smallest nonce that makes a header's hash pass."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from tqdm import tqdm

from gpulab.backends import discovery
from gpulab.backends.contract import Device
from gpulab.errors import ArgumentError, SearchInterrupted
from gpulab.hashing.algorithms import algorithm_named
from gpulab.hashing.headers import Header, as_header
from gpulab.hashing.parsing import NONCES, integer
from gpulab.hashing.scanning import Scanner
from gpulab.hashing.targets import Target, as_target
from gpulab.tables import Tabular


@dataclass(frozen=True, repr=False)
class Found(Tabular):
    """A search's outcome. `nonce` and `hash` are None if no nonce in the range passes.

    `hashes` counts the attempts up to the find. `rate` is that over `seconds`, which leave out
    compiling.
    """

    nonce: int | None
    hash: str | None
    hashes: int
    seconds: float
    rate: float
    device: str

    def __bool__(self) -> bool:
        return self.nonce is not None

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _rows(self) -> dict[str, str]:
        return {
            "Nonce": "none passes" if self.nonce is None else f"{self.nonce} ({self.nonce:#010x})",
            **({"Hash": self.hash} if self.hash else {}),
            "Attempts": f"{self.hashes:,}",
            "Time": f"{self.seconds * 1000:,.1f} ms",
            "Rate": f"{self.rate / 1e6:,.1f} MH/s on {self.device}",
        }

    def __repr__(self) -> str:
        return f"<Found nonce {self.nonce} at attempt {self.hashes:,}, {self._rows()['Rate']}>"


def search(
    header: Header | str | bytes,
    target: Target | None = None,
    start: int = 0,
    stop: int = NONCES,
    algorithm: str = "sha256d",
    *,
    device: str | Device | None = None,
    progress: bool | Callable[[int], object] = True,
) -> Found:
    """Try the nonces from `start` up to `stop`, against `target` or else the header's own.

    A search that lasts shows a bar. If `progress` is a function, it gets the number of attempts
    after each launch instead. An interrupt raises `SearchInterrupted`, with where to resume.
    """
    header, hasher = as_header(header), algorithm_named(algorithm)
    target = header.target if target is None else as_target(target)
    start, stop = integer("start", start, NONCES), integer("stop", stop, NONCES)
    if start > stop:
        raise ArgumentError(f"start is {start:,}, which is past stop, {stop:,}.")
    position, winner, bar = start, None, None
    try:
        scanner = Scanner(hasher, discovery.device(device))
        while position < stop and winner is None:
            stretch = scanner.scan(header, target, position, stop)
            # In one step, so that an interrupt never skips the winner.
            winner, position = (stretch, stretch.nonce) if stretch.passes else (None, stretch.stop)
            if callable(progress):
                progress(stretch.stop - start)
            elif bar is not None:
                bar.update(position - start - bar.n)
            elif progress and scanner.seconds > 0.3:
                bar = _bar(scanner.device, position - start, stop - start)
    except KeyboardInterrupt:
        raise SearchInterrupted(position) from None
    finally:
        if bar is not None:
            bar.close()
    nonce, found = (winner.nonce, f"{winner.hash:064x}") if winner else (None, None)
    attempts = position - start + (winner is not None)
    return Found(nonce, found, attempts, scanner.seconds, scanner.rate, str(scanner.device))


def _bar(device: Device, done: int, total: int) -> Any:
    return tqdm(desc=str(device), initial=done, total=total, unit="H", unit_scale=True, leave=False)
