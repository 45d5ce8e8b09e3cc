"""Remembers the outside values that a trace read, to tell when it is out of date."""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

# Python calls these itself, as for `if value:`, so a trace does not see what they read.
_IMPLICIT = ("__bool__", "__len__", "__iter__", "__contains__", "__float__", "__int__", "__index__")


def _fingerprint(value: Any, depth: int = 8) -> Any:
    """Equal for values that trace alike, and changed by a change in place."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, int | float | complex | str | bytes | bytearray | range | np.generic):
        return type(value), repr(value)
    if depth == 0:  # a container may hold itself
        return id(value)
    if isinstance(value, Mapping):
        value = list(value.items())
    elif isinstance(value, partial):
        value = value.func, value.args, value.keywords
    elif isinstance(value, MethodType):
        return id(value.__self__), _fingerprint(value.__func__, depth - 1)
    elif isinstance(value, BuiltinMethodType):  # a new object each time that it is read
        return id(value.__self__), value.__name__
    elif isinstance(value, FunctionType):
        defaults = value.__defaults__, value.__kwdefaults__
        return value, value.__code__, _fingerprint(defaults, depth - 1)
    if isinstance(value, Collection):
        return type(value), [_fingerprint(item, depth - 1) for item in value]
    if hasattr(value, "__dict__") and any(hasattr(type(value), name) for name in _IMPLICIT):
        return id(value), _fingerprint(vars(value), depth - 1)
    return id(value)


class Watch:
    def __init__(self) -> None:
        # The value is kept so that its id is not given to another.
        self._seen: dict[Hashable, tuple[Callable[[], Any], Any, Any]] = {}

    def note(self, owner: Any, name: str, read: Callable[[Any, str], Any]) -> Any:
        """Give `read(owner, name)`, and remember it."""
        value = read(owner, name)
        if (key := (id(owner), name)) not in self._seen:
            self._seen[key] = partial(read, owner, name), value, _fingerprint(value)
        return value

    def changed(self) -> bool:
        try:
            return any(_fingerprint(read()) != before for read, _, before in self._seen.values())
        except (AttributeError, ValueError):  # it has been deleted
            return True
