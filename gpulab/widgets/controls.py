"""An ipywidgets control for each kind of parameter."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ipywidgets
from PIL import ImageColor

from gpulab.backends.discovery import python_devices
from gpulab.images.parameters import Control
from gpulab.widgets.viewport import Viewport


@dataclass(frozen=True)
class Input:
    """`widget` goes on the page, and `read` gives the parameter's value from its `parts`."""

    widget: Any
    parts: list[Any]
    read: Callable[[], Any]


def _single(widget: Any) -> Input:
    return Input(widget, [widget], lambda: widget.value)


def _snapped(value: float, low: float, step: float) -> float:
    return low + step * math.floor((value - low) / step + 0.5)


def _slider(control: Control, value: float, label: str) -> Input:
    span = control.range_for(value)
    assert span.step
    label = f"{label} ({span.unit})" if span.unit else label
    common = {"value": value, "description": label, "tooltip": label}
    start = _snapped(value, span.min, span.step)
    if control.kind == "int":
        slider = ipywidgets.IntSlider(min=span.min, max=span.max, step=span.step, **common)
    elif span.log:
        low, high = math.log10(span.min), math.log10(span.max)
        slider = ipywidgets.FloatLogSlider(min=low, max=high, step=(high - low) / 200, **common)
        start = 10 ** _snapped(math.log10(value), low, slider.step)
    else:
        places = next((n for n in range(6) if round(span.step, n) == span.step), None)
        common["readout_format"] = ".3g" if places is None or span.step > 1e3 else f".{places}f"
        slider = ipywidgets.FloatSlider(min=span.min, max=span.max, step=span.step, **common)
    # The browser moves the handle to the nearest step at once. That notch keeps the first value.
    return Input(
        slider, [slider], lambda: value if math.isclose(slider.value, start) else slider.value
    )


def _color_picker(name: str, value: tuple[float, ...]) -> Input:
    start = "#" + bytes(round(255 * min(max(part, 0), 1)) for part in value).hex()
    picker = ipywidgets.ColorPicker(value=start, description=name, concise=True)

    def read() -> tuple[float, ...]:
        if picker.value == start:
            return value  # which need not be one of the picker's 256 levels
        return tuple(level / 255 for level in ImageColor.getrgb(picker.value)[:3])

    return Input(picker, [picker], read)


def device_options() -> list[tuple[str, str]]:
    return [(str(device), device.id) for device in python_devices()]


def make_input(control: Control, value: Any) -> Input:
    name = control.name
    match control.kind:
        case "bool":
            return _single(ipywidgets.Checkbox(value=value, description=name))
        case "choice":
            return _single(
                ipywidgets.Dropdown(options=control.options, value=value, description=name)
            )
        case "color":
            return _color_picker(name, value)
        case "view":
            return _single(Viewport(control, value))
        case "tuple":
            sliders = [_slider(control, part, f"{name}[{at}]") for at, part in enumerate(value)]
            widgets = [slider.widget for slider in sliders]
            return Input(
                ipywidgets.VBox(widgets), widgets, lambda: tuple(s.read() for s in sliders)
            )
    return _slider(control, value, name)
