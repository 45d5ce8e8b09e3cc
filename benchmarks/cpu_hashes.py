"""The search on one core beside OpenSSL, and the check on all cores beside NumPy."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import gpulab
from benchmarks.measuring import in_turns, median_of, print_table, seconds_to_get

GENESIS, COUNT = gpulab.BITCOIN_BLOCKS[0], 20_000_000
FIRST = GENESIS.nonce - COUNT + 1
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi2"}
SEARCH = f"""
import gpulab, time
for _ in range(2):
    began = time.perf_counter()
    found = gpulab.search(gpulab.BITCOIN_BLOCKS[0], start={FIRST}, device="cpu", progress=False)
print(time.perf_counter() - began, found.nonce)
"""


def rate_on_one_core(command: list[object], environment: dict[str, str]) -> float:
    pin = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
    output = subprocess.check_output(command, env=os.environ | environment, preexec_fn=pin)
    seconds, nonce = output.split()
    if int(nonce) != GENESIS.nonce:
        raise SystemExit(f"{command[0]} found {nonce}.")
    return COUNT / float(seconds)


def time_checks(rows: int) -> dict[str, float]:
    hashes = np.random.default_rng(1).integers(0, 2**32, (rows, 16), np.uint32)
    target = gpulab.Target.from_zero_bits(rows.bit_length() - 3)
    batch = gpulab.HashBatch(hashes, device="cpu")

    def with_numpy() -> int:
        candidates = np.flatnonzero(hashes[:, 7] <= target.words[7])
        values = ((row, int.from_bytes(hashes[row, :8], "little")) for row in candidates)
        return next(row for row, value in values if value <= target.value)

    contenders = {
        "NumPy, top word first": with_numpy,
        "`check_hashes`": lambda: gpulab.check_hashes(hashes, target, device="cpu"),
        "`HashBatch.check`": lambda: batch.check(target),
    }
    timers = {
        name: partial(seconds_to_get, each, with_numpy()) for name, each in contenders.items()
    }
    return in_turns({name: partial(median_of, 9, timer) for name, timer in timers.items()})


def main() -> None:
    device = gpulab.device("cpu")
    with tempfile.TemporaryDirectory() as folder:
        peer, source = Path(folder, "peer"), Path(__file__).with_name("openssl_sha256d.c")
        subprocess.run(["cc", "-O3", "-march=native", source, "-lcrypto", "-o", peer], check=True)
        ours = [sys.executable, "-c", SEARCH]
        contenders = {
            "OpenSSL from C": partial(
                rate_on_one_core, [peer, GENESIS.hex, str(FIRST), str(COUNT)], {}
            ),
            f"`search`, for {device.architecture}": partial(rate_on_one_core, ours, {}),
            "`search`, AVX2 only": partial(rate_on_one_core, ours, AVX2),
        }
        rates = in_turns(contenders, 3)
    rows = [
        [name, f"{rate / 1e6:.1f}", f"{rate / rates['OpenSSL from C']:.1f}x"]
        for name, rate in rates.items()
    ]
    print_table(f"SHA-256d on one core of {device}", ["", "MH/s", "Ratio"], rows)
    checks = {f"2^{power} rows": time_checks(2**power) for power in (10, 20, 23)}
    columns = list(checks.values())
    rows = [[name, *(f"{1e6 * column[name]:,.0f}" for column in columns)] for name in columns[0]]
    print_table(f"Microseconds a check on {device}, 64-byte rows", ["", *checks], rows)
