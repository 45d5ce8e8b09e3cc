import argparse
import os
import tempfile
from importlib import import_module

SUITES = {
    "gpu": "frame loops against CUDA C++, Numba and CuPy (needs an NVIDIA GPU, nvcc and CuPy)",
    "gpu_hashes": "the check and the search against CUDA C++ (needs the same)",
    "gpu_gallery": "the gallery against tuned CUDA C++ (needs a GPU and nvcc)",
    "gpu_analysis": "inspect against Nsight Compute (needs a GPU and ncu)",
    "tuning": "tune against an exhaustive sweep",
    "quark": "Quark's two forms, and on a CPU against sphlib (needs cc and uv)",
    "cpu_gallery": "the gallery against Taichi and Warp (needs the peers group)",
    "export": "MP4 files against matplotlib's FuncAnimation (needs ffmpeg)",
    "cpu": "frames against NumPy, Numba, Taichi and Warp (needs the peers group)",
    "cpu_hashes": "the search against OpenSSL (needs cc and its headers), the check against NumPy",
    "cpu_kernels": "CUDA kernels on the CPU against Numba's simulator and PoCL, and checked",
    "gpu_kernels": "launches against cuda.jit, and check against compute-sanitizer (needs a GPU)",
    "tasks": "the queue against Numba's streams and pyopencl, several devices, and a cluster",
    "browser": "the live view against jupyter_rfb (needs Chromium and the peers group)",
    "panel": "the hash panel's slider during a search (needs Chromium)",
    "startup": "new processes and commands, with and without stored kernels",
    "latency": "single calls on tiny, usual and large inputs that nothing was tuned to",
    "large_views": "the live view of a new shader, from tiny to 4K (needs Chromium)",
}

if __name__ == "__main__":  # and not in a cluster's workers
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    suites = parser.add_subparsers(dest="suite", required=True)
    for name, purpose in SUITES.items():
        suites.add_parser(name, help=purpose)
    with tempfile.TemporaryDirectory() as store:
        os.environ["GPULAB_CACHE"] = store  # so that a first use is one
        import_module(f"benchmarks.{parser.parse_args().suite}").main()
