"""Whether NVIDIA's compiler is installed and usable. That takes no driver."""

import sys
from importlib.util import find_spec

import numpy as np
from numpy.lib import NumpyVersion

from gpulab.backends.contract import Problem

_REMEDY = 'Run: pip install "numba-cuda[cu12]" nvidia-cuda-nvdisasm'


def toolkit_problem(driver_version: int | None = None) -> Problem | None:
    if find_spec("numba_cuda") is None:
        remedy = "Use Linux or Windows." if sys.platform == "darwin" else _REMEDY
        return Problem("Finding numba-cuda", "It is not installed.", remedy)
    if NumpyVersion(np.__version__) >= "2.5.0":
        cause = f"numba-cuda cannot compile on NumPy {np.__version__}."
        return Problem("Checking NumPy", cause, 'Run: pip install "numpy<2.5"')

    from cuda import pathfinder
    from cuda.bindings import nvjitlink

    for library in ("nvvm", "nvrtc", "nvJitLink"):
        try:
            pathfinder.load_nvidia_dynamic_lib(library)
        except (RuntimeError, OSError):
            return Problem("Loading the CUDA toolkit", f"Its {library} did not load.", _REMEDY)
    if driver_version and (toolkit := nvjitlink.version()[0]) > (most := driver_version // 1000):
        cause = f"The toolkit is CUDA {toolkit}, but the driver runs CUDA {most} at most."
        return Problem("Matching toolkit and driver", cause, f"Update the driver. Or: {_REMEDY}")
    return None
