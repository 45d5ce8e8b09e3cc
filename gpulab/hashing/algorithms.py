"""The hashes that a header can be searched with."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpulab.compiler.words import Word
from gpulab.errors import ArgumentError
from gpulab.hashing.sha256 import double_sha256


@dataclass(frozen=True)
class Algorithm:
    """`on_words` is what devices run. `on_bytes` shares no code with it, and confirms its finds."""

    name: str
    on_words: Callable[[Sequence[Word]], list[Word]]
    on_bytes: Callable[[bytes], bytes]


def _hashlib_sha256d(message: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(message).digest()).digest()


_ALGORITHMS = {"sha256d": Algorithm("sha256d", double_sha256, _hashlib_sha256d)}


def algorithm_named(name: str) -> Algorithm:
    if found := _ALGORITHMS.get(str(name).strip().lower().replace("-", "")):
        return found
    raise ArgumentError(f"algorithm is {name!r}; it must be one of: {', '.join(_ALGORITHMS)}.")
