"""Hashes on words. But for SHA-256's own, each takes and gives little-endian 32-bit words."""

from collections.abc import Sequence

from gpulab.compiler.words import Word, as_words, halved
from gpulab.errors import ArgumentError


def one_block(name: str, message: Sequence[Word], most: int, least: int = 0) -> list[Word]:
    """The message as 32-bit words, if it has no more than fit beside the padding."""
    words = halved(as_words(message, f"The message of {name}"))
    if not least <= len(words) <= most:
        limit = f"{'exactly' if least else 'up to'} {4 * most}"
        raise ArgumentError(f"The message has {4 * len(words)} bytes; {name} takes {limit}.")
    return words
