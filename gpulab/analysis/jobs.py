"""A kernel with its arguments, as inspect, tune and compare take them."""

import itertools
import math
import operator
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gpulab.analysis import coverage
from gpulab.analysis.bench import Bench
from gpulab.analysis.coverage import Sizes
from gpulab.backends import discovery
from gpulab.backends.contract import Device, Grid
from gpulab.compiler.simt.blocks import LARGEST_SAMPLE
from gpulab.compiler.simt.graph import WARP, Graph
from gpulab.compiler.simt.worker import MOST_THREADS
from gpulab.errors import ArgumentError, ArgumentTypeError, CompileError, KernelError
from gpulab.kernels.arguments import nbytes_of
from gpulab.kernels.checking.checker import run_checked
from gpulab.kernels.checking.report import CheckReport
from gpulab.kernels.grids import as_written, check_limits, read_brackets
from gpulab.kernels.kernel import kernel as make_kernel
from gpulab.kernels.launching import Binding, Launcher, device_holding
from gpulab.kernels.variants import Variants

USUAL_BLOCKS = {1: (256, 1, 1), 2: (32, 8, 1), 3: (32, 4, 2)}
FEW_BLOCKS, COUNTING_SECONDS = 4, 0.4


class UnknownGrid(ArgumentError):
    """A kernel's indices do not tell how many blocks it needs."""


