"""A shader's function traced into a pixel program, and the kernel arguments that feed it."""

import ctypes
import inspect
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from gpulab.backends.contract import Device, Queue
from gpulab.compiler.kernels import KernelCache
from gpulab.compiler.maths.primitives import constant, record
from gpulab.compiler.maths.reals import Real, apply, convert, describe, fma, kind_of
from gpulab.compiler.program import Block, Kind, Node, Program, Untraceable
from gpulab.compiler.targets import compile_pixels
from gpulab.compiler.targets.pixels import LEADING_TYPES, WIDTH
from gpulab.compiler.tracing.arrays import ArrayArgument
from gpulab.compiler.tracing.merging import OneOf
from gpulab.compiler.tracing.tracer import Tracer
from gpulab.errors import ArgumentTypeError
from gpulab.images.arrays import ArrayType, type_of
from gpulab.images.helpers import LEVEL
from gpulab.images.parameters import Control, Mouse, read_controls, signature_of
from gpulab.images.views import View

OPAQUE = -(1 << 24)
SUPPLIED = ("x", "y", "t", "width", "height", "mouse")
# After the leading arguments come these, and then the mouse and the controls. The leading height is
# that of the band of rows being drawn, which begins at TOP.
TIME, TIME_STEP, TOP, WHOLE_HEIGHT = range(len(LEADING_TYPES), len(LEADING_TYPES) + 4)
_C_TYPES = {Kind.WORD: ctypes.c_int32, Kind.INT: ctypes.c_int64, Kind.FLOAT: ctypes.c_float}


def _input(name: str | int, kind: Kind = Kind.WORD) -> Real:
    return Real(Node("input", kind, data=name, steady=name not in ("column", "row")))


def _byte_behind(node: Node, depth: int = 4) -> Node | None:
    """The byte that a channel was made of, as a colour map's are: it need not be made again."""
    match node:
        case Node("constant", data=level) if level in (0, 1):
            return constant(255 * level, Kind.WORD)
        case Node("mul", _, [Node("convert", _, [byte]), Node("constant", data=factor)]):
            is_byte = byte.op == "and" and byte.kind is Kind.WORD and byte.operands[1].data == 255
            return byte if is_byte and factor == np.float32(LEVEL) else None
        case Node("phi", Kind.FLOAT, operands, block=Block() as block) if depth:
            found = [*filter(None, (_byte_behind(each, depth - 1) for each in operands))]
            if (
                len(found) == len(operands)
                and len(block.sources) > 1
                and block.sources[-1].index < block.index
            ):
                return block.add(Node("phi", Kind.WORD, found))
    return None


def _channel(value: Any) -> Any:
    """trunc(255 * clamp(value)), with NaN giving 0."""
    if isinstance(value, Real) and (byte := _byte_behind(value.node)):
        return Real(byte)
    return Real(record("to_int", Kind.WORD, (255 * apply("saturate", value)).node))


