"""Loops and branches on words, which stay loops and branches on a device."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from gpulab.compiler.words import OUTERMOST, Known, Scope, Word, as_word, as_words, record
from gpulab.errors import ArgumentError

_scope = ContextVar("scope", default=OUTERMOST)


def _contents(value: Any) -> list[Any]:
    """What is no longer the same, object for object, once `value` has been changed or used up."""
    if isinstance(value, Iterator):
        return [value, *[None] * min(operator.length_hint(value), 2**16)]
    if isinstance(value, dict):
        return [value, *value, *value.values()]
    return [value, *value] if isinstance(value, list | set | bytearray) else [value]


def _surroundings(function: Any) -> dict[str, list[Any]]:
    """The contents of the enclosed variables and globals that it names."""
    if not isinstance(function, FunctionType):
        return {}
    code, known = function.__code__, function.__globals__
    values = {name: known[name] for name in code.co_names if name in known}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return {name: _contents(value) for name, value in values.items()}


def _trace(function: Callable[..., Any], widths: Sequence[int], count: int) -> Scope:
    """`function` gets `count` words as a list, and then the others one by one."""
    scope, before = Scope(_scope.get().depth + 1), _surroundings(function)
    scope.inputs = [record("given", bits, known=Known.PER_INDEX) for bits in widths]
    for word in scope.inputs:
        word.scope = scope
    token = _scope.set(scope)
    try:
        results = function(scope.inputs[:count], *scope.inputs[count:])
        scope.outputs = as_words(results, "Its result")
    finally:
        _scope.reset(token)
    for name, after in _surroundings(function).items():
        if [*map(id, after)] != [*map(id, before.get(name, ()))]:
            raise ArgumentError(
                f"{function.__name__} changes {name}, which is outside it. In repeat() or branch() "
                "it is traced just once, so pass all that changes through its words, or use a "
                "Python loop."
            )
    scope.is_over = True
    return scope


def _results(
    op: str, operands: Sequence[Word], data: Any, like: Sequence[Word], *scopes: Scope
) -> list[Word]:
    widths = [word.bits for word in like]
    if any([word.bits for word in scope.outputs] != widths for scope in scopes):
        rule = "what it is given" if op == "repeat" else "the other"
        raise ArgumentError(f"In {op}(), a function must give as many words as {rule}, as wide.")
    whole = record(op, 32, *operands, data=(scopes, data), known=Known.PER_INDEX)
    whole.scope = _scope.get()
    return [record("result", bits, whole, data=at) for at, bits in enumerate(widths)]


def repeat(
    step: Callable[..., Sequence[Word]], state: Sequence[Word], items: Sequence[Any]
) -> list[Word]:
    """For each item, `state = step(state, item)`: one loop on the device, if they are constants.

    An item is an integer or a word, or a tuple of them that is passed spread out. Integers arrive
    as words, as wide as the state's first. A Python loop does the same, but is written out.
    """
    state = as_words(state, "The state")
    bits = state[0].bits if state else 32
    spread = (each if isinstance(each, tuple | list) else [each] for each in items)
    rows = [[as_word(each, bits) for each in item] for item in spread]
    fits_a_table = all(not word.known and word.bits == bits for row in rows for word in row)
    if not (rows and fits_a_table and any(word.known for word in state)):
        for row in rows:
            state = as_words(step(list(state), *row), "Its result")
        return state
    if len({*map(len, rows)}) > 1:
        raise ArgumentError("In repeat(), every turn needs as many constants.")
    table = tuple(tuple(word.value for word in row) for row in rows)
    widths = [word.bits for word in (*state, *rows[0])]
    return _results("repeat", state, table, state, _trace(step, widths, len(state)))


def branch(
    condition: Word,
    if_set: Callable[[list[Word]], Sequence[Word]],
    if_zero: Callable[[list[Word]], Sequence[Word]],
    words: Sequence[Word],
) -> list[Word]:
    """`if_set(words)` where the condition is not zero, and `if_zero(words)` where it is."""
    words = as_words(words, "words")
    if not (isinstance(condition, Word) and condition.known):
        return as_words((if_set if condition else if_zero)(words), "Its result")
    arms = [_trace(arm, [word.bits for word in words], len(words)) for arm in (if_set, if_zero)]
    return _results("branch", [condition, *words], None, arms[0].outputs, *arms)
