"""A built wheel, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.browser import lab_server

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(not shutil.which("uv") and not os.environ.get("CI"), reason="needs uv")
def test_a_wheel_brings_its_notebooks_and_its_widget(tmp_path, monkeypatch):
    subprocess.run(["uv", "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as contents:
        contents.extractall(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    program = "import gpulab; gpulab.wave.live(); print(gpulab.__file__)"
    used = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert used.startswith(str(tmp_path))
    with lab_server(tmp_path) as server:
        copies = {path.name for path in Path(server["root_dir"]).glob("*.ipynb")}
    assert copies == {path.name for path in ROOT.glob("notebooks/*.ipynb")}
