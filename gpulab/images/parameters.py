"""Reads a function's parameters as controls, and checks the values given for them."""

from __future__ import annotations

import difflib
import inspect
import math
import numbers
import typing
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np

from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.images.arrays import is_array, place
from gpulab.images.views import View

LARGEST_SIDE = 16_384
LARGEST_FLOAT = float(np.finfo(np.float32).max)
MOST_COMPONENTS = 16


@dataclass(frozen=True)
class Slider:
    """In `Annotated[float, Slider(0, 10)]`, the range of a number's control."""

    min: float
    max: float
    step: float | None = None
    unit: str = ""
    log: bool = False

    def __post_init__(self) -> None:
        if not real_number("min", self.min) < real_number("max", self.max):
            raise ArgumentError(f"Slider({self.min}, {self.max}) needs min below max.")
        if self.step is not None and real_number("step", self.step) <= 0:
            raise ArgumentError(f"A slider's step is {self.step}; it must be above 0.")
        if self.log and self.min <= 0:
            raise ArgumentError(f"A log slider's min is {self.min}; it must be above 0.")


@dataclass(frozen=True)
class Color:
    """In `Annotated[tuple, Color()]`, asks for a colour picker. The value is (r, g, b) in 0..1."""


class Mouse(tuple[Any, Any]):
    """The pointer's (x, y) in pixels. `pressed` tells whether its button is down."""

    pressed: Any

    def __new__(cls, x: Any, y: Any, pressed: Any = False) -> Self:
        mouse = super().__new__(cls, (x, y))
        mouse.pressed = pressed
        return mouse

    def __getnewargs__(self) -> tuple[Any, ...]:
        return *self, self.pressed

    @property
    def x(self) -> Any:
        return self[0]

    @property
    def y(self) -> Any:
        return self[1]


def real_number(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"{name} is {value!r}; it must be a number.")
    if not abs(value) <= LARGEST_FLOAT:  # type: ignore[operator]
        raise ArgumentError(f"{name} is {value!r}; it must be finite and fit float32 (±3.4e38).")
    return float(value)


def whole_number(name: str, value: Any, low: int, high: int, hint: str = "") -> int:
    if real_number(name, value) != int(value):
        raise ArgumentError(f"{name} is {value!r}; it must be a whole number.{hint}")
    if not low <= value <= high:
        raise ArgumentError(f"{name} is {value!r}; it must be from {low:,} to {high:,}.")
    return int(value)


def _components(name: str, value: Any, count: int, form: str) -> tuple[Any, ...]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, tuple | list) or len(value) != count:
        raise ArgumentTypeError(f"{name} is {value!r}; it must be {form}.")
    return tuple(value)


def check_size(size: Any, controls: Collection[str] = ()) -> tuple[int, int]:
    hint = ". Set the control of that name with controls={'size': …}" if "size" in controls else ""
    width, height = _components("size", size, 2, f"(width, height){hint}")
    return (
        whole_number("width", width, 1, LARGEST_SIDE),
        whole_number("height", height, 1, LARGEST_SIDE),
    )


def check_mouse(mouse: Any, size: tuple[int, int]) -> Mouse:
    """With no mouse given, it rests at the centre."""
    if mouse is None:
        return Mouse(size[0] / 2, size[1] / 2)
    x, y = (real_number("mouse", part) for part in _components("mouse", mouse, 2, "(x, y)"))
    return Mouse(x, y, bool(getattr(mouse, "pressed", False)))


@dataclass(frozen=True)
class Control:
    """A parameter that the user sets.

    Its kind is float, int, bool, choice, color, tuple, view or array.
    """

    name: str
    kind: str
    default: Any
    slider: Slider | None = None
    options: tuple[Any, ...] = ()

    def check(self, value: Any) -> Any:
        """The value in its plain form. A slider's range binds only the slider."""
        name = self.name
        match self.kind:
            case "float":
                return real_number(name, value)
            case "int":
                hint = f" For fractions, make its default a float: {name}={self.default}.0"
                return whole_number(name, value, -(2**31), 2**31 - 1, hint)
            case "bool":
                if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
                    raise ArgumentTypeError(f"{name} is {value!r}; it must be True or False.")
                return bool(value)
            case "choice":
                return self._check_choice(value)
            case "array":
                return place(name, value)
            case "view":
                parts = _components(name, value, 3, "a View(x, y, span)")
                view = View(*(real_number(name, part) for part in parts))
                if view.span <= 0:
                    raise ArgumentError(f"{name}'s span is {view.span}; it must be above 0.")
                return view
        count = 3 if self.kind == "color" else len(self.default)
        parts = _components(name, value, count, f"a tuple of {count} numbers")
        return tuple(real_number(name, part) for part in parts)

    def _check_choice(self, value: Any) -> Any:
        for spelling in (lambda each: each, lambda each: str(each).strip().lower()):
            matches = [option for option in self.options if spelling(option) == spelling(value)]
            if len(matches) == 1:
                return matches[0]
        raise ArgumentError(f"{self.name} is {value!r}; it must be one of {self.options}.")

    def range_for(self, *values: float) -> Slider:
        """The declared range, or one about the default, stretched to hold `values`."""
        declared = self.slider
        if declared is None:
            defaults = np.atleast_1d(self.default).tolist()
            largest = max(map(abs, defaults))
            if self.kind == "int":
                reach = min(max(4 * largest, 10), 2**31 - 1)
            else:  # a default of up to 1 is most often a share
                reach = 1 if largest == 0 or 0.1 <= largest < 1 else min(4 * largest, LARGEST_FLOAT)
            declared = Slider(-reach if min(defaults) < 0 or largest == 0 else 0, reach)
        low, high = min(declared.min, *values), max(declared.max, *values)
        if self.kind == "int":
            return Slider(
                math.ceil(low), math.floor(high), math.ceil(declared.step or 1), declared.unit
            )
        step = 10.0 ** math.floor(math.log10((high - low) / 100))
        if any(
            not math.isclose(round((value - low) / step) * step + low, value) for value in values
        ):
            step = float(f"{step / 10:.0e}")
        step = declared.step or step
        return Slider(low, high, step, declared.unit, declared.log and low > 0)


