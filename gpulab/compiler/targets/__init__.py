"""Code generators: each turns a pixel program into a kernel for one kind of device."""

from importlib import import_module

from gpulab.backends.contract import Device
from gpulab.compiler.program import Program
from gpulab.compiler.targets.pixels import PixelKernel


def compile_pixels(
    program: Program, argument_types: tuple[type, ...], device: Device
) -> PixelKernel:
    generator = import_module(f"gpulab.compiler.targets.{device.target}")
    kernel: PixelKernel = generator.compile_pixels(program, argument_types, device.architecture)
    return kernel
