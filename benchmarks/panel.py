"""How soon the hash panel shows a new target while a search has the device."""

import tempfile
from pathlib import Path

import numpy as np

import gpulab
from benchmarks.measuring import print_table
from tests.browser import chromium, lab_server

CELL = """import gpulab
panel = gpulab.hash_panel(target=gpulab.Target.from_zero_bits(80))
panel.start()
panel"""
MOVE_THE_SLIDER = """(async () => {
  const slider = panel.node.querySelector(".noUi-target").noUiSlider;
  const shown = () => panel.node.querySelector(".gpulab-batch-caption").textContent;
  const waits = [];
  for (let move = 0; move < 40; move++) {
    await new Promise((resume) => setTimeout(resume, 100 + 50 * Math.random()));
    const [before, began] = [shown(), performance.now()];
    slider.set(40 + (move % 2));
    while (shown() === before) await new Promise(requestAnimationFrame);
    waits.push(performance.now() - began);
  }
  return waits;
})()"""


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with lab_server(Path(folder)) as server, chromium(Path(folder)) as lab:
            lab.visit(server)
            lab.new_notebook(CELL)
            lab.run()
            lab.wait("panel.node.querySelector('.gpulab-status')?.dataset.state === 'searching'")
            waits = lab.js(MOVE_THE_SLIDER)
            if not lab.python("panel.running"):
                raise SystemExit("The search ended before the slider did.")
        figures = [f"{ms:.0f}" for ms in np.percentile(waits, [50, 95, 100])]
    title = f"Slider to picture during a search on {gpulab.device()}, ms"
    print_table(title, ["Median", "95th percentile", "Worst"], [figures])
