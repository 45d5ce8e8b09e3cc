"""A 960² frame on all of the CPU's cores, beside NumPy, parallel Numba, Taichi and Warp.

Every peer works in float32, with fast maths where it has that, into memory that it keeps.
"""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import taichi as ti
import warp as wp
from numba import float32 as f32

import gpulab
from benchmarks import formulas
from benchmarks.measuring import check_picture, in_turns, print_table

SIDE, TURNS, SECONDS = 960, 100, 0.3
HALF, PHASE_STEP = SIDE / 2, 4 * math.pi / SIDE
OPAQUE = 0xFF000000
CORES = gpulab.device("cpu").compute_units
Draw = Callable[[float], object]


def numpy_peers(image: np.ndarray) -> dict[str, Draw]:
    """In bands that fit the cache, on a thread for each core."""
    pool, axis = ThreadPoolExecutor(CORES), np.arange(SIDE, dtype=np.float32)
    squares, bands = (axis - HALF) ** 2, [slice(row, row + 60) for row in range(0, SIDE, 60)]

    def stripes(t: float) -> None:
        grey = 255 * np.abs(np.sin(PHASE_STEP * axis + t))
        image[:] = (grey.astype(np.uint32) * 0x010101 + OPAQUE)[:, None]

    def ripple_band(t: float, rows: slice) -> None:
        d = squares + squares[rows, None]
        np.sqrt(d, out=d)
        d *= 0.1
        grey = np.cos(d - t / 7)
        d += 1
        grey /= d
        grey *= 127
        grey += 128
        np.multiply(grey.astype(np.int32).view(np.uint32), 0x010101, out=image[rows])
        image[rows] += OPAQUE

    return {"stripes": stripes, "ripple": lambda t: list(pool.map(partial(ripple_band, t), bands))}


def numba_peers(image: np.ndarray) -> dict[str, Draw]:
    jit = numba.njit(parallel=True, fastmath=True, error_model="numpy")

    @jit
    def stripes(image, t):
        for y in numba.prange(SIDE):
            grey = f32(255) * abs(math.sin(f32(PHASE_STEP) * f32(y) + f32(t)))
            image[y] = int(grey) * 0x010101 + OPAQUE

    @jit
    def ripple(image, t):
        for y in numba.prange(SIDE):
            for x in range(SIDE):
                dx, dy = f32(x) - f32(HALF), f32(y) - f32(HALF)
                d = math.sqrt(dx * dx + dy * dy) / f32(10)
                grey = f32(128) + f32(127) * math.cos(d - f32(t / 7)) / (d + f32(1))
                image[y, x] = int(grey) * 0x010101 + OPAQUE

    @jit
    def mandelbrot(image, t):
        for turn_of_rows in numba.prange(SIDE):
            y = turn_of_rows * 7 % SIDE  # so that each thread gets slow rows and fast ones
            for x in range(SIDE):
                cr, ci = f32(3 * x / SIDE - 2), f32(3 * y / SIDE - 1.5)
                zr, zi, grey = f32(0), f32(0), 0
                for turn in range(TURNS):
                    zr, zi = zr * zr - zi * zi + cr, f32(2) * zr * zi + ci
                    if zr * zr + zi * zi > f32(4):
                        grey = 255 * turn // TURNS
                        break
                image[y, x] = grey * 0x010101 + OPAQUE

    return {each.__name__: partial(each, image) for each in (stripes, ripple, mandelbrot)}


