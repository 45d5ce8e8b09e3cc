import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import gpulab
from gpulab.compiler import store

HASHING = """
import sys, numpy as np, gpulab
device, easy, names = sys.argv[1], gpulab.Target.from_zero_bits(8), ("sha256d", "quark")
header, rows = gpulab.BITCOIN_BLOCKS[0], np.random.default_rng(1).bytes(64 * 4096)
rows = np.frombuffer(rows, "<u4").reshape(-1, 16)
batch = gpulab.HashBatch(rows, device=device)
print(
    [gpulab.search(header, easy, algorithm=each, device=device).nonce for each in names],
    gpulab.check_hashes(rows, easy, device=device),
    gpulab.check_hashes(rows, easy, nonces=np.arange(999, 4000), device=device),
    batch.check(easy),
    batch.passing(easy).tolist(),
)
print("numba" in sys.modules)
"""
DRAWING = """
import sys, zlib, gpulab
examples = gpulab.gallery.EXAMPLES.values()
print([zlib.crc32(each.render(size=(90, 50), device=sys.argv[1])) for each in examples])
print(any(f"gpulab.compiler.targets.{target}" in sys.modules for target in ("cpu", "cuda")))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GPULAB_CACHE", str(tmp_path / "store"))
    return tmp_path / "store"


def output_of(script, device="cpu", **environment):
    command = [sys.executable, "-c", script, device]
    return subprocess.check_output(command, text=True, env=os.environ | environment).splitlines()


def grey(level, device="cpu"):
    return gpulab.shader(lambda x: level + 0 * x).render(size=(1, 1), device=device)[0, 0, 0]


@pytest.mark.parametrize("script", [HASHING, DRAWING], ids=["hashing", "drawing"])
def test_a_second_process_gives_the_same_without_its_compiler(script, device):
    (first, compiled), (second, compiled_again) = (output_of(script, device.id) for _ in range(2))
    assert (second, compiled, compiled_again) == (first, "True", "False")


def test_shaders_that_differ_in_the_least_get_kernels_of_their_own(device):
    table, other = np.linspace(0, 1, 4000), np.linspace(0, 1, 4000)
    other[2000] = 0
    pairs = [
        (lambda x: table[int(x) + 2000], lambda x: other[int(x) + 2000]),
        (lambda x: math.copysign(1, x * 0.0), lambda x: math.copysign(1, x * -0.0)),
        (lambda x: 0.2 if x < 1 else 0.7, lambda x: 0.7 if x < 1 else 0.2),
        (lambda x, a=0.2, b=0.7: a, lambda x, a=0.2, b=0.7: b),
        (lambda x, a=1: a / 2, lambda x, a=0.4: a / 2),
    ]
    for function in (each for pair in pairs for each in pair):
        frame = gpulab.shader(function).render(size=(1, 1), device=device)
        assert frame[0, 0, 0] == int(255 * max(function(0.0), 0))


def test_another_processor_gets_kernels_of_its_own(folder):
    script = "import gpulab; gpulab.wave.render(device='cpu')"
    output_of(script)
    output_of(script)
    assert len([*folder.iterdir()]) == 1
    output_of(script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    assert len([*folder.iterdir()]) == 2


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b[100:]])
def test_a_damaged_file_is_replaced(folder, damage):
    grey(0.5)
    (file,) = folder.iterdir()
    file.write_bytes(damaged := damage(file.read_bytes()))
    assert grey(0.5) == 127
    assert file.read_bytes() != damaged


def test_a_store_that_cannot_be_written_is_done_without(folder):
    folder.write_text("in the way")
    assert grey(0.5) == 127


def test_the_least_recently_used_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(store, "MOST_KEPT", 4)
    cpu = gpulab.device("cpu")
    for number in range(4):
        store.kept(number, cpu, list)
    (folder / "my.kernel").touch()
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    assert store.kept(0, cpu, dict) == []
    store.kept(4, cpu, list)
    assert [store.holds(number, cpu) for number in (0, 4)] == [True, True]
    assert sorted(len(file.stem) for file in folder.iterdir()) == [2, 64, 64, 64]


def test_a_gpu_kernel_can_be_stored_without_its_compiler():
    cuda = pytest.importorskip("gpulab.compiler.targets.cuda")
    formula = gpulab.wave.formulas.of({})
    kernel = cuda.compile_pixels(formula.program, formula.argument_types, "sm_90")
    script = "import pickle, sys; pickle.load(sys.stdin.buffer); sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(kernel), check=True)
