"""matplotlib in a function that a live view calls. Only the user's code imports it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from gpulab.errors import ArgumentError

_is_drawing = ContextVar("is_drawing", default=False)


def _refuse(figure: Any) -> None:
    if _is_drawing.get():
        raise ArgumentError(
            "A view cannot make figures with pyplot: it draws while cells run, and their plots "
            "would get mixed up. Draw on a matplotlib.figure.Figure(), and return that."
        )


@contextmanager
def without_pyplot() -> Iterator[None]:
    """pyplot calls its hooks on each figure that it makes, on any thread."""
    settings = getattr(sys.modules.get("matplotlib"), "rcParams", {})
    hooks, hook = settings.get("figure.hooks", []), f"{__name__}:{_refuse.__name__}"
    token = _is_drawing.set(True)
    hooks.append(hook)
    try:
        yield
    finally:
        hooks.remove(hook)
        _is_drawing.reset(token)


def drawn_if_figure(image: Any) -> Any:
    if not isinstance(image, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
        return image
    canvas = import_module("matplotlib.backends.backend_agg").FigureCanvasAgg(image)
    canvas.draw()
    return canvas.buffer_rgba()
