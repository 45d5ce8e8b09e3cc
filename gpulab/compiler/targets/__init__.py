"""Code generators: each turns a pixel program or a sweep into a kernel for one kind of device.

A generator is imported only to compile. A kernel that comes from the store needs none, nor Numba.
"""

from importlib import import_module

from gpulab.backends.contract import Device
from gpulab.compiler import store
from gpulab.compiler.program import Program
from gpulab.compiler.targets.pixels import PixelKernel
from gpulab.compiler.targets.sweeping import Recipe, SweepKernel


def compile_pixels(
    program: Program, argument_types: tuple[type, ...], device: Device
) -> PixelKernel:
    def afresh() -> PixelKernel:
        generator = import_module(f"{__name__}.{device.target}")
        kernel: PixelKernel = generator.compile_pixels(program, argument_types, device.architecture)
        return kernel

    return store.kept((program.form(), argument_types), device, afresh)


def compile_sweep(recipe: Recipe, device: Device) -> SweepKernel:
    def afresh() -> SweepKernel:
        generator = import_module(f"{__name__}.{device.target}_sweeps")
        kernel: SweepKernel = generator.compile_sweep(recipe, device.architecture)
        return kernel

    return store.kept(recipe.form, device, afresh)
