"""The kernels that compare rows of hashes with a target. Each is compiled for the GPU and the CPU.

A sweep calls one of them for every index, on many threads, and keeps the least result or the sum.
"""

from typing import NamedTuple

from gpulab.compiler.memory import (
    least_of_four_words,
    load_byte,
    load_word,
    store_word,
    take_tickets,
)
from gpulab.compiler.targets.sweeping import NOTHING

LISTED = 2**32  # added to a listed row that passes, so that any fault in the list is less


class Job(NamedTuple):
    """Addresses, and strides in bytes."""

    hashes: int
    rows: int
    row_stride: int
    word_stride: int
    byte_stride: int  # 0 if a word's bytes lie together, at a multiple of 4
    other: int  # a list of nonces to read, or memory to write
    other_stride: int
    other_is_wide: int
    start_nonce: int
    target: tuple[int, ...]


def word_of(job: Job, row: int, word: int) -> int:
    address = job.hashes + row * job.row_stride + word * job.word_stride
    if job.byte_stride == 0:
        return load_word(address)
    value = 0
    for byte in range(4):
        value |= load_byte(address + byte * job.byte_stride) << 8 * byte
    return value


def passes(job: Job, row: int) -> bool:
    """From the top word down, the first difference decides. It is nearly always in the first."""
    for word in range(7, -1, -1):
        ours = word_of(job, row, word)
        if ours != job.target[word]:
            return ours < job.target[word]
    return True  # equal to the target


def row_if_passing(row: int, job: Job) -> int:
    return row if passes(job, row) else NOTHING


def listed_row_if_passing(place: int, job: Job) -> int:
    address = job.other + place * job.other_stride
    row = load_word(address) - job.start_nonce
    if row < 0 or row >= job.rows or (job.other_is_wide and load_word(address + 4)):
        return place
    return LISTED + row if passes(job, row) else NOTHING


def copy_to_planes(row: int, job: Job) -> int:
    """Word 0 of every row, then word 1 of every row, and so on."""
    for word in range(8):
        store_word(job.other + word * job.other_stride + 4 * row, word_of(job, row, word))
    return NOTHING


def passing_of_four(group: int, job: Job) -> int:
    """In planes, a bit for each of four rows that passes. One load mostly rules them all out."""
    found = 0
    if least_of_four_words(job.hashes + 7 * job.word_stride + 16 * group) <= job.target[7]:
        for place in range(min(4, job.rows - 4 * group)):
            found |= passes(job, 4 * group + place) << place
    return found


def first_of_four(group: int, job: Job) -> int:
    found = passing_of_four(group, job)
    if found == 0:
        return NOTHING
    return 4 * group + (0 if found & 1 else 1 if found & 2 else 2 if found & 4 else 3)


def count_of_four(group: int, job: Job) -> int:
    """Also lists their nonces, in any order, after a counter at `job.other` if there is one."""
    found, count = passing_of_four(group, job), 0
    for place in range(4 if found else 0):
        if found >> place & 1:
            count += 1
            if job.other:
                slot = job.other + 4 + 4 * take_tickets(job.other, 1)
                store_word(slot, job.start_nonce + 4 * group + place)
    return count
