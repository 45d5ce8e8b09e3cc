"""An MP4 file, beside matplotlib's FuncAnimation with the same codec settings."""

import tempfile
import time
from functools import partial
from pathlib import Path

import av
import numpy as np
from matplotlib.animation import FFMpegWriter, FuncAnimation
from matplotlib.figure import Figure

import gpulab
from benchmarks.measuring import in_turns, print_table
from gpulab.images.formats import Mp4

FPS, SECONDS, DPI = 60, 3, 100
CASES = [("ripple", (960, 540)), ("spheres", (960, 540)), ("checkerboard", (1920, 1080))]


def with_matplotlib(shader: gpulab.Shader, path: Path, size: tuple[int, int], axes: bool) -> None:
    """It gets its frames from gpulab. With no axes it has nothing to resample."""
    figure = Figure((size[0] / DPI, size[1] / DPI), DPI, frameon=False)
    first = shader.render(0, size)
    if axes:
        image = figure.add_axes((0, 0, 1, 1)).imshow(first, interpolation="none")
        image.axes.set_axis_off()
    else:
        image = figure.figimage(first)
    options = [word for name, value in Mp4.codec_options.items() for word in (f"-{name}", value)]
    writer = FFMpegWriter(FPS, "libx264", extra_args=[*options, "-pix_fmt", "yuv420p"])

    def draw(number: int) -> None:
        image.set_data(shader.render(shader.speed * number / FPS, size))

    FuncAnimation(figure, draw, FPS * SECONDS, cache_frame_data=False).save(path, writer)


def frames_a_second(save, shader: gpulab.Shader, path: Path, size: tuple[int, int]) -> float:
    began = time.perf_counter()
    save(shader, path, size)
    seconds = time.perf_counter() - began
    with av.open(path) as container:
        *others, last = container.decode(video=0)
    expected = shader.render(shader.speed * len(others) / FPS, size)[..., :3].astype(int)
    if (
        len(others) + 1 != FPS * SECONDS
        or np.abs(last.to_ndarray(format="rgb24") - expected).mean() > 5
    ):
        raise SystemExit(f"{save} wrote another film.")
    return FPS * SECONDS / seconds


def main() -> None:
    savers = {
        "matplotlib, imshow": partial(with_matplotlib, axes=True),
        "matplotlib, figimage": partial(with_matplotlib, axes=False),
        "gpulab": lambda shader, path, size: shader.save(path, SECONDS, FPS, size, progress=False),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, size in CASES:
            job = gpulab.gallery.named(name), Path(folder, "film.mp4"), size
            timed = {label: partial(frames_a_second, savers[label], *job) for label in savers}
            *theirs, ours = rates = in_turns(timed, 3).values()
            label = f"{name}, {size[0]}×{size[1]}"
            rows.append([label, *(f"{rate:.0f}" for rate in rates), f"{ours / max(theirs):.1f}x"])
    print_table(f"Frames saved a second, drawn on {gpulab.device()}", ["", *savers, "Ratio"], rows)
