import argparse
from importlib import import_module

SUITES = {
    "gpu": "frame loops against CUDA C++, Numba and CuPy (needs an NVIDIA GPU, nvcc and CuPy)",
    "cpu": "frames against NumPy, Numba, Taichi and Warp (needs the peers group)",
    "browser": "the live view against jupyter_rfb (needs Chromium and the peers group)",
    "latency": "import, first frames, and a call to render()",
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
suites = parser.add_subparsers(dest="suite", required=True)
for name, purpose in SUITES.items():
    suites.add_parser(name, help=purpose)
import_module(f"benchmarks.{parser.parse_args().suite}").main()
