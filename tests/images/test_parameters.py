import pickle
from typing import Annotated, Literal

import pytest

import gpulab
from gpulab import Color, Slider
from gpulab.images.parameters import check_values


def everything(
    x,
    plain=2.5,
    count=3,
    on=False,
    ranged: Annotated[float, Slider(1, 9)] = 4,
    quoted: "Annotated[int, Slider(0, 5)]" = 1,
    shape: Literal["Saw", "sine"] = "sine",
    tint: Annotated[tuple, Color()] = (1, 0.5, 0),
    centre=(-0.5, 0),
):
    return x


CONTROLS = gpulab.shader(everything).controls


def test_kinds():
    kinds = [control.kind for control in CONTROLS.values()]
    assert kinds == ["float", "int", "bool", "float", "int", "choice", "color", "tuple"]


def test_values_as_people_type_them():
    values = check_values(CONTROLS, {"count": 4.0, "on": 1, "shape": " saw", "centre": [1, 2]})
    assert [values[name] for name in ("count", "on", "shape", "centre")] == [4, True, "Saw", (1, 2)]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": 2.5}, r"make its default a float: count=3\.0"),
        ({"count": 2**31}, "2,147,483,647"),
        ({"on": "no"}, "True or False"),
        ({"shape": "square"}, "one of"),
        ({"tint": (1, 0)}, "tuple of 3"),
    ],
)
def test_bad_values(given, message):
    with pytest.raises(gpulab.GpuLabError, match=message):
        check_values(CONTROLS, given)


@pytest.mark.parametrize("default", [0.0, 0.003, -7.5, 1.0, 123456.0, 0, 1, -4, 2**31 - 1])
def test_a_guessed_range_holds_the_default_in_many_steps(default):
    slider = gpulab.shader(lambda value=default: value).controls["value"].range_for(default)
    assert slider.min <= default <= slider.max
    assert (slider.max - slider.min) / slider.step >= 10
    assert default == 0 or slider.step <= abs(default)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, radius: x, "radius needs a default"),
        (lambda x, *more: x, "more needs a default"),
        (lambda x, label="a": x, "cannot become a control"),
        (print, "plain function"),
    ],
)
def test_bad_signatures(function, message):
    with pytest.raises(gpulab.ArgumentTypeError, match=message):
        gpulab.shader(function)


@pytest.mark.parametrize("arguments", [(5, 5), (0, 1, 0), (0, 1, None, "", True)])
def test_bad_sliders(arguments):
    with pytest.raises(gpulab.ArgumentError):
        Slider(*arguments)


def test_the_mouse_is_a_pair_that_knows_its_button():
    mouse = pickle.loads(pickle.dumps(gpulab.Mouse(3, 4, True)))
    assert (mouse, mouse.x, mouse.y, mouse.pressed) == ((3, 4), 3, 4, True)
