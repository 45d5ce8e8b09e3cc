"""Draws, encodes and sends frames on a thread, which exists only while there is work for it.

It is a thread because an asyncio task would stop while a cell runs.
"""

import contextvars
import math
import statistics
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gpulab.errors import GpuLabError
from gpulab.images.encoding import to_jpeg, to_png
from gpulab.images.sources import Frame, Request, Source
from gpulab.widgets.link import HEADROOM, Link, Quality

SETTLE_SECONDS = 0.15  # without a change, before a paused view gets its lossless frame
PING_SECONDS, STALLED_PING_SECONDS = 0.2, 1.0
PIECE_SECONDS = 0.05
STILL_SIDE, SMALLEST_SHRUNK_SIDE = 640, 64
FIGURES_OVER = 15  # frames


@dataclass(frozen=True)
class Listener:
    """Called from the player's thread."""

    send: Callable[[dict[str, Any], list[bytes]], None]
    show_error: Callable[[str], None]
    show_still: Callable[[bytes], None]


def still_picture(frame: Frame) -> bytes:
    return to_jpeg(frame, 80, math.ceil(max(frame.pixels.shape[:2]) / STILL_SIDE))


def _describe(error: BaseException) -> str:
    if isinstance(error, GpuLabError):
        return f"{type(error).__name__}: {error}"
    summary = traceback.TracebackException.from_exception(error)
    package = __file__.rpartition("widgets")[0]
    summary.stack[:] = [each for each in summary.stack if not each.filename.startswith(package)]
    return "".join(summary.format())


