import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpulab
from gpulab import HashBatch, Target, check_hashes
from gpulab.hashing import checks, scanning
from gpulab.hashing.algorithms import as_algorithm
from tests.conftest import CUDA

HASHES = np.random.default_rng(2).integers(0, 2**32, (1001, 16), np.uint32)
EASY = Target.from_zero_bits(6)
words = st.sampled_from([0, 1, 2**31 - 1, 2**31, 2**32 - 1]) | st.integers(0, 2**32 - 1)


def passing(hashes, target, start=0):
    values = (int.from_bytes(row.tobytes()[:32], "little") for row in hashes)
    return [start + row for row, value in enumerate(values) if value <= target.value]


@st.composite
def near_misses(draw):
    """Rows that tie with the target from the top down to some word, and differ by a hair there."""
    goal = draw(st.lists(words, min_size=8, max_size=8))
    rows = []
    for word, step in draw(
        st.lists(st.tuples(st.integers(0, 7), st.sampled_from([-1, 0, 1, 1])), max_size=9)
    ):
        low, junk = (draw(st.lists(words, min_size=n, max_size=n)) for n in (word, 8))
        rows.append([*low, (goal[word] + step) % 2**32, *goal[word + 1 :], *junk])
    target = Target(sum(word << 32 * at for at, word in enumerate(goal)))
    return np.array(rows, np.uint32).reshape(-1, 16), target


@pytest.mark.parametrize("id", ["cpu", CUDA])
@settings(max_examples=200)
@given(case=near_misses(), start=st.sampled_from([0, 7, 2**31 - 3, 2**32 - 9]), data=st.data())
def test_against_python_integers(id, case, start, data):
    hashes, target = case
    expected = passing(hashes, target, start)
    batch = HashBatch(hashes, start, device=id)
    assert check_hashes(hashes, target, start, device=id) == min(expected, default=None)
    assert batch.check(target) == check_hashes(batch, target) == min(expected, default=None)
    assert (batch.passing(target).tolist(), batch.count(target)) == (expected, len(expected))
    listed = data.draw(st.permutations(range(start, start + len(hashes))))[:4] * 2
    smallest = min(set(listed) & set(expected), default=None)
    assert check_hashes(hashes, target, start, listed, device=id) == smallest
    assert batch.check(target, np.array(listed, np.uint32)) == smallest


FORMS = {
    "32 bytes": lambda a: a[:, :8].copy(),
    "sliced": lambda a: a[5::3, :8],
    "reversed": lambda a: a[::-1],
    "every other word": lambda a: a[:, ::2],
    "fortran": lambda a: a.T.copy().T,
    "int32": lambda a: a.view(np.int32),
    "bytes": lambda a: a.view(np.uint8),
    "fortran bytes": lambda a: a.view(np.uint8).T.copy().T,
    "unaligned bytes": lambda a: a.view(np.uint8)[:, 1:33],
}


def assert_checks_right(hashes, on_host, **where):
    expected = passing(on_host, EASY)
    assert check_hashes(hashes, EASY, **where) == expected[0]
    assert HashBatch(hashes, **where).passing(EASY).tolist() == expected


@pytest.mark.parametrize("form", FORMS)
def test_forms_on_the_host(form, device):
    assert_checks_right(FORMS[form](HASHES), FORMS[form](HASHES), device=device)


@pytest.mark.gpu
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("where", [{}, {"device": "cpu"}])
def test_forms_on_the_gpu(form, where):
    cupy = pytest.importorskip("cupy")
    assert_checks_right(FORMS[form](cupy.asarray(HASHES)), FORMS[form](HASHES), **where)


@pytest.mark.gpu
def test_arrays_on_the_gpu_are_waited_for_and_not_copied(monkeypatch):
    from numba import cuda

    @cuda.jit
    def clear_late(hashes, turns):
        value = hashes[1, 0]
        for _ in range(turns):
            value = (value * value + 1) % 1009
        hashes[0, 0], hashes[0, 7] = value, 0

    device, stream = gpulab.device("cuda:0"), cuda.stream()
    hashes, nonces = cuda.to_device(HASHES, stream), cuda.to_device(np.array([9, 5, 2**32 + 5]))
    with device.use() as queue:
        monkeypatch.setattr(queue, "write", None)
    check_hashes(hashes, EASY)
    clear_late[1, 1, stream](hashes, 1_000_000)
    assert passing(HASHES, EASY)[0] > 5 and check_hashes(hashes, EASY) == 0
    assert check_hashes(hashes, EASY, 5, nonces[:2]) == 5
    with pytest.raises(ValueError, match=r"nonces\[2\] is 4,294,967,301"):
        check_hashes(hashes, EASY, 5, nonces)


