"""Stand-ins that branch or loop, and so are traced like the user's own helpers."""

from typing import Any


def gcd(*numbers: int) -> int:
    a = 0
    for b in numbers:
        while b:
            a, b = b, a % b
    return abs(a)


def least(items: Any, key: Any) -> Any:
    best = items[0]
    for item in items[1:]:
        if (key(item) < key(best)) if key else (item < best):
            best = item
    return best


def greatest(items: Any, key: Any) -> Any:
    best = items[0]
    for item in items[1:]:
        if (key(item) > key(best)) if key else (item > best):
            best = item
    return best


def index(items: Any, wanted: Any) -> int:
    for at, item in enumerate(items):
        if item == wanted:
            return at
    return 0
