import numpy as np
import pytest
from numba import cuda
from numba.cuda.random import xoroshiro128p_uniform_float32

import gpulab

pytestmark = pytest.mark.filterwarnings("ignore:.*Grid size")


@gpulab.kernel
def increment(a):
    for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
        a[i] += 1


def test_an_array_stays_on_its_device_between_launches(device):
    original = np.arange(5)
    a = gpulab.to_device(original, device)
    for _ in range(3):
        increment[1, 32](a)
    assert a.copy_to_host().tolist() == list(a) == np.asarray(a).tolist() == [3, 4, 5, 6, 7]
    assert (a[1], len(a), a.shape, a.device) == (4, 5, (5,), device)
    assert original[0] == 0


def test_an_array_visits_another_device_and_comes_back(device):
    a = gpulab.device_array(5, np.int32, device)
    increment.on("cpu")[1, 32](a)
    increment.on(gpulab.device())[1, 32](a)
    increment.check[1, 32](a)
    assert a.copy_to_host().tolist() == [3] * 5


@pytest.mark.parametrize("values", [np.eye(3)[::-1].T, np.empty((0, 2)), np.float32(2), [1, 2]])
def test_any_array_survives_the_round_trip(device, values):
    copy = gpulab.to_device(values, device).copy_to_host()
    assert np.array_equal(copy, values) and copy.shape == np.shape(values)


def test_copies_must_fit(device):
    a = gpulab.device_array((2, 3), device=device)
    a.copy_to_device(np.ones((2, 3)))
    assert a.copy_to_host(np.empty((3, 2)).T).sum() == 6
    with pytest.raises(ValueError, match=r"shape \(3, 2\) does not fit"):
        a.copy_to_device(np.ones((3, 2)))
    with pytest.raises(ValueError, match="single elements"):
        a[0][0] = 5
    with pytest.raises(ValueError, match="No array has shape -1"):
        gpulab.device_array(-1, device=device)


def test_an_array_of_a_closed_device_is_refused(device):
    a = gpulab.device_array(5, device=device)
    increment[1, 32](a)
    device.close()
    for use in (increment[1, 32], gpulab.DeviceArray.copy_to_host):
        with pytest.raises(gpulab.DeviceError, match="close"):
            use(a)
    increment[1, 32](fresh := gpulab.device_array(5, device=device))
    assert fresh[0] == 1


def test_random_states_give_the_same_numbers_everywhere(device):
    @gpulab.kernel
    def draw(states, out):
        out[cuda.grid(1)] = xoroshiro128p_uniform_float32(states, cuda.grid(1))

    here, on_cpu = np.zeros((2, 1000))
    draw[4, 250](gpulab.random_states(1000, 7, device), here)
    draw[4, 250](gpulab.random_states(1000, 7, "cpu"), on_cpu)
    assert np.array_equal(here, on_cpu) and abs(here.mean() - 0.5) < 0.05


@pytest.mark.gpu
@pytest.mark.parametrize("has_stream", [False, True])
def test_launches_follow_numbas_work(has_stream):
    @cuda.jit
    def slowly_fill(a):
        for _ in range(200):
            cuda.nanosleep(100_000)
        a[cuda.grid(1)] = 10

    stream = cuda.stream() if has_stream else 0
    for a in (cuda.to_device(np.zeros(32), stream), gpulab.device_array(32)):
        slowly_fill[1, 32, stream](a)
        increment[1, 32, stream](a)
        slowly_fill[1, 16, stream](a)
        increment.check[1, 32, stream](a)
        assert a.copy_to_host().tolist() == [11] * 16 + [12] * 16


@pytest.mark.gpu
def test_cupy_views(device):
    cupy = pytest.importorskip("cupy")
    a = cupy.zeros(6)
    increment.on(device)[1, 32](a[::-2])
    assert a.tolist() == [0, 1] * 3


def test_the_hash_check_takes_device_arrays(device):
    hashes = gpulab.device_array((3, 16), np.uint32, device)
    nonces = gpulab.to_device(np.array([2, 1], np.uint32), device)
    assert gpulab.check_hashes(hashes, gpulab.Target(0), nonces=nonces) == 1


def test_repeated_launches_follow_their_arguments(device):
    @gpulab.kernel
    def add(a, amount):
        a[0] += amount

    arrays = [gpulab.device_array(1, dtype, device) for dtype in ("f8", "f8", "f4", "i8")]
    for amount in (1, 2, 4.0, np.float32(8), np.int32(-16), 2**63, -(2.0**63)) * 3:
        for a in arrays[: 2 if abs(amount) > 100 else 4]:
            before = a[0]
            add[1, 1](a, amount)
            assert a[0] == before + amount


def test_large_host_arrays_come_back_if_written(device):
    @gpulab.kernel(device=device)
    def add(x, total, out):
        cuda.atomic.add(total, 0, 1)
        out[cuda.grid(1)] = x[cuda.grid(1)] + 1

    x, total, out = np.ones(2**20), np.zeros(1), np.zeros(2**20)
    add.forall(x.size)(x, total, out)
    assert total[0] == x.size and (out == 2).all()
