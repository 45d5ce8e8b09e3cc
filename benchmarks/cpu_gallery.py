"""The gallery on all of the CPU's cores, beside Taichi and Warp in float32 with fast maths."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import taichi as ti
import warp as wp

import gpulab
from benchmarks import gallery_scenes as scenes
from benchmarks.cpu import CORES, milliseconds
from benchmarks.gallery_peers import formulas
from benchmarks.measuring import in_turns, print_table

SIZE = WIDTH, HEIGHT = 960, 540
PIECE = 192  # of a row. Taichi gives a thread at least 512 turns, so whole rows would use one core
Draw = Callable[[], object]


def taichi_peer(name: str, out: np.ndarray, turns: int, steady: list[float]) -> Draw:
    names = {n: getattr(ti, n) for n in "abs min max sin cos exp sqrt floor uint32".split()}  # noqa: SIM905
    maths = SimpleNamespace(**vars(ti.math) | names)
    Steady, Colours, Plane = ti.types.vector(8, ti.f32), ti.template(), ti.template()
    formula = formulas(maths, ti.func, Steady, Colours, Plane)[name]
    colours, now, before = ti.field(ti.u32, 510), *(ti.field(ti.f32, SIZE[::-1]) for _ in "nb")
    for field, array in zip(
        (colours, now, before), (scenes.COLOURS, *scenes.planes(SIZE)), strict=True
    ):
        field.from_numpy(array)

    @ti.kernel
    def picture(out: ti.types.ndarray(ti.u32, 2), turns: int, p: Steady):
        for y, piece in ti.ndrange(HEIGHT, WIDTH // PIECE):
            for x in range(PIECE * piece, PIECE * piece + PIECE):
                out[y, x] = formula(float(x), float(y), turns, p, colours)

    @ti.kernel
    def step(out: ti.types.ndarray(ti.f32, 2), turns: int, p: Steady):
        for y, piece in ti.ndrange(HEIGHT, WIDTH // PIECE):
            for x in range(PIECE * piece, PIECE * piece + PIECE):
                out[y, x] = formula(x, y, p, now, before)

    return partial(step if out.dtype.kind == "f" else picture, out, turns, Steady(steady))


def warp_peer(name: str, out: np.ndarray, turns: int, steady: list[float]) -> Draw:
    """Warp's CPU device has one thread, so each core launches for its share of the rows."""
    Steady, Colours = wp.types.vector(8, wp.float32), wp.array(dtype=wp.uint32)
    Plane = wp.array2d(dtype=float)
    formula = formulas(wp, wp.func, Steady, Colours, Plane)[name]

    def picture(out: wp.array2d(dtype=wp.uint32), top: int, turns: int, p: Steady, c: Colours):
        y, x = wp.tid()
        out[CORES * y + top, x] = formula(float(x), float(CORES * y + top), turns, p, c)

    def step(out: Plane, top: int, p: Steady, now: Plane, before: Plane):
        y, x = wp.tid()
        out[CORES * y + top, x] = formula(x, CORES * y + top, p, now, before)

    shared = partial(wp.array, device="cpu", copy=False)
    if out.dtype.kind == "f":
        function, inputs = step, [Steady(steady), *map(shared, scenes.planes(SIZE))]
    else:
        function, inputs = picture, [turns, Steady(steady), shared(scenes.COLOURS)]
    options = {"fast_math": True, "enable_backward": False}
    kernel = wp.kernel(function, module="unique", module_options=options)
    launches = [
        wp.launch(
            kernel,
            (len(out[top::CORES]), WIDTH),
            [shared(out), top, *inputs],
            device="cpu",
            record_cmd=True,
        )
        for top in range(CORES)
    ]
    pool = ThreadPoolExecutor(CORES)
    return lambda: list(pool.map(wp.Launch.launch, launches))


def main() -> None:
    ti.init(ti.cpu, fast_math=True, offline_cache=False)
    cpu, rows = gpulab.device("cpu"), []
    with cpu.use() as queue:
        for name in scenes.NAMES:
            ours = scenes.canvas_for(name, cpu, queue, SIZE)
            ours.launch.start()
            out = np.zeros(
                SIZE[::-1], "f4" if gpulab.gallery.EXAMPLES[name].is_sequential else "u4"
            )
            turns, steady = scenes.steady_values(name, *SIZE)
            draws = {}
            for label, peer in (("Taichi", taichi_peer), ("Warp", warp_peer)):
                out[:], draws[label] = 0, peer(name, out, turns, [*steady, *[0.0] * 8][:8])
                draws[label]()
                scenes.check(name, label, out, ours.read_last())
            draws["gpulab"] = ours.launch.start
            timed = {n: partial(milliseconds, lambda t, draw=draws[n]: draw()) for n in draws}
            *theirs, own = times = in_turns(timed).values()
            rows.append([name, *(f"{ms:.2f}" for ms in times), f"{min(theirs) / own:.1f}x"])
    title = f"Milliseconds a {WIDTH}×{HEIGHT} frame, or a step, on {cpu}, {CORES} cores"
    print_table(title, ["", *draws, "Ratio"], rows)
