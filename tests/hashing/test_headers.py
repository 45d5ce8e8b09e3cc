import hashlib
import struct
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpulab
from gpulab import Header
from gpulab.compiler.words import Word
from gpulab.hashing.primitives.sha256 import sha256
from tests.hashing.test_targets import vectors

GENESIS = gpulab.BITCOIN_BLOCKS[0]


def test_the_built_in_blocks_are_real():
    assert GENESIS.hash() == "000000000019d6689c085ae165831e934ff763ae46a2a6c172b3f1b60a8ce26f"
    assert gpulab.BITCOIN_BLOCKS[1].prev_hash == GENESIS.hash("SHA-256d")
    assert all(int(b.hash(), 16) <= b.target.value < 2**224 for b in gpulab.BITCOIN_BLOCKS.values())


@given(st.binary(min_size=80, max_size=80))
def test_bytes_hex_and_fields_round_trip(data):
    header = Header.from_hex(data.hex())
    assert bytes(header) == data and Header(**vars(header)) == header
    assert header.nonce == int.from_bytes(data[76:], "little")


@pytest.mark.parametrize(
    "text",
    [
        GENESIS.hex.upper(),
        f"0x{GENESIS.hex}\r\n",
        "\r\n".join(textwrap.wrap(GENESIS.hex, 64)),
        bytes(GENESIS).hex(" "),
        " ".join(f"0x{byte:02X}" for byte in bytes(GENESIS)),
        f'\ufeff"{GENESIS.hex}"',
    ],
)
def test_hex_as_people_paste_it(text):
    assert Header.from_hex(text) == GENESIS


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Header.from_hex(GENESIS.hex[:-1]), r"159 hex digits \(79\.5 bytes\)"),
        (lambda: Header.from_hex(GENESIS.hash()), "A block's hash has 64"),
        (lambda: Header.from_bytes(bytes(81)), "81 bytes"),
        (lambda: Header(1, "00", "00" * 32, 0, 0), "prev_hash has 2"),
        (lambda: GENESIS.with_nonce(2**32), "nonce is 4,294,967,296"),
        (lambda: GENESIS.hash("md5"), "one of: sha256d"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(gpulab.ArgumentError, match=message):
        make()


def test_real_headers_from_their_fields():
    for case in vectors("bitcoin_headers.json")["vectors"]:
        header = Header(**{name: case[name] for name in vars(GENESIS)})
        assert (header.hex, header.hash()) == (case["header_hex"], case["block_hash"])
        assert (header.target.hex, header.target.difficulty) == (case["target"], case["difficulty"])


@pytest.mark.parametrize("length", [0, 8, 13, 14, 16, 20, 33])
def test_the_rounds_on_plain_integers(length):
    message = [0x9E3779B9 * n % 2**32 for n in range(length)]
    digest = struct.pack(">8I", *(word.value for word in sha256([*map(Word, message)])))
    assert digest == hashlib.sha256(struct.pack(f">{length}I", *message)).digest()
