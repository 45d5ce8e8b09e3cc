"""After an interrupt or a lack of memory, at any point, every feature still gives right answers."""

import _thread
import random
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from numba import cuda

import gpulab

HEADER, TARGET = gpulab.Header.from_text("stress"), gpulab.Target.from_zero_bits(15)
ROWS = np.random.default_rng(0).integers(0, 2**32, (2**18, 16), np.uint32)


@gpulab.kernel
def doubled(x, out):
    if (i := cuda.grid(1)) < x.size:
        out[i] = 2 * x[i]


def launch(device, size):
    out = gpulab.device_array(size, np.int32, device=device)
    doubled.on(device)[-(-size // 256), 256](gpulab.to_device(ROWS[0], device=device), out)
    return out.copy_to_host()[:16].tolist()


def task(device, size):
    out = gpulab.device_array(size, np.int32, device=device)
    with gpulab.TaskQueue(device=device) as queue:
        queue.register("doubled", doubled)
        queue.submit("doubled", ROWS[1], out, grid=1, block=32).result()
    return out.copy_to_host()[:16].tolist()


def picture(animation, device, size):
    return animation.render(0.02, (4096, max(size // 4096, 1)), device=device)[0, :99].tolist()


def film(device, folder):
    gpulab.wave.save(folder / "a.png", 0.2, size=(200, 99), device=device, progress=False)
    return [(file.name, file.read_bytes()) for file in folder.iterdir()]


SIZED = {
    "launch": launch,
    "task": task,
    "shader": lambda device, size: picture(gpulab.wave, device, size),
    "simulation": lambda device, size: picture(gpulab.gallery.heat, device, size),
}
JOBS = {name: lambda device, _, job=job: job(device, 2**18) for name, job in SIZED.items()} | {
    "sha256d": lambda device, _: gpulab.search(HEADER, TARGET, device=device).nonce,
    "quark": lambda device, _: gpulab.search(HEADER, TARGET, algorithm="quark", device=device).hash,
    "batch": lambda device, _: gpulab.HashBatch(ROWS, device=device).passing(TARGET).tolist(),
    "checker": lambda *_: doubled.check[64, 256](np.ones(2**14), np.ones(2**14)).bank_ways,
    "film": film,
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # in a finaliser
@pytest.mark.parametrize("name", JOBS)
def test_interrupts_at_any_point_leave_it_right(name, device, tmp_path):
    expected, chance, interrupted = JOBS[name](device, tmp_path), random.Random(1), 0
    for _ in range(20):
        timer, began = threading.Timer(chance.random() / 30, _thread.interrupt_main), time.time()
        try:
            timer.start()
            while time.time() < began + 0.3:
                assert JOBS[name](device, tmp_path) == expected
        except KeyboardInterrupt:
            interrupted += 1
        timer.join()
    assert interrupted > 10 and JOBS[name](device, tmp_path) == expected
    device.close()  # which would wait for ever for a loan that an interrupt had left open
    assert JOBS[name](device, tmp_path) == expected


@contextmanager
def little_memory(device):
    """Leaves under 128 MiB."""
    if device.type == "gpu":
        hoard, nbytes = [], 2**36
        while nbytes >= 2**26:
            try:
                hoard.append(gpulab.device_array(nbytes, np.uint8, device=device))
            except gpulab.DeviceError:
                nbytes //= 2
        try:
            yield
        finally:
            hoard.clear()
        return
    import resource

    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**27, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize("name", SIZED)
def test_a_lack_of_memory_is_named_and_passes(name, device):
    expected = SIZED[name](device, 2**26)
    with little_memory(device), pytest.raises(gpulab.DeviceError, match="268,435,456 bytes"):
        SIZED[name](device, 2**26)
    assert SIZED[name](device, 2**26) == expected


def test_threads_share_a_kernel_a_shader_and_a_search(device, tmp_path):
    names, results = ["launch", "shader", "simulation", "sha256d", "quark", "batch"], []
    expected = [JOBS[name](device, tmp_path) for name in names]

    def work():
        results.extend([JOBS[name](device, tmp_path) for name in names] for _ in range(5))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        [*map(step, threads)]
    assert results == [expected] * 20
