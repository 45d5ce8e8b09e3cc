import colorsys
import math
from typing import Literal

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from PIL import Image

import gpulab
from gpulab import clamp, colormap, hsv, mix, pixel, sample, smoothstep
from tests.reference import assert_draws_like_python, largest_difference, python_frame

PHOTO = np.random.default_rng(3).integers(0, 256, (23, 45, 4), np.uint8)


def test_helpers_in_plain_python():
    for colour in [(0, 1, 1), (0.3, 0.5, 0.8), (0.99, 0.2, 0.4), (-1.4, 1, 0.5)]:
        assert hsv(*colour) == pytest.approx(colorsys.hsv_to_rgb(colour[0] % 1, *colour[1:]))
    assert mix(2, 4, 0.25) == 2.5
    assert mix((0, 0, 1), (1, 0, 0), 0.5).tolist() == [0.5, 0, 0.5]
    assert [smoothstep(1, 3, x) for x in (0, 1.5, 2, 9)] == [0, 0.15625, 0.5, 1]
    assert [smoothstep(3, 1, 0), smoothstep(1, 1, 0), smoothstep(1, 1, 2)] == [1, 0, 1]
    assert clamp((-1, 0.5, 7)).tolist() == [0, 0.5, 1]
    assert sample(np.array([[0.0, 1.0], [2.0, 3.0]]), 0.25, 0.5) == 1.25
    assert pixel(np.array([[0, 255]], np.uint8), 99, -5) == 1


@pytest.mark.parametrize("fastmath", [False, True])
def test_helpers_draw_like_python(device, fastmath):
    def blends(x, y, t, edge=9.0):
        colour = mix(hsv(x / 20 - t, y / 23), (0.2, 0.9, 0.4), smoothstep(edge, 30, x))
        return clamp(colour * sample(PHOTO, x / 3 - 2, y * 1.3)[:3], 0.1, 0.9)

    assert_draws_like_python(gpulab.shader(blends, fastmath=fastmath), device)


@pytest.mark.parametrize("name", ["viridis", "twilight_shifted", "tab10"])
def test_a_colour_map_is_matplotlibs(device, name):
    @gpulab.shader
    def strip(x, palette: Literal["viridis", "twilight_shifted", "tab10"] = "viridis"):
        return colormap(palette, x / 512 - 0.25) if x else 0.0

    expected = colormaps[name](np.arange(1, 800) / 512 - 0.25, bytes=True)
    assert np.array_equal(strip.render(size=(800, 1), palette=name, device=device)[0, 1:], expected)


def test_a_colour_map_that_is_registered_anew_is_read_anew():
    for colour, expected in (("red", [255, 0, 0]), ("blue", [0, 0, 255])):
        colormaps.register(ListedColormap([colour]), name="mine")
        try:
            frame = gpulab.shader(lambda x: colormap("mine", x)).render(size=(1, 1))
        finally:
            colormaps.unregister("mine")
        assert frame[0, 0, :3].tolist() == expected


def test_a_colour_maps_name_is_forgiving_and_a_wrong_one_is_explained():
    assert colormap(" RDBU ", 0.2).tolist() == colormap("RdBu", 0.2).tolist()
    with pytest.raises(
        gpulab.CompileError, match=r"no colour map 'virids'. Try viridis(.|\n)*line"
    ):
        gpulab.shader(lambda x: colormap("virids", x)).render()


@gpulab.shader
def show(x, y, image=None):
    return pixel(image, x, y)


@pytest.mark.parametrize("mode", ["RGBA", "RGB", "L", "P", "1", "LA"])
def test_an_image_passes_through_exactly(device, mode):
    image = Image.fromarray(PHOTO).convert(mode)
    drawn = show.render(size=image.size, image=image, device=device)
    assert np.array_equal(drawn, image.convert("RGBA"))


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "f2", "f4", ">f8"]
)
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, ::2], np.s_[:, 3:5]], ids=str)
def test_arrays_are_indexed_as_in_python(device, dtype, view):
    def look(x, y, field=np.zeros((1, 1))):  # noqa: B008
        rows, columns = field.shape
        row = field[int(y) % len(field)]
        return (row[int(x) % columns] + 128) % 256 / 256, field[-1, -2] % 7 / 8, rows / 64

    field = PHOTO[..., 0].astype(dtype)[view]
    expected = python_frame(look, 0, (45, 23), field=field.astype(float))
    assert (
        largest_difference(
            gpulab.shader(look).render(0, (45, 23), field=field, device=device), expected
        )
        <= 1
    )


def test_no_index_leaves_its_array(device):
    @gpulab.shader
    def wild(x, y, field=None):
        return (
            field[int(x * 1e30), int(-1e12 * x)],
            pixel(field, math.nan * x, -1e20),
            sample(field, 1e30, y * math.inf),
        )

    field = np.array([[0.2, 0.4], [0.6, 0.8]])
    assert wild.render(size=(3, 2), field=field, device=device)[1, 2, :2].tolist() == [153, 51]


def test_another_array_of_the_same_type_does_not_compile(device, compilations):
    shader, field = gpulab.shader(show.py_func), np.zeros((9, 9), np.float32)
    assert shader.render(size=(9, 9), image=field, device=device)[0, 0, 0] == 0
    field += 1
    for image in (field, np.ones((5, 70), np.float32), gpulab.to_device(field, device)):
        assert shader.render(size=(9, 9), image=image, device=device)[8, 8, 0] == 255
    assert len(compilations) == 1


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "image has no array yet"),
        ("cat.png", "image is a str"),
        (np.zeros((0, 3)), r"shape \(0, 3\)"),
        (np.zeros((3, 3), complex), "holds complex128"),
        (np.zeros((3, 9, 9)), "moveaxis"),
        (np.zeros(5), "2 or 3 axes"),
    ],
)
def test_a_bad_array_is_explained(image, message):
    with pytest.raises(gpulab.GpuLabError, match=message):
        show.render(image=image)


def test_fastmath_stays_within_a_level_and_keeps_floor_division_exact(device):
    def smooth(x, y, t):
        z = complex(x + 1, y) / complex(3, t)
        waves = math.sin(x / 7) * math.cos(y / 3) * math.exp(-y / 20) / math.hypot(x, y, 1)
        return abs(waves), math.log2(1 + abs(z)) / 5 * (y / 23) ** 0.4, (x // 3 + y % 7) / 32

    assert_draws_like_python(gpulab.shader(smooth, fastmath=True), device)


@pytest.mark.parametrize("turns", [-3, 0, 1, 7, 8, 9, 16, 43])
def test_a_counted_loop_takes_every_turn(device, turns):
    def count(x, turns=0):
        total = 0
        for turn in range(2, turns):
            if turn == x:
                return total / 1000, 1, 0
            total += turn
        return total / 1000, 0, 1

    assert_draws_like_python(count, device, turns=turns)
