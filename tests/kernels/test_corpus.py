"""Correct kernels give the right results on every device, the same as cuda.jit's, and no alarm."""

import re

import numba
import numpy as np
import pytest
from numba import cuda

import gpulab
from gpulab.compiler import numba_cuda
from tests.kernels.corpus import CASES, assert_agree
from tests.kernels.generated import generate

pytestmark = pytest.mark.filterwarnings("ignore:.*(Grid size|Host array)")


def results(kernel, case):
    arguments = case.arguments()
    kernel[case.launch](*arguments)
    case.verify(case.arguments(), arguments)
    return arguments


def case_for(key):
    return CASES[key] if key in CASES else generate(key)


@pytest.mark.parametrize("key", [*CASES, *range(10)])
def test_plain_and_checked_runs_are_right(key):
    case = case_for(key)
    kernel = gpulab.kernel(case.kernel, device="cpu")
    results(kernel, case)
    results(kernel.check, case)


@pytest.mark.gpu
@pytest.mark.parametrize("key", [*CASES, *range(200)])
def test_both_devices_agree_with_cuda_jit(key):
    case = case_for(key)
    expected = results(case.kernel, case)
    for device in ("cpu", "cuda:0"):
        actual = results(gpulab.kernel(case.kernel, device=device), case)
        for ours, numbas in zip(actual, expected, strict=True):
            if case.comparison != "unordered" and isinstance(ours, np.ndarray):
                assert_agree(ours, numbas, case.comparison, device)


@pytest.mark.parametrize("flag", ["lineinfo", "fastmath"])
def test_one_kernels_options_do_not_reach_the_next(flag, monkeypatch):
    pytest.importorskip("nvidia")

    def power(a, n):
        a[0] = a[0] / a[1] * a[1].real ** int(n[1].real - 1)

    def ptx(**options):
        source = numba_cuda.Source.of(cuda.jit(power, **options))
        text = numba_cuda.compile_for_gpu(source, [numba.complex64[::1]] * 2, "sm_90").ptx
        return re.findall(r"(?m)^\t([.a-z][\w.]+)", text)  # the instructions

    monkeypatch.setattr(numba_cuda, "_helpers", {})
    alone = ptx()
    numba_cuda._helpers.clear()
    assert ptx(**{flag: True}) != alone
    assert ptx() == alone
    gpulab.kernel(power, device="cpu")[1, 1](a := np.full(2, 2, np.complex64), a)
    assert a[0] == pytest.approx(2)


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_device_functions_compile_for_a_gpu_without_a_driver(architecture):
    pytest.importorskip("nvidia")
    case = CASES["barriers_two_calls_deep"]
    signature = [numba.typeof(each) for each in case.arguments()]
    code = numba_cuda.compile_for_gpu(numba_cuda.Source.of(case.kernel), signature, architecture)
    assert code.cubin.startswith(b"\x7fELF")
    assert f".entry {code.entry}" in code.ptx
    assert "gpulab." not in code.ptx
