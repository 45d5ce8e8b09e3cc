"""`inspect`'s bytes and operations beside Nsight Compute's counters."""

import csv
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gpulab
from benchmarks import classics, tunables
from benchmarks.measuring import print_table

_FLOPS = {"add": 1, "mul": 1, "fma": 2}
COUNTERS = {
    "Bytes in memory": {"dram__bytes_read.sum": 1, "dram__bytes_write.sum": 1},
    "Bytes requested": {
        f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum": 32
        for op in ("ld", "st", "red", "atom")
    },
    "Flops": {
        f"smsp__sass_thread_inst_executed_op_{kind}{op}_pred_on.sum": _FLOPS[op]
        for kind in "fd"
        for op in _FLOPS
    },
}


def launches() -> Iterator[tuple[str, Callable[[], Any], Callable[[], Any]]]:
    """Each with its name, its launch and its inspection."""
    sizes = {
        "saxpy": 2**26,
        "reduction": 2**26,
        "stencil": 8192,
        "transpose": 8192,
        "matmul": 2048,
        "mandelbrot": 8192,
    }
    jobs = {name: classics.job(name, size) for name, size in sizes.items()}
    kernels = {n: (gpulab.kernel(j.kernel)[j.grid, j.block], j.arguments) for n, j in jobs.items()}
    a, b, _ = jobs["matmul"].arguments
    kernels["plain product"] = (
        gpulab.kernel(tunables.plain_product)[(64, 256), (32, 8)],
        (a, b, np.empty_like(a)),
    )
    kernels["uncoalesced stencil"] = (
        gpulab.kernel(classics.stencil)[(8192, 32), (1, 256)],
        jobs["stencil"].arguments,
    )
    for name, (launcher, arguments) in kernels.items():
        yield name, partial(launcher, *arguments), partial(gpulab.inspect, launcher, *arguments)
    for shader in (gpulab.gallery.ripple, gpulab.gallery.julia, gpulab.gallery.spheres):
        size = {"size": (8192, 8192)}
        yield (
            f"{shader.__name__} (shader)",
            partial(shader.render, **size),
            partial(gpulab.inspect, shader, **size),
        )


def counted() -> list[dict[str, float]]:
    metrics = ",".join(name for group in COUNTERS.values() for name in group)
    command = [
        "ncu",
        "--csv",
        "--print-units",
        "base",
        "--clock-control",
        "none",
        "--metrics",
        metrics,
    ]
    text = subprocess.check_output([*command, sys.executable, "-m", __spec__.name], text=True)
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        found[row["ID"]][row["Metric Name"]] = float(row["Metric Value"].replace(",", ""))
    return [
        {
            name: sum(each[m] * weight for m, weight in group.items())
            for name, group in COUNTERS.items()
        }
        for each in found.values()
    ]


def main() -> None:
    rows = []
    for (name, _, inspection), theirs in zip(launches(), counted(), strict=True):
        point = inspection().roofline
        pairs = zip(
            (point.nbytes, point.work.requested_bytes, point.flops), theirs.values(), strict=True
        )
        cells = (
            f"{ours / 1e6:,.0f}; {other / 1e6:,.0f}"
            + f" ({ours / max(other, 1):.2f})" * (other > 0)
            for ours, other in pairs
        )
        rows.append([name, *cells, f"{point.share:.0%} of {point.bound}"])
    title = f"Millions, by inspect; by Nsight Compute (their ratio), on {point.device}"
    print_table(title, ["", *COUNTERS, "Roofline"], rows)
    print(f"\nPeaks: {point.bandwidth / 1e9:,.0f} GB/s, {point.peaks[32] / 1e12:.1f} TFLOP/s")


if __name__ == "__main__":  # under the profiler
    for _, launch, _ in launches():
        launch()
