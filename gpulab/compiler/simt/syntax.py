"""Reads the types and operands in LLVM's text, as far as Numba's kernels use them."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpulab.compiler.simt.graph import Op, bits_of, constant

_TOKEN = re.compile(r'[%@c]?"[^"]*"|<\{|\}>|[-+%@#!$.\w]+|\S')
_SCALAR = re.compile(r"i\d+|float|double|ptr|void")
_LITERAL = re.compile(r"true|false|null|undef|poison|zeroinitializer|-?\d.*")
_CLOSING = {"{": "}", "<{": "}>", "[": "]"}
_CASTS = ("addrspacecast", "bitcast", "ptrtoint", "inttoptr")
_ZEROS = ("false", "null", "undef", "poison", "zeroinitializer")


class Unreadable(Exception):
    """Says what the kernel uses that has no form on the CPU."""


@dataclass(frozen=True)
class Aggregate:
    """A structure, or with a `length` an array of its one member."""

    members: tuple[Any, ...]
    length: int | None = None
    packed: bool = False

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.members if self.length is None else self.members * self.length

    def offset(self, index: int) -> int:
        """Of a member. One past the last gives the size."""
        if self.length is not None:
            return index * size_of(self.members[0])
        at = 0
        for member in (*self.members, self)[: index + 1]:
            at += -at % (1 if self.packed else _alignment(member))
            start, at = at, at + (0 if member is self else size_of(member))
        return start


def _alignment(type: Any) -> int:
    if isinstance(type, Aggregate):
        return 1 if type.packed else max(map(_alignment, type.members), default=1)
    return size_of(type)


def size_of(type: Any) -> int:
    if isinstance(type, Aggregate):
        return type.offset(len(type.members) if type.length is None else type.length)
    return max(bits_of(type) // 8, 1)


def for_each_scalar(type: Any, make: Callable[..., Any], *values: Any, offset: int = 0) -> Any:
    """`make(scalar type, byte offset, *parts of values)`, nested in lists as `type` is."""
    if not isinstance(type, Aggregate):
        return make(type, offset, *values)
    return [
        for_each_scalar(part, make, *(each[at] for each in values), offset=offset + type.offset(at))
        for at, part in enumerate(type.parts)
    ]


class Line:
    """The tokens of a line, taken from the front. Flags and attributes are passed over."""

    def __init__(self, text: str, named: Callable[[str], Any], add: Callable[..., Op]) -> None:
        self._tokens = _TOKEN.findall(text)[::-1]
        self._named, self._add = named, add

    def take(self) -> str:
        return str(self._tokens.pop())

    def peek(self, ahead: int = 0) -> str:
        return self._tokens[-1 - ahead] if len(self._tokens) > ahead else ""

    def accept(self, token: str) -> bool:
        return self.peek() == token and bool(self.take())

    def skip_past(self, token: str) -> None:
        while self.take() != token:
            pass

    def _skip_word(self) -> None:
        word = self.take()
        if word in ("half", "bfloat", "<"):
            raise Unreadable("16-bit floats are not covered")
        if word == "align":
            self.take()
        elif self.peek() == "(" and word != ",":
            self.skip_past(")")

    def type(self) -> Any:
        while not (self.peek() in _CLOSING or _SCALAR.fullmatch(self.peek())):
            self._skip_word()
        token = self.take()
        if token == "[":
            length, member = int(self.take()), self.type()
            self.skip_past("]")
            return Aggregate((member,), length)
        if token in _CLOSING:
            return Aggregate(tuple(self.until(_CLOSING[token], self.type)), packed=token == "<{")
        if self.peek() == "addrspace":
            self._skip_word()
        return "i64" if token == "ptr" else token

    def until(self, closing: str, item: Callable[[], Any]) -> list[Any]:
        items = []
        while not self.accept(closing):
            items.append(item())
        return items

    def operand(self) -> Any:
        return self.value(self.type())

    def value(self, type: Any) -> Any:
        """An `Op`, or for an aggregate a list."""
        while True:
            token = self.peek()
            if token[0] in "%@":
                return self._named(self.take())
            if token in _CLOSING:
                return self.until(_CLOSING[self.take()], self.operand)
            if token.startswith('c"'):
                return [constant(byte, "i8") for byte in unescape(self.take())]
            if _LITERAL.fullmatch(token):
                return for_each_scalar(type, partial(_literal, self.take()))
            if token in (*_CASTS, "getelementptr", "add"):
                return self._expression()
            self._skip_word()

    def _expression(self) -> Any:
        name = self.take()
        self.skip_past("(")
        value = self.address() if name == "getelementptr" else self.operand()
        if name == "add":
            value = self._add("add", "i64", value, self.operand())
        elif self.accept("to"):
            self.type()
        self.skip_past(")")
        return value

    def address(self) -> Op:
        """What follows `getelementptr`."""
        type, pointer = Aggregate((self.type(),), 1), self.operand()
        while self.peek() == "," and _SCALAR.fullmatch(self.peek(1)):
            index = self.operand()
            if index.name == "constant":
                step = constant(type.offset(index.data))
            else:
                wide = index if index.type == "i64" else self._add("sext", "i64", index)
                step = self._add("mul", "i64", wide, constant(type.offset(1)))
            type = type.members[index.data if type.length is None else 0]
            pointer = pointer if step.data == 0 else self._add("add", "i64", pointer, step)
        return pointer  # type: ignore[no-any-return]


def unescape(token: str) -> bytes:
    escaped = token[2:-1].encode()
    return re.sub(
        rb"\\(\\|..)", lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), escaped
    )


def _literal(token: str, type: str, offset: int) -> Op:
    return constant(_number(token, type), type)


def _number(token: str, type: str) -> float:
    if type.startswith("i"):
        return 0 if token in _ZEROS else 1 if token == "true" else int(token)
    if token.startswith("0x"):
        return float(struct.unpack(">d", int(token, 16).to_bytes(8))[0])
    return 0.0 if token in _ZEROS else float(token)
