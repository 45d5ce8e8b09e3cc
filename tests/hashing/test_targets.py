import json
import math
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpulab
from gpulab import Target

ONE = 0xFFFF * 2**208
values = st.integers(0, 256).flatmap(lambda bits: st.integers(0, 2**bits - 1))


def vectors(name):
    path = Path(__file__).parents[3] / "shared" / "vectors" / name
    if not path.exists():
        pytest.skip(f"no {name} beside the checkout")
    return json.loads(path.read_text())


@given(values)
def test_spellings_agree_with_integers(value):
    target = Target(value)
    assert Target.from_hex(target.hex) == target and int(target.hex, 16) == value
    assert sum(word << 32 * at for at, word in enumerate(target.words)) == value
    assert target.zero_bits == len(f"{value:0256b}") - len(f"{value:0256b}".lstrip("0"))
    assert target.expected_hashes == float(Fraction(2**256, value + 1))
    if value:
        assert Target.from_difficulty(Fraction(ONE, value)) == target
        assert Target.from_difficulty(target.difficulty).value == pytest.approx(value, 1e-14, 1)


@given(values)
def test_compact_bits_keep_the_first_bytes(value):
    bits = Target(value).bits
    kept, dropped = Target.from_bits(bits), 8 * max((bits >> 24) - 3, 0)
    assert kept.value == value >> dropped << dropped
    assert kept.bits == bits and not bits & 0x00800000
    assert value == 0 or bits & 0xFFFFFF >= 0x8000


@given(st.integers(0, 256))
def test_zero_bits(count):
    target = Target.from_zero_bits(count)
    assert (target.value + 1, target.zero_bits) == (2 ** (256 - count), count)
    assert target.expected_hashes == 2**count


@pytest.mark.parametrize(
    ("difficulty", "value"),
    [(1, ONE), (0.5, 2 * ONE), (0.1, 10 * ONE), (Decimal("0.001"), 1000 * ONE), (3, ONE // 3),
     (2.0**-30, ONE << 30), (np.float64(256), ONE >> 8), (np.int64(7), ONE // 7), (1e300, 0)],
)  # fmt: skip
def test_difficulties(difficulty, value):
    assert Target.from_difficulty(difficulty).value == value


def test_hex_as_people_paste_it():
    for text in ["1D00FFFF", " 0x1d00ffff\r\n", "1d 00 ff ff", "'0X1d00ffff'"]:
        assert Target.from_bits(text) == Target(ONE)
    assert Target.from_hex(f"0x{ONE:064X}\n") == Target(ONE)


@pytest.mark.parametrize(
    ("make", "argument", "message"),
    [
        (Target, -1, "from 0 to 2"),
        (Target, 2**256, "from 0 to 2"),
        (Target, 1e70, "must be an int"),
        (Target.from_bits, 0x04923456, "negative"),
        (Target.from_bits, -1, "from 0"),
        (Target.from_bits, 0x21010000, "overflows"),
        (Target.from_bits, "486604799", "9 hex digits"),
        (Target.from_hex, "00000000ffff", "12 hex digits"),
        (Target.from_hex, "00g", "'g' after 2"),
        (Target.from_zero_bits, 257, "from 0 to 256"),
        (Target.from_difficulty, 0, "above 0"),
        (Target.from_difficulty, -2.0, "above 0"),
        (Target.from_difficulty, math.nan, "finite"),
        (Target.from_difficulty, math.inf, "finite"),
        (Target.from_difficulty, 1e-10, "the least is 2.3"),
        (Target.from_difficulty, "1", "must be a number"),
    ],
)
def test_refusals(make, argument, message):
    with pytest.raises(gpulab.GpuLabError, match=message):
        make(argument)


def test_bitcoin_cores_compact_vectors():
    cases = vectors("compact_targets.json")
    for case in cases["decode"]:
        if case["negative"] or case["overflow"]:
            with pytest.raises(ValueError, match=r"negative|overflows"):
                Target.from_bits(case["bits"])
        else:
            target = Target.from_bits(case["bits"])
            assert (target.hex, target.bits) == (case["target"], int(case["reencoded"], 16))
    for case in cases["encode"]:
        assert Target.from_hex(case["target"]).bits == int(case["bits"], 16)
