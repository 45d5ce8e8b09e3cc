"""Devices: one contract, and one back end for each of CUDA, the CPU and OpenCL."""
