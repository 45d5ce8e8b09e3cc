"""The check and the search on an NVIDIA GPU, beside CUDA C++."""

import ctypes
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cupy

import gpulab
from benchmarks.measuring import in_turns, median_of, print_table, seconds_to_get
from gpulab.compiler.words import Word
from gpulab.hashing.primitives import sha256

GENESIS, NONCES = gpulab.BITCOIN_BLOCKS[0], 2**31


def build_peers(folder: Path, architecture: str) -> ctypes.CDLL:
    tables = {"K": sha256.ROUND_CONSTANTS, "H": [word.value for word in sha256.INITIAL_STATE]}
    lines = (
        f"__device__ constexpr unsigned {name}[] = {{{', '.join(map(hex, values))}}};\n"
        for name, values in tables.items()
    )
    (folder / "constants.h").write_text("".join(lines))
    source, library = Path(__file__).with_name("hash_peers.cu"), folder / "peers.so"
    flags = ["-O3", f"-arch={architecture}", "-shared", "-Xcompiler=-fPIC", f"-I{folder}"]
    subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
    peers = ctypes.CDLL(str(library))
    peers.run_check.restype = peers.run_search.restype = ctypes.c_double
    return peers


def eight(words: object) -> ctypes.Array:
    return (ctypes.c_uint32 * 8)(*words)


def native(function: Callable[..., float], expected: int, *arguments: object) -> float:
    """The peer times itself, so that Python is not counted against it."""
    result = ctypes.c_uint32()
    seconds = function(*arguments, ctypes.byref(result))
    if seconds < 0 or result.value != expected:
        raise SystemExit(f"The C++ peer gave {result.value}, and not {expected}.")
    return seconds


def time_checks(peers: ctypes.CDLL, rows: int) -> dict[str, float]:
    """About four rows pass."""
    hashes = cupy.random.default_rng(1).integers(0, 2**32, (rows, 16), cupy.uint32)
    target = gpulab.Target.from_zero_bits(rows.bit_length() - 3)
    expected = int(cupy.flatnonzero(hashes[:, 7] <= target.words[7])[0])
    batch, given = (
        gpulab.HashBatch(hashes),
        (ctypes.c_void_p(hashes.data.ptr), rows, eight(target.words)),
    )
    contenders = {
        "C++ classic": partial(native, peers.run_check, expected, 0, *given),
        "C++, top word first": partial(native, peers.run_check, expected, 1, *given),
        "`check_hashes`": partial(
            seconds_to_get, lambda: gpulab.check_hashes(hashes, target), expected
        ),
        "`HashBatch.check`": partial(seconds_to_get, lambda: batch.check(target), expected),
    }

    def after_a_rest(repeats: int, measure: Callable[[], float]) -> float:
        time.sleep(0.15)  # until gpulab has put the GPU's fetch size back
        return median_of(repeats, measure)

    timers = {name: partial(after_a_rest, 200, each) for name, each in contenders.items()}
    timers["`check_hashes`, a lone call"] = partial(after_a_rest, 1, contenders["`check_hashes`"])
    timers["C++ classic, a lone call"] = partial(after_a_rest, 1, contenders["C++ classic"])
    return in_turns(timers)


def time_searches(peers: ctypes.CDLL) -> dict[str, float]:
    """Hashes a second, on the way to the first block's nonce."""
    words = struct.unpack(">20I", bytes(GENESIS))
    midstate = sha256.compress(sha256.INITIAL_STATE, [*map(Word, words[:16])])
    job = eight(word.value for word in midstate), eight(words[16:19]), 0, ctypes.c_uint32(NONCES)

    def peer(each: int) -> float:
        return NONCES / native(peers.run_search, GENESIS.nonce, *job, each)

    def search() -> float:
        find = partial(gpulab.search, GENESIS, device="cuda:0", progress=False)
        return (GENESIS.nonce + 1) / seconds_to_get(lambda: find().nonce, GENESIS.nonce)

    search()
    return in_turns({"C++": partial(peer, max((1, 16, 64), key=peer)), "`search`": search})


def main() -> None:
    device = gpulab.device("cuda:0")
    with tempfile.TemporaryDirectory() as folder:
        peers = build_peers(Path(folder), device.architecture)
        checks = {f"2^{power} rows": time_checks(peers, 2**power) for power in (10, 20, 26)}
        searches = time_searches(peers)
    columns = list(checks.values())
    rows = [[name, *(f"{1e6 * column[name]:,.1f}" for column in columns)] for name in columns[0]]
    for name in ("`check_hashes`", "`HashBatch.check`"):
        rows.append(
            [f"C++ classic / {name}", *(f"{c['C++ classic'] / c[name]:.2f}x" for c in columns)]
        )
    print_table(f"Microseconds a call on {device}, 64-byte rows", ["", *checks], rows)
    rows = [
        [name, f"{rate / 1e9:.2f}", f"{rate / searches['C++']:.2f}x"]
        for name, rate in searches.items()
    ]
    print_table(f"SHA-256d on {device}", ["", "GH/s", "Ratio"], rows)
    began, busy = time.perf_counter(), time.process_time()
    gpulab.search(GENESIS, gpulab.Target(0), device=device, progress=False)
    share = (time.process_time() - busy) / (time.perf_counter() - began)
    print(f"\nWhile it searches, the host uses {share:.1%} of a core.")
