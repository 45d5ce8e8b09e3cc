"""Shaders that between them use all of the language. Their edges fall where float32 is exact."""

import cmath
import colorsys
import functools
import math
from math import cos, pi
from typing import Literal, NamedTuple

import numba
import numpy as np

import gpulab

CORPUS = []
PALETTE = ((1, 0, 0), (0.0, 0.5, 1), (0.25, 0.25, 0.75), (1, 1, 0))
RAMP = np.linspace(0, 1, 37)
TEXTURE = np.random.default_rng(1).integers(0, 256, (5, 7, 3), dtype=np.uint8)
SETTINGS = {"gain": 0.5, "tint": (0.1, 0.2, 0.9)}
SPHERES = [((10.0, 10.0), 6.5), ((30.0, 12.0), 8.5), ((22.0, 3.0), 4.5)]


def case(function):
    CORPUS.append(function)
    return function


def mix(a, b, amount=0.5):
    return a + (b - a) * amount


def smoothstep(low, high, value):
    u = min(max((value - low) / (high - low), 0), 1)
    return u * u * (3 - 2 * u)


@case
def ripple(x, y, t, width, height):
    d = math.hypot(x - width / 2, y - height / 2)
    return (128 + 127 * cos(d / 10 - t / 7) / (d / 10 + 1)) / 255


@case
def constant():
    return 0.25, 1, False


@case
def out_of_range_and_nan(x, y):
    return x / 10 - 1, math.nan if y > 5 else 0.5, math.inf if x > 3 else -math.inf, y / 22


@case
def keywords_and_helpers(*, y, x):
    return mix(0.1, 0.9, amount=smoothstep(5, 30, x)), mix(b=y / 23, a=0), mix(x / 45, 1)


