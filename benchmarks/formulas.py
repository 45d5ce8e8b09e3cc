"""The pictures that are timed, as a user would write them."""

import math

import gpulab


@gpulab.shader
def stripes(y, t, width):
    """The wave with no direction, so that its sine is needed once a row."""
    return abs(math.sin(4 * math.pi * y / width + t))


@gpulab.shader
def ripple(x, y, t, width, height):
    d = math.hypot(x - width / 2, y - height / 2)
    return (128 + 127 * math.cos(d / 10 - t / 7) / (d / 10 + 1)) / 255


@gpulab.shader
def mandelbrot(x, y, width, height, turns=100):
    c, z = complex(3 * x / width - 2, 3 * y / height - 1.5), 0j
    for turn in range(turns):
        z = z * z + c
        if z.real**2 + z.imag**2 > 4:
            return turn / turns
    return 0.0


@gpulab.shader
def cells(x, y, t, height, across=7.0):
    """Voronoi cells, to which nothing was tuned."""
    u, v = across * x / height, across * y / height
    nearest, hue = 9.0, 0.0
    for row in range(-1, 2):
        for column in range(-1, 2):
            i, j = math.floor(u) + column, math.floor(v) + row
            chance = math.sin(i * 12.9 + j * 78.2) * 999 % 1
            turn = t + 40 * chance
            far = math.hypot(i + 0.5 + 0.4 * math.cos(turn) - u, j + 0.5 + 0.4 * math.sin(turn) - v)
            if far < nearest:
                nearest, hue = far, chance
    return gpulab.hsv(hue, 0.5, 1 - 0.7 * nearest)
