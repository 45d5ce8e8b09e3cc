"""Heat flows from each cell to its cooler neighbours. Press the mouse button to add some."""

import math
from typing import Annotated, Any

from gpulab import Mouse, Slider, colormap, pixel, simulation, smoothstep


def glow(x: float, y: float, now: Any) -> Any:
    return colormap("inferno", math.sqrt(pixel(now, x, y)))


@simulation(look=glow, rate=960, fastmath=True)
def heat(
    x: float,
    y: float,
    t: float,
    width: int,
    height: int,
    mouse: Mouse,
    now: Any,
    brush: Annotated[float, Slider(4, 80, unit="px")] = 24.0,
    cooling: Annotated[float, Slider(0, 3, unit="1/s")] = 0.3,
    wandering: bool = True,
) -> Any:
    here = pixel(now, x, y)
    around = pixel(now, x - 1, y) + pixel(now, x + 1, y)
    around += pixel(now, x, y - 1) + pixel(now, x, y + 1)
    here += 0.25 * (around - 4 * here)

    # While the button is up, the torch wanders by itself.
    own_x, own_y = width * (0.5 + 0.35 * math.sin(2 * t)), height * (0.5 + 0.35 * math.sin(3.1 * t))
    torch = (mouse.x, mouse.y) if mouse.pressed else (own_x, own_y)
    flame = smoothstep(brush, 0, math.dist((x, y), torch)) * (mouse.pressed or wandering)
    return (here + 0.2 * flame * (1 - here)) * (1 - cooling / 960)
