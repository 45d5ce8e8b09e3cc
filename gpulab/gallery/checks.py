"""A turning checkerboard, whose squares take their hues from where they lie."""

import math
from typing import Annotated, Any

from gpulab import Slider, hsv, mix, shader, smoothstep


@shader(fastmath=True)
def checkerboard(
    x: float,
    y: float,
    t: float,
    width: int,
    height: int,
    side: Annotated[float, Slider(8, 200, unit="px")] = 60.0,
    spin: Annotated[float, Slider(-1, 1, unit="rad/s")] = 0.1,
    saturation: Annotated[float, Slider(0, 1)] = 0.7,
) -> Any:
    turn = complex(math.cos(spin * t), math.sin(spin * t))
    z = complex(x - width / 2, y - height / 2) * (turn / side)
    # Positive on the light squares, and near an edge about the distance to it in pixels.
    lightness = math.sin(math.pi * z.real) * math.sin(math.pi * z.imag) * (side / math.pi)
    hue = 0.04 * (z.real + z.imag) + 0.05 * t
    return hsv(hue, saturation, mix(0.2, 1.0, smoothstep(-0.7, 0.7, lightness)))
