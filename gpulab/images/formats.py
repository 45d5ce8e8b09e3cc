"""The kinds of file that frames are saved in, each written frame by frame through FFmpeg."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, BinaryIO, ClassVar

import av
import numpy as np

from gpulab.images.encoding import as_image, opaque
from gpulab.images.parameters import LARGEST_SIDE
from gpulab.images.sources import Frame

BT_709, LIMITED_RANGE = 1, 1  # FFmpeg's numbers
PALETTE_SAMPLE = 10_000  # pixels


class Format(ABC):
    """`prepare` runs where a frame was drawn, and `write` takes its results in order."""

    container: ClassVar[str]
    codec: ClassVar[str]
    container_options: ClassVar[dict[str, str]] = {}
    codec_options: ClassVar[dict[str, str]] = {}
    most_fps, longest_side = 1000, LARGEST_SIDE

    def stored_size(self, size: tuple[int, int]) -> tuple[int, int]:
        return size

    @abstractmethod
    def prepare(self, frame: Frame) -> Any:
        """Something that pickles, and that the next draw leaves alone."""

    @abstractmethod
    def _video_frame(self, prepared: Any) -> av.VideoFrame: ...

    def _set_up(self, codec: Any) -> None:  # noqa: B027
        """Before the first frame."""

    def write(self, file: BinaryIO, frames: Iterable[Any], fps: Fraction) -> None:
        # By name: moving an MP4's index to the front reads the file again.
        with av.open(file.name, "w", self.container, self.container_options) as container:
            stream: Any = container.add_stream(self.codec, fps, self.codec_options)
            for number, frame in enumerate(map(self._video_frame, frames)):
                if not number:
                    codec = stream.codec_context
                    codec.width, codec.height = frame.width, frame.height
                    codec.pix_fmt, codec.time_base = frame.format.name, 1 / fps
                    self._set_up(codec)
                frame.pts, frame.duration, frame.time_base = number, 1, 1 / fps
                container.mux(stream.encode(frame))
            container.mux(stream.encode())


class Mp4(Format):
    """H.264 with a colour for each 2 × 2 pixels, which is the one form that all browsers play."""

    container, codec, longest_side = "mp4", "libx264", 8192
    container_options: ClassVar = {"movflags": "+faststart"}
    codec_options: ClassVar = {"preset": "veryfast", "crf": "18"}

    def stored_size(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[0] + size[0] % 2, size[1] + size[1] % 2

    def prepare(self, frame: Frame) -> Any:
        pixels = opaque(frame)
        if any(odd := [side % 2 for side in pixels.shape[:2]]):
            pixels = np.pad(pixels, [(0, odd[0]), (0, odd[1]), (0, 0)], "edge")
        colours = av.VideoFrame.from_numpy_buffer(pixels, "rgba")
        return colours.reformat(
            format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG", threads=1
        ).to_ndarray()

    def _video_frame(self, prepared: Any) -> av.VideoFrame:
        return av.VideoFrame.from_numpy_buffer(prepared, "yuv420p")

    def _set_up(self, codec: Any) -> None:
        codec.thread_type, codec.color_range = "FRAME", LIMITED_RANGE
        codec.colorspace = codec.color_primaries = BT_709
        codec.color_trc = 13  # sRGB, so that a player shows the greys of the live view


class Gif(Format):
    """Each frame has 256 colours of its own. Browsers slow a GIF of over 50 FPS down to 10."""

    container = codec = "gif"
    codec_options: ClassVar = {"gifflags": "0"}  # which compare frames by their palettes' indices
    most_fps = 50

    def prepare(self, frame: Frame) -> Any:
        image = as_image(opaque(frame), "RGBX").convert("RGB")
        if image.getcolors(256):
            image = image.quantize()  # exact
        else:
            step = max(round((image.width * image.height / PALETTE_SAMPLE) ** 0.5), 1)
            sample = image.resize([-(-side // step) for side in image.size], resample=0)
            image = image.quantize(palette=sample.quantize(), dither=0)  # type: ignore[arg-type]
        colours = np.reshape(image.getpalette() or [], (-1, 3))
        palette = np.full((256, 4), 255, np.uint8)  # alpha first
        palette[: len(colours), 1:] = colours
        return np.asarray(image), palette

    def _video_frame(self, prepared: Any) -> av.VideoFrame:
        return av.VideoFrame.from_ndarray(prepared, "pal8")


class Png(Format):
    """Exact. With several frames it is an animated PNG, and with one a plain one."""

    container = codec = "apng"
    container_options: ClassVar = {"plays": "0"}
    codec_options: ClassVar = {"compression_level": "3", "pred": "up"}

    def prepare(self, frame: Frame) -> Any:
        return frame.pixels.copy()

    def _video_frame(self, prepared: Any) -> av.VideoFrame:
        return av.VideoFrame.from_numpy_buffer(prepared, "rgba")


FORMATS = {".png": Png(), ".gif": Gif(), ".mp4": Mp4()}
