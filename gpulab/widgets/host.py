"""What the live view must know about IPython, ipykernel and JupyterLab."""

import os
from collections.abc import Callable
from typing import Any

from IPython.core.getipython import get_ipython

_closers: dict[Callable[[], None], str] = {}


def _shell() -> Any:
    return get_ipython()  # type: ignore[no-untyped-call]


def _request_metadata() -> dict[str, Any]:
    kernel = getattr(_shell(), "kernel", None)
    return dict(kernel.get_parent().get("metadata") or {}) if kernel else {}


def close_with_cell(close: Callable[[], None]) -> None:
    """Call `close` when the running cell is run again, or once it has been deleted."""
    if cell := _request_metadata().get("cellId"):
        _shell().events.register("pre_run_cell", _close_outdated)  # it is registered only once
        _closers[close] = cell


def forget(close: Callable[[], None]) -> None:
    _closers.pop(close, None)


def _close_outdated(info: Any) -> None:
    outdated = {info.cell_id, *_request_metadata().get("deletedCells", ())}
    for close, cell in list(_closers.items()):
        if cell in outdated:
            close()


def answer_while_cells_run(widget: Any) -> None:
    """JupyterLab sends a widget's messages to a subshell, which is free while a cell runs.

    ipykernel redirects them to the shell that last used the comm: the busy one, at first.
    """
    widget.comm._reply_subshell_for = lambda data, requested: requested


def needs_separate_still() -> bool:
    """JupyterLab shows an error for a saved widget, and not the picture that is bundled with it."""
    return "JPY_SESSION_NAME" in os.environ
