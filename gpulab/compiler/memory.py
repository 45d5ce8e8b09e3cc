"""What a sweep's function may do with an address, on any device. Words are 32 bits, unsigned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from gpulab.compiler.targets.instructions import I32, I64


@dataclass(frozen=True)
class Primitive:
    """A function of int64s. `emit(builder, pointer_to, *operands)` gives its result."""

    emit: Callable[..., Any]

    def __call__(self, *operands: int) -> int:
        raise TypeError("This works only in compiled code.")


@Primitive
def load_byte(builder: Any, pointer_to: Any, address: Any) -> Any:
    return builder.zext(builder.load(pointer_to(ir.IntType(8), address)), I64)


@Primitive
def load_word(builder: Any, pointer_to: Any, address: Any) -> Any:
    return builder.zext(builder.load(pointer_to(I32, address)), I64)


@Primitive
def least_of_four_words(builder: Any, pointer_to: Any, address: Any) -> Any:
    """In one 16-byte load, from an address that is a multiple of 16."""
    four = builder.load(pointer_to(ir.VectorType(I32, 4), address), align=16)
    least, *others = (builder.extract_element(four, I32(at)) for at in range(4))
    for word in others:
        least = builder.select(builder.icmp_unsigned("<", word, least), word, least)
    return builder.zext(least, I64)


@Primitive
def store_word(builder: Any, pointer_to: Any, address: Any, word: Any) -> Any:
    builder.store(builder.trunc(word, I32), pointer_to(I32, address))
    return word


@Primitive
def take_tickets(builder: Any, pointer_to: Any, address: Any, count: Any) -> Any:
    """Add to a word atomically, and give what it was."""
    pointer, more = pointer_to(I32, address), builder.trunc(count, I32)
    return builder.zext(builder.atomic_rmw("add", pointer, more, "monotonic"), I64)