@pytest.mark.gpu
def test_the_gpus_fetch_size_is_put_back():
    from gpulab.backends import cuda_fetch

    with gpulab.device("cuda:0").use() as queue:
        time.sleep(3 * cuda_fetch.IDLE_SECONDS)
        sizes = [cuda_fetch.call("cuCtxGetLimit", cuda_fetch._LIMIT)]
        for _ in range(2):
            queue.expect_scattered_reads(2**26)
        sizes.append(cuda_fetch.call("cuCtxGetLimit", cuda_fetch._LIMIT))
        queue._fetch_size._restorer.join()
        sizes.append(cuda_fetch.call("cuCtxGetLimit", cuda_fetch._LIMIT))
    assert sizes[0] == sizes[2] != sizes[1] == 32


def test_lists_of_digests(device):
    digests = [row.tobytes()[: 32 if at % 2 else 64] for at, row in enumerate(HASHES)]
    assert_checks_right(digests, HASHES, device=device)


def test_the_ends_of_the_nonces_and_empty_batches(device):
    zero, everything = np.zeros((1, 8), np.uint32), Target(2**256 - 1)
    assert check_hashes(zero, Target(0), device=device) == 0
    assert check_hashes(zero, Target(0), 2**32 - 1, [2**32 - 1], device=device) == 2**32 - 1
    assert HashBatch(zero, 2**32 - 1, device=device).passing(everything).tolist() == [2**32 - 1]
    assert check_hashes(zero, everything, nonces=[], device=device) is None
    for empty in ([], HASHES[:0], np.array([])):
        assert check_hashes(empty, everything, device=device) is None
        assert HashBatch(empty, device=device).passing(everything).size == 0


def test_the_smallest_of_millions_on_every_run_and_thread(device):
    hashes = np.zeros((3_000_001, 8), np.uint32)
    hashes[:1_234_567, 7] = 1
    batch, target = HashBatch(hashes, 10, device=device), Target(2**224 - 1)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: batch.check(target), range(40))) == {1_234_577}
    assert {check_hashes(hashes, target, device=device) for _ in range(5)} == {1_234_567}
    assert np.array_equal(batch.passing(target), np.arange(1_234_577, 3_000_011))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((HASHES, EASY, 5, [6, 4]), r"nonces\[1\] is 4, outside the batch, which holds 5 to 1,005"),
        ((HASHES, EASY, 0, [1001]), "outside the batch"),
        ((HASHES, EASY, 0, np.array([2**32 + 1])), "4,294,967,297, outside"),
        ((HASHES, EASY, 0, np.array([-1])), "-1, outside"),
        ((HASHES, EASY, 0, np.array([1.5])), "integers"),
        ((HASHES, EASY, 0, np.ones(1001, bool)), "integers"),
        ((HASHES, EASY, 0, [False, True]), "must be an int"),
        ((np.ma.array(HASHES, mask=True), EASY), "MaskedArray"),
        (([memoryview(np.zeros(32, np.uint32))], EASY), "128 bytes"),
        (([], EASY, 0, [0]), "is empty"),
        ((HASHES, EASY, 2**32 - 1000), "past the last nonce"),
        ((HASHES, EASY, -1), "start_nonce"),
        ((HASHES[:, :9], EASY), r"shape \(1001, 9\)"),
        ((HASHES.astype(np.int64), EASY), "int64"),
        ((HASHES.astype(">u4"), EASY), "little-endian"),
        (([bytes(32), bytes(31)], EASY), "Digest 1 has 31"),
        ((["00" * 32], EASY), "Hex is ambiguous"),
        ((HASHES, 0x1D00FFFF), "must be a Target"),
    ],
)
def test_refusals(arguments, message, device):
    with pytest.raises(gpulab.GpuLabError, match=message):
        check_hashes(*arguments, device=device)


def test_a_batch_is_a_copy_and_says_when_it_is_gone(device):
    hashes = HASHES.copy()
    with HashBatch(hashes, device=device) as closed:
        hashes[:] = 0
        assert closed.check(EASY) == passing(HASHES, EASY)[0]
    orphan = HashBatch(hashes, device=device)
    device.close()
    for batch in (closed, orphan):
        with pytest.raises(gpulab.DeviceError, match="was closed"):
            batch.count(EASY)


SWEEPS = {name: value for name, value in vars(checks).items() if isinstance(value, checks.Sweep)}
SWEEPS["sha256d"] = scanning.one_kernel(as_algorithm("sha256d"))


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("name", SWEEPS)
def test_compiles_for_gpus(name, architecture):
    cuda = pytest.importorskip("gpulab.compiler.targets.cuda_sweeps")
    code = cuda.compile_sweep(SWEEPS[name].recipe, architecture).code
    assert code.cubin.startswith(b"\x7fELF") and "atom." in code.ptx and ".local" not in code.ptx
