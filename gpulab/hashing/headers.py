"""`Header`: the 80 bytes of a block that are hashed."""

import hashlib
import struct
from dataclasses import dataclass, replace
from typing import Any, Self

from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.hashing.algorithms import as_algorithm
from gpulab.hashing.parsing import hex_digits, integer
from gpulab.hashing.targets import Target, compact_bits

_LAYOUT = struct.Struct("<I32s32sIII")


@dataclass(frozen=True, repr=False)
class Header:
    """The two hashes are in display hex, as block explorers show them: their bytes reversed."""

    version: int
    prev_hash: str
    merkle_root: str
    time: int
    bits: int
    nonce: int = 0

    def __post_init__(self) -> None:
        for name in ("prev_hash", "merkle_root"):
            if len(digits := hex_digits(name, getattr(self, name))) != 64:
                raise ArgumentError(f"{name} has {len(digits)} hex digits; it needs 64.")
            object.__setattr__(self, name, digits)
        for name in ("version", "time", "nonce"):
            object.__setattr__(self, name, integer(name, getattr(self, name), 2**32 - 1))
        object.__setattr__(self, "bits", compact_bits(self.bits))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if isinstance(data, str):
            raise ArgumentTypeError("from_bytes takes bytes. For text, use from_hex or from_text.")
        if len(data) != _LAYOUT.size:
            raise ArgumentError(f"The header has {len(data)} bytes; it needs 80.")
        version, previous, root, *rest = _LAYOUT.unpack(data)
        return cls(version, previous[::-1].hex(), root[::-1].hex(), *rest)

    @classmethod
    def from_hex(cls, text: str) -> Self:
        digits = hex_digits("The header", text)
        if len(digits) != 2 * _LAYOUT.size:
            hint = " A block's hash has 64, but cannot be turned back." if len(digits) == 64 else ""
            raise ArgumentError(
                f"The header has {len(digits)} hex digits ({len(digits) / 2:g} bytes); "
                f"it needs 160 (80 bytes).{hint}"
            )
        return cls.from_bytes(bytes.fromhex(digits))

    @classmethod
    def from_text(cls, text: str) -> Self:
        """A made-up block of difficulty 1, whose merkle root is the SHA-256 of the text."""
        if not isinstance(text, str):
            raise ArgumentTypeError(f"text must be a string, not {type(text).__name__}.")
        root = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        return cls(1, "0" * 64, root, 0, 0x1D00FFFF)

    def __bytes__(self) -> bytes:
        previous, root = (bytes.fromhex(each)[::-1] for each in (self.prev_hash, self.merkle_root))
        return _LAYOUT.pack(self.version, previous, root, self.time, self.bits, self.nonce)

    @property
    def hex(self) -> str:
        return bytes(self).hex()

    @property
    def target(self) -> Target:
        return Target.from_bits(self.bits)

    def with_nonce(self, nonce: int) -> Self:
        return replace(self, nonce=nonce)

    def digest(self, algorithm: Any = "sha256d") -> bytes:
        """The hash's bytes, the least significant first, as `check_hashes` takes them."""
        return as_algorithm(algorithm).on_bytes(bytes(self))

    def hash(self, algorithm: Any = "sha256d") -> str:
        """The hash in display hex, the most significant digit first."""
        return self.digest(algorithm)[::-1].hex()

    def __repr__(self) -> str:
        return f"<Header time {self.time}, bits {self.bits:#010x}, nonce {self.nonce}>"


def as_header(header: Any) -> Header:
    if isinstance(header, str):
        return Header.from_hex(header)
    if isinstance(header, bytes | bytearray):
        return Header.from_bytes(bytes(header))
    if not isinstance(header, Header):
        raise ArgumentTypeError(f"header must be a Header, hex or bytes, not {header!r}.")
    return header