@case
def checkerboard(x, y, size=5):
    return (x // size + y // size) % 2 == 0


@case
def python_division(x, y):
    a, b = int(x) - 20, int(y) - 11 or 3
    q, r = divmod(a, b)
    return (q + 25) / 50, (r + 12) / 24, ((x - 20) % -7.5 + 8) / 8, (a // 4 + a % 8 + 6) / 20


@case
def float_division(x, y):
    b = y - 11.5
    return ((x - 20) // b + 50) / 100, ((x - 20) % b + 12) / 24, (math.fmod(x - 20, b) + 12) / 24


@case
def integer_hash(x, y, seed=12345):
    h = (int(x) * 374761393 + int(y) * 668265263 + seed) & 0xFFFFFFFF
    h = (h ^ (h >> 13)) * 1274126177 % 2**32
    return (h ^ h >> 16 | 1 << int(y) % 5) % 256 / 255, (~h & 255) / 255, h // 7 % 11 / 10


@case
def rounding(x, y):
    v = (x - 22) / 4
    return (
        (round(v) + math.ceil(v) + 12) / 26,
        (int(v) + math.floor(v) + 12) / 26,
        abs(round(v / 2, 1)) / 3 + math.modf(v)[0] / 8,
    )


@case
def powers(x, y):
    n = int(y) - 11
    return (
        ((x - 22) / 22) ** 3 / 2 + 0.5,
        (x / 45) ** 2.2 * (y + 1) ** -1 * 4,
        2**n / 8 + 0.2 * (-1) ** n + ((x - 20.5) / 20) ** (n % 3) / 4,
    )


@case
def boolean_logic(x, y):
    inside = (5 < x <= 30 and not y > 15) or x == y
    return inside, (x > 9) ^ (y > 9), ((x > 20) + (y > 4)) / 2, (x - 3 and 0.5) or 0.75


@case
def membership(x, y):
    return int(x) in (1, 5, 9), (x // 9, y // 9) == (1, 1), y not in {2, 3} and x in range(4, 20)


@case
def early_returns(x, y):
    if x < 5:
        return 0.2
    if y < 5:
        return 1, 0.5, 0
    if x > 40:
        return 0, 0, 1, 0.5
    return y / 23 if x > 20 else (0, x / 45, 0)


@case
def sum_starts_as_int(x, y):
    total = 0
    for i in range(1, 20):
        total += math.sin(x * i / 40 + y / 9) / i
    return 0.5 + total / 4


@case
def break_continue_else(x, y):
    total = 0
    for i in range(int(x)):
        if i % 3 == 0:
            continue
        if i > y + 8:
            break
        total += i
    else:
        total += 100
    return total / 400


@case
def nested_loops(x, y):
    count = 0
    for i in range(int(y) % 7, -3, -2):
        j = 0
        while j < x / 6 + i:
            j += 1
            if (i + j) % 5 == 4:
                break
            count += j
        if count > 45:
            return 1, j / 12, (i + 3) / 10
    return count / 50


@case
def collatz(x, y):
    n, steps = int(x + 45 * y) + 1, 0
    while True:
        if n == 1:
            return steps / 180
        n, steps = 3 * n + 1 if n & 1 else n // 2, steps + 1


@case
def index_after_loop(x, limit=30):
    for i in range(limit):
        if i * i > x * 9:
            break
    return i / limit


@case
def assignment_expressions(x, y):
    low = high = y / 23
    while (x := x - 7) > 0 and (gap := abs(y - 3)):
        y, high = gap, high / 2
    if third := y // 9:
        return low, high, 1 / third
    return (size := abs(x) / 45) * size


@case
def matching(x):
    match int(x) % 5:
        case 0:
            return 1, 0, 0
        case 1 | 2 if x > 20:
            return 0, 1, 0
        case other:
            return other / 5


@case
def swap_in_loop(x, y):
    a, b = 0, y / 64
    for _ in range(int(x) % 9):
        a, b = b, a + b
    return a / 8, b / 8, 0


@case
def mandelbrot(x, y):
    c, z = complex(x / 16 - 2, y / 16 - 0.7), 0
    for i in range(12):
        z = z**2 + c
        if abs(z) > 2.01:
            return i / 12, 0.5, 1
    return 0


@case
def complex_functions(x, y):
    z = (x - 22.25) / 15 + 1j * (y - 11.25) / 15
    w = cmath.exp(z) / (z.conjugate() + 3) + cmath.sqrt(z) - cmath.sin(z) + (z + 2) ** 1.5 / 9
    return 0.5 + w.real / 6, 0.5 + w.imag / 6, cmath.phase(z) / (2 * pi) + 0.5


@case
def tables(x, y):
    red, green, _ = PALETTE[int(x) % 4]
    return red * RAMP[-1 - int(y)], green, TEXTURE[int(y) % 5, int(x) % 7][2] / 255


@case
def row_of_a_table(x, y):
    return (x / 45, y / 23, 0.5)[int(x) % 3] if y < 9 else PALETTE[int(y) % 4]


@case
def comprehensions(x, y):
    waves = [math.sin(x / 9 + k) for k in range(20)]
    colour = tuple(mix(a, b, y / 23) for a, b in zip(PALETTE[0], PALETTE[1], strict=True))
    peak = max(abs(w) if w < 0.5 else 0 for w in waves[::5])
    return *colour[:2], peak * 0.5 + sum(i * w for i, w in enumerate(waves[:3])) / 9


@case
def local_list(x, y):
    colour = [0.0] * 3
    for channel in range(3):
        colour[channel] = 0.5 + 0.5 * cos(x / 7 + channel)
    colour.append(1 - y / 40)
    return colour


@case
def inner_functions(x, y):
    def band(centre, spread=4.0):
        return math.exp(-(((x - centre) / spread) ** 2)) * scale

    scale = y / 23
    first = band(10)
    scale = 1.0
    return first, band(25, spread=9), (lambda *parts: sum(parts) / 70)(x, y)


def scaled_by(factor):
    return lambda value: value * factor


halve = scaled_by(0.5)
towards_white = functools.partial(mix, b=1.0)


@numba.njit
def jitted(value):
    return value * value


@case
def other_callables(x, y, t, width):
    stripes = gpulab.wave(x, y, t, width, direction=30.0)
    return halve(stripes), towards_white(jitted(x / 45)), scaled_by(y)(1 / 23)


class Vector(NamedTuple):
    x: float
    y: float

    def length(self):
        return math.sqrt(self.x**2 + self.y**2)


def depth(point, centre, radius):
    distance = Vector(point.x - centre[0], point.y - centre[1]).length()
    return None if distance > radius else radius - distance


@case
def optional_values(x, y):
    best = None
    for number, (centre, radius) in enumerate(SPHERES):
        found = depth(Vector(x, y), centre, radius)
        if found is not None and (best is None or found > best[0]):
            best = found, number
    return (best[0] / 9, best[1] / 2, 1) if best else 0.1


@case
def optional_in_a_loop(x, y):
    hit = None
    for step in range(int(y)):
        if (step * 7 + x) % 11 == 0:
            hit = step
    return 1.0 if hit is None else hit / 30


@case
def choices(x, shape: Literal["saw", "sine"] = "sine", repeats: Literal[1, 2, 4] = 2, flip=True):
    phase = x * repeats / 64
    value = {"saw": phase % 1, "sine": abs(math.sin(pi * phase))}[shape]
    return 1 - value if flip is True else value, shape == "saw", shape in ("sine", "other")


@case
def standard_library(x, y):
    return colorsys.hsv_to_rgb(x / 45.3, y / 23, SETTINGS["gain"] + SETTINGS["tint"][0])


@case
def numpy_scalars(x, y):
    return np.clip(np.sin(x / np.float32(9)), 0.2, 0.8), np.sqrt(np.float64(2) * y) / 7, np.pi / 4


@case
def common_divisor(x, y):
    return 1 / math.gcd(int(x) + 1, int(y) + 1)


@case
def pointer_and_tint(x, y, mouse, tint=(0.2, 0.4, 0.6)):
    mx, _ = mouse
    return tint[0] + abs(x - mx) / 60, tint[1] * abs(y - mouse.y) / 12, tint[2] + mouse.pressed


def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)


@case
def bounded_recursion(x):
    return sum((x / 45) ** k / factorial(k) for k in range(6)) / 3


@case
def comprehensions_in_branches_and_loops(x, y):
    colour = [x / 9 for x in range(6) if x % 2]
    if x > 30:
        return [v * 0.5 for v in colour]
    for _ in range(int(y) % 4):
        colour = [v + x / 99 for v in colour]
    return colour


@case
def folded_generators(x, y, octaves=5):
    cloud = sum(math.sin(x / 9 * 2**k) * 2**-k for k in range(octaves))
    return (
        0.5 + cloud / 4,
        sum(1 for i in range(40) if i < x) / 40,
        any(i * i == x for i in range(int(y))),
    )


@case
def exact_integer_powers(x, y, bits=3):
    n, digit = int(x) + 3**17, 0
    for i in range(12):
        digit += n // 3**i % 3
    glyph = 0x69F99F96 // 2 ** (int(x) % 32) % 2
    return digit / 24, glyph, (int(y) & (2**bits - 1)) / 7, 3 * 2 ** (-int(y) % 3 - 2) / 4


@case
def numpy_vectors(x, y):
    texel = TEXTURE[int(y) % 5, int(x) % 7, :] / 255 + COLOURS[int(x) % 4] * 2
    ray = np.array([x - 22, y - 11, 30])
    ray = ray / np.linalg.norm(ray)
    for _ in range(int(x) % 3):
        ray = np.cross(ray, COLOURS[1]) + 0.25
    outside = ~(np.hypot(x - 16, y - 9) < 6.2)
    shade = np.clip(np.sin(texel) * (ray @ COLOURS[2]) + ray.max() / 3, None, 0.9)
    return np.where(outside, shade, COLOURS[3]) * COLOURS.max()


class Point(NamedTuple):
    x: float
    y: float

    def __sub__(self, other):
        return Point(self.x - other.x, self.y - other.y)

    def __mul__(self, other):
        return self._replace(x=self.x * other) if isinstance(other, float) else self

    __rmul__ = __mul__

    def __abs__(self):
        return math.hypot(self.x, self.y)

    def __eq__(self, other):
        return abs(self - other) < 3.3

    @property
    def reach(self):
        return max(self.x, self.y)


class Disc:
    def __init__(self, centre):
        self.centre = Point(*centre)

    def __call__(self, point):
        return abs(point - self.centre)

    def height(self):
        return self.centre.y


DISCS = [Disc(centre) for centre, _ in SPHERES]
COLOURS = np.array(PALETTE)


@case
def classes_with_operators(x, y):
    point, disc = Point(x, y), DISCS[int(x) % 3]
    return (
        abs(y / 23 * point) / 50,
        disc(point) / 60 + disc.height() / 40,
        point == Point(9, 9),
        point.reach / 45,
    )


@functools.cache
def cached(value):
    return value / 50


@case
def nearest_object(x, y, pick: Literal[2, 4] = 4):
    distances = [disc(Point(x + 0.137, y)) for disc in DISCS]
    distance, name = min((distances[0], "a"), (distances[1], "b"))
    furthest = max(DISCS, key=lambda disc: disc(Point(x + 0.137, y)))
    colour = None
    for candidate in PALETTE:
        if colour is None or candidate[0] * 45 < x:
            colour = candidate
    if y > 18:
        return colour
    red = distances.index(min(distances)) * {2: 0.2, 4: 0.4}[pick]
    return red, cached(distance) + (name == "a") / 3, furthest.height() / 20
