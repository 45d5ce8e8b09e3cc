import io
import threading

import ipywidgets
import numpy as np
import pytest
from PIL import Image

import gpulab
from gpulab.widgets.hash_lab import HEX, QUARKCOIN, TEXT
from gpulab.widgets.hash_session import BATCH
from tests.browser import wait_until
from tests.hashing.test_searching import first_passing, value

HEADER = gpulab.Header.from_text("mine")


def settle():
    wait_until(lambda: all(t.name != "gpulab-hash" for t in threading.enumerate()), "the thread")


@pytest.fixture
def panel(device):
    widgets = len(ipywidgets.widgets.widget._instances)
    panel = gpulab.hash_panel("mine", device=device)
    yield panel
    panel.close()
    assert all(thread.name != "gpulab-hash" for thread in threading.enumerate())
    assert len(ipywidgets.widgets.widget._instances) == widgets


def lit(panel):
    return np.flatnonzero(np.unpackbits(np.frombuffer(panel.board.lit, np.uint8))).tolist()


def test_the_slider_lights_the_passing_hashes(panel, device):
    for doublings in (-32, -27.5, -20):
        panel.difficulty.value = 2.0**doublings
        settle()
        target = gpulab.Target.from_difficulty(2.0**doublings)
        assert panel.board.target == target.hex
        assert lit(panel) == [n for n in range(BATCH) if value(HEADER, n) <= target.value]
    assert panel.board.facts["device"] == str(device)
    longest = 2 ** (panel.difficulty.max + 32) / panel.board.facts["rate"]
    assert 60 <= longest <= 120


def test_easing_the_target_ends_a_search_with_the_first_passing_nonce(panel):
    panel.difficulty.max, panel.difficulty.value = 40, 2.0**40
    panel.start()
    wait_until(lambda: panel.board.facts["tried"] > 2**20, "the search")
    assert panel.running and panel.board.facts["hash"] > panel.board.target
    panel.difficulty.value = 2.0**-18
    settle()
    assert not panel.running and panel.board.facts["state"] == "found"
    assert panel.found.header.nonce == first_passing(HEADER, panel.target, range(2**32))
    panel.difficulty.value = 2.0**40
    assert panel.found is None
    panel.start()
    panel.stop()
    settle()
    assert (panel.found, panel.board.facts["state"]) == (None, "stopped")


def test_a_real_block_keeps_its_exact_target_and_its_own_nonce_lit(panel):
    panel.source.value = "Bitcoin block 100,800"
    settle()
    block = gpulab.BITCOIN_BLOCKS[100_800]
    assert panel.target == block.target
    assert [panel.board.batch["first"] + at for at in lit(panel)] == [block.nonce]
    panel.source.value = TEXT
    settle()
    assert panel.text.value == "mine" and panel.difficulty.max < 10 and len(lit(panel)) > 100


def test_bad_hex_says_why_and_does_not_start(panel):
    panel.source.value, panel.text.value = HEX, "abcd"
    panel.start()
    panel.difficulty.value *= 2
    settle()
    assert "4 hex digits" in panel.board.bad_input and panel.board.facts["tried"] == 0
    panel.text.value = gpulab.BITCOIN_BLOCKS[1].hex.upper()
    settle()
    assert (panel.board.bad_input, panel.target.difficulty) == ("", 1)


def test_the_plot_and_a_closed_device(panel, device):
    device.close()
    panel.plot()
    settle()
    assert Image.open(io.BytesIO(panel._plot.value)).width > 500
    panel.difficulty.value = 2.0**panel.difficulty.max
    panel.plot()
    settle()
    assert "Lower the difficulty" in panel.board.error


def test_the_plot_says_when_a_poor_hash_never_passes(monkeypatch):
    monkeypatch.setattr("gpulab.widgets.hash_session.SAMPLING_SECONDS", 0.3)
    easy = gpulab.Target.from_zero_bits(4)
    panel = gpulab.hash_panel("mine", target=easy, algorithm=lambda words: [words[19] | 2**31] * 8)
    panel.plot()
    settle()
    assert "a good hash passes once in 16" in panel.board.error
    panel.close()


def test_a_real_block_brings_its_hash_and_a_function_can_be_one(panel):
    panel.source.value = QUARKCOIN
    settle()
    assert panel.algorithm.value == "quark" and panel.board.facts["isMined"]
    assert lit(panel) == [gpulab.QUARKCOIN_GENESIS.nonce % BATCH] and not panel.board.error
    panel.difficulty.value = 2.0**-24
    panel.start()
    settle()
    expected = gpulab.search(gpulab.QUARKCOIN_GENESIS, panel.target, algorithm="quark")
    assert (panel.found.header.nonce, f"{panel.found.hash:064x}") == (expected.nonce, expected.hash)
    own = gpulab.hash_panel(algorithm=lambda words: [words[19] << 26] * 8)
    assert lit(own) == [*range(0, BATCH, 64)]
    own.close()
