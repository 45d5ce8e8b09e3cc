"""Plots how many attempts some searches took, against the geometric distribution."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from gpulab.widgets.plots import INK, Plot


def plot_attempts(attempts: Sequence[int], expected: float, device: str) -> bytes:
    """As a PNG. A search takes more than n attempts with the chance (1 - 1/expected)^n."""
    width = max(round(expected / 4), 1)
    edges = width * np.arange(max(21, -(-max(attempts) // width) + 1))
    longer = np.exp(edges * np.log1p(-min(1 / expected, 1 - 1e-12)))
    figure = Figure(figsize=(4.2, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.hist(
        attempts,
        (edges + 0.5).tolist(),
        color="#2196f3",
        label=f"{len(attempts)} searches on {device}",
    )
    axes.stairs(
        -len(attempts) * np.diff(longer),
        edges + 0.5,
        color="#e69f00",
        lw=2,
        label="geometric distribution",
    )
    axes.axvline(
        expected,
        color=INK,
        ls=":",
        label=f"expected {expected:,.4g}, mean {np.mean(attempts):,.4g}",
    )
    axes.set(xlabel="attempts until a hash passed", ylabel="searches")
    for text in axes.legend(frameon=False, labelcolor=INK, fontsize="small").texts:
        text.set_parse_math(False)
    return Plot(figure, "attempts").png()
