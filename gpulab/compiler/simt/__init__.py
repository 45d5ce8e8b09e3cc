"""Compiles Numba CUDA kernels for the CPU, where a vector's lanes play a block's threads.

Numba's CUDA front end types and lowers the kernel, so its arithmetic is that of `cuda.jit`.
`reading` makes a graph of the result, `divergence` finds what the threads have in common, and
`blocks` emits the code that runs them.
"""
