"""The live view of a shader that nothing was tuned to, from tiny to 4K, at a laptop's size."""

import re
import statistics
import tempfile
import time
from pathlib import Path

import gpulab
from benchmarks.latency import SIZES
from benchmarks.measuring import print_table
from tests.browser import chromium, lab_server

READOUT = "panel.node.querySelector('.gpulab-screen').textContent"


def main() -> None:
    rows, project = [], str(Path(__file__).parents[1])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        root = Path(folder)
        with lab_server(root) as server, chromium(root) as lab:
            lab.visit(server)
            for size in SIZES:
                lab.new_notebook(
                    f"import sys; sys.path.append({project!r})\n"
                    f"from benchmarks.formulas import cells\ncells.live(size={size})"
                )
                lab.run()
                time.sleep(2)
                seen = [time.sleep(1) or lab.js(READOUT).replace(",", "") for _ in range(5)]
                rates = zip(
                    *(map(float, re.findall(r"([\d.]+) FPS", s)) for s in seen), strict=True
                )
                rows.append(["{}×{}".format(*size), *map(statistics.median, rates)])
                lab.close_notebook()
    head = ["", "Kernel, FPS", "Painted, FPS"]
    print_table(f"The live view on {gpulab.device()}", head, rows)
