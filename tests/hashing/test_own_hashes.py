import hashlib
import random
import zlib

import numpy as np
import pytest

import gpulab
from gpulab import Target, Word, hashes, search
from gpulab.hashing.algorithms import as_algorithm
from gpulab.hashing.scanning import Scanner, one_kernel

HEADER = gpulab.Header.from_text("mine")
CRC_TABLE = [zlib.crc32(bytes([byte]), 2**32 - 1) ^ 2**32 - 1 for byte in range(256)]


def crc(words):
    value = Word(-1)
    for word in words:
        value ^= word
        for _ in range(4):
            value = value.look_up(CRC_TABLE) ^ value >> 8
    return [~value] * 8


def first_passing(function, target):
    return next(
        n for n in range(9999) if int(HEADER.with_nonce(n).hash(function), 16) <= target.value
    )


def test_a_table_driven_hash_is_zlibs(device):
    rows = Scanner(as_algorithm(crc), device).digests(HEADER, 5, 100)
    expected = [zlib.crc32(bytes(HEADER.with_nonce(nonce))) for nonce in range(5, 105)]
    assert rows.view("<u4")[:, 0].tolist() == expected
    assert search(
        HEADER, Target.from_zero_bits(7), algorithm=crc, device=device
    ).nonce == first_passing(crc, Target.from_zero_bits(7))


def random_hash(seed):
    """Of every operation, in both widths, within loops and branches within each other."""

    def stir(chance, words, depth):
        words, bits = list(words), words[0].bits
        for _ in range(12):
            a, b, n = chance.choice(words), chance.choice(words), chance.randrange(bits + 2)
            number = chance.getrandbits(bits)
            options = [
                *(a + b + number, number - a, a * b, a * number, a & ~b, a | b ^ number, -a),
                *(a << n, a >> n, a.rotate_left(n), a.shift_in(b, n), a.swap_bytes()),
                a.resized(96 - bits).rotate_right(n).resized(bits),
            ]
            words[chance.randrange(len(words))] ^= chance.choice(options)
        if depth:
            outside, seeds = words[0], [chance.random() for _ in range(3)]

            def arm(at):
                return lambda given, k=0: [
                    w + outside + k for w in stir(random.Random(seeds[at]), given, depth - 1)
                ]

            words = hashes.repeat(arm(0), words, [1, 2**31, 3])
            words = hashes.branch(words[1] & 4, arm(1), arm(2), words)
        return words

    def function(words):
        narrow = stir(
            random.Random(seed), [w + words[19] * (at % 3) for at, w in enumerate(words[:8])], 2
        )
        return stir(random.Random(-seed), hashes.joined(narrow), 1)

    return function


@pytest.mark.parametrize("seed", range(1, 7))
def test_the_device_computes_what_the_host_does(device, seed):
    function = random_hash(seed)
    rows = Scanner(as_algorithm(function), device).digests(HEADER, 1000, 37)
    assert [row.tobytes() for row in rows] == [
        HEADER.with_nonce(n).digest(function) for n in range(1000, 1037)
    ]
    assert len(np.unique(rows, axis=0)) > 9


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_loops_branches_and_tables_compile_for_gpus(architecture):
    cuda = pytest.importorskip("gpulab.compiler.targets.cuda_sweeps")

    def choosy(w):
        condition = w[19] & w[19] >> 3 ^ w[19] >> 7
        return hashes.branch(
            condition, crc, lambda g: hashes.branch(g[-1] & 3, crc, crc, g), w[18:]
        )

    for function in (choosy, random_hash(1)):
        code = cuda.compile_sweep(one_kernel(as_algorithm(function)).recipe, architecture).code
        assert code.cubin.startswith(b"\x7fELF")


def test_words_are_pythons_integers_cut_to_their_width():
    a, b = Word(0xF000000F), Word(3, 64)
    assert [a + a, 1 - a, ~a, a << 4, a >> 40, a.rotate_left(4)] == [
        0xE000001E,
        0x0FFFFFF2,
        0x0FFFFFF0,
        0xF0,
        0,
        0xFF,
    ]
    assert [b.rotate_right(1), b.swap_bytes(), (-b).resized(32)] == [2**63 + 1, 3 << 56, 2**32 - 3]
    assert hashes.halved(hashes.joined([a, Word(7)])) == [a, 7]


@pytest.mark.parametrize("form", ["staged", "branching"])
def test_a_chain_of_ones_own(device, form):
    chain = hashes.Chain(hashes.double_sha256, hashes.Either(3, crc, hashes.double_sha256), crc)
    inner = hashlib.sha256(hashlib.sha256(bytes(HEADER)).digest()).digest()
    assert HEADER.digest(hashes.Chain(hashes.double_sha256)) == inner
    target = Target.from_zero_bits(5)
    assert search(HEADER, target, algorithm=chain, form=form, device=device).nonce == first_passing(
        chain, target
    )


def test_a_changed_helper_is_seen_and_an_unchanged_hash_is_not_compiled_again(device):
    salt = [1]

    def salted(words):
        return crc([*words[18:], Word(salt[0])])

    target, kernels = Target.from_zero_bits(6), []
    for salt[0] in (1, 2, 1):
        assert search(HEADER, target, algorithm=salted, device=device).nonce == first_passing(
            salted, target
        )
        kernels.append(Scanner(as_algorithm(salted), device)._kernels)
    assert kernels[0] is kernels[2] is not kernels[1]


def test_a_cluster_takes_ones_own_hash_and_a_chain(client):
    def own(words):
        return [(words[19] * 0x9E3779B1).rotate_left(7) * 0x85EBCA6B ^ words[9]] * 8

    for function in (
        own,
        hashes.Chain(own, hashes.Either(1, lambda w: w, lambda w: [~x for x in w])),
    ):
        job = {"target": Target.from_zero_bits(19), "start": 1, "algorithm": function}
        assert search(HEADER, cluster=client, **job).nonce == search(HEADER, **job).nonce


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda w: w[:8] if w[19] & 1 else w[8:16], "use hashes.branch"),
        (lambda w: w[:8] if w[19] == 1 else w[8:16], "use hashes.branch"),
        (lambda w: [CRC_TABLE[w[19] & 255]] * 8, r"look_up\(table\)"),
        (lambda w: [w[19] << w[0]] * 8, "by a constant"),
        (lambda w: [w[19] + w[0].resized(64)] * 8, "32 bits meets one of 64"),
        (lambda w: [w[19] * 0x100000001B3] * 8, "does not fit a word of 32 bits"),
        (lambda w: [w[19] * 0.5] * 8, "not with 0.5"),
        (lambda w: w[:5], "gives 20 bytes"),
        (hashes.keccak512, "80 bytes; keccak512 takes up to 68"),
        (lambda w: None, "must be a list of words"),
        (lambda w: hashes.repeat(lambda s, k: s[1:], w, [1]), "as many words"),
    ],
)
def test_a_mistake_in_a_hash_is_explained(function, message):
    with pytest.raises(gpulab.GpuLabError, match=message):
        search(HEADER, algorithm=function)
