"""A frame as JPEG, for speed, or as PNG, for exactness."""

import io

import numpy as np
import simplejpeg
from PIL import Image

from gpulab.images.sources import Frame

BACKDROP = (128, 128, 128)  # shows through transparent pixels; the canvas has the same
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_JPEG_LAYOUTS = {1: "GRAY", 3: "RGB", 4: "RGBX"}


def _image(frame: Frame, mode: str) -> Image.Image:
    return Image.frombuffer(mode, frame.pixels.shape[1::-1], frame.pixels, "raw", mode, 0, 1)


def to_jpeg(frame: Frame, quality: int, shrink: int = 1) -> bytes:
    """`shrink` divides both sides."""
    pixels = frame.pixels
    see_through = frame.channels == 4 and pixels[..., 3].min() < 255
    if see_through or shrink > 1:
        depth = pixels.shape[2]
        image = _image(frame, "RGBX" if depth == 4 and not see_through else _MODES[depth])
        image = image.reduce(shrink)
        if see_through:
            backdrop = Image.new("RGB", image.size, BACKDROP)
            backdrop.paste(image, mask=image)
            image = backdrop
        pixels = np.atleast_3d(np.asarray(image))
    sampling = "Gray" if frame.channels == 1 else "420"
    encoded: bytes = simplejpeg.encode_jpeg(
        pixels, quality, _JPEG_LAYOUTS[pixels.shape[2]], sampling, fastdct=True
    )
    return encoded


def to_png(frame: Frame) -> bytes:
    image = _image(frame, _MODES[frame.pixels.shape[2]])
    if frame.channels < frame.pixels.shape[2]:
        image = image.getchannel(0) if frame.channels == 1 else image.convert("RGB")
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    return encoded.getvalue()
