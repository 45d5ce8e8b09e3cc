import os
import signal
import tempfile

import pytest
from hypothesis import settings

import gpulab

settings.register_profile("gpulab", derandomize=True, deadline=None, database=None)
settings.load_profile("gpulab")

# Tests compile for themselves, and leave the user's store alone.
_STORE = tempfile.TemporaryDirectory(prefix="gpulab-store-")
os.environ["GPULAB_CACHE"] = _STORE.name

# A shell's background job ignores interrupts, which tests send themselves and their children.
signal.signal(signal.SIGINT, signal.default_int_handler)

CUDA = pytest.param("cuda:0", marks=pytest.mark.gpu)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            gpulab.device("cuda:0")
        except gpulab.DeviceNotFoundError:
            if os.environ.get("GPULAB_REQUIRE_GPU"):
                raise
            pytest.skip("no NVIDIA GPU")


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    """Each device that runs Python kernels."""
    return gpulab.device(request.param)


@pytest.fixture(params=["cpu", CUDA, "opencl"])
def any_device(request):
    if request.param != "opencl":
        return gpulab.device(request.param)
    found = [each for each in gpulab.devices() if each.id.startswith("opencl")]
    if not found and not os.environ.get("CI"):
        pytest.skip("no OpenCL device")
    return found[0]


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def compilations(monkeypatch):
    """The devices for which kernels have been compiled since the test began."""
    from gpulab.images import formula

    seen, compile_pixels = [], formula.compile_pixels

    def counting(program, argument_types, device):
        seen.append(device)
        return compile_pixels(program, argument_types, device)

    monkeypatch.setattr(formula, "compile_pixels", counting)
    return seen
