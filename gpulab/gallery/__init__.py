"""Short examples to play, read and change. `gallery.source(name)` gives one's code."""

import inspect
import sys

from gpulab.errors import ArgumentError
from gpulab.gallery.checks import checkerboard
from gpulab.gallery.escapes import julia, mandelbrot
from gpulab.gallery.rays import spheres
from gpulab.gallery.rings import ripple
from gpulab.gallery.roots import newton
from gpulab.gallery.slits import double_slit
from gpulab.gallery.warmth import heat
from gpulab.images.animations import Animation
from gpulab.images.waves import wave

EXAMPLES: dict[str, Animation] = {
    each.__name__: each
    for each in (wave, ripple, checkerboard, mandelbrot, julia, newton, spheres, heat, double_slit)
}

__all__ = [
    "EXAMPLES",
    "checkerboard",
    "double_slit",
    "heat",
    "julia",
    "mandelbrot",
    "named",
    "newton",
    "ripple",
    "source",
    "spheres",
    "wave",
]


def named(name: str) -> Animation:
    key = "_".join(name.lower().replace("-", " ").split())
    if key not in EXAMPLES:
        raise ArgumentError(f"The gallery has no {name!r}. It has {', '.join(EXAMPLES)}.")
    return EXAMPLES[key]


def source(name: str) -> str:
    """The file that an example is in, which runs as it is in a cell."""
    return inspect.getsource(sys.modules[named(name).__module__])
