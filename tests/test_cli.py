import json
import subprocess
import sys

import nbformat
import pytest

import gpulab
from gpulab.cli import main
from gpulab.cli.lab import RECORD, copy_notebooks, shipped_notebooks


def test_import_loads_nothing_heavy_and_no_driver():
    program = "import sys, gpulab; print(*sorted(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = {"numpy", "numba", "llvmlite", "pyopencl", "ipywidgets", "cuda.bindings"}
    assert "gpulab" in loaded and not heavy.intersection(loaded)


def test_every_public_name_exists():
    assert all(getattr(gpulab, name).__doc__ for name in gpulab.__all__)


def test_devices(capsys):
    assert main(["devices"]) == 0
    text = capsys.readouterr().out
    assert all(f"{device.id}  {device.name}" in text for device in gpulab.devices())
    assert main(["devices", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)["platforms"]
    assert [p["name"] for p in listed] == [p.name for p in gpulab.platforms()]
    assert all(p["devices"] or p["problem"]["remedy"] for p in listed)


@pytest.mark.parametrize("size", ["48x20", " 48 X 20", "48×20", "48,20"])
def test_wave(size, device, capsys):
    arguments = ["wave", "--size", size, "--frames", "1,000", "--device", device.id.upper()]
    assert main([*arguments, "--cycles", "3", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert list(report) == ["sync", "pipelined"]
    for result in report.values():
        assert (result["size"], result["frames"], result["device"]) == ([48, 20], 1000, str(device))
        assert result["fps"] == pytest.approx(1000 / result["seconds"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--size", "20000"], "16,384"),
        (["--device", "tpu"], "Present"),
        (["--frames", "0"], "from 1"),
    ],
)
def test_a_bad_option_gives_a_message_and_no_traceback(arguments, message, capsys):
    assert main(["wave", *arguments]) == 1
    output = capsys.readouterr()
    assert message in output.err and not output.out


def test_a_folder_that_cannot_be_made(tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    assert main(["lab", "--folder", str(tmp_path / "file")]) == 1
    assert "--folder" in capsys.readouterr().err
    assert (tmp_path / "file").read_text() == "mine"


def test_copies_are_valid_notebooks_without_another_machines_outputs(tmp_path):
    copy_notebooks(shipped_notebooks(), tmp_path)
    copies = sorted(tmp_path.glob("*.ipynb"))
    assert [copy.name for copy in copies][:2] == ["00_welcome.ipynb", "01_wave.ipynb"]
    for copy in copies:
        nbformat.validate(notebook := nbformat.read(copy, 4))
        assert not any(cell.get("outputs") for cell in notebook.cells)


def test_only_unchanged_copies_are_updated(tmp_path):
    folder, names = tmp_path / "mine", ["changed", "untouched", "deleted", "own"]
    shipped = [tmp_path / name for name in names]

    def ship(edition):
        for path in shipped:
            path.write_text(json.dumps({"cells": [], "edition": edition}))
        return copy_notebooks(shipped, folder)

    def editions():
        return [json.loads((folder / name).read_text())["edition"] for name in names]

    folder.mkdir()
    (folder / "own").write_text('{"edition": "there before"}')
    ship(1)
    (folder / "changed").write_text('{"edition": "my work"}')
    (folder / "deleted").unlink()
    assert ship(1) == ["own"]
    assert ship(2) == ["changed", "own"]
    assert editions() == ["my work", 2, 2, "there before"]
    (folder / RECORD).write_text("{ cut sho")
    ship(3)
    assert editions() == ["my work", 2, 2, "there before"]
