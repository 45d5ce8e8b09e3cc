"""Saves an animation: devices draw ahead, while the caller's thread encodes."""

import os
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, field, replace
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import av
import cloudpickle

from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Device
from gpulab.errors import ArgumentError, ArgumentTypeError, FileError
from gpulab.images.animations import Animation
from gpulab.images.formats import FORMATS, Format
from gpulab.images.parameters import Mouse, real_number
from gpulab.images.sources import Request
from gpulab.tables import Tabular
from gpulab.tasks.choosing import Choice, for_python
from gpulab.tasks.cluster import Team
from gpulab.tasks.local import Local
from gpulab.tasks.ordered import in_order
from gpulab.tasks.progress import Progress
from gpulab.tasks.sharing import Pace, Piece, Worker

USUAL_SECONDS, MOST_FRAMES, LEAST_FPS = 4, 1_000_000, 0.1
# In a piece of work. A cluster's scheduler takes milliseconds for each.
LOCAL_PIXELS, REMOTE_PIXELS, MOST_IN_A_PIECE = 2**18, 2**21, 8


@dataclass(frozen=True, repr=False)
class Saved(Tabular):
    """A file that was written. `size` and `fps` are the file's, and `seconds` what saving took."""

    path: Path
    size: tuple[int, int]
    frames: int
    fps: float
    nbytes: int
    seconds: float
    shares: dict[str, int] = field(hash=False)  # frames, by the device that drew them

    @property
    def device(self) -> str:
        return ", ".join(self.shares)

    def __fspath__(self) -> str:
        return str(self.path)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path), "device": self.device}

    def _rows(self) -> dict[str, str]:
        length = f"{self.frames:,} frames, {self.fps:g} a second" if self.frames > 1 else "a still"
        return {
            "File": f"{self.path}, {self.nbytes / 1000:,.0f} kB",
            "Picture": "{}×{}, {}".format(*self.size, length),
            "Took": f"{self.seconds * 1000:,.0f} ms, drawn on {self.device}",
        }

    def __repr__(self) -> str:
        return f"<Saved {self.path.name}: {self._rows()['Picture']}>"


@dataclass(frozen=True)
class Film:
    """Frame n is at `t + n * speed / fps`."""

    format: Format
    frames: int
    fps: Fraction
    animation: Animation
    size: tuple[int, int]
    t: float
    speed: float
    mouse: Mouse
    values: Mapping[str, Any]

    @classmethod
    def plan(cls, path: Any, seconds: Any, fps: Any, *scene: Any) -> "Film":
        if not isinstance(path, str | os.PathLike):
            raise ArgumentTypeError(f"The path is {path!r}; give a file's name, such as 'a.mp4'.")
        if not (format := FORMATS.get(suffix := Path(path).suffix.lower())):
            raise ArgumentError(f"{os.fspath(path)!r} must end in {', '.join(FORMATS)}.")
        if not LEAST_FPS <= real_number("fps", fps) <= Format.most_fps:
            raise ArgumentError(f"fps is {fps}; it must be from {LEAST_FPS} to {Format.most_fps}.")
        rate = Fraction(float(min(fps, format.most_fps))).limit_denominator(1001)
        if seconds is None:
            seconds = 1 / rate if suffix == ".png" else USUAL_SECONDS
        if not 0 < (frames := real_number("seconds", seconds) * rate) <= MOST_FRAMES:
            raise ArgumentError(
                f"seconds is {seconds}; it must be above 0, for at most {MOST_FRAMES:,} frames."
            )
        film = cls(format, max(round(frames), 1), rate, *scene)
        if max(film.size) > format.longest_side:
            raise ArgumentError(
                f"size is {film.size}; browsers play sides of up to {format.longest_side:,}. "
                "Save a PNG instead."
            )
        return film

    def on(self, device: Device, ending: ExitStack | None = None) -> Callable[[int, int], Piece]:
        """Closing `ending` stops a frame that is being drawn."""
        source = self.animation.source(self.values)
        if ending:
            ending.callback(source.abandon)
        source.compile_for(device)
        first = Request(self.t, self.size, device, self.mouse, self.values)

        def draw(start: int, stop: int) -> Piece:
            times = (self.t + self.speed * float(n / self.fps) for n in range(start, stop))
            frames = (source.draw(replace(first, t=t)) for t in times)
            return Piece(stop, [*map(self.format.prepare, frames)])

        return draw

    def pickled(self) -> bytes:
        values = {n: v.to_host() if isinstance(v, Placed) else v for n, v in self.values.items()}
        pickled: bytes = cloudpickle.dumps(replace(self, values=values))
        return pickled


@lru_cache(maxsize=2)
def _on_worker(pickled: bytes, device: Device) -> Callable[[int, int], Piece]:
    """Each piece of work brings the film again, and it compiles only once."""
    film = cloudpickle.loads(pickled)
    values = {name: film.animation.controls[name].check(v) for name, v in film.values.items()}
    draw: Callable[[int, int], Piece] = replace(film, values=values).on(device)
    return draw


def _team(film: Film, choice: Choice, cluster: Any, ending: ExitStack) -> Callable[[], list[Any]]:
    if film.animation.is_sequential and cluster is not None:
        raise ArgumentError("A simulation's frames follow from each other. Leave cluster= out.")
    if cluster is not None:
        film.animation.source(film.values)  # so that a mistake in it raises here, with its line
        return Team(cluster, partial(_on_worker, film.pickled()), choice)
    devices = for_python(choice, "shaders")[: 1 if film.animation.is_sequential else None]
    workers: list[Worker] = [Local(each, Pace(0), film.on(each, ending)) for each in devices]
    return workers.copy


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the path's place once it is whole."""
    draft = path.with_name(f".gpulab-{secrets.token_hex(4)}.part")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise FileError(
            f"{path} cannot be written: it is {'read-only' if path.is_file() else 'no file'}."
        )
    try:
        with open(draft, "xb") as file:
            yield file
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except (OSError, av.FFmpegError) as error:
        raise FileError(f"{path} cannot be written: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def export(
    film: Film, given: Any, device: Choice, cluster: Any, progress: bool | Callable[[int], object]
) -> Saved:
    path, began, shares = Path(given).expanduser(), time.perf_counter(), Counter[str]()
    pixels = LOCAL_PIXELS if cluster is None else REMOTE_PIXELS
    at_a_time = min(max(pixels // (film.size[0] * film.size[1]), 1), MOST_IN_A_PIECE)

    def frames() -> Iterator[Any]:
        for worker, piece in pieces:
            for frame in piece.hit:
                yield frame
                shares[worker.name] += 1
                bar.reach(shares.total())

    with (
        _replacing(path.resolve()) as file,
        ExitStack() as ending,
        closing(in_order(film.frames, at_a_time, _team(film, device, cluster, ending))) as pieces,
        Progress(progress, film.frames, "frame", lambda: path.name) as bar,
    ):
        film.format.write(file, frames(), film.fps)
    facts = film.format.stored_size(film.size), film.frames, float(film.fps), path.stat().st_size
    return Saved(path, *facts, time.perf_counter() - began, dict(shares))
