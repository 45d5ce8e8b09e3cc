"""What widgets must know about IPython, ipykernel and JupyterLab."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ipywidgets
from IPython.core.getipython import get_ipython

_closers: dict[Callable[[], None], str] = {}
_subshell: str | None = None
_running_cell: dict[str, Any] | None = None  # its execute request
_status_lock = threading.Lock()


def _kernel() -> Any:
    return getattr(get_ipython(), "kernel", None)


def assets(*names: str) -> str:
    return "\n".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


def _family(widget: Any) -> list[Any]:
    """A widget and all that it is made of."""
    parts = [*getattr(widget, "children", ()), *map(widget._trait_values.get, ("layout", "style"))]
    return [widget, *(each for part in parts if part is not None for each in _family(part))]


def adopt(widget: Any) -> None:
    """Make a widget answer while cells run, and close when its own cell is run again."""
    for part in _family(widget):
        _answer_while_cells_run(part)
    _close_with_cell(widget.close)


def dismiss(widget: Any) -> None:
    """Close a widget with all its parts, each of which ipywidgets keeps alive until then."""
    _closers.pop(widget.close, None)
    for part in _family(widget):
        ipywidgets.Widget.close(part)


def _close_with_cell(close: Callable[[], None]) -> None:
    """Call `close` when the running cell is run again, or once it has been deleted."""
    global _running_cell
    request = _kernel().get_parent() if _kernel() else {}
    if cell := request.get("metadata", {}).get("cellId"):
        _kernel().shell.events.register("pre_run_cell", _before_cell)  # each registers only once
        _kernel().shell.events.register("post_run_cell", _after_cell)
        _closers[close] = cell
        if threading.current_thread() is threading.main_thread():
            _running_cell = request


def _before_cell(info: Any) -> None:
    global _running_cell
    _running_cell = request = _kernel().get_parent()
    outdated = {info.cell_id, *request.get("metadata", {}).get("deletedCells", ())}
    for close, cell in list(_closers.items()):
        if cell in outdated:
            close()


def _after_cell(result: Any) -> None:
    global _running_cell
    with _status_lock:
        _running_cell = None


def stay_busy() -> None:
    """The kernel calls itself idle after each widget message. If a cell is running, it is not."""

    def correct() -> None:
        with _status_lock:
            if _running_cell:
                _kernel()._publish_status("busy", "shell", _running_cell)

    if _running_cell:
        with suppress(RuntimeError):  # no loop: a thread changed the widget, and not a message
            asyncio.get_running_loop().call_soon(correct)


def _answer_while_cells_run(widget: Any) -> None:
    """Have a widget's messages handled on a subshell of gpulab's own, and not after the cell.

    JupyterLab sends them to a subshell only if a setting says so, and even then ipykernel moves
    them to whichever shell last used the comm. This replaces the hook by which it does that.
    """
    widget.comm._reply_subshell_for = _own_subshell
    # A comm would also announce the end of a cell, at which matplotlib closes the unfinished plot.
    widget.comm.handle_msg = widget._handle_msg


def _own_subshell(data: Any, requested: str | None) -> str | None:
    """Called on the kernel's shell channel thread, the only one that may make subshells."""
    global _subshell
    manager = _kernel().shell_channel_thread.manager
    if _subshell not in manager.list_subshell():
        _subshell = manager._create_subshell()
    return _subshell


def needs_separate_still() -> bool:
    """JupyterLab shows an error for a saved widget, and not the picture that is bundled with it."""
    return "JPY_SESSION_NAME" in os.environ
