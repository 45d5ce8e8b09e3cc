"""A wave meets a wall with two slits, and the two halves interfere behind it."""

import math
from typing import Annotated, Any

from gpulab import Slider, colormap, pixel, simulation, smoothstep

RATE, SPEED = 360, 0.6  # steps a second, and cells a step: past 1/√2 the scheme blows up
SHORE = 60  # cells along the edges that soak waves up
Pixels = Annotated[float, Slider(4, 200, unit="px")]


def is_wall(x: float, y: float, width: int, height: int, apart: float, opening: float) -> bool:
    return abs(x - width / 4) < 3 and abs(abs(y - height / 2) - apart / 2) > opening / 2


def water(
    x: float, y: float, width: int, height: int, now: Any, apart: float = 0.0, opening: float = 0.0
) -> Any:
    if is_wall(x, y, width, height, apart, opening):
        return 0.85
    gain = 0.25 if x < width / 4 else 1.1  # little gets through
    return colormap("berlin", 0.5 + gain * pixel(now, x, y))


@simulation(look=water, rate=RATE, fastmath=True)
def double_slit(
    x: float,
    y: float,
    t: float,
    width: int,
    height: int,
    now: Any,
    before: Any,
    wavelength: Annotated[float, Slider(10, 80, unit="px")] = 26.0,
    apart: Pixels = 110.0,
    opening: Pixels = 18.0,
) -> Any:
    here = pixel(now, x, y)
    around = pixel(now, x - 1, y) + pixel(now, x + 1, y)
    around += pixel(now, x, y - 1) + pixel(now, x, y + 1)
    drag = 0.12 * smoothstep(SHORE, 0, min(x, y, width - x, height - y))
    here += (1 - drag) * (here - pixel(before, x, y)) + SPEED**2 * (around - 4 * here)

    frequency = math.tau * SPEED / wavelength
    push = 2 * SPEED * frequency * math.sin(frequency * RATE * t) * min(4 * t, 1)
    return 0.0 if is_wall(x, y, width, height, apart, opening) else here + push * (x == width // 8)
