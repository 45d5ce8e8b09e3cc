"""Quark's two forms on the best device. On the CPU, also one core beside sphlib's C code."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import gpulab
from benchmarks.cpu_hashes import AVX2
from benchmarks.measuring import in_turns, print_table

BLOCK = gpulab.QUARKCOIN_GENESIS
START = 11_500_000  # from here, the block's own nonce is the first to pass
FLAGS = ("-O2", "-O3 -march=native")  # of which the faster counts
FORMS = ("staged", "branching")


def measure(form: str, device: str) -> None:
    """In a process of its own: the first use's seconds, and then the rate of whole searches."""
    search = partial(
        gpulab.search, BLOCK, algorithm="quark", form=form, device=device, progress=False
    )
    search(start=BLOCK.nonce - 1000)
    ready = time.time()
    if search(start=START).nonce != BLOCK.nonce:
        raise SystemExit(f"The {form} form missed the nonce.")
    count = (2**30 if form == "staged" else 2**27) if device != "cpu" else 2**21
    print(json.dumps([ready, search(gpulab.Target(0), stop=count).rate]))


def ours(
    form: str, device: str, one_core: bool = False, environment: dict | None = None
) -> list[float]:
    pin = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))]) if one_core else None
    command, began = [sys.executable, "-m", __spec__.name, form, device], time.time()
    output = subprocess.check_output(command, env=os.environ | (environment or {}), preexec_fn=pin)
    ready, rate = json.loads(output)
    return [rate, ready - began]


def sphlib(folder: str, flags: str) -> float:
    """As the package pivx-quark-hash holds it, built with these flags."""
    folder = f"{folder}/{len(flags)}"
    loop = Path(folder, "loop.so")
    if not loop.exists():
        install = [
            "uv",
            "pip",
            "install",
            "-q",
            "--no-cache",
            "--python",
            sys.executable,
            "--target",
            folder,
        ]
        subprocess.run(
            [*install, "pivx-quark-hash==1.2"], check=True, env=os.environ | {"CFLAGS": flags}
        )
        source = Path(__file__).with_name("quark_loop.c")
        subprocess.run(["cc", *flags.split(), "-shared", "-fPIC", source, "-o", loop], check=True)
    peer = ctypes.CDLL(next(Path(folder).glob("pivx_quark_hash*.so"))).quark_hash
    count, began = 200_000, time.perf_counter()
    job = bytes(BLOCK), BLOCK.nonce - count + 1, BLOCK.nonce + 9, BLOCK.target.words[7]
    if ctypes.CDLL(loop).first_passing(peer, *job) != BLOCK.nonce:
        raise SystemExit("sphlib missed the nonce.")
    return count / (time.perf_counter() - began)


def main() -> None:
    device = gpulab.device()
    rates = {form: ours(form, device.id) for form in FORMS}
    rows = [
        [form, f"{rate / 1e6:.2f}", f"{rate / rates['branching'][0]:.2f}x", f"{first:.1f}"]
        for form, (rate, first) in rates.items()
    ]
    print_table(f"Quark on {device}", ["", "MH/s", "Ratio", "First use, s"], rows)
    if device.type == "cpu":
        with tempfile.TemporaryDirectory() as folder:
            contenders = {
                "sphlib": lambda: max(sphlib(folder, flags) for flags in FLAGS),
                **{form: lambda form=form: ours(form, "cpu", True)[0] for form in FORMS},
                "staged, AVX2 only": lambda: ours("staged", "cpu", True, AVX2)[0],
            }
            one = in_turns(contenders, 3)
        rows = [
            [name, f"{rate / 1e6:.2f}", f"{rate / one['sphlib']:.1f}x"]
            for name, rate in one.items()
        ]
        print_table("On one of its cores", ["", "MH/s", "Ratio"], rows)


if __name__ == "__main__":
    measure(*sys.argv[1:])
