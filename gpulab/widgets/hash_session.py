"""The hash panel's work, on a thread that exists only while there is some."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpulab.backends.contract import Device
from gpulab.hashing.algorithms import Algorithm
from gpulab.hashing.checks import HashBatch
from gpulab.hashing.headers import Header
from gpulab.hashing.hunting import Attempt, Hunt, measure_rate
from gpulab.hashing.scanning import Scanner
from gpulab.hashing.targets import Target
from gpulab.widgets.attempts_plot import plot_attempts

BATCH = 256 * 96
REFRESH_SECONDS = 0.1
MOST_SAMPLES, FEWEST_SAMPLES, SAMPLING_SECONDS = 1000, 20, 3.0


@dataclass(frozen=True)
class Wish:
    """What the controls say. A real block's header is searched as it is; a made-up one rolls."""

    header: Header
    is_real: bool
    algorithm: Algorithm
    device: Device
    target: Target
    running: bool = False
    plotting: bool = False


class HashSession:
    """The thread calls `show` with one of preparing, rate, shades, lit, facts, plot and error."""

    def __init__(self, wish: Wish, show: Callable[..., None]) -> None:
        self.wish, self._show = wish, show
        self.found: Attempt | None = None
        self._served: Wish | None = None
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._closed, self._shown_at = False, 0.0
        self._serve(wish)

    @property
    def is_up_to_date(self) -> bool:
        """Whether `found` is for the header, the hash and the target that are wished for now."""
        return self._found_for == (self.wish.header, self.wish.algorithm, self.wish.target)

    def change(self, **changes: Any) -> None:
        with self._lock:
            if self._closed:
                return
            self.wish = replace(self.wish, **changes)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="gpulab-hash", daemon=True)
                self._thread.start()

    def close(self) -> None:
        with self._lock:
            self._closed, thread = True, self._thread
            self.wish = replace(self.wish, running=False)
        if thread and thread is not threading.current_thread():
            thread.join()
        self._batch.close()

    def _run(self) -> None:
        while True:
            with self._lock:
                wish = self.wish
                if self._closed or (wish is self._served and not (wish.running or wish.plotting)):
                    self._thread = None
                    return None
            try:
                self._serve(wish)
            except Exception as error:
                with self._lock:
                    self._served = self._thread = None
                    self.wish = replace(self.wish, running=False, plotting=False)
                return self._show(error=f"{type(error).__name__}: {error}")

    def _serve(self, wish: Wish) -> None:
        before, self._served = self._served, wish
        new_device = before is None or (before.device, before.algorithm) != (
            wish.device,
            wish.algorithm,
        )
        new_input = (
            new_device
            or before is None
            or (before.header, before.is_real) != (wish.header, wish.is_real)
        )
        if new_device:
            self._show(preparing=wish.algorithm.name)
            self._scanner = Scanner(wish.algorithm, wish.device)
            self._rate = measure_rate(self._scanner)
        if new_input or not self._batch.is_open:
            self._load_batch(wish)
        if new_input:
            self._hunt = Hunt(wish.header, self._scanner, rolls=not wish.is_real)
            self._show(rate=self._rate)
        if new_input or before is None or before.target != wish.target:
            self._light(wish)
            self.found = self._hunt.look_back(wish.target)
            self._found_for = wish.header, wish.algorithm, wish.target
        elif wish.plotting:
            self._plot(wish)
        elif wish.running and not self.found and not self._hunt.is_exhausted:
            self.found = self._hunt.advance(wish.target)
        is_over = wish.running and bool(self.found or self._hunt.is_exhausted)
        if is_over:
            self._settle(wish, running=False)
        if is_over or wish is not before or time.monotonic() - self._shown_at > REFRESH_SECONDS:
            self._shown_at = time.monotonic()
            self._show(facts=self._facts(wish))

    def _settle(self, wish: Wish, **changes: Any) -> None:
        """Note that something wished for is done, unless the wish has changed meanwhile."""
        with self._lock:
            if self.wish is wish:
                self.wish = replace(wish, **changes)

    def _load_batch(self, wish: Wish) -> None:
        """For a real block, the nonces around its own, so that one stays lit to the very end."""
        first = min(wish.header.nonce // BATCH * BATCH, 2**32 - BATCH)
        digests = self._scanner.digests(wish.header, first, BATCH)
        self._own_hash = int.from_bytes(digests[wish.header.nonce - first], "little")
        self._batch = HashBatch(digests, first, device=wish.device)
        lengths = (int.from_bytes(each, "little").bit_length() for each in digests)
        self._show(shades=bytes(min(256 - length, 255) for length in lengths))  # zero bits

    def _light(self, wish: Wish) -> None:
        first, lit = self._batch.start_nonce, np.zeros(BATCH, bool)
        lit[self._batch.passing(wish.target) - first] = True
        batch = {
            "first": first,
            "passing": int(lit.sum()),
            "due": BATCH / wish.target.expected_hashes,
        }
        self._show(lit=(wish.target.hex, batch, np.packbits(lit).tobytes()))

    def _plot(self, wish: Wish) -> None:
        expected, deadline = wish.target.expected_hashes, time.monotonic() + SAMPLING_SECONDS

        def go_on() -> bool:
            return self.wish is wish and not self._closed and time.monotonic() < deadline

        if FEWEST_SAMPLES * expected / self._rate > SAMPLING_SECONDS:
            self._show(
                error=f"Lower the difficulty: {FEWEST_SAMPLES} searches would take too long."
            )
        else:
            hunt = Hunt(wish.header, self._scanner, rolls=True)
            attempts = hunt.sample(wish.target, MOST_SAMPLES, go_on)
            if attempts and self.wish is wish:
                self._show(plot=plot_attempts(attempts, expected, str(wish.device)))
            elif self.wish is wish:
                self._show(
                    error=f"Nothing to plot: none of {hunt.tried:,} attempts passed, where a good "
                    f"hash passes once in {expected:,.0f}."
                )
        self._settle(wish, plotting=False)

    def _facts(self, wish: Wish) -> dict[str, Any]:
        hunt, shown = self._hunt, self.found or self._hunt.best
        rate = hunt.tried / hunt.seconds if hunt.seconds > 0.25 else self._rate
        state = "searching" if wish.running else "stopped" if hunt.tried else "ready"
        return {
            "state": "found" if self.found else "exhausted" if hunt.is_exhausted else state,
            "device": str(wish.device),
            "rate": rate,
            "expected": wish.target.expected_hashes,
            "tried": self.found.number if self.found else hunt.tried,
            "seconds": self.found.seconds if self.found else hunt.seconds,
            "hash": shown and f"{shown.hash:064x}",
            "nonce": shown and shown.nonce,
            "rolled": shown and shown.header.time - wish.header.time,
            "isMined": wish.is_real and self._own_hash <= wish.target.value,
            "isOwnNonce": wish.is_real and bool(shown and shown.header == wish.header),
        }
