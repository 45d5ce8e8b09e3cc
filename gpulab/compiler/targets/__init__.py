"""Code generators: each turns a pixel program or a sweep into a kernel for one kind of device."""

from importlib import import_module
from typing import TYPE_CHECKING

from gpulab.backends.contract import Device
from gpulab.compiler.program import Program
from gpulab.compiler.targets.pixels import PixelKernel

if TYPE_CHECKING:
    from gpulab.compiler.targets.sweeping import Recipe, SweepKernel


def compile_pixels(
    program: Program, argument_types: tuple[type, ...], device: Device
) -> PixelKernel:
    generator = import_module(f"gpulab.compiler.targets.{device.target}")
    kernel: PixelKernel = generator.compile_pixels(program, argument_types, device.architecture)
    return kernel


def compile_sweep(recipe: "Recipe", device: Device) -> "SweepKernel":
    generator = import_module(f"gpulab.compiler.targets.{device.target}_sweeps")
    kernel: SweepKernel = generator.compile_sweep(recipe, device.architecture)
    return kernel
