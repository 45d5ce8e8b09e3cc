"""CUDA's failures against a stand-in driver, and its neighbours against the real one."""

import ctypes

import numpy as np
import pytest

import gpulab

cuda = pytest.importorskip("gpulab.backends.cuda")
pathfinder = pytest.importorskip("cuda.pathfinder")
from gpulab.backends import cuda_calls, discovery  # noqa: E402

Status = cuda.driver.CUresult


class FakeDriver:
    """Two GPUs. A name in `failing` returns that status, or raises that exception."""

    def __init__(self, real):
        self._real, self.failing, self.calls = real, {}, []

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(self._real, name)
        answers = {
            "cuDriverGetVersion": 99000,
            "cuDeviceGetCount": 2,
            "cuDeviceGetName": b"Fake\0 ",
        }

        def function(*arguments):
            self.calls.append(name)
            status = self.failing.get((name, *arguments[:1]), self.failing.get(name, Status(0)))
            if isinstance(status, Exception):
                raise status
            return (status,) if name == "cuCtxPushCurrent" else (status, answers.get(name, 8))

        return function


@pytest.fixture
def fake(monkeypatch):
    fake = FakeDriver(cuda.driver)
    for module in (cuda, cuda_calls):
        monkeypatch.setattr(module, "driver", fake)
    monkeypatch.setattr(discovery, "_discovered", {})
    monkeypatch.delenv("GPULAB_DEVICE", raising=False)
    return fake


@pytest.mark.parametrize(
    ("failure", "step", "remedy"),
    [
        (RuntimeError("no libcuda"), "Loading the NVIDIA driver", "install its driver"),
        (Status(100), "cuInit", "CUDA_VISIBLE_DEVICES"),
        (Status(803), "cuInit", "reboot"),
        (KeyError("anything else"), "Starting CUDA", "reinstall"),
    ],
)
def test_a_bad_driver_is_listed_and_hides_nothing(fake, failure, step, remedy):
    fake.failing["cuInit"] = failure
    platform = gpulab.platforms()[0]
    assert (platform.devices, platform.problem.step) == ((), step)
    assert remedy in platform.problem.remedy
    assert gpulab.device().id == "cpu"
    with pytest.raises(gpulab.DeviceNotFoundError, match=remedy):
        gpulab.device("cuda:0")


def test_a_missing_toolkit_is_listed(fake, monkeypatch):
    def missing(name):
        raise pathfinder.DynamicLibNotFoundError(name)

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", missing)
    (platform,) = cuda.discover()
    assert not platform.devices
    assert "toolkit" in platform.problem.step and "cu12" in platform.problem.remedy


def test_one_bad_gpu_does_not_hide_the_other(fake):
    fake.failing["cuDeviceGet", 0] = Status(999)
    (platform,) = cuda.discover()
    assert [str(device) for device in platform.devices] == ["cuda:1 (Fake)"]
    assert platform.problem.step == "cuDeviceGet on cuda:0"


def test_the_context_is_released_when_the_stream_fails(fake):
    device = gpulab.device("cuda:0")
    assert "cuDevicePrimaryCtxRetain" not in fake.calls
    fake.failing["cuStreamCreate"] = Status(2)
    with pytest.raises(gpulab.DriverError, match=r"cuStreamCreate.*OUT_OF_MEMORY"), device.use():
        pass
    assert fake.calls[-2:] == ["cuCtxPopCurrent", "cuDevicePrimaryCtxRelease"]
    assert not device.is_open


@pytest.mark.gpu
def test_close_gives_back_all_memory_and_leaves_numba_working():
    from numba import cuda as numba_cuda

    device, theirs = gpulab.device("cuda:0"), numba_cuda.to_device(np.arange(5))
    context = cuda_calls.call("cuCtxGetCurrent")
    with device.use() as queue:
        kept, spare = queue.allocate(2**28), queue.allocate(2**20).address
        frame = gpulab.wave.render(device=device)
    device.close()
    for address in (kept.address, spare):
        assert cuda.driver.cuMemGetAddressRange(address)[0] != Status.CUDA_SUCCESS
    assert cuda.driver.cuMemHostGetFlags(frame.ctypes.data)[0] != Status.CUDA_SUCCESS
    assert int(cuda_calls.call("cuCtxGetCurrent")) == int(context)
    assert theirs.copy_to_host().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.gpu
def test_pinned_memory_is_reused_only_when_no_view_of_it_is_left():
    def render(t):
        return gpulab.wave.render(t, (512, 512), device="cuda:0")

    rows = [render(t)[7] for t in range(8)]
    for t, row in enumerate(rows):
        assert np.array_equal(row, gpulab.wave.render(t, (512, 512), device="cpu")[7])
    assert len({render(0).ctypes.data for _ in range(9)}) == 1


@pytest.mark.parametrize("failing", ["cuLaunchKernelEx", "cuStreamSynchronize"])
def test_the_compiled_loop_checks_every_call(failing, monkeypatch):
    argument, calls = ctypes.c_float(), []

    def native(name, argument_count):
        def function(*handles):
            calls.append((name, argument.value))
            return 700 * (calls[-1] == (failing, 2))

        return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * argument_count)(function)

    monkeypatch.setattr(cuda_calls, "_native", native)
    monkeypatch.setattr(cuda_calls, "_compiled_loop", cuda_calls._compiled_loop.__wrapped__)
    config, values = cuda.driver.CUlaunchConfig(), np.array([1, 2, 3], np.float32)
    with pytest.raises(gpulab.DriverError, match=f"{failing} failed with CUDA_ERROR_ILLEGAL"):
        cuda_calls.launch_and_wait_for_each(config, 0, 0, argument, values)
    assert calls[:3] == [
        ("cuLaunchKernelEx", 1),
        ("cuStreamSynchronize", 1),
        ("cuLaunchKernelEx", 2),
    ]
    assert calls[-1] == (failing, 2)
