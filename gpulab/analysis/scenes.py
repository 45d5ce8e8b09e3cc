"""A shader, or a simulation's step, with its size and its controls' values."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gpulab.analysis.roofline import Work
from gpulab.backends.arrays import Placed
from gpulab.backends.contract import Device, Queue
from gpulab.compiler.program import Kind, Node
from gpulab.images.animations import Animation
from gpulab.images.canvas import Canvas
from gpulab.images.formula import Formula, Formulas
from gpulab.images.parameters import check_mouse, check_size, check_values, real_number
from gpulab.images.shaders import Shader
from gpulab.images.simulations import Simulation
from gpulab.images.stopwatch import Stopwatch

USUAL_SIZE = (1920, 1080)


def _flops(node: Node) -> int:
    counts = {"add": 1, "sub": 1, "mul": 1, "fma": 2}
    return counts.get(node.op, 0) if node.kind is Kind.FLOAT and not node.steady else 0


def _special(node: Node) -> int:
    is_estimate = node.op == "estimate" and node.data[0] not in ("min", "max")
    return (is_estimate or node.op in ("div", "sqrt")) and not node.steady


class Scene:
    """`options` are those of `render`."""

    def __init__(self, animation: Animation, options: Mapping[str, Any]) -> None:
        assert isinstance(animation, Shader | Simulation)
        self.formulas: Formulas = (
            animation.step if isinstance(animation, Simulation) else animation.formulas
        )
        given = dict(options)
        self.size = check_size(given.pop("size", USUAL_SIZE), animation.controls)
        self._t = real_number("t", given.pop("t", 0.0))
        self._mouse = check_mouse(given.pop("mouse", None), self.size)
        self.values = check_values(animation.controls, {**given.pop("controls", {}), **given})
        for name in self.formulas.fixed:
            self.values[name] = Placed.on_host(np.zeros(self.size[::-1], np.float32))
        self.formula = self.formulas.of(self.values)

    def canvas(self, device: Device, queue: Queue, formula: Formula | None = None) -> Canvas:
        canvas = Canvas(formula or self.formula, device, queue, self.size)
        canvas.set(self._mouse, self.values)
        canvas.time.value = self._t
        return canvas

    def bind(self, device: Device, queue: Queue) -> tuple[Callable[..., float], Canvas]:
        """As `Bench.bind`."""
        canvas, stopwatch = self.canvas(device, queue), Stopwatch(device, queue)

        def launch(before: Callable[[], object] = bool) -> float:
            before()
            return stopwatch.time(canvas.launch.start)

        return launch, canvas

    def work(self, device: Device, queue: Queue) -> Work:
        """Its functions are counted as the polynomials that they have become."""

        def total(weight: Callable[[Node], int]) -> float:
            formula = self.formulas.trace(self.values)
            formula.program.count(weight, with_estimates=device.target == "cuda")
            canvas = self.canvas(device, queue, formula)
            canvas.launch.start()
            return float(canvas.read_last().view(np.uint32).sum(dtype=np.uint64))

        written, arrays = 4 * self.size[0] * self.size[1], self.formula.arrays
        read = total(lambda node: node.data.itemsize if node.op == "load" else 0) if arrays else 0
        stored = sum(len(self.values[name].span) for name in arrays)
        flops = {32: total(_flops), 64: 0.0}
        return Work(written + min(read, stored), written + read, 0, flops, total(_special))
