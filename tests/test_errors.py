import pickle

import pyopencl
import pytest

import gpulab
from gpulab.errors import driver_error

driver = pytest.importorskip("cuda.bindings.driver")
runtime = pytest.importorskip("cuda.bindings.runtime")

OPENCL_NAMES = [name for name in dir(pyopencl.status_code) if name.isupper()]


def test_every_cuda_code_is_described():
    for status in (*driver.CUresult, *runtime.cudaError_t):
        info = gpulab.describe_error("cuda", status)
        assert info.code == int(status)
        assert not info.name.startswith("UNKNOWN_")
        assert info.kind and len(info.description) > 15 and "`" not in info.description
    assert all(gpulab.describe_error("cuda", s).name == s.name for s in driver.CUresult)


def test_every_opencl_code_is_described():
    for name in OPENCL_NAMES:
        info = gpulab.describe_error("opencl", getattr(pyopencl.status_code, name))
        assert info.name == f"CL_{name}"
        assert info.kind != "unknown" and info.description.endswith(".")


@pytest.mark.parametrize(
    ("library", "code", "name", "kind", "remedy"),
    [
        ("cuda", 2, "CUDA_ERROR_OUT_OF_MEMORY", "memory", "smaller size"),
        ("cuda", 9, "cudaErrorInvalidConfiguration", "launch", "grid and a block"),
        ("cuda", 100, "CUDA_ERROR_NO_DEVICE", "setup", "CUDA_VISIBLE_DEVICES"),
        ("cuda", 222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "build", "Update"),
        ("cuda", 700, "CUDA_ERROR_ILLEGAL_ADDRESS", "fault", "restart"),
        ("opencl", -11, "CL_BUILD_PROGRAM_FAILURE", "build", "build log"),
        ("opencl", -54, "CL_INVALID_WORK_GROUP_SIZE", "launch", "work-group size"),
        ("cuda", 123456, "UNKNOWN_CUDA_ERROR", "unknown", "newer driver"),
        ("opencl", -9999, "UNKNOWN_OPENCL_ERROR", "unknown", "extension"),
    ],
)
def test_common_and_unknown_codes(library, code, name, kind, remedy):
    info = gpulab.describe_error(library, code)
    assert (info.name, info.kind) == (name, kind)
    assert remedy in info.remedy


@pytest.mark.parametrize("code", [" 700 ", "0x2BC", "illegal_address", "cudaErrorIllegalAddress"])
def test_codes_as_people_paste_them(code):
    assert gpulab.describe_error(" CUDA", code) == gpulab.describe_error("cuda", 700)


@pytest.mark.parametrize(("library", "code"), [("vulkan", 1), ("cuda", "oops"), ("cuda", 1.5)])
def test_bad_questions(library, code):
    with pytest.raises(gpulab.GpuLabError, match=r"vulkan|oops|1\.5"):
        gpulab.describe_error(library, code)


def test_a_driver_error_crosses_processes():
    error = pickle.loads(pickle.dumps(driver_error("cuda", 2, "cuMemAlloc")))
    assert str(error).startswith("cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY (2): ")
