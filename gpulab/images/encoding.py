"""A frame as JPEG, for speed, or as PNG, for exactness."""

import io

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from gpulab.images.sources import Frame

BACKDROP = (128, 128, 128)  # shows through transparent pixels; the canvas has the same
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_JPEG_LAYOUTS = {1: "GRAY", 3: "RGB", 4: "RGBX"}


def as_image(pixels: NDArray[np.uint8], mode: str) -> Image.Image:
    return Image.frombuffer(mode, pixels.shape[1::-1], pixels, "raw", mode, 0, 1)


def opaque(frame: Frame) -> NDArray[np.uint8]:
    """Its pixels, over the backdrop."""
    if frame.channels < 4 or frame.pixels[..., 3].min() == 255:
        return frame.pixels
    image = as_image(frame.pixels, "RGBA")
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, BACKDROP), image))


def to_jpeg(frame: Frame, quality: int, shrink: int = 1) -> bytes:
    """`shrink` divides both sides."""
    pixels = opaque(frame)
    if shrink > 1:
        image = as_image(pixels, "RGBX" if pixels.shape[2] == 4 else _MODES[pixels.shape[2]])
        pixels = np.atleast_3d(np.asarray(image.reduce(shrink)))
    sampling = "Gray" if frame.channels == 1 else "420"
    encoded: bytes = simplejpeg.encode_jpeg(
        pixels, quality, _JPEG_LAYOUTS[pixels.shape[2]], sampling, fastdct=True
    )
    return encoded


def to_png(frame: Frame) -> bytes:
    image = as_image(frame.pixels, _MODES[frame.pixels.shape[2]])
    if frame.channels < frame.pixels.shape[2]:
        image = image.getchannel(0) if frame.channels == 1 else image.convert("RGB")
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