class Player:
    def __init__(self, source: Source, request: Request, listener: Listener) -> None:
        self.request, self.playing, self.speed = request, False, 1.0
        self.error: BaseException | None = None
        self._source, self._listener = source, listener
        self._changed = threading.Condition()
        self._links: dict[str, Link] = {}
        self._thread: threading.Thread | None = None
        self._closed = False
        self._owed: str | None = "frame"  # then "lossless", then nothing, while paused
        self._clock: float | None = None  # when t last advanced
        self._frame: Frame | None = None
        self._lossless: tuple[int, bytes] | None = None  # how much has been sent, and of what
        self._quality = Quality()
        self._context = contextvars.copy_context()  # so that a source prints in its own cell
        self._number, self._due, self._sent_at, self._pinged_at = 0, 0.0, 0.0, -math.inf
        self._timings: deque[tuple[float, ...]] = deque(maxlen=FIGURES_OVER)

    def change(self, **changes: Any) -> None:
        """Change fields of the request, and draw again."""
        with self._changed:
            if changes.keys() & {"size", "device"}:
                self._timings.clear()  # a figure must not mix devices
            self.request = replace(self.request, **changes)
            self._owed, self.error = "frame", None
            self._wake()

    def set_playing(self, playing: bool) -> None:
        with self._changed:
            self.playing, self._clock = playing, None
            if playing:
                self._owed, self.error = "frame", None
            self._wake()

    def hear(self, report: Mapping[str, Any]) -> None:
        """Take a browser's report."""
        now, viewer = time.monotonic(), report["viewer"]
        with self._changed:
            if not report["visible"]:
                self._links.pop(viewer, None)
            elif not self._closed:
                if viewer not in self._links:
                    self._links[viewer], self._pinged_at = Link(now), -math.inf
                    if not report["settled"]:  # it lacks the last, lossless frame
                        self._owed = "frame"
                self._links[viewer].heard(report, now)
            self._wake()

    def close(self) -> None:
        with self._changed:
            self._closed, thread = True, self._thread
            self._links.clear()
            self._changed.notify()
        self._source.abandon()
        if thread and thread is not threading.current_thread():
            thread.join(1)  # a user's function may take as long as it likes

    def _wake(self) -> None:
        if self._thread is None and self._has_work():
            self._thread = threading.Thread(
                None, self._context.copy().run, "gpulab-live", [self._run], daemon=True
            )
            self._thread.start()
        self._changed.notify()

    def _has_work(self) -> bool:
        return bool(self._links and self._owed and not self.error)

    def _run(self) -> None:
        while step := self._next_step():
            try:
                step()
            except BaseException as error:  # SystemExit too: nothing else would report it
                with self._changed:
                    # Without its traceback, which would keep the frames' memory alive.
                    text, self.error = _describe(error), error.with_traceback(None)
                if not self._closed:
                    self._listener.show_error(text)

    def _next_step(self) -> Callable[[], None] | None:
        """Wait until there is something to do. With nothing, give up the thread and its memory."""
        with self._changed:
            while True:
                now = time.monotonic()
                self._links = {k: link for k, link in self._links.items() if not link.is_gone(now)}
                if not self._has_work():
                    self._thread = self._frame = self._lossless = self._clock = None
                    self._source.release()
                    return None
                if not all(link.has_room for link in self._links.values()):
                    # If frames were lost, as on a reconnection, this one's report says so.
                    if now - max(self._pinged_at, self._sent_at) > STALLED_PING_SECONDS:
                        return self._ping
                    self._changed.wait(STALLED_PING_SECONDS / 2)
                    continue
                moving = self.playing or self._owed == "frame"
                due = self._due if moving else max(self._due, self._sent_at + SETTLE_SECONDS)
                if now >= due:
                    return self._send_frame if moving else self._send_lossless
                self._changed.wait(due - now)

    def _send(self, message: dict[str, Any], picture: bytes = b"") -> None:
        with self._changed:
            self._number += 1
            for link in self._links.values():
                link.sent(self._number, len(picture), time.monotonic())
        self._listener.send({"number": self._number, **message}, [picture] if picture else [])

    def _ping(self) -> None:
        self._pinged_at = time.monotonic()
        self._send({})

    def _send_frame(self) -> None:
        began = time.monotonic()
        if began - self._pinged_at > PING_SECONDS:
            self._ping()
        with self._changed:
            if self.playing:
                elapsed, self._clock = began - (self._clock or began), began
                self.request = replace(self.request, t=self.request.t + self.speed * elapsed)
            request, self._owed = self.request, "lossless"
            shown = max((link.shown_width for link in self._links.values()), default=0)
        self._lossless = None
        self._frame = frame = self._source.draw(request)
        drawn, (shrink, quality) = time.monotonic(), self._quality.setting
        shrink *= max(int(frame.pixels.shape[1] / shown), 1) if shown else 1
        shrink = min(shrink, max(max(frame.pixels.shape[:2]) // SMALLEST_SHRUNK_SIDE, 1))
        picture = to_jpeg(frame, quality, shrink)
        now = time.monotonic()
        with self._changed:
            links = list(self._links.values()) or [Link(now)]
            slowest = max(links, key=lambda link: link.wire_seconds(1))
            wire = slowest.wire_seconds(len(picture))
            self._quality.adapt(wire, now)
            if frame.reached is not None and self.request.t == request.t:
                request = replace(request, t=frame.reached)
                if self.playing:
                    self.request = replace(self.request, t=frame.reached)
                else:
                    self._owed = "frame"
            # Keep the beat, but never rush to catch up.
            interval = max(link.interval(len(picture)) for link in links)
            self._due, self._sent_at = max(self._due, began - interval / 2) + interval, now
            if self.request.device is request.device and self.request.size == request.size:
                travel = wire + slowest.round_trip / 2
                self._timings.append((frame.draw_seconds, frame.copy_seconds, now - drawn, travel))
            stages = [statistics.median(column) for column in zip(*self._timings, strict=True)]
        form = f"JPEG {quality}" + (f" at 1/{shrink} size" if shrink > 1 else "")
        self._send(self._caption(frame, request, form) | {"stages": stages}, picture)

    def _send_lossless(self) -> None:
        """In pieces that the link carries briskly, so that a slow one is not blocked for long."""
        with self._changed:
            frame, request = self._frame, self.request
            if self.playing or self._owed != "lossless":
                return None
            if frame is None:
                self._owed = "frame"
                return None
            slowest = max((k.cautious_seconds_per_byte for k in self._links.values()), default=0)
        offset, png = self._lossless = self._lossless or (0, to_png(frame))
        piece = png[offset : offset + max(int(PIECE_SECONDS / (slowest or 1e-7)), 2**12)]
        self._lossless = offset + len(piece), png
        self._due = time.monotonic() + HEADROOM * slowest * len(piece)
        message = {"piece": [offset, len(png)]}
        if offset + len(piece) < len(png):
            return self._send(message, piece)
        with self._changed:
            self._owed = None if self._owed == "lossless" else self._owed
        self._send(self._caption(frame, request, "lossless") | message | {"last": True}, piece)
        return self._listener.show_still(still_picture(frame))

    @staticmethod
    def _caption(frame: Frame, request: Request, form: str) -> dict[str, Any]:
        size = frame.pixels.shape[1::-1]
        return {"size": size, "device": frame.device, "t": request.t, "form": form}
