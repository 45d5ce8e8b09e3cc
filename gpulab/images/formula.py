"""A shader's function traced into a pixel program, and the kernel arguments that feed it."""

import ctypes
import inspect
from collections.abc import Mapping
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from gpulab.compiler.kernels import KernelCache
from gpulab.compiler.maths.primitives import record
from gpulab.compiler.maths.reals import Real, convert, describe, fma, kind_of, where
from gpulab.compiler.program import Kind, Node, Program, Untraceable
from gpulab.compiler.targets import compile_pixels
from gpulab.compiler.targets.pixels import LEADING_TYPES, WIDTH
from gpulab.compiler.tracing.merging import OneOf
from gpulab.compiler.tracing.tracer import Tracer
from gpulab.images.parameters import Control, Mouse

# After the leading arguments come these, and then the mouse and the controls. The leading height is
# that of the band of rows being drawn, which begins at TOP.
TIME, TIME_STEP, TOP, WHOLE_HEIGHT = range(len(LEADING_TYPES), len(LEADING_TYPES) + 4)


def _input(name: str | int, kind: Kind = Kind.WORD) -> Real:
    return Real(Node("input", kind, data=name, steady=name not in ("column", "row")))


def _channel(value: Any) -> Any:
    """trunc(255 * clamp(value)), with NaN giving 0."""
    value = convert(value, Kind.FLOAT)
    above = where(value > 0, value, 0.0)
    return Real(record("to_int", Kind.WORD, (255 * where(above < 1, above, 1.0)).node))


class Formula:
    """Fixed to the helpers and globals as they were when it was made."""

    def __init__(self, function: FunctionType, controls: Mapping[str, Control]) -> None:
        self.name, self.controls = function.__name__, controls
        self.argument_types: tuple[type, ...] = LEADING_TYPES
        self.channels = 1
        self.program, tracer = Program(), Tracer()
        with self.program.recording():
            available = self._arguments()
            wanted = {name: available[name] for name in inspect.signature(function).parameters}
            colour = tracer.trace(function, wanted, self._as_rgba)
            self.program.finish(self._pack(*colour).node)
        self.bands: dict[Any, Any] = {}  # how it is split, by devices and size
        self.is_stale = tracer.watch.changed
        compile_for = partial(compile_pixels, self.program, self.argument_types)
        self.kernel_for = KernelCache("shaders", compile_for).kernel_for

    def _argument(self, kind: Kind) -> Any:
        is_float = kind is Kind.FLOAT
        self.argument_types += (ctypes.c_float if is_float else ctypes.c_int32,)
        value = _input(len(self.argument_types) - 1, Kind.FLOAT if is_float else Kind.WORD)
        return value != 0 if kind is Kind.BOOL else convert(value, kind)

    def _arguments(self) -> dict[str, Any]:
        first, step = self._argument(Kind.FLOAT), self._argument(Kind.FLOAT)
        self.argument_types += (ctypes.c_int32, ctypes.c_int32)
        return {
            "x": convert(_input("column"), Kind.FLOAT),
            "y": convert(_input("row") + _input(TOP), Kind.FLOAT),
            "t": fma(_input("frame"), step, first),
            "width": convert(_input(WIDTH), Kind.INT),
            "height": convert(_input(WHOLE_HEIGHT), Kind.INT),
            "mouse": Mouse(*map(self._argument, (Kind.FLOAT, Kind.FLOAT, Kind.BOOL))),
            **{name: self._control(control) for name, control in self.controls.items()},
        }

    def _control(self, control: Control) -> Any:
        if control.kind == "choice":
            index = self._argument(Kind.INT)
            return OneOf.by_index(index, control.options)
        if isinstance(control.default, tuple):
            return tuple(self._argument(Kind.FLOAT) for _ in control.default)
        return self._argument(Kind[control.kind.upper()])

    def argument_values(self, mouse: Mouse, values: Mapping[str, Any]) -> list[Any]:
        """Those of the mouse and the controls, in the order in which `_arguments` made them."""
        flat = [*mouse, mouse.pressed]
        for name, control in self.controls.items():
            value = values[name]
            if control.kind == "choice":
                value = control.options.index(value)
            flat += value if isinstance(value, tuple) else [value]
        return flat

    def _as_rgba(self, colour: Any) -> tuple[Any, ...]:
        is_sequence = isinstance(colour, tuple | list | np.ndarray)
        parts = tuple(colour) if is_sequence else (colour,)
        odd = [part for part in parts if kind_of(part) is None]
        if odd or len(parts) not in (1, 3, 4):
            holding = f" that holds {describe(odd[0])}" if is_sequence and odd else ""
            raise Untraceable(
                f"it returns {describe(colour)}{holding} here. Every path must return a grey, "
                "(r, g, b) or (r, g, b, a), with each number in 0..1."
            )
        self.channels = max(self.channels, len(parts))
        red, green, blue, alpha = (*(parts * 3 if len(parts) == 1 else parts), 1.0)[:4]
        return red, green, blue, alpha

    def _pack(self, red: Any, green: Any, blue: Any, alpha: Any) -> Any:
        opacity = _channel(alpha) << 24 if self.channels == 4 else -(1 << 24)
        if self.channels == 1:
            return _channel(red) * 0x010101 + opacity
        return _channel(red) | _channel(green) << 8 | _channel(blue) << 16 | opacity