def taichi_peers(image: np.ndarray) -> dict[str, Draw]:
    ti.init(arch=ti.cpu, default_fp=ti.f32, fast_math=True, offline_cache=False)
    pixels = ti.types.ndarray(ti.u32, 2)

    @ti.func
    def rgba(grey):
        return ti.u32(grey) * ti.u32(0x010101) + ti.u32(OPAQUE)

    @ti.kernel
    def stripes(image: pixels, t: ti.f32):
        for y in range(SIDE):
            colour = rgba(255 * abs(ti.sin(PHASE_STEP * y + t)))
            for x in range(SIDE):
                image[y, x] = colour

    @ti.kernel
    def ripple(image: pixels, t: ti.f32):
        for y, x in ti.ndrange(SIDE, SIDE):
            d = ti.sqrt((x - HALF) ** 2 + (y - HALF) ** 2) / 10
            image[y, x] = rgba(128 + 127 * ti.cos(d - t / 7) / (d + 1))

    @ti.kernel
    def mandelbrot(image: pixels, t: ti.f32):
        for y, x in ti.ndrange(SIDE, SIDE):
            cr, ci, zr, zi, grey = 3 * x / SIDE - 2, 3 * y / SIDE - 1.5, 0.0, 0.0, 0
            for turn in range(TURNS):
                zr, zi = zr * zr - zi * zi + cr, 2 * zr * zi + ci
                if zr * zr + zi * zi > 4:
                    grey = 255 * turn // TURNS
                    break
            image[y, x] = rgba(grey)

    kernels = {"stripes": stripes, "ripple": ripple, "mandelbrot": mandelbrot}
    return {name: partial(kernel, image) for name, kernel in kernels.items()}


@wp.func
def warp_rgba(grey: float) -> wp.uint32:
    return wp.uint32(grey) * wp.uint32(0x010101) + wp.uint32(OPAQUE)


@wp.kernel
def warp_stripes(image: wp.array2d(dtype=wp.uint32), t: float):
    y, x = wp.tid()
    image[y, x] = warp_rgba(255.0 * wp.abs(wp.sin(PHASE_STEP * float(y) + t)))


@wp.kernel
def warp_ripple(image: wp.array2d(dtype=wp.uint32), t: float):
    y, x = wp.tid()
    d = wp.length(wp.vec2(float(x) - HALF, float(y) - HALF)) / 10.0
    image[y, x] = warp_rgba(128.0 + 127.0 * wp.cos(d - t / 7.0) / (d + 1.0))


def warp_peers(image: np.ndarray) -> dict[str, Draw]:
    """Warp's CPU device has one thread."""
    wp.set_module_options({"fast_math": True, "enable_backward": False})
    shared = wp.array(image, dtype=wp.uint32, device="cpu", copy=False)

    def draw(kernel: wp.Kernel, t: float) -> None:
        wp.launch(kernel, image.shape, [shared, t], device="cpu")

    return {"stripes": partial(draw, warp_stripes), "ripple": partial(draw, warp_ripple)}


def milliseconds(draw: Draw) -> float:
    time.sleep(0.2)  # the last peer's threads may still be spinning
    began, frames = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < SECONDS:
        draw(frames / 100)
        frames += 1
    return 1000 * seconds / frames


def main() -> None:
    image = np.zeros((SIDE, SIDE), np.uint32)
    peers = {
        "NumPy float32": numpy_peers(image),
        "Parallel Numba": numba_peers(image),
        "Taichi": taichi_peers(image),
        "Warp": warp_peers(image),
    }
    results = {}
    for shader in (formulas.stripes, formulas.ripple, formulas.mandelbrot):
        name = shader.__name__
        draws = {peer: kernels[name] for peer, kernels in peers.items() if name in kernels}
        expected = shader.render(2.0, device="cpu")
        for peer, draw in draws.items():
            image[:] = 0
            draw(2.0)
            check_picture(f"{peer}'s {name}", image.view(np.uint8), expected)
        draws["gpulab render()"] = partial(shader.render, device="cpu")
        results[name] = in_turns({label: partial(milliseconds, draws[label]) for label in draws})
    columns = results.values()
    rows = [
        [label, *(f"{column[label]:.3f}" if label in column else "" for column in columns)]
        for label in results["stripes"]
    ]
    ratios = [min(c[peer] for peer in peers if peer in c) / c["gpulab render()"] for c in columns]
    rows.append(["Best peer / gpulab", *(f"{ratio:.1f}x" for ratio in ratios)])
    title = f"Milliseconds a frame on {gpulab.device('cpu')}, {CORES} cores"
    print_table(title, ["", *results], rows)
