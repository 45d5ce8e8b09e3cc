import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image

import gpulab
from gpulab.images.encoding import to_jpeg, to_png
from gpulab.images.sources import FunctionSource, Request, as_pixels

COLOURS = np.random.default_rng(5).integers(0, 256, (30, 40, 4), dtype=np.uint8)


def draw(function, **values):
    request = Request(2.0, (6, 4), gpulab.device("cpu"), gpulab.Mouse(1, 3), values)
    return FunctionSource(function).draw(request)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (np.array([[-1, 0.5, np.nan, 7]]), [0, 127, 0, 255]),
        (np.array([[True, False]]), [255, 0]),
        ([[[1, 2, 3]]], [1, 2, 3]),
        (np.asfortranarray([[1, 2], [3, 4]]), [1, 2, 3, 4]),
        (Image.new("RGB", (1, 1), (9, 8, 7)).quantize(), [9, 8, 7, 255]),
    ],
)
def test_kinds_of_image(image, expected):
    assert list(as_pixels(image, "f").data.tobytes()) == expected


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "returned None"),
        (np.zeros((3, 8, 8)), r"shape \(3, 8, 8\)"),
        (np.zeros((2, 2), complex), "complex"),
        (np.full((2, 2), 300), "from 300 to 300"),
        (np.full((2, 2), 200.0), "Floats count from 0 to 1"),
        (np.zeros((1, 20_000)), "16,384"),
    ],
)
def test_what_is_no_image(image, message):
    with pytest.raises(gpulab.GpuLabError, match=message):
        as_pixels(image, "f")


def test_a_function_gets_what_it_names():
    def frame(seconds, width, height, mouse, gain=1.0, table=COLOURS):
        return np.full((height, width), int(seconds * gain + mouse.y) + table.ndim)

    assert list(FunctionSource(frame).controls) == ["gain"]
    assert np.array_equal(draw(frame, gain=10).pixels, np.full((4, 6, 1), 26))
    assert draw(lambda *given: [[int(given[0])]]).pixels.item() == 2
    assert draw(lambda: [[5]]).pixels.item() == 5


@pytest.mark.parametrize("depth", [1, 3, 4])
def test_png_is_exact(depth):
    decoded = Image.open(io.BytesIO(to_png(draw(lambda t: COLOURS[..., :depth]))))
    assert np.array_equal(np.atleast_3d(decoded), COLOURS[..., :depth])


@pytest.mark.parametrize("shrink", [1, 3])
@pytest.mark.parametrize(
    ("colour", "shown"),
    [((90,), (90, 90, 90)), ((200, 40, 0), (200, 40, 0)), ((200, 40, 0, 255), (200, 40, 0)),
     ((255, 0, 0, 128), (192, 64, 64))],
)  # fmt: skip
def test_jpeg_keeps_colours_over_the_backdrop(colour, shown, shrink):
    picture = to_jpeg(draw(lambda t: np.tile(colour, (30, 39, 1))), 85, shrink)
    decoded = np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"), int)
    assert decoded.shape == (30 // shrink, 39 // shrink, 3)
    assert np.abs(decoded - shown).max() <= 3


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["numba", "cupy", "torch"])
def test_images_on_the_gpu(library):
    if library == "numba":
        from numba.cuda import to_device
    else:
        module = pytest.importorskip(library)
        to_device = module.asarray if library == "cupy" else lambda a: module.tensor(a).cuda()
    views = [np.s_[:], np.s_[3:20:2, 5:, :3], np.s_[:, :, 1]] + [np.s_[::-1]] * (library == "cupy")
    for view in views:
        frame = draw(lambda t, view=view: to_device(COLOURS)[view])
        assert np.array_equal(frame.pixels, np.atleast_3d(COLOURS[view]))
        assert frame.device == str(gpulab.device("cuda:0"))


def test_a_figure_is_an_image():
    pixels = draw(lambda t: Figure((3, 2), dpi=10, facecolor="red")).pixels
    assert pixels.shape == (20, 30, 4) and (pixels == [255, 0, 0, 255]).all()


def test_a_source_cannot_take_over_the_current_figure():
    def plot(t):
        return pyplot.subplots()[0]

    with pytest.raises(gpulab.ArgumentError, match=r"pyplot.*Figure\(\)"):
        gpulab.live(plot)
    assert pyplot.get_fignums() == []
    pyplot.close(plot(0))  # as a cell may
