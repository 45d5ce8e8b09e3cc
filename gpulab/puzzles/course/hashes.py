"""The last puzzle: the check of hashes against a target, with rows built to catch shortcuts."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from gpulab.errors import RaceError
from gpulab.puzzles.budgets import spread_out
from gpulab.puzzles.cases import Array, Case, blocks_for, counted
from gpulab.puzzles.puzzle import puzzle
from gpulab.puzzles.rules import Mistake

NO_NONCE = 2**32
BLOCK = 64


def _cases(random: Generator) -> Iterator[Case]:
    target = random.integers(2**8, 2**30, 8, np.uint32)

    def near(word: int, step: int) -> Array:
        """Equal to the target above this word, and misleading below it."""
        row = target.copy()
        row[word] = int(target[word]) + step
        row[:word] = 0 if step > 0 else 2**32 - 1
        return row

    def case(rows: int, about: str, planted: dict[int, Array], start: int = 1000) -> Case:
        hashes = random.integers(0, 2**32, (rows, 16), np.uint32)
        hashes[:, 7] |= 2**30  # so that only planted rows can pass
        for row, words in planted.items():
            hashes[row, :8] = words
        best = np.array([NO_NONCE], np.int64)
        arguments = {"hashes": hashes, "target": target, "start": start, "best": best}
        return Case(f"{counted(rows, 'row')}, {about}", blocks_for(rows, BLOCK), BLOCK, arguments)

    below = near(7, -1)
    yield case(6, "of which rows 2 and 4 pass", {2: below, 4: below})
    yield case(1, "which passes", {0: below}, start=0)
    yield case(63, "of which none passes", {})
    yield case(65, "of which the last equals the target", {64: target}, start=NO_NONCE - 65)
    for word in range(6, -1, -1):
        about = f"of which rows 10 and 70 tie with the target above word {word}"
        yield case(100, about, {10: near(word, +1), 70: near(word, -1)})
    yield case(1000, "of which many pass", dict.fromkeys(range(333, 1000, 7), below))


Comparison = Callable[[list[int], list[int]], bool]


def _first_nonce(passes: Comparison, hashes: Array, target: Array, start: int) -> list[int]:
    rows = enumerate(hashes[:, :8].tolist(), start)
    return [next((nonce for nonce, row in rows if passes(row, target.tolist())), NO_NONCE)]


def _if_passing_were(passes: Comparison, explanation: str) -> Mistake:
    return Mistake(
        lambda hashes, target, start, best: _first_nonce(passes, hashes, target, start), explanation
    )


def _row_for_nonce(hashes: Array, target: Array, start: int, best: Array) -> list[int]:
    return _first_nonce(lambda row, limit: row[::-1] <= limit[::-1], hashes, target, 0)


@puzzle(
    idea="All together",
    task="Find the smallest nonce whose hash is at most the target. Row `r` of `hashes` belongs "
    "to nonce `start + r`, and has 16 words. The first 8 are the hash, of which word 7 is the "
    "highest, as in `target`. `best[0]` starts at 2³², and stays so if no hash passes.",
    launch="blocks of 64 threads, with a thread for each row.",
    hints=(
        "Compare as you would two long numbers on paper. Which digit decides? And many threads "
        "may have a nonce to offer at once.",
        "Go down from word 7 while the words are equal. The first that differs decides, and if "
        "none does, the hash passes. Offer the nonce with `cuda.atomic.min(best, 0, nonce)`.",
    ),
    make_cases=_cases,
    outputs=("best",),
    budget=(spread_out(64),),
    mistakes=(
        Mistake(_row_for_nonce, "That is the number of the row. Its nonce is start + row."),
        _if_passing_were(
            lambda row, target: row[::-1] < target[::-1], "A hash that equals the target passes."
        ),
        _if_passing_were(
            lambda row, target: row <= target, "Word 0 is taken as the highest, but word 7 is."
        ),
        _if_passing_were(
            lambda row, target: row[7] <= target[7],
            "Only word 7 is compared. When it ties, the words below it decide.",
        ),
        _if_passing_were(
            lambda row, target: row[7] < target[7],
            "A tie in word 7 is taken as a failure. The words below it must decide.",
        ),
        _if_passing_were(
            lambda row, target: row[:0:-1] <= target[:0:-1],
            "Word 0 is never compared. To include it, a range that counts down must stop at -1.",
        ),
        _if_passing_were(
            lambda row, target: bool(np.less_equal(row, target).all()),
            "Not every word has to be at most the target's. The highest that differs decides "
            "alone, as with 19 and 21.",
        ),
        _if_passing_were(
            lambda row, target: bool(np.less(row, target).any()) or row == target,
            "A smaller word lets the hash pass even after a higher word was larger. Stop at the "
            "first word that differs.",
        ),
    ),
    causes={RaceError: "several rows pass. Touch best only through cuda.atomic.min."},
)
def hash_check(hashes: Array, target: Array, start: int, best: Array) -> None:
    limit = int.from_bytes(target.tobytes(), "little")
    for row in range(len(hashes)):
        if int.from_bytes(hashes[row, :8].tobytes(), "little") <= limit:
            best[0] = min(best[0], start + row)


PUZZLES = (hash_check,)
