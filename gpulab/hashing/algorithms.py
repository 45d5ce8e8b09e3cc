"""The hashes that a header can be searched with: gpulab's by name, and users' own functions."""

import hashlib
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from types import BuiltinFunctionType
from typing import Any

from gpulab.compiler.words import Word
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.hashing.chains import DIGEST_WORDS, Chain, Either, Hash, digest_of, name_of

# Where each function is, by a name without capitals or hyphens. It is imported on first use.
BUILT_IN = {
    "sha256d": "gpulab.hashing.primitives.sha256:double_sha256",
    "quark": "gpulab.hashing.quark:quark",
}
NAMES, FORMS = tuple(BUILT_IN), ("branching", "staged")


@dataclass(frozen=True, eq=False)
class Algorithm:
    """`reference` is another implementation, if the standard library has one."""

    name: str
    function: Hash
    reference: Callable[[bytes], bytes] | None = None
    traced: dict[str, Any] = field(default_factory=dict)  # its kernels' programs, by form

    @property
    def steps(self) -> tuple[Hash, ...]:
        return self.function.steps if isinstance(self.function, Chain) else (self.function,)

    @property
    def is_built_in(self) -> bool:
        return self.name in NAMES and self is _built_in(self.name)

    def on_bytes(self, message: bytes) -> bytes:
        """The first 32 bytes of the digest, worked out on the host."""
        if self.reference:
            return self.reference(message)
        words = [*map(Word, struct.unpack(f"<{len(message) // 4}I", message))]
        return struct.pack("<8I", *digest_of(self.function, words)[:DIGEST_WORDS])

    def form(self, wanted: str | None) -> str:
        """By default stages, if there is a choice on the way: no lane then idles through it."""
        if wanted is None:
            return FORMS[any(isinstance(step, Either) for step in self.steps)]
        if (form := str(wanted).strip().lower()) not in FORMS:
            raise ArgumentError(f"form is {wanted!r}; it must be 'branching' or 'staged'.")
        return form

    def __reduce__(self) -> Any:
        """Another process traces for itself."""
        return as_algorithm, (self.name if self.is_built_in else self.function,)


def _hashlib_sha256d(message: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(message).digest()).digest()


@cache
def _built_in(name: str) -> Algorithm:
    reference = _hashlib_sha256d if name == "sha256d" else None
    return Algorithm(name, resolve_name(BUILT_IN[name]), reference)


def as_algorithm(given: Any) -> Algorithm:
    """A user's function is traced afresh each time, since its helpers may have changed."""
    if isinstance(given, Algorithm):
        return given
    if isinstance(given, BuiltinFunctionType):
        raise ArgumentTypeError(
            f"{given.__name__} is compiled for the host alone. Give a Python function on words."
        )
    if callable(given):
        return Algorithm(name_of(given), given)
    if not isinstance(given, str):
        raise ArgumentTypeError(f"algorithm is {given!r}; give a name, or a function on words.")
    if (name := given.strip().lower().replace("-", "")) not in NAMES:
        raise ArgumentError(f"algorithm is {given!r}; it must be one of: {', '.join(NAMES)}.")
    return _built_in(name)
