"""Reads hashes and nonces from what users hold: arrays on the host or a GPU, and lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpulab.backends.arrays import Placed
from gpulab.errors import ArgumentError, ArgumentTypeError
from gpulab.hashing.parsing import NONCES, integer

_ROW_TYPES = (np.dtype("<u4"), np.dtype("u1"), np.dtype("<i4"))
_BYTES = bytes | bytearray | memoryview


def _from_digests(digests: Sequence[Any]) -> np.ndarray[Any, Any]:
    if not set(map(len, digests)) <= {32, 64}:
        at = next(at for at, digest in enumerate(digests) if len(digest) not in (32, 64))
        raise ArgumentError(f"Digest {at} has {len(digests[at])} bytes; it needs 32 or 64.")
    return np.frombuffer(b"".join([digest[:32] for digest in digests]), np.uint8).reshape(-1, 32)


def read_rows(hashes: Any, start_nonce: int) -> Placed:
    """Rows of 32 or 64 bytes. For an array on the host, just the 32 that count."""
    rows = hashes if isinstance(hashes, Placed) else Placed.on_gpu(hashes)
    if rows is None:
        hashes = hashes.copy_to_host() if hasattr(hashes, "copy_to_host") else hashes
        if isinstance(hashes, list | tuple) and all(isinstance(each, _BYTES) for each in hashes):
            hashes = _from_digests([*map(bytes, hashes)])
        if not isinstance(hashes, np.ndarray) or hasattr(hashes, "mask"):
            kind = type(hashes).__name__
            if isinstance(hashes, list | tuple):
                kind += f" of {' and '.join(sorted({type(each).__name__ for each in hashes}))}"
            raise ArgumentTypeError(
                f"hashes is a {kind}; give a uint32 or uint8 array, or a list of digests as bytes. "
                "Hex is ambiguous: bytes.fromhex(text) suits hexdigest(), and [::-1] of that suits "
                "a hash as block explorers show it."
            )
        rows = Placed.on_host(np.empty((0, 32), np.uint8) if hashes.shape == (0,) else hashes)
    dtype, shape = rows.dtype, rows.shape
    if dtype not in _ROW_TYPES:
        raise ArgumentTypeError(
            f"hashes has type {dtype}; it must be little-endian uint32, or uint8."
        )
    if len(shape) != 2 or shape[1] * dtype.itemsize not in (32, 64):
        raise ArgumentError(
            f"hashes has shape {shape}; as {dtype} it must be "
            f"(rows, {32 // dtype.itemsize}) or (rows, {64 // dtype.itemsize})."
        )
    if start_nonce + shape[0] > NONCES:
        raise ArgumentError(
            f"{shape[0]:,} hashes from nonce {start_nonce:,} run past the last nonce, 2**32 - 1."
        )
    if isinstance(rows.owner, np.ndarray):
        return Placed.on_host(rows.owner[:, : 32 // dtype.itemsize])
    return rows


def strides_of(rows: Placed) -> tuple[int, int, int]:
    """Between rows, between words, and between a word's bytes (0 if it can be read whole)."""
    row, column = rows.strides
    word, byte = (column, 1) if rows.dtype.itemsize == 4 else (4 * column, column)
    return row, word, 0 if byte == 1 and not (rows.address | row | word) & 3 else byte


def read_nonces(nonces: Any) -> Placed:
    """A vector of 4- or 8-byte integers. The kernel checks that each is within the batch."""
    vector = Placed.on_gpu(nonces)
    if vector is None:
        nonces = nonces.copy_to_host() if hasattr(nonces, "copy_to_host") else nonces
        if not isinstance(nonces, np.ndarray):
            if not isinstance(nonces, Sequence | set | frozenset) or isinstance(
                nonces, str | _BYTES
            ):
                raise ArgumentTypeError(f"nonces is {nonces!r}; give a list or an array of them.")
            nonces = np.array([integer("A nonce", each, NONCES - 1) for each in nonces], np.uint32)
        if nonces.size == 0 or nonces.dtype.kind in "iu":
            wide = np.uint64 if nonces.dtype.kind == "u" else np.int64
            nonces = np.require(nonces, np.uint32 if nonces.dtype == np.uint32 else wide, "A")
        vector = Placed.on_host(nonces)
    if vector.dtype.str not in ("<u4", "<i4", "<u8", "<i8") or len(vector.shape) != 1:
        raise ArgumentTypeError(
            f"nonces has type {vector.dtype} and shape {vector.shape}; it must be a vector of "
            "32- or 64-bit integers."
        )
    if vector.shape[0] > NONCES or (vector.address | vector.strides[0]) & 3:
        raise ArgumentError(f"nonces must be aligned, and hold at most {NONCES:,}.")
    return vector
