import hashlib
import json
import signal
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpulab
from gpulab import Header, Target, search
from gpulab.cli import main
from gpulab.hashing import algorithms, scanning
from gpulab.hashing.hunting import Hunt
from tests.conftest import CUDA
from tests.hashing.test_targets import vectors

GENESIS = gpulab.BITCOIN_BLOCKS[0]


def value(header, nonce):
    message = bytes(header)[:76] + nonce.to_bytes(4, "little")
    return int.from_bytes(hashlib.sha256(hashlib.sha256(message).digest()).digest(), "little")


def first_passing(header, target, nonces):
    return next((nonce for nonce in nonces if value(header, nonce) <= target.value), None)


@pytest.mark.parametrize("id", ["cpu", CUDA])
@settings(max_examples=60)
@given(
    data=st.binary(min_size=80, max_size=80),
    start=st.sampled_from([0, 2**31 - 700, 2**32 - 3000]) | st.integers(0, 2**32 - 3000),
    count=st.integers(0, 3000),
    zero_bits=st.integers(0, 12),
)
def test_against_hashlib(id, data, start, count, zero_bits):
    header, target = Header.from_bytes(data), Target.from_zero_bits(zero_bits)
    found = search(header, target, start, start + count, device=id)
    assert found.nonce == first_passing(header, target, range(start, start + count))
    if found.nonce is None:
        assert (found.hash, found.hashes) == (None, count)
    else:
        assert found.hash == header.with_nonce(found.nonce).hash()
        assert found.hashes == found.nonce - start + 1


@pytest.mark.parametrize("word", range(8))
def test_ties_in_every_word(word, device):
    best = min(range(500), key=lambda nonce: value(GENESIS, nonce))
    for target in (Target(value(GENESIS, best) + step * 2 ** (32 * word)) for step in (-1, 0, 1)):
        expected = first_passing(GENESIS, target, range(500))
        assert search(GENESIS, target, stop=500, device=device).nonce == expected


def test_the_easiest_and_hardest_targets_and_the_last_nonce(device):
    assert search(GENESIS, Target(2**256 - 1), device=device).nonce == 0
    assert search(GENESIS, Target(2**256 - 1), 2**32 - 1, device=device).nonce == 2**32 - 1
    around = GENESIS.nonce - 50, GENESIS.nonce + 50
    assert search(GENESIS, Target(0), *around, device=device).hashes == 100
    assert search(GENESIS, None, around[0], GENESIS.nonce, device=device).nonce is None


def test_real_blocks_from_a_window_with_one_kernel(device):
    kernels = set()
    headers = [*gpulab.BITCOIN_BLOCKS.values()]
    for header in headers:
        found = search(header.with_nonce(0).hex, start=header.nonce - 3_000_001, device=device)
        assert (found.nonce, found.hash, found.device) == (header.nonce, header.hash(), str(device))
        kernels.add(id(scanning.one_kernel(algorithms.as_algorithm("sha256d")).kernel_for(device)))
    assert len(kernels) == 1


def test_every_header_in_the_vectors(device):
    for case in vectors("bitcoin_headers.json")["vectors"]:
        start = 0 if device.type == "gpu" else case["nonce"] - 2_000_000
        found = search(case["header_hex"], start=start, device=device, progress=False)
        if found.nonce == case["nonce"]:
            assert found.hash == case["block_hash"]
        else:  # a miner takes any passing nonce, and block 1 has a smaller one
            assert found.nonce < case["nonce"]
            assert value(Header.from_hex(case["header_hex"]), found.nonce) <= int(
                case["target"], 16
            )
            rest = search(case["header_hex"], start=found.nonce + 1, device=device, progress=False)
            assert rest.nonce == case["nonce"]


def test_a_device_that_disagrees_with_hashlib_is_caught(monkeypatch):
    monkeypatch.setattr(hashlib, "sha256", hashlib.sha3_256)
    with pytest.raises(gpulab.DeviceError, match="disagree"):
        search(GENESIS, stop=1000)


def test_progress_and_resuming_after_an_interrupt(device):
    start, seen = GENESIS.nonce - (10**9 if device.type == "gpu" else 3 * 10**7), []

    def interrupting(attempts):
        seen.append(attempts)
        if len(seen) == 2:
            raise KeyboardInterrupt

    with pytest.raises(gpulab.SearchInterrupted) as caught:
        search(GENESIS, start=start, device=device, progress=interrupting)
    assert 0 < seen[0] < seen[1] == caught.value.resume - start
    assert f"start={caught.value.resume}" in str(caught.value)
    assert search(GENESIS, start=caught.value.resume, device=device).nonce == GENESIS.nonce


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 5, "stop": 4}, "past stop"),
        ({"stop": 2**32 + 1}, "stop is"),
        ({"target": 1}, "Target"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gpulab.GpuLabError, match=message):
        search(GENESIS, **options)


def scanner_on(device):
    return scanning.Scanner(algorithms.as_algorithm("sha256d"), device)


def test_a_hunt_finds_the_first_nonce_whichever_way_the_target_moves(device):
    hunt = Hunt(GENESIS, scanner_on(device), rolls=False)
    for zero_bits in (9, 3, 14, 12, 0, 16, 15):
        target = Target.from_zero_bits(zero_bits)
        found = hunt.look_back(target)
        while not found:
            found = hunt.advance(target)
        assert (
            found.header.nonce == found.number - 1 == first_passing(GENESIS, target, range(2**32))
        )


@pytest.mark.parametrize("rolls", [False, True])
def test_a_hunt_past_the_last_nonce(rolls):
    hunt, target = Hunt(GENESIS, scanner_on(gpulab.device("cpu")), rolls), Target.from_zero_bits(10)
    hunt.tried = 2**32 - 5
    assert hunt.advance(target) is None and hunt.is_exhausted is not rolls
    while rolls and not (found := hunt.advance(target)):
        pass
    if rolls:
        assert (
            found.header.time == GENESIS.time + 1 and int(found.header.hash(), 16) <= target.value
        )
        assert hunt.look_back(target).number == 2**32 + found.header.nonce + 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["--block", "0"],
        [GENESIS.hex[:80].upper(), GENESIS.hex[80:], "--difficulty", "1/2"],
        [GENESIS.hex, "--bits", "0x1d00ffff"],
        [GENESIS.hex, "--zero-bits", "40"],
        [GENESIS.hex, "--target", GENESIS.hash()],
    ],
)
def test_the_command(arguments, device, capsys):
    assert (
        main(["search", *arguments, "--start", "0x7C2B0000", "--device", device.id, "--json"]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert (report["nonce"], report["hash"]) == (GENESIS.nonce, GENESIS.hash())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_says_where_to_resume(device):
    program = """
import functools, sys, gpulab, gpulab.cli
search = gpulab.search
gpulab.search = lambda *job, **options: search(*job, **options | {"progress": print})
sys.exit(gpulab.cli.main(sys.argv[1:]))
"""
    arguments = ["search", "--text", "x", "--zero-bits", "200", "--device", device.id]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-u", "-c", program, *arguments]
    with subprocess.Popen(command, **pipes) as child:
        done = int(child.stdout.readline())
        child.send_signal(signal.SIGINT)
        message = child.communicate()[1]
    assert child.returncode == 130 and "Traceback" not in message
    assert done <= int(message.rpartition("--start ")[2]) < 2**32
