"""A Python function becomes GPU or CPU code.

    tracing/   Numba's bytecode analysis -> a typed, scalar `Program`, with every call inlined
    maths/     numbers known only at run time, and the functions of them
    targets/   a `Program` -> a Numba CUDA kernel, or masked vector code for the CPU

Numba's own typing is not used for shaders. It widens to float64, and LLVM does not vectorise a
pixel loop that holds another loop or a call to `math`.
"""