def control_for(parameter: inspect.Parameter) -> Control:
    name, default, annotation = parameter.name, parameter.default, parameter.annotation
    if default is None or is_array(default) or annotation is np.ndarray:
        return Control(name, "array", None if default is parameter.empty else default)
    notes: list[Any] = []
    if typing.get_origin(annotation) is Annotated:
        annotation, *notes = typing.get_args(annotation)
    slider = next((note for note in notes if isinstance(note, Slider)), None)
    if typing.get_origin(annotation) is Literal:
        options = typing.get_args(annotation)
        if not any(all(isinstance(o, kind) for o in options) for kind in (str, numbers.Real)):
            raise ArgumentTypeError(f"The choices of {name} must be all strings or all numbers.")
        control = Control(name, "choice", default, options=options)
    elif any(note is Color or isinstance(note, Color) for note in notes):
        control = Control(name, "color", default)
    elif annotation in (float, int, bool):
        control = Control(name, annotation.__name__, default, slider)
    elif isinstance(default, bool | np.bool_):
        control = Control(name, "bool", default)
    elif isinstance(default, numbers.Real):
        kind = "int" if isinstance(default, numbers.Integral) else "float"
        control = Control(name, kind, default, slider)
    elif isinstance(default, View):
        control = Control(name, "view", default)
    elif isinstance(default, tuple) and 0 < len(default) <= MOST_COMPONENTS:
        control = Control(name, "tuple", default, slider)
    else:
        raise ArgumentTypeError(
            f"{name}={default!r} cannot become a control. Use a number, True or False, a tuple "
            f"of up to {MOST_COMPONENTS} numbers, an array, or a choice: "
            f"{name}: Literal['a', 'b'] = 'a'."
        )
    return Control(name, control.kind, control.check(default), slider, control.options)


def read_controls(signature: inspect.Signature, supplied: Collection[str]) -> dict[str, Control]:
    """A control for each parameter whose name is not among those `supplied` by gpulab."""
    controls = {}
    for name, parameter in signature.parameters.items():
        if name in ("width", "height") and isinstance(parameter.default, float):
            raise ArgumentTypeError(f"{name} is the picture's. For a control, choose another name.")
        if name in supplied:
            continue
        if parameter.default is parameter.empty and parameter.annotation is not np.ndarray:
            raise ArgumentTypeError(
                f"Parameter {name} needs a default, such as {name}=1.0, to become a control, "
                f"or {name}=None for an array. gpulab itself supplies {', '.join(supplied)}."
            )
        controls[name] = control_for(parameter)
    return controls


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except (NameError, TypeError, ValueError) as error:
        raise ArgumentTypeError(f"The parameters of {function!r} cannot be read: {error}") from None


def check_values(
    controls: Mapping[str, Control], given: Mapping[str, Any], size: tuple[int, int] | None = None
) -> dict[str, Any]:
    """A checked value for every control: the given one, or else its default.

    With the picture's `size`, it warns of a view that is too deep for float32.
    """
    for name in given.keys() - controls.keys():
        close = difflib.get_close_matches(name, controls, 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(controls) or 'none'}."
        if name in ("width", "height"):
            hint = "Give size=(width, height)."
        raise ArgumentTypeError(f"There is no control named {name}. {hint}")
    values = {
        name: control.check(given.get(name, control.default))
        if name in given or control.kind == "array"
        else control.default
        for name, control in controls.items()
    }
    for value in values.values():
        if size and isinstance(value, View) and (shortfall := value.shortfall(size)):
            warnings.warn(shortfall, stacklevel=3)
    return values
