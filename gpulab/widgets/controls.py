"""An ipywidgets control for each kind of parameter."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ipywidgets
from PIL import ImageColor

from gpulab.images.parameters import Control


@dataclass(frozen=True)
class Input:
    """`widget` goes on the page, and `read` gives the parameter's value from its `parts`."""

    widget: Any
    parts: list[Any]
    read: Callable[[], Any]


def _single(widget: Any) -> Input:
    return Input(widget, [widget], lambda: widget.value)


def _slider(control: Control, value: float, label: str) -> Any:
    span = control.range_for(value)
    assert span.step
    label = f"{label} ({span.unit})" if span.unit else label
    common = {"value": value, "description": label, "tooltip": label}
    if span.log and control.kind != "int":
        low, high = math.log10(span.min), math.log10(span.max)
        return ipywidgets.FloatLogSlider(min=low, max=high, step=(high - low) / 200, **common)
    common |= {"min": span.min, "max": span.max}
    if control.kind == "int":
        return ipywidgets.IntSlider(step=max(round(span.step), 1), **common)
    decimals = next((places for places in range(6) if round(span.step, places) == span.step), None)
    digits = ".3g" if decimals is None or span.step > 1e3 else f".{decimals}f"
    return ipywidgets.FloatSlider(step=span.step, readout_format=digits, **common)


def _color_picker(name: str, value: tuple[float, ...]) -> Input:
    start = "#" + bytes(round(255 * min(max(part, 0), 1)) for part in value).hex()
    picker = ipywidgets.ColorPicker(value=start, description=name, concise=True)

    def read() -> tuple[float, ...]:
        if picker.value == start:
            return value  # which need not be one of the picker's 256 levels
        return tuple(level / 255 for level in ImageColor.getrgb(picker.value)[:3])

    return Input(picker, [picker], read)


def make_input(control: Control, value: Any) -> Input:
    name = control.name
    match control.kind:
        case "bool":
            return _single(ipywidgets.Checkbox(value=value, description=name))
        case "choice":
            return _single(ipywidgets.Dropdown(options=control.options, value=value, description=name))
        case "color":
            return _color_picker(name, value)
        case "tuple":
            sliders = [_slider(control, part, f"{name}[{at}]") for at, part in enumerate(value)]
            return Input(ipywidgets.VBox(sliders), sliders, lambda: tuple(s.value for s in sliders))
    return _single(_slider(control, value, name))
