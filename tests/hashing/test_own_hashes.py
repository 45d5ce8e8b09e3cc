import hashlib
import itertools
import math
import random
import zlib
from types import SimpleNamespace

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
    assert (f"{b:04x}", b < a, a % 2**32) == ("0003", True, a)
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


def uses_up_an_iterator(words):
    def step(state, constant):
        return [(state[0] ^ next(message)) * 0x9E3779B1 + constant]

    message = iter(words)
    return hashes.repeat(step, words[19:], range(20)) * 8


def marks_in_a_branch(words):
    def mark(given):
        marks[0] = 1
        return given

    marks = [0]
    return [each + marks[0] for each in hashes.branch(words[19], mark, list, words[12:])]


def smuggles_a_word(words):
    def step(state, constant):
        box.word = state[0] * 3
        return [box.word]

    box = SimpleNamespace()
    hashes.repeat(step, words[19:], range(8))
    return [box.word] * 8


def counts_turns(words):
    def step(state, constant):
        return [state[0] * 0x9E3779B1 + next(turns) | 1 << 31]

    turns = itertools.count()
    return hashes.repeat(step, words[19:], range(8)) * 8


def textbook_md5(words):
    """On plain integers until the message comes in, and masked as they would need."""
    shifts = [(7, 12, 17, 22), (5, 9, 14, 20), (4, 11, 16, 23), (6, 10, 15, 21)]
    state, padded = (
        [0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476],
        [*words, 0x80, *[0] * 9, 640, 0],
    )
    for block in (padded[:16], padded[16:]):
        a, b, c, d = state
        for turn in range(64):
            f = (b & c | ~b & d, d & b | ~d & c, b ^ c ^ d, c ^ (b | ~d))[turn // 16]
            at = (turn, 5 * turn + 1, 3 * turn + 5, 7 * turn)[turn // 16] % 16
            x = (f + a + int(abs(math.sin(turn + 1)) * 2**32) + block[at]) % 2**32
            n = shifts[turn // 16][turn % 4]
            a, b, c, d = d, (b + (x << n | x >> 32 - n)) & 0xFFFFFFFF, b, c
        state = [(old + new) & 0xFFFFFFFF for old, new in zip(state, (a, b, c, d), strict=True)]
    return [0] * 4 + state


def test_md5_as_textbooks_write_it(device):
    assert HEADER.digest(textbook_md5) == bytes(16) + hashlib.md5(bytes(HEADER)).digest()
    found = search(HEADER, Target.from_zero_bits(8), algorithm=textbook_md5, device=device)
    digests = (hashlib.md5(bytes(HEADER.with_nonce(n))).digest() for n in itertools.count())
    assert found.nonce == next(n for n, digest in enumerate(digests) if digest[-1] == 0)


@pytest.mark.parametrize("bits", [32, 64])
def test_shifts_by_a_word_and_division_are_pythons(device, bits):
    def formula(x, n, rotated):
        return [x << n, x >> n, 1 << n, rotated, x // 7, x % 65521, x % 2**64, x >> x]

    def own(words):
        x, n = (words[19] + 1).resized(bits) * (0x9E3779B97F4A7C15 >> 64 - bits), words[19] % 80
        return formula(x, n.resized(bits), x.rotate_left(n))

    header, expected = gpulab.Header.from_text("shifts"), []
    for nonce in range(160):
        x, n = (nonce + 1) * (0x9E3779B97F4A7C15 >> 64 - bits) % 2**bits, nonce % 80
        values = formula(x, n, x << n % bits | x >> bits - n % bits)
        expected.append(b"".join((v % 2**bits).to_bytes(bits // 8, "little") for v in values))
    for at in range(0, bits, 32):

        def part(words, at=at):
            return hashes.halved(own(words))[at // 4 :][:8]

        digests = Scanner(as_algorithm(part), device).digests(header, 0, 160)
        on_host = [header.with_nonce(nonce).digest(part) for nonce in range(160)]
        assert [*map(bytes, digests)] == on_host == [each[at : at + 32] for each in expected]


def test_repeat_goes_over_the_message_and_over_constant_words(device):
    def step(state, item):
        return [((state[0] ^ item) * 0x01000193).rotate_left(item)]

    def own(words):
        return hashes.repeat(step, hashes.repeat(step, [7], words), [Word(3), 5, Word(9)]) * 8

    target = Target.from_zero_bits(7)
    assert search(HEADER, target, algorithm=own, device=device).nonce == first_passing(own, target)


def test_a_mistake_is_not_blamed_on_a_cluster(client):
    with pytest.raises(gpulab.ArgumentTypeError, match="look_up"):
        search(HEADER, algorithm=lambda w: [CRC_TABLE[w[19] & 255]] * 8, cluster=client)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda w: w[:8] if w[19] & 1 else w[8:16], "use hashes.branch"),
        (lambda w: w[:8] if w[19] == 1 else w[8:16], "use hashes.branch"),
        (lambda w: [CRC_TABLE[w[19] & 255]] * 8, r"look_up\(table\)"),
        (lambda w: [w[19] % w[0]] * 8, "by a positive constant"),
        (lambda w: [0 if w[19] in {5, 6} else -1] * 8, "use hashes.branch"),
        (lambda w: [{1: 2}.get(w[19] & 15, 0)] * 8, r"look_up\(table\)"),
        (lambda w: [max(w[19], w[3])] * 8, "at_least"),
        (lambda w: [w[19].look_up(w[:16])] * 8, "A table holds constants"),
        (lambda w: [Word(2**40) ^ w[19]] * 8, r"Word\(value, 64\)"),
        (lambda w: hashes.joined(w[:7]), "takes pairs"),
        (hashlib.sha256, "compiled for the host alone"),
        (uses_up_an_iterator, "step changes message, which is outside it"),
        (marks_in_a_branch, "mark changes marks"),
        (smuggles_a_word, "is used after it"),
        (counts_turns, "must depend on its words alone"),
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
