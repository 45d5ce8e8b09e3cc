import numpy as np
import pytest

import gpulab
from gpulab import gallery, pixel
from gpulab.images.parameters import check_values
from tests.reference import largest_difference, python_frame

SHADERS = [name for name, each in gallery.EXAMPLES.items() if not each.is_sequential]


@pytest.mark.parametrize("name", SHADERS)
def test_draws_like_its_python(name, device):
    shader = gallery.named(name)
    drawn = shader.render(3.0, (61, 37), device=device)
    off = np.abs(drawn.astype(int) - python_frame(shader.py_func, 3.0, (61, 37))).max(axis=2) > 3
    assert off.mean() < 0.03  # rounding decides the side on which an edge's pixels fall
    assert len(np.unique(drawn.reshape(-1, 4), axis=0)) > 5


def test_the_ripple_is_the_classic_one(device):
    d = np.hypot(*(np.mgrid[:200, :300] - np.array([100, 150])[:, None, None]))
    classic = (128 + 127 * np.cos(d / 10 - 12 / 7) / (d / 10 + 1)).astype(np.uint8)
    assert (
        largest_difference(gallery.ripple.render(12, (300, 200), device=device)[..., 0], classic)
        <= 1
    )


@pytest.mark.parametrize("name", gallery.EXAMPLES)
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_compiles_for_gpus_in_float32(name, architecture):
    cuda = pytest.importorskip("gpulab.compiler.targets.cuda")
    example = gallery.named(name)
    for formulas in (example.step, example.look) if example.is_sequential else [example.formulas]:
        formula = formulas.of(check_values(example.controls, {}))
        code = cuda.compile_pixels(formula.program, formula.argument_types, architecture).code
        assert ".entry" in code.ptx and ".f64" not in code.ptx


def test_an_examples_source_runs_by_itself():
    names = {}
    exec(gallery.source(" Double-Slit"), names)
    assert np.array_equal(
        names["double_slit"].render(0.2, (90, 50)), gallery.double_slit.render(0.2, (90, 50))
    )


def test_a_view_keeps_the_point_under_the_pointer_and_says_when_float32_runs_out():
    view, size = gpulab.View(-0.75, 0.1, 2), (400, 200)
    assert view.point(200, 0, *size) == pytest.approx(-0.75 + 1.1j)
    closer = view.zoomed(8, 30, 170, size)
    assert closer.span == 0.25
    assert closer.point(30, 170, *size) == pytest.approx(view.point(30, 170, *size))
    real_part = gpulab.shader(
        lambda x, y, view=view: (view.point(x, y, 400, 200).real - view.x) / view.span / 2 + 0.5
    )
    assert len(np.unique(real_part.render(0, size, view=(-0.75, 0.1, 2e-5)))) > 200
    with pytest.warns(UserWarning, match="float32 has run out: .* 12 pixels apart"):
        assert len(np.unique(real_part.render(0, size, view=(-0.75, 0.1, 1e-6)))) < 40


def _around(cells):
    padded = np.pad(cells, 1, "edge")
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


@pytest.mark.parametrize("size", [(37, 21), (136, 30), (1, 1)])
def test_a_simulation_takes_the_steps_that_numpy_takes(device, size):
    def look(x, y, now):
        return pixel(now, x, y)

    @gpulab.simulation(look=look, start=lambda x, y: (x * 7 + y * 3) % 5 / 5, rate=10)
    def drum(x, y, t, now, before, tension=0.1):
        around = sum(pixel(now, x + dx, y + dy) for dx, dy in [(1, 0), (-1, 0), (0, 1), (0, -1)])
        return (
            2 * pixel(now, x, y)
            - pixel(before, x, y)
            + tension * (around - 4 * pixel(now, x, y))
            + t / 1000
        )

    y, x = np.mgrid[: size[1], : size[0]]
    now = before = (x * 7 + y * 3) % 5 / 5
    for step in range(37):
        now, before = 2 * now - before + 0.2 * (_around(now) - 4 * now) + step / 10_000, now
    assert np.allclose(drum.state(3.7, size, device=device, tension=0.2), now, atol=1e-3)
    drawn = drum.render(3.7, size, device=device, tension=0.2)
    assert largest_difference(drawn[..., 0], (255 * now.clip(0, 1)).astype(np.uint8)) <= 1


def test_heat_is_painted_only_under_a_pressed_mouse(device):
    options = {"size": (200, 100), "device": device, "wandering": False}
    assert not gallery.heat.state(0.1, mouse=(50, 40), **options).any()
    cells = gallery.heat.state(0.1, mouse=gpulab.Mouse(50, 40, True), **options)
    assert np.unravel_index(cells.argmax(), cells.shape) == (40, 50) and 0.9 < cells.max() <= 1


def test_the_fringes_lie_where_theory_puts_them(device):
    cells = [gallery.double_slit.state(5 + n / 50, device=device) for n in range(3)]
    power = np.mean(np.square(cells), axis=0)[:, 790:816].mean(axis=1)
    dark = 290 + power[290:380].argmin()
    assert abs(dark - 270 - (803 - 240) * np.tan(np.arcsin(26 / 2 / 110))) < 4
    assert power[270] > 10 * power[dark]


def test_a_simulation_explains_its_mistakes():
    with pytest.raises(gpulab.ArgumentError, match="t is -1"):
        gallery.heat.render(-1)
    with pytest.raises(gpulab.CompileError, match="A cell's value is one number"):
        gpulab.simulation(look=lambda: 0)(lambda x: (x, x)).render()
