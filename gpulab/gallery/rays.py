"""A ray for each pixel, which bounces between shiny balls and a chequered floor."""

import math
from typing import Annotated, Any

import numpy as np

from gpulab import Slider, clamp, mix, shader

SUN = np.array([-0.48, 0.8, -0.36])
HAZE, SKY = (0.95, 0.9, 0.85), (0.25, 0.5, 0.9)
# Each has a centre, a radius and a colour.
BALLS = [
    (np.array([0.0, 1.0, 0.0]), 1.0, np.array([0.9, 0.9, 0.95])),
    (np.array([-1.9, 0.6, -0.6]), 0.6, np.array([0.95, 0.2, 0.15])),
    (np.array([1.7, 0.5, -0.9]), 0.5, np.array([0.1, 0.45, 0.95])),
    (np.array([0.5, 0.7, 2.1]), 0.7, np.array([1.0, 0.75, 0.1])),
]
FAR = 60.0


def distance_to(centre: Any, radius: float, origin: Any, ray: Any) -> Any:
    towards = centre - origin
    along = towards @ ray
    inside = radius**2 - towards @ towards + along**2
    return along - math.sqrt(inside) if inside > 0 and along > 0 else FAR


def first_hit(origin: Any, ray: Any) -> Any:
    """How far the ray goes, and the normal and the colour of what it meets there."""
    nearest = min(-origin[1] / ray[1], FAR) if ray[1] < 0 else FAR
    x, _, z = origin + nearest * ray
    tile = 0.9 if math.sin(math.pi * x) * math.sin(math.pi * z) > 0 else 0.35
    normal, colour = np.array([0.0, 1.0, 0.0]), np.array([tile, tile, tile])
    for centre, radius, paint in BALLS:
        if (distance := distance_to(centre, radius, origin, ray)) < nearest:
            nearest, colour = distance, paint
            normal = (origin + distance * ray - centre) / radius
    return nearest, normal, colour


@shader(fastmath=True)
def spheres(
    x: float,
    y: float,
    t: float,
    width: int,
    height: int,
    shine: Annotated[float, Slider(0, 1)] = 0.25,
    bounces: Annotated[int, Slider(1, 8)] = 3,
    eye_height: Annotated[float, Slider(0.2, 6)] = 1.8,
) -> Any:
    sin, cos = math.sin(t / 4), math.cos(t / 4)
    across, up = (x - width / 2) / height, (height / 2 - y) / height - (eye_height - 0.7) / 5
    origin = np.array([6 * sin, eye_height, -6 * cos])
    ray = np.array([across * cos - 1.2 * sin, up, across * sin + 1.2 * cos])
    ray = ray / np.linalg.norm(ray)
    light, share = np.zeros(3), 1.0
    for _ in range(bounces):
        distance, normal, colour = first_hit(origin, ray)
        if distance >= FAR:
            break
        origin = origin + distance * ray + 0.001 * normal
        is_lit = min([distance_to(*ball[:2], origin, SUN) for ball in BALLS]) >= FAR
        lit = colour * (0.3 + 0.7 * is_lit * max(normal @ SUN, 0.0))
        light = light + share * (1 - shine) * mix(lit, HAZE, distance / FAR)
        ray, share = ray - 2 * (ray @ normal) * normal, share * shine
    return light + share * mix(HAZE, SKY, clamp(2.5 * ray[1]))
