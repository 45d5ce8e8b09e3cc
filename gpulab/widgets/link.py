"""Flow control for one browser. The rule: send no faster than the link carries.

The browser reports when each message arrived, by its own clock. An empty message shows the link's
delay, plus the offset between the clocks. What a frame takes beyond that is its time on the wire.
"""

import math
import statistics
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

FASTEST_FRAME = 1 / 60
WIRE_TIME = 1 / 50  # that a frame may take before quality gives way instead of the frame rate
HEADROOM = 1.15  # so that a queue that has formed drains
REPORT_SECONDS = 0.08  # between the browser's reports; each one blinks the kernel's busy light
FIRST_WINDOW, LARGEST_WINDOW = 2, 24
SILENCE_SECONDS, WARY_SECONDS = 3.0, 5.0

# (shrink, JPEG quality), each about a fifth smaller than the one before.
LADDER = [(1, 85), (1, 75), (1, 62), (1, 50), (1, 38), (1, 28), (2, 75), (2, 60), (2, 45)]
LADDER += [(3, 65), (3, 45), (4, 55), (5, 50), (6, 50), (8, 50), (12, 50), (16, 50)]
FIRST_RUNG = 6  # until the link has been measured, frames are small enough not to choke it


@dataclass(frozen=True)
class _Sent:
    number: int
    at: float
    nbytes: int


class Link:
    """All times are in seconds."""

    def __init__(self, now: float) -> None:
        self.shown_width = self.decode_seconds = 0.0
        self._heard_at = now
        self._flying: deque[_Sent] = deque()
        self._last_arrival = -math.inf
        self._delays: deque[float] = deque(maxlen=4)
        self._round_trips: deque[float] = deque(maxlen=12)
        self._carried: deque[tuple[float, int]] = deque(maxlen=32)  # seconds and bytes

    def sent(self, number: int, nbytes: int, now: float) -> None:
        self._flying.append(_Sent(number, now, nbytes))

    def heard(self, report: Mapping[str, Any], now: float) -> None:
        self._heard_at = now
        self.shown_width, self.decode_seconds = report["width"], report["decode"]
        for number, arrival in report["arrivals"]:
            # Messages arrive in order, so any earlier one that is still out was lost.
            while self._flying and self._flying[0].number <= number:
                message = self._flying.popleft()
                if message.number == number:
                    self._measure(message, arrival, now - (report["now"] - arrival))

    def _measure(self, message: _Sent, arrival: float, answered: float) -> None:
        if message.nbytes == 0:
            self._delays.append(arrival - message.at)
            self._round_trips.append(answered - message.at)
        elif self._delays:
            could_start = max(self._last_arrival, message.at + min(self._delays))
            self._carried.append((max(arrival - could_start, 1e-4), message.nbytes))
        self._last_arrival = arrival

    @property
    def round_trip(self) -> float:
        return max(min(self._round_trips, default=0.0), 0.0)

    def wire_seconds(self, nbytes: int) -> float:
        lately = [seconds / size for seconds, size in [*self._carried][-9:]]
        return nbytes * statistics.median(lately or [0.0])

    @property
    def cautious_seconds_per_byte(self) -> float:
        """For large messages. Frames that a busy page takes in a burst can fool the median."""
        seconds, nbytes = map(sum, zip((0.0, 0), *self._carried, strict=True))
        return max(seconds / max(nbytes, 1), self.wire_seconds(1))

    def interval(self, nbytes: int) -> float:
        """The time to leave between frames of this size."""
        return max(FASTEST_FRAME, HEADROOM * self.wire_seconds(nbytes), self.decode_seconds / 2)

    @property
    def has_room(self) -> bool:
        """Whether fewer frames are unreported than fit in the time that a report takes."""
        frames = [message.nbytes for message in self._flying if message.nbytes]
        if not frames or not self._carried:
            return len(frames) < FIRST_WINDOW
        wait = self.round_trip + REPORT_SECONDS + FASTEST_FRAME
        return len(frames) < min(1 + wait / self.interval(frames[-1]), LARGEST_WINDOW)

    def is_gone(self, now: float) -> bool:
        """A browser that is shown frames reports every second, even if none gets through."""
        owed_since = max(self._flying[0].at, self._heard_at) if self._flying else now
        return now - owed_since > SILENCE_SECONDS


class Quality:
    """Steps down the ladder as far as is needed at once, and back up with care."""

    def __init__(self) -> None:
        self._rung = FIRST_RUNG
        self._changed_at = self._full_at = -math.inf

    @property
    def setting(self) -> tuple[int, int]:
        return LADDER[self._rung]

    def adapt(self, wire_seconds: float, now: float) -> None:
        """Given the time that a frame at the present setting takes on the wire, or 0 if unknown."""
        load = wire_seconds / WIRE_TIME
        # A burst of arrivals can make a slow link look fast. If it was lately full, no leaps.
        wary = now - self._full_at < WARY_SECONDS
        if load > 1:
            step, self._full_at = math.ceil(math.log(load, 1.5)), now
        elif 0 < load < 0.7 and now - self._changed_at > max(load, 0.6 if wary else 0.1):
            step = -3 if load < 0.25 and not wary else -1
        else:
            return
        self._rung, self._changed_at = min(max(self._rung + step, 0), len(LADDER) - 1), now