@dataclass
class Job:
    """`grid` is None until one is chosen."""

    variants: Variants
    arguments: Sequence[Any]
    grid: Grid | None = None
    home: Device | None = None  # that the kernel is tied to

    def __post_init__(self) -> None:
        self.variant, self.parts = self.variants.for_arguments(self.arguments)

    @staticmethod
    def take_apart(given: Any) -> tuple[Variants, Grid | None, Device | None]:
        """A kernel, or one with its brackets."""
        if isinstance(given, Launcher):
            return given._variants, given._grid, given._device
        if not hasattr(given, "py_func") and hasattr(given, "griddim"):  # Numba's, with brackets
            grid = Grid(given.griddim, given.blockdim, given.sharedmem)
            return make_kernel(given.dispatcher)._variants, grid, None
        if hasattr(given, "controls") or isinstance(given, str):
            raise ArgumentTypeError(f"A CUDA kernel is needed here, and not {given!r}.")
        made = make_kernel(given)
        return made._variants, None, made._device

    @classmethod
    def of(cls, given: Any, arguments: Sequence[Any]) -> "Job":
        if hasattr(given, "launch_for"):  # a tuning
            given, arguments = given.launch_for(arguments)
        variants, grid, home = cls.take_apart(given)
        return cls(variants, arguments, grid, home)

    def with_launch(
        self, grid: Any = None, block: Any = None, shared_bytes: int = 0, **others: Any
    ) -> "Job":
        """As given by name. With only a block, the grid covers the arrays."""
        if others:
            raise ArgumentTypeError(f"There is no option named {next(iter(others))} for a kernel.")
        if block is None:
            if grid is not None or shared_bytes:
                raise ArgumentTypeError("grid= and shared_bytes= need block= too.")
            return self
        if grid is None and not (grid := self.covering(read_brackets((1, block))[0].threads)):
            raise self.unknown_grid()
        return replace(self, grid=read_brackets((grid, block, 0, shared_bytes))[0])

    def device(self, choice: str | Device | None) -> Device:
        device = discovery.device(choice or self.home or device_holding(self.parts))
        discovery.target_of(device, "kernels written in Python")
        return device

    @cached_property
    def graph(self) -> Graph | None:
        """None if only a GPU can run it."""
        try:
            return self.variant.plain.graph
        except CompileError as error:
            if error.__cause__:  # Numba's own complaint, which a GPU would get too
                raise
            return None

    def covering(self, block: Sizes) -> Sizes | None:
        return coverage.blocks_to_cover(self.graph, self.parts, block) if self.graph else None

    def shortfall(self) -> str:
        """Words for when the kernel's own guards ask for more threads than its grid has."""
        assert self.grid
        wanted = self.graph and coverage.blocks_for_guards(
            self.graph, self.parts, self.grid.threads
        )
        if not wanted or all(map(operator.ge, self.grid.blocks, wanted)):
            return ""
        needed = as_written(tuple(map(max, self.grid.blocks, wanted)))
        return (
            f"its grid is {as_written(self.grid.blocks)}, and the kernel's guards ask for {needed}"
        )

    def unknown_grid(self) -> UnknownGrid:
        name = self.variants.name
        return UnknownGrid(
            f"The grid of {name} cannot be told from its indices. Pass {name}[grid, block] in "
            f"place of {name}."
        )

    def block_shapes(self) -> list[Sizes]:
        """Those worth a try, the likeliest first. Threads that work together need powers of two."""
        graph, powers = self.graph, [2**n for n in range(11)]
        given = [self.grid.blocks, self.grid.threads] if self.grid else []
        dimensions = coverage.dimensions_of(graph) if graph else coverage.dimensions_in(given)
        tiles = [each.shape for each in graph.arrays if each.space == "shared"] if graph else [()]
        sides = [powers if axis < dimensions else [1] for axis in range(3)]
        if dimensions == 1 and not tiles and not (graph and graph.uses_warps):
            sides[0] = [32, 64, 96, 128, 192, 256, 384, 512, 768, 1024]
        usual: Any = USUAL_BLOCKS[dimensions]
        if tile := next((each for each in tiles if len(each) == dimensions and all(each)), None):
            usual = (*tile[::-1], 1, 1)[:3]
        usual = self.grid.threads if self.grid else usual
        fewest = min(WARP, math.prod(usual))
        shapes: list[Any] = [
            each
            for each in itertools.product(*sides)
            if fewest <= math.prod(each) <= MOST_THREADS and each[2] <= 64
        ]
        shapes += [usual] * (usual not in shapes and math.prod(usual) <= MOST_THREADS)

        def distance(shape: Sizes) -> float:
            return sum(abs(math.log(a / b)) for a, b in zip(shape, usual, strict=True))

        return sorted(shapes, key=distance)

    def with_a_grid(self, host: Bench) -> "Job":
        """If it has none, the likeliest that covers its arrays without a fault."""
        if self.grid:
            return self
        grids = [Grid(blocks, b) for b in self.block_shapes() if (blocks := self.covering(b))]
        if not grids:
            raise self.unknown_grid()
        sound = (grid for grid in grids if not self.fault(host, grid, thoroughly=True))
        return replace(self, grid=next(sound, grids[0]))

    def fault(self, host: Bench, grid: Grid, thoroughly: bool = False) -> KernelError | None:
        """What the grid's corners and a few more blocks do wrong on the CPU.

        On a GPU a bad index may lose the context. `thoroughly` looks for races and the like too.
        """
        if not self.graph:
            return None
        check_limits(grid, host.device)
        parts, sample = host.parts_for(self.variant, self.parts), _telling_blocks(grid)
        host.reset(outputs=False)
        try:
            if thoroughly:
                run_checked(self.variant, grid, parts, host.queue, sample)
            else:
                code = self.variant.plain.code_for(grid, sample=sample)
                Binding(self.variant, code, grid, host.device, host.queue, nbytes_of(parts)).run(
                    parts
                )
        except KernelError as error:
            return error.with_traceback(None)
        return None

    def count(self, host: Bench) -> tuple[CheckReport, float]:
        """Count on as many blocks as a moment allows. Gives also the grid's blocks for each one."""
        assert self.grid
        grid, blocks = self.grid, math.prod(self.grid.blocks)
        parts = host.parts_for(self.variant, self.parts)

        def run(size: int) -> tuple[CheckReport, float]:
            sample = random.Random(0).sample(range(min(blocks, 2**31)), size)
            host.reset(outputs=False)
            began = time.perf_counter()
            report = run_checked(self.variant, grid, parts, host.queue, (*sample,), races=False)
            return report, time.perf_counter() - began

        report, seconds = run(size := min(blocks, FEW_BLOCKS))
        while size < min(blocks, LARGEST_SAMPLE) and (
            size == FEW_BLOCKS or seconds < COUNTING_SECONDS / 4
        ):
            report, seconds = run(size := min(4 * size, blocks, LARGEST_SAMPLE))
        if size < blocks and seconds * blocks / size < COUNTING_SECONDS:
            return run(0)[0], 1.0
        return report, blocks / size


def _telling_blocks(grid: Grid) -> tuple[int, ...]:
    across, down, _ = grid.blocks
    corners = itertools.product(*({0, side - 1} for side in grid.blocks))
    numbers = {x + across * (y + down * z) for x, y, z in corners}
    numbers |= {1, across, math.prod(grid.blocks) // 2}
    return tuple(sorted(each for each in numbers if each < min(math.prod(grid.blocks), 2**31)))
