"""The contract, on every back end."""

import dataclasses
import gc
import sys
import threading

import numpy as np
import pyopencl
import pytest

import gpulab
from gpulab.backends.contract import Platform, Problem
from gpulab.backends.listing import PlatformList


def test_properties(any_device):
    assert any_device in gpulab.devices(any_device.type)
    assert gpulab.device(any_device.id) is any_device
    assert any_device.name and any_device.driver
    assert any_device.compute_units >= 1 and any_device.memory_bytes > 2**28
    assert 1 <= any_device.rating <= 100
    assert any_device.id == "cpu" or any_device.max_work_group_size >= 64


def test_types_divide_the_devices():
    by_type = [each for kind in ("GPU", " cpu", "accelerator") for each in gpulab.devices(kind)]
    listed = [each for platform in gpulab.platforms() for each in platform.devices]
    assert sorted(map(id, by_type)) == sorted(map(id, listed))
    with pytest.raises(ValueError, match="all, gpu, cpu, accelerator"):
        gpulab.devices("fpga")


def test_fill_read_and_time(any_device):
    with any_device.use() as queue:
        buffer = queue.allocate(3_000_001)
        first = queue.mark()
        queue.fill(buffer, 7)
        assert queue.seconds_between(first, queue.mark()) > 0
        assert np.array_equal(queue.read(buffer, 1), np.full(3_000_000, 7))
    assert 1e8 < any_device.write_bandwidth() < 1e14


def test_opens_on_first_use_and_again_after_close(any_device):
    any_device.close()
    assert not any_device.is_open
    for _ in range(2):
        with any_device:
            with any_device.use() as queue:
                buffer = queue.allocate(2**20)
                queue.fill(buffer, 9)
                contents = queue.read(buffer)
            assert any_device.is_open
        assert not any_device.is_open
        assert (contents == 9).all()  # what was read outlives the context


def test_close_waits_for_users(any_device):
    closer = threading.Thread(target=any_device.close)
    with any_device.use():
        closer.start()
        closer.join(0.1)
        assert closer.is_alive() and any_device.is_open
    closer.join()
    assert not any_device.is_open


@pytest.mark.parametrize("step", ["__enter__", "_leave"])
def test_close_does_not_wait_for_a_use_that_was_interrupted(device, step):
    def interrupt(frame, event, _):
        if (frame.f_code.co_name, event) == (step, "return" if step == "__enter__" else "call"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps its last traceback
        sys.setprofile(interrupt)
        with device.use():
            pass
    device.close()
    assert kept.tb and not device.is_open


def test_too_much_memory_is_an_explained_error(any_device):
    remedy = "smaller size|no more than|Ask for less"
    with pytest.raises(gpulab.DeviceError, match=remedy), any_device.use() as queue:
        queue.allocate(2**50)
    with any_device.use() as queue:
        assert queue.allocate(16).nbytes == 16


@pytest.mark.parametrize("any_device", ["opencl"], indirect=True)
def test_opencl_releases_its_context_when_the_queue_fails(any_device, monkeypatch):
    watchers, make_queue = [], pyopencl.CommandQueue

    def failing(context, properties):
        watchers.append(pyopencl.Context.from_int_ptr(context.int_ptr))
        try:
            return make_queue(context, properties=2**20)
        finally:
            del context

    any_device.close()
    monkeypatch.setattr(pyopencl, "CommandQueue", failing)
    with pytest.raises(gpulab.DriverError, match="CL_INVALID_") as caught, any_device.use():
        pass
    gc.collect()
    assert caught.value.info.library == "opencl" and not any_device.is_open
    assert watchers[0].reference_count == 1


@pytest.mark.parametrize("spelling", ["CPU", " cpu\n", "Cpu"])
def test_ids_as_people_type_them(spelling, monkeypatch):
    monkeypatch.setenv("GPULAB_DEVICE", spelling)
    assert gpulab.device(spelling) is gpulab.device() is gpulab.device("cpu")


def test_the_default_is_the_best_for_python(monkeypatch):
    monkeypatch.delenv("GPULAB_DEVICE", raising=False)
    has_cuda = any(each.id == "cuda:0" for each in gpulab.devices())
    assert gpulab.device().id.startswith("cuda" if has_cuda else "cpu")


def test_an_absent_device_is_an_error_that_lists_those_present(monkeypatch):
    monkeypatch.setenv("GPULAB_DEVICE", "cuda:42")
    with pytest.raises(gpulab.DeviceNotFoundError, match="from GPULAB_DEVICE") as caught:
        gpulab.wave.render()
    assert all(str(each) in str(caught.value) for each in gpulab.devices())


def test_names_from_drivers_stay_text():
    markup = "<img src=x onerror=alert(1)>\x1b[2J"
    device = dataclasses.replace(gpulab.device("cpu"), name=markup, driver=markup)
    listing = PlatformList([Platform(markup, (device,), Problem(markup, markup, markup))])
    assert "<img" not in listing._repr_html_() and listing._repr_html_().count("&lt;img") == 6
    assert "\x1b" not in str(listing)