class Formula:
    """Fixed to the helpers and globals as they were when it was made, and to its arrays' types."""

    def __init__(
        self,
        function: FunctionType,
        controls: Mapping[str, Control],
        arrays: Mapping[str, ArrayType],
        fastmath: bool = False,
    ) -> None:
        self.name, self.controls, self.arrays = function.__name__, controls, arrays
        self.wanted = list(inspect.signature(function).parameters)
        self.argument_types: tuple[type, ...] = LEADING_TYPES
        self.channels = 1
        self.program, tracer = Program(fastmath), Tracer()
        with self.program.recording():
            available = self._arguments()
            wanted = {name: available[name] for name in self.wanted}
            self.program.finish(tracer.trace(function, wanted, self._as_word).node)
        self.bands: dict[Any, Any] = {}  # how it is split, by devices and size
        self.is_stale = tracer.watch.changed
        compile_for = partial(compile_pixels, self.program, self.argument_types)
        self.kernel_for = KernelCache("shaders", compile_for).kernel_for

    def _raw_argument(self, kind: Kind) -> Real:
        self.argument_types += (_C_TYPES[kind],)
        return _input(len(self.argument_types) - 1, kind)

    def _argument(self, kind: Kind) -> Any:
        value = self._raw_argument(Kind.FLOAT if kind is Kind.FLOAT else Kind.WORD)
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
            index = self._raw_argument(Kind.WORD)
            return OneOf.by_index(index, control.options)
        if control.kind == "array":
            dtype, ndim, channels, is_packed, is_plane = self.arrays[control.name]
            address = self._raw_argument(Kind.INT)
            lengths: list[Any] = [self._raw_argument(Kind.WORD) for _ in range(ndim)]
            steps: list[Any] = [self._raw_argument(Kind.WORD) for _ in range(ndim)]
            lengths[-1] = channels or lengths[-1]
            steps[-1] = 1 if is_packed else steps[-1]
            return ArrayArgument(dtype, address, (*lengths,), (*steps,), is_plane)
        if isinstance(control.default, tuple):
            parts = [self._argument(Kind.FLOAT) for _ in control.default]
            return View(*parts) if control.kind == "view" else tuple(parts)
        return self._argument(Kind[control.kind.upper()])

    def with_arrays_on(
        self, device: Device, queue: Queue, values: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The values, with copies of those arrays that are elsewhere."""
        arrays = self.arrays.keys() & values.keys()
        return {**values, **{name: values[name].ready_on(device, queue) for name in arrays}}

    def argument_values(self, mouse: Mouse, values: Mapping[str, Any]) -> list[Any]:
        """Those of the mouse and the controls, in the order in which `_arguments` made them."""
        flat = [*mouse, mouse.pressed]
        for name, control in self.controls.items():
            value = values[name]
            if control.kind == "choice":
                value = control.options.index(value)
            elif control.kind == "array":
                steps = (stride // value.dtype.itemsize for stride in value.strides)
                value = value.address, *value.shape, *steps
            flat += value if isinstance(value, tuple) else [value]
        return flat

    def _as_word(self, colour: Any) -> Any:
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
        if len(parts) == 1:
            return _channel(parts[0]) * 0x010101 + OPAQUE
        red, green, blue, *alpha = map(_channel, parts)
        return red | green << 8 | blue << 16 | (alpha[0] << 24 if alpha else OPAQUE)


class CellFormula(Formula):
    """Each pixel is a cell of a simulation, and holds a float32 in place of a colour."""

    def _as_word(self, value: Any) -> Any:
        if kind_of(value) is None:
            raise Untraceable(f"it returns {describe(value)} here. A cell's value is one number.")
        return Real(record("reinterpret", Kind.WORD, convert(value, Kind.FLOAT).node))


class Formulas:
    """A function with its controls, and a formula for each set of array types that it has met.

    It may ask for the `fixed` arrays, which gpulab supplies.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        fastmath: bool,
        kind: type[Formula] = Formula,
        fixed: Mapping[str, ArrayType] | None = None,
    ) -> None:
        function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise ArgumentTypeError(f"A shader is made from a plain function, not {function!r}.")
        self.function, self.fastmath, self._kind = function, bool(fastmath), kind
        signature = signature_of(function)
        self.fixed = {
            name: each for name, each in (fixed or {}).items() if name in signature.parameters
        }
        self.controls = read_controls(signature, (*SUPPLIED, *self.fixed))
        self._arrays = [name for name, each in self.controls.items() if each.kind == "array"]
        self.controls |= {name: Control(name, "array", None) for name in self.fixed}
        self._known: dict[Hashable, Formula] = {}

    def trace(self, values: Mapping[str, Any]) -> Formula:
        arrays = {name: type_of(values[name]) for name in self._arrays} | self.fixed
        return self._kind(self.function, self.controls, arrays, self.fastmath)

    def of(self, values: Mapping[str, Any]) -> Formula:
        """As traced before, unless a helper or global that it reads has changed."""
        key = tuple([type_of(values[name]) for name in self._arrays])
        if key not in self._known or self._known[key].is_stale():
            self._known[key] = self.trace(values)
        return self._known[key]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}}  # another process compiles for itself
