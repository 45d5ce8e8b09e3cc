"""`Chain`: hashes in a row, some of them chosen by the one before. Quark is one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpulab.compiler.word_flow import branch
from gpulab.compiler.words import Word, as_words, halved
from gpulab.errors import ArgumentError, ArgumentTypeError

Hash = Callable[[list[Word]], Sequence[Word]]
HEADER_WORDS, DIGEST_WORDS, ROW_WORDS = 20, 8, 16


def name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)


def digest_of(function: Hash, words: Sequence[Word]) -> list[Word]:
    """Its result as 32-bit words."""
    name = name_of(function)
    digest = halved(as_words(function(list(words)), f"The result of {name}"))
    if len(digest) not in (DIGEST_WORDS, ROW_WORDS):
        raise ArgumentError(
            f"{name} gives {4 * len(digest)} bytes; a hash must give 32 or 64. Pad a shorter one "
            "in front, since its last word is the one that a target tests first."
        )
    return digest


@dataclass(frozen=True)
class Either:
    """A step that takes `if_set` where the first word of its input has a bit of `mask` set."""

    mask: int
    if_set: Hash
    if_zero: Hash

    def __call__(self, words: list[Word]) -> list[Word]:
        arms = (lambda given, arm=arm: digest_of(arm, given) for arm in (self.if_set, self.if_zero))
        return branch(words[0] & self.mask, next(arms), next(arms), words)


class Chain:
    """Each step hashes the result of the one before. A search can run it a step at a time."""

    def __init__(self, *steps: Hash, name: str = "chain") -> None:
        if not steps or not all(map(callable, steps)):
            raise ArgumentTypeError("A chain is made of one or more functions on words.")
        self.steps, self.__name__ = steps, name

    def __call__(self, words: Sequence[Word]) -> list[Word]:
        words = as_words(words, f"The message of {self.__name__}")
        for step in self.steps:
            words = digest_of(step, words)
        return list(words)

    def __repr__(self) -> str:
        return f"<Chain {self.__name__} of {len(self.steps)} steps>"
