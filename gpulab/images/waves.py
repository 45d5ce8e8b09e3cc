"""The built-in wave: an ordinary shader."""

import math
from typing import Annotated

from gpulab.images.parameters import Slider
from gpulab.images.shaders import shader


@shader
def wave(
    x: float,
    y: float,
    t: float,
    width: int,
    cycles: Annotated[float, Slider(0.5, 20)] = 2.0,
    direction: Annotated[float, Slider(0, 360, unit="°")] = 0.0,
) -> float:
    """Grey stripes of a rectified sine wave. At 0° it varies down the picture."""
    angle = math.radians(direction)
    along = y * math.cos(angle) + x * math.sin(angle)
    return abs(math.sin(2 * math.pi * cycles / width * along + t))
