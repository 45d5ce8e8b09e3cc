"""What shaders and simulations have in common: controls, a live view, and export."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from gpulab.errors import ArgumentError
from gpulab.images.parameters import Control, check_mouse, check_size, check_values, real_number
from gpulab.images.sources import Source
from gpulab.interrupts import uninterrupted
from gpulab.tasks.choosing import Choice

if TYPE_CHECKING:
    from gpulab.images.export import Saved
    from gpulab.widgets.view import LiveView

SCREEN_SIZE = (960, 540)


class Animation(ABC):
    """`speed` is how far `t` moves in a second of playing."""

    __name__: str
    controls: Mapping[str, Control]
    is_sequential = False  # whether each frame needs the one before it

    def __init__(self, speed: float) -> None:
        self.speed = _speed(speed)

    @abstractmethod
    def source(self, values: Mapping[str, Any], is_live: bool = False) -> Source:
        """What draws its frames, with arrays like those among `values`."""

    def __repr__(self) -> str:
        defaults = (
            name if control.kind == "array" else f"{name}={control.default!r}"
            for name, control in self.controls.items()
        )
        return f"<{type(self).__name__} {self.__name__}({', '.join(defaults)})>"

    def live(self, /, **options: Any) -> LiveView:
        """A widget that plays it under its controls. See `gpulab.live` for the options."""
        with uninterrupted():
            from gpulab.widgets.view import live

        return live(self, **options)

    def save(
        self,
        path: str | os.PathLike[str],
        /,
        seconds: float | None = None,
        fps: float = 30,
        size: tuple[int, int] = SCREEN_SIZE,
        *,
        t: float = 0.0,
        speed: float | None = None,
        mouse: tuple[float, float] | None = None,
        device: Choice = None,
        cluster: Any = None,
        progress: bool | Callable[[int], object] = True,
        controls: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> Saved:
        """Write a .png, .gif or .mp4 file that begins at `t`. The path changes only on success.

        Without `seconds`, a PNG is one frame and the others last 4 s. `device` may also be a list
        or "all". With `cluster`, a Dask client, its workers draw. An export that lasts shows a
        bar. If `progress` is a function, it gets the number of frames written instead.
        """
        with uninterrupted():
            from gpulab.images.export import Film, export

        size = check_size(size, self.controls)
        film = Film.plan(
            path,
            seconds,
            fps,
            self,
            size,
            real_number("t", t),
            self.speed if speed is None else _speed(speed),
            check_mouse(mouse, size),
            check_values(self.controls, {**(controls or {}), **values}, size),
        )
        return export(film, path, device, cluster, progress)


def _speed(speed: Any) -> float:
    if not real_number("speed", speed) > 0:
        raise ArgumentError(f"speed is {speed!r}; it must be above 0.")
    return float(speed)
