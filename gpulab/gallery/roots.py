"""Which root of z³ = 1 does Newton's method find from each point, and how soon?"""

import cmath
import math
from typing import Annotated, Any

from gpulab import Slider, View, hsv, shader


@shader(fastmath=True)
def newton(
    x: float,
    y: float,
    t: float,
    width: int,
    height: int,
    view: View = View(0.0, 0.0, 2.6),
    twist: Annotated[float, Slider(0, 0.8, unit="rad")] = 0.3,
    turns: Annotated[int, Slider(5, 200)] = 50,
) -> Any:
    z = view.point(x, y, width, height)
    stride = cmath.rect(1 / 3, twist * math.sin(t / 2))  # with no twist, the method itself
    for turn in range(turns):
        step = z - 1 / (z * z)  # three times (z³ - 1) / 3z²
        z -= stride * step
        if step.real**2 + step.imag**2 < 1e-3:
            return hsv(0.8 + 0.29 * z.imag, 0.6, math.exp(-0.06 * turn))
    return 0.0
