"""`tune` beside an exhaustive sweep. Each starts from the plain function.

The sweep does as a loop over the candidates would: it compiles, checks and times each in turn.
"""

from unittest.mock import patch

import gpulab
from benchmarks import classics, tunables
from benchmarks.measuring import print_table


def main() -> None:
    device, rows = gpulab.device(), []
    warming = classics.job("transpose", 64)
    gpulab.tune(warming.kernel, *warming.arguments, progress=False)
    for name, (function, arguments, options) in tunables.cases(
        2048 if device.type == "gpu" else 256
    ).items():
        tuned = gpulab.tune(function, *arguments, progress=False, **options)
        with patch("gpulab.analysis.ahead.MOST_PROCESSES", 1):
            swept = gpulab.tune(function, *arguments, exhaustive=True, progress=False, **options)
        found = {"tuned": tuned, "swept": swept}
        ours, best = (each.seconds for each in gpulab.compare(found, *arguments).timings)
        rows.append(
            [
                name,
                f"{len(tuned.trials)} of {swept.candidates}",
                f"{1e6 * ours:,.1f}; {1e6 * best:,.1f}",
                f"{ours / best - 1:+.1%}",
                f"{tuned.tuning_seconds:.1f}; {swept.tuning_seconds:.1f}",
                f"1/{swept.tuning_seconds / tuned.tuning_seconds:.1f}",
            ]
        )
    head = ["", "Tried", "Kernel, µs: tuned; swept", "Loss", "Seconds: tune; sweep", "Share"]
    print_table(f"Tuning on {device}", head, rows)
