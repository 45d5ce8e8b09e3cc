"""How soon z → z² + c flies off. Mandelbrot's set varies c, and Julia's the first z."""

import cmath
import math
from typing import Annotated, Any, Literal

from gpulab import Slider, View, colormap, shader

Palette = Literal["twilight_shifted", "magma", "turbo", "cubehelix"]
Turns = Annotated[int, Slider(20, 2000)]


def escape_colour(z: complex, c: complex, turns: int, palette: str) -> Any:
    for turn in range(turns):
        z = z * z + c
        if (size := z.real**2 + z.imag**2) > 256:
            smooth = turn - math.log2(math.log2(size)) + 4  # no bands between whole turns
            return colormap(palette, math.sqrt(abs(smooth)) / 8 % 1)
    return 0.0


@shader(fastmath=True)
def mandelbrot(
    x: float,
    y: float,
    width: int,
    height: int,
    view: View = View(-0.6, 0.0, 2.5),
    turns: Turns = 200,
    palette: Palette = "twilight_shifted",
) -> Any:
    return escape_colour(0j, view.point(x, y, width, height), turns, palette)


@shader(fastmath=True)
def julia(
    x: float,
    y: float,
    t: float,
    width: int,
    height: int,
    view: View = View(0.0, 0.0, 2.0),
    c: Annotated[tuple[float, float], Slider(-1.5, 1.5, step=0.001)] = (-0.8, 0.156),
    wander: Annotated[float, Slider(0, 0.1)] = 0.008,
    turns: Turns = 200,
    palette: Palette = "twilight_shifted",
) -> Any:
    moving = complex(*c) + cmath.rect(wander, t / 2)
    return escape_colour(view.point(x, y, width, height), moving, turns, palette)
