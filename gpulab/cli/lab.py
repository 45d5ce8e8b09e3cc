"""`gpulab lab`: gives the user copies of the notebooks, and starts JupyterLab on them."""

import hashlib
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from gpulab.errors import GpuLabError

RECORD = ".gpulab-copies.json"  # the SHA-256 of each notebook as it was copied


def shipped_notebooks() -> list[Path]:
    """A wheel has them inside the package, a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = (
        package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
    )
    return sorted(folder.glob("*.ipynb"))


def _without_outputs(notebook: Path) -> bytes:
    """The stored outputs are there for the tests, and tell of another machine's devices."""
    contents = json.loads(notebook.read_bytes())
    for cell in contents["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    return json.dumps(contents, indent=1, ensure_ascii=False).encode() + b"\n"


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def _write_whole(path: Path, contents: bytes) -> None:
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    unfinished.write_bytes(contents)
    unfinished.replace(path)


def copy_notebooks(notebooks: Sequence[Path], folder: Path) -> list[str]:
    """Add or update the copies. Gives the names of those kept although there is a newer one."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        copied = dict(json.loads((folder / RECORD).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):  # then every copy counts as changed
        copied = {}
    kept = []
    for notebook in notebooks:
        copy, contents = folder / notebook.name, _without_outputs(notebook)
        shipped, present = _digest(contents), _digest(copy.read_bytes()) if copy.exists() else None
        if present not in (None, shipped, copied.get(copy.name)):
            kept += [copy.name] * (copied.get(copy.name) != shipped)
            continue
        if present != shipped:
            _write_whole(copy, contents)
        copied[copy.name] = shipped
    _write_whole(folder / RECORD, json.dumps(copied, indent=2).encode())
    return kept


def start_lab(folder: Path | None, jupyter_arguments: Sequence[str]) -> None:
    folder = folder or Path("." if Path(RECORD).exists() else "gpulab-notebooks")
    folder, notebooks = folder.expanduser().absolute(), shipped_notebooks()
    first_visit = not (folder / RECORD).exists()
    try:
        kept = copy_notebooks(notebooks, folder)
    except OSError as error:
        raise GpuLabError(f"Cannot keep notebooks in {folder}: {error}. Use --folder.") from error
    print(f"Your notebooks are in {folder}", file=sys.stderr)
    for name in kept:
        print(f"Kept your {name}. Rename it to get gpulab's as well.", file=sys.stderr)

    from jupyterlab.labapp import LabApp

    settings = [
        f"--ServerApp.root_dir={folder}",
        "--ServerApp.kernel_websocket_connection_class=gpulab.cli.connection.PromptConnection",
    ]
    if first_visit:
        settings.append(f"--LabApp.default_url=/lab/tree/{notebooks[0].name}")
    LabApp.launch_instance([*settings, *jupyter_arguments])
