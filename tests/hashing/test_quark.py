import hashlib
import itertools
import json
import struct

import numpy as np
import pytest

import gpulab
from gpulab import QUARKCOIN_GENESIS, Header, Target, Word, hashes, search
from gpulab.cli import main
from gpulab.hashing.algorithms import as_algorithm
from gpulab.hashing.primitives import keccak, sbox
from gpulab.hashing.scanning import Scanner, stages_of
from tests.hashing.test_targets import vectors

GENESIS_HASH = "00000c257b93a36e9a4318a64398d661866341331a984e2b486414fc5bb16ccd"
FORMS = pytest.mark.parametrize("form", ["staged", "branching"])


def words_of(data):
    return [*map(Word, struct.unpack(f"<{len(data) // 4}I", data))]


def choices(header):
    words, taken = words_of(bytes(header)), ""
    for step in hashes.quark.steps:
        taken += str(int(bool(words[0] & 8))) * isinstance(step, hashes.Either)
        words = step(words)
    return taken


def test_the_genesis_block_on_the_host():
    assert QUARKCOIN_GENESIS.nonce == 12_058_113
    assert QUARKCOIN_GENESIS.hash(" Quark") == GENESIS_HASH


def test_keccak_is_sha3_but_for_its_padding(monkeypatch):
    """Of the six, the standard library has only this relative. It checks the shorter messages."""
    monkeypatch.setattr(keccak, "Word", lambda value: Word(value ^ 7 * (value & 1)))
    for message in (b"", b"abcd", bytes(range(68))):
        digest = struct.pack("<16I", *hashes.keccak512(words_of(message)))
        assert digest == hashlib.sha3_512(message).digest()


def test_the_circuit_is_the_s_box():
    planes = [sum((x >> bit & 1) << x for x in range(256)) for bit in range(8)]
    table = [
        sum((p >> x & 1) << bit for bit, p in enumerate(sbox.substitute(planes)))
        for x in range(256)
    ]
    assert (table[0], table[1], table[0x53], table[255]) == (0x63, 0x7C, 0xED, 0x16)
    assert sorted(table) == [*range(256)]


@FORMS
def test_all_eight_paths_hash_as_on_the_host(device, form):
    """With its own hash as the target a nonce passes, and with one less it does not."""
    paths = {choices(header): header for header in map(QUARKCOIN_GENESIS.with_nonce, range(32))}
    assert len(paths) == 8
    for header in paths.values():
        value, job = int(header.hash("quark"), 16), (header.nonce, header.nonce + 1, "quark")
        for target, nonce in ((value, header.nonce), (value - 1, None)):
            assert (
                search(header, Target(target), *job, form=form, device=device, progress=False).nonce
                == nonce
            )


@FORMS
def test_no_nonce_is_skipped_and_the_smallest_wins(device, form):
    start, count = 2**32 - 5003, 5003
    rows = Scanner(as_algorithm("quark"), gpulab.device("cpu")).digests(
        QUARKCOIN_GENESIS, start, count
    )
    assert rows[-1].tobytes() == QUARKCOIN_GENESIS.with_nonce(2**32 - 1).digest("quark")
    expected = start + np.flatnonzero(rows[:, 31] == 0)
    found, options = [start - 1], {"algorithm": "quark", "form": form, "device": device}
    while found[-1] is not None:
        found.append(
            search(QUARKCOIN_GENESIS, Target.from_zero_bits(8), found[-1] + 1, **options).nonce
        )
    assert found[1:-1] == expected.tolist() and len(expected) > 9


@FORMS
def test_the_genesis_nonce_is_found_after_the_earlier_ones(device, form):
    start = 0 if device.type == "gpu" else 11_900_000
    while (
        found := search(
            QUARKCOIN_GENESIS,
            None,
            start,
            algorithm="quark",
            form=form,
            device=device,
            progress=False,
        )
    ).nonce < 12_058_113:
        start = found.nonce + 1
    assert (found.nonce, found.hash) == (12_058_113, GENESIS_HASH)


def test_every_primitive_vector(device):
    for case in vectors("primitives.json")["vectors"]:
        function, message = getattr(hashes, case["primitive"]), bytes.fromhex(case["input_hex"])
        assert struct.pack("<16I", *function(words_of(message))).hex() == case["digest_hex"]
        header = Header.from_bytes(message.ljust(80, b"\0"))
        steps = [function] if len(message) == 80 else [lambda words: words[:16], function]
        chains = (hashes.Chain(*steps, half) for half in (lambda w: w[:8], lambda w: w[8:]))
        halves = [
            Scanner(as_algorithm(each), device, "staged").digests(header, header.nonce, 1)
            for each in chains
        ]
        assert np.hstack(halves).tobytes().hex() == case["digest_hex"]


@FORMS
def test_every_header_vector(device, form):
    cases = vectors("quark.json")["vectors"]
    assert {case["branches"] for case in cases} == {
        *map("".join, itertools.product("01", repeat=3))
    }
    for case in cases:
        header = Header.from_hex(case["header_hex"])
        target, span = Target.from_hex(case["block_hash"]), (header.nonce, header.nonce + 1)
        found = search(header, target, *span, "quark", form=form, device=device, progress=False)
        assert found.hash == case["block_hash"]
        rows = Scanner(as_algorithm("quark"), device).digests(header, header.nonce, 1)
        assert rows.tobytes().hex() == case["digest_hex"]


def test_the_stages_compile_for_a_gpu_without_spills():
    cuda = pytest.importorskip("gpulab.compiler.targets.cuda_sweeps")
    for sweep in stages_of(as_algorithm("quark")).sweeps:
        code = cuda.compile_sweep(sweep.recipe, "sm_75").code
        assert code.cubin.startswith(b"\x7fELF") and ".local" not in code.ptx


def test_an_interrupt_says_where_to_resume(device):
    def interrupt(count):
        raise KeyboardInterrupt

    with pytest.raises(gpulab.SearchInterrupted) as caught:
        search(
            QUARKCOIN_GENESIS, Target(0), 7, algorithm="quark", device=device, progress=interrupt
        )
    assert 7 < caught.value.resume < 2**30


def test_the_command_and_every_device(capsys):
    words = ["search", "--block", "0", "--algorithm", "QUARK", "--start", "12,000,000", "--json"]
    assert main([*words, "--device", "all"]) == 0
    assert json.loads(capsys.readouterr().out)["hash"] == GENESIS_HASH
    assert main([*words, "--form", "fused"]) == 1
