"""The live view at 960² in Chromium, beside jupyter_rfb, on a local link and a far one."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gpulab
from benchmarks.measuring import print_table
from tests.browser import Lab, chromium, lab_server
from tests.slow_link import SlowLink

SECONDS, ROUNDS = 6, 3
FAR = (0.05, 20e6)
SETTINGS = [("wave", None), ("ripple", None), ("fractal", None), ("fractal", FAR)]
VIEWERS = {
    "gpulab": "show_gpulab({!r})",
    "jupyter_rfb, 2 frames in flight (its default)": "show_rfb({!r}, 2)",
    "jupyter_rfb, 4 frames in flight": "show_rfb({!r}, 4)",
    "jupyter_rfb, 8 frames in flight": "show_rfb({!r}, 8)",
}


def observe(lab: Lab, call: str, link: SlowLink | None) -> dict:
    project = str(Path(__file__).parents[1])
    lab.new_notebook(
        f"import sys; sys.path.append({project!r})\nfrom benchmarks.scenes import *\n{call}"
    )
    lab.run()
    lab.wait("readStamp() && panel.node.querySelector('.noUi-target')")
    if link:
        link.shape = FAR
    time.sleep(1.5)
    seen = lab.js(f"observe({SECONDS})")
    if link:
        link.shape = None
    lab.close_notebook()
    print(call, f"{seen['fps']:.1f} FPS", seen.get("caption", ""), file=sys.stderr)
    return seen


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        root = Path(folder)
        with lab_server(root) as server, chromium(root, (1500, 1860)) as lab:
            for scene, shape in SETTINGS:
                link = SlowLink(server["port"]) if shape else None
                lab.visit(server, link and link.port)
                lab.js(Path(__file__).with_name("observer.js").read_text())
                rounds = [
                    [observe(lab, call.format(scene), link) for call in VIEWERS.values()]
                    for _ in range(ROUNDS)
                ]
                for viewer, runs in zip(VIEWERS, zip(*rounds, strict=True), strict=True):
                    fps = np.median([run["fps"] for run in runs])
                    waits = np.percentile([ms for run in runs for ms in run["latencies"]], [50, 95])
                    where = "50 ms, 20 Mbit/s" if shape else "local"
                    rows.append(
                        [scene, where, viewer, f"{fps:.1f}", *(f"{ms:.0f}" for ms in waits)]
                    )
    head = ["Picture", "Link", "Viewer", "Painted FPS", "Slider to pixel, ms", "95th percentile"]
    print_table(f"Kernel, server and Chromium all on {gpulab.device('cpu')}", head, rows)
