"""Rings that spread from the centre, and fade as they go."""

import math
from typing import Annotated

from gpulab import Slider, shader


@shader(fastmath=True, speed=30)
def ripple(
    x: float,
    y: float,
    t: float,
    width: int,
    height: int,
    spacing: Annotated[float, Slider(2, 40, unit="px")] = 10.0,
    fading: Annotated[float, Slider(0, 2)] = 1.0,
) -> float:
    d = math.hypot(x - width / 2, y - height / 2) / spacing
    return (128 + 127 * math.cos(d - t / 7) / (fading * d + 1)) / 255
