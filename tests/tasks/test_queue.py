import concurrent.futures
import contextlib
import gc
import linecache
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import cuda

import gpulab
from gpulab.tasks.ledger import KEPT

ONE = {"grid": 1, "block": 32}


@gpulab.kernel
def scale(x, factor, out):
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        out[i] = factor * x[i]


@gpulab.kernel
def count(total):
    cuda.atomic.add(total, 0, 1)


@gpulab.kernel
def spin(flag):
    while cuda.atomic.add(flag, 0, 0) == 0:
        pass


@pytest.fixture
def queue(device):
    with gpulab.TaskQueue(depth=8, device=device) as queue:
        queue.register("scale", scale)
        queue.register(7, count)
        yield queue


@pytest.fixture
def held():
    """A queue of depth 2, whose first task runs until `release` is set."""
    queue, release = gpulab.TaskQueue(depth=2, device="cpu"), threading.Event()
    queue.register(7, count)
    queue.release, queue.first = release, queue.call("cpu", release.wait)
    while not queue.first.running():
        time.sleep(0.001)
    yield queue
    release.set()
    queue.close()


def test_a_task_has_an_id_a_future_and_times(queue, device):
    x, out, before = np.arange(100.0), np.zeros(100), time.perf_counter()
    task = queue.submit("scale", x, 2, out, grid=(2,), block=[64])
    assert isinstance(task, concurrent.futures.Future) and task.result(30) is None
    assert queue.outstanding == 0 and np.array_equal(out, 2 * x)
    assert before < task.queued <= task.started < task.finished < time.perf_counter()
    assert (task.id, task.command, task.device) == (0, "scale", device)
    assert [each.name for each in task.stages] in (["run"], ["copy in", "run", "copy out"])
    assert (queue.poll(), queue.poll()) == ([task], [])


def test_a_list_runs_in_order(queue):
    steps = [("scale", np.ones(size), 2, np.ones(size)) for size in (2**20, 1, 2**17)]
    tasks = queue.submit_all([*steps, (7, total := np.zeros(1), {"block": 5})], **ONE)
    tasks[-1].result(30)
    assert all(first.done() for first in tasks) and total[0] == 5
    assert all(first.finished <= second.started for first, second in pairwise(tasks))


def test_one_command_over_many_arguments(queue):
    x, out = np.arange(40 * 2**15.0).reshape(40, -1), np.zeros((40, 2**15))
    tasks = queue.map("scale", zip(x, range(40), out, strict=True), grid=8, block=128)
    queue.flush()
    assert np.array_equal(out, np.arange(40)[:, None] * x) and queue.poll() == tasks


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 2, st.sampled_from([1, 9, 2**15])), max_size=12))
@pytest.mark.parametrize("id", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_tasks_that_share_memory_keep_their_order(id, steps):
    memory = np.arange(4 * 2**15.0).reshape(4, -1)
    expected = memory.copy()
    with gpulab.TaskQueue(device=id) as queue:
        queue.register("scale", scale)
        for source, target, size in steps:
            queue.submit("scale", memory[source, :size], 3, memory[target, :size], **ONE)
            expected[target, :size] = 3 * expected[source, :size]
    assert np.array_equal(memory, expected)


def test_device_arrays_and_views(queue, device):
    here, out = gpulab.to_device(np.ones(4), device), np.zeros((4, 2))
    for _ in range(20):
        queue.submit("scale", here, 2, here, **ONE)
    queue.submit("scale", here, 1, out[::-1, 1], **ONE)
    queue.submit("scale", out[:, 1], -1, out[:, 0], **ONE).result(30)
    assert out.tolist() == [[-(2**20), 2**20]] * 4


@pytest.mark.parametrize(
    ("name", "arguments", "launch", "message"),
    [
        ("scael", (), ONE, "No command is named 'scael'. Registered: 'scale', 7"),
        ("scale", (np.ones(1),), ONE, "takes 3 arguments, but got 1"),
        ("scale", (np.ones(1), "2", np.ones(1)), ONE, "factor is a str"),
        ("scale", (1.0, 2, np.ones(1)), ONE, "does not compile"),
        (7, (np.ones(1),), {"grid": 1, "block": (33, 32)}, "1056 threads"),
        (7, (np.ones(1),), {"grid": 1.5, "block": 1}, "whole numbers"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(queue, name, arguments, launch, message):
    total = np.zeros(1)
    with pytest.raises(gpulab.GpuLabError, match=message):
        queue.submit(name, *arguments, **launch)
    with pytest.raises(gpulab.GpuLabError, match=message):
        queue.submit_all([(7, total, ONE), (name, *arguments, launch)])
    queue.flush()
    assert total[0] == 0 and queue.poll() == []


def test_a_failed_task_fails_alone():
    with gpulab.TaskQueue(device="cpu") as queue:
        queue.register("scale", scale)
        outs = np.zeros(3), np.zeros(2), np.zeros(3)
        tasks = queue.map("scale", [(np.ones(3), 2, out) for out in outs], **ONE)
    assert [type(task.exception()) for task in tasks] == [
        type(None),
        gpulab.BoundsError,
        type(None),
    ]
    assert outs[2].tolist() == [2] * 3 and queue.poll() == tasks


def test_a_full_queue_waits_or_raises(held):
    total = np.zeros(1)
    held.submit(7, total, **ONE)
    with pytest.raises(gpulab.QueueFull, match="2 tasks"):
        held.submit(7, total, wait=False, **ONE)
    with pytest.raises(TimeoutError, match="2 tasks"):
        held.flush(0.01)
    with ThreadPoolExecutor() as pool:
        late = pool.submit(held.submit, 7, total, **ONE)
        assert not concurrent.futures.wait([late], 0.05).done
        assert (held.outstanding, held.poll()) == (2, [])
        held.release.set()
        late.result(30).result(30)
    assert total[0] == 64


def test_a_cancelled_task_never_runs_and_frees_its_place(held):
    task, called = held.submit(7, total := np.zeros(1), **ONE), []
    task.add_done_callback(called.append)
    assert task.cancel() and task.cancel() and not held.first.cancel()
    assert (held.outstanding, held.poll(), called) == (1, [task], [task])
    held.release.set()
    held.submit(7, total, **ONE).result(30)
    assert total[0] == 32


def test_closing_wakes_every_waiting_thread(held):
    second = held.submit(7, np.zeros(1), **ONE)
    with ThreadPoolExecutor(4) as pool:
        submit = pool.submit(held.submit, 7, np.zeros(1), **ONE)
        flush, first = pool.submit(held.flush), pool.submit(held.first.result)
        waiting = pool.submit(concurrent.futures.wait, [second])
        held.close(0.05)
        assert isinstance(submit.exception(30), gpulab.QueueClosed)
        assert isinstance(first.exception(30), gpulab.QueueClosed)
        assert flush.result(30) is None and waiting.result(30).done == {second}
    assert second.cancelled() and held.outstanding == 0 and len(held.poll()) == 2


def test_an_interrupt_stops_an_endless_task():
    lanes = set()
    with pytest.raises(KeyboardInterrupt), gpulab.TaskQueue(device="cpu") as queue:
        queue.register("spin", spin)
        task = queue.submit("spin", np.zeros(1, int), grid=50, block=1)
        lanes = {lane.thread for lane in queue._lanes.values()}
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    assert isinstance(task.exception(0), gpulab.QueueClosed)
    for thread in lanes:
        thread.join(30)
        assert not thread.is_alive()


def test_python_exits_under_an_endless_task():
    script = """
import time, numpy as np, gpulab
from tests.tasks.test_queue import spin
queue = gpulab.TaskQueue(device="cpu")
queue.register("spin", spin)
for _ in range(3):
    queue.submit("spin", np.zeros(1, int), grid=50, block=1)
time.sleep(0.2)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_callback_may_submit_but_not_wait(queue):
    total, errors = np.zeros(1), concurrent.futures.Future()

    def again(_):
        queue.submit(7, total, **ONE)
        try:
            queue.flush()
        except gpulab.DeviceError as error:
            errors.set_result(error)

    gate = threading.Event()
    queue.call("cpu", gate.wait).add_done_callback(again)
    gate.set()
    assert "its own queue" in str(errors.result(30))
    queue.flush()
    assert total[0] == 32


def test_many_threads_lose_and_double_nothing(queue, device):
    totals = [gpulab.device_array(1, int, device) for _ in range(8)]

    def work(total):
        polled = []
        for _ in range(500):
            queue.submit(7, total, grid=1, block=1)
            assert queue.outstanding <= 8
            polled += [task.id for task in queue.poll()]
        return polled

    with ThreadPoolExecutor(8) as pool:
        ids = [each for polled in pool.map(work, totals) for each in polled]
    queue.flush()
    assert sorted(ids + [task.id for task in queue.poll()]) == list(range(4000))
    assert [total[0] for total in totals] == [500] * 8


@pytest.mark.parametrize(
    "ask",
    [
        gpulab.Task.result,
        lambda task: task.add_done_callback(id),
        lambda task: concurrent.futures.wait([task]),
    ],
)
def test_using_only_futures_leaks_nothing(ask):
    with gpulab.TaskQueue(device="cpu") as queue:
        queue.register(7, count)
        kept = queue.submit(7, array := np.zeros(1), **ONE)
        kept.result()
        gone, array = [weakref.ref(array)], None
        for _ in range(4 * KEPT):
            ask(task := queue.submit(7, np.zeros(1), **ONE))
            gone.append(weakref.ref(task))
    gc.collect()
    assert gone[0]() is None and sum(each() is not None for each in gone) < 2 * KEPT
    assert queue.poll()[0] is kept


def test_completions_wait_for_a_late_poll():
    with gpulab.TaskQueue(device="cpu") as queue:
        for _ in range(KEPT + 100):
            queue.call("cpu", int)
    assert len(queue.poll()) == KEPT + 100


def test_a_queue_survives_its_devices_close(queue, device):
    for total in np.zeros((2, 1)):
        queue.submit(7, total, **ONE).result(30)
        device.close()
        assert total[0] == 32


@pytest.mark.gpu
def test_events_and_buffers_are_used_again():
    with gpulab.TaskQueue(depth=4, device="cuda:0") as queue:
        queue.register(7, count)
        queue.map(7, np.zeros((500, 1)), **ONE)
        queue.flush()
        (lane,) = queue._lanes.values()
        assert len(lane._station._events) <= 4 * 4


FAULT = """
import gpulab, numpy as np

def stray(a, at):
    a[at] = 1

with gpulab.TaskQueue() as queue:
    queue.register("stray", stray)
    queue.register("on the cpu", stray, device="cpu")
    steps = [("stray", 0), ("stray", 10**12), ("stray", 0), ("on the cpu", 0)]
    tasks = queue.submit_all([(name, np.zeros(1), at) for name, at in steps], grid=1, block=1)
assert [bool(task.exception()) for task in tasks] == [False, True, True, False]
assert "context is lost" in str(tasks[1].exception())
"""


@pytest.mark.gpu
def test_a_fault_on_the_gpu_fails_its_tasks_and_hangs_nothing():
    subprocess.run([sys.executable, "-c", FAULT], check=True, timeout=120)


def test_a_timeline_is_a_picture(queue):
    tasks = queue.map(7, np.zeros((3, 1)), **ONE)
    queue.flush()
    plot = gpulab.timeline(tasks)
    assert (
        plot.png().startswith(b"\x89PNG")
        and str(tasks[0].device) in plot.figure.axes[0].get_xlabel()
    )
    with pytest.raises(ValueError, match="there are 0"):
        gpulab.timeline([])


def test_waiting_on_many_futures_of_two_queues_never_deadlocks():
    def work(queues):
        for _ in range(50):
            tasks = [queue.call("cpu", int) for queue in queues * 10]
            assert not concurrent.futures.wait(tasks, 30).not_done
            assert len([*concurrent.futures.as_completed(tasks)]) == 20

    with gpulab.TaskQueue() as first, gpulab.TaskQueue() as second, ThreadPoolExecutor(4) as pool:
        [*pool.map(work, [[first, second], [second, first]] * 2)]


def test_the_end_of_a_block_waits_for_what_callbacks_submit():
    gate, total = threading.Event(), np.zeros(1)

    def again(_):
        if total[0] < 20:
            queue.submit(7, total, grid=1, block=1).add_done_callback(again)

    with gpulab.TaskQueue(device="cpu") as queue:
        queue.register(7, count)
        first = queue.call("cpu", gate.wait)
        first.add_done_callback(lambda _: sys.exit())  # which must harm nothing else
        first.add_done_callback(again)
        threading.Timer(0.05, gate.set).start()
    assert total[0] == 20


def test_a_future_left_locked_by_an_interrupt_does_not_stop_the_queue(held):
    held.first._condition.acquire()
    held.release.set()
    assert held.call("cpu", int).result(30) == 0 and held.first.result(0)


def test_an_interrupt_at_any_line_of_submit_leaves_the_queue_working():
    def interrupt_at(frame, event, _):
        nonlocal countdown
        if event == "line" and "gpulab/tasks" in frame.f_code.co_filename:
            # A real interrupt never comes between a `with` block and the release of its lock.
            text = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            if "with " not in text and (countdown := countdown - 1) == 0:
                raise KeyboardInterrupt
        return interrupt_at

    for line in range(1, 130):
        countdown, total = line, np.zeros(1)
        with gpulab.TaskQueue(device="cpu") as queue:
            queue.register(7, count)
            sys.settrace(interrupt_at)
            with contextlib.suppress(KeyboardInterrupt):
                queue.submit(7, total, grid=1, block=1)
            sys.settrace(None)
            queue.submit(7, total, grid=1, block=1)
            queue.flush(30)
        assert total[0] in (1, 2)
    assert countdown > 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_make_its_own_queue(held):
    if (child := os.fork()) == 0:
        with contextlib.suppress(gpulab.DeviceError):
            held.call("cpu", int)
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def test_forgetting_a_task_runs_no_python_in_which_an_interrupt_would_be_lost():
    with gpulab.TaskQueue(device="cpu") as queue:
        task = queue.call(gpulab.device("cpu"), int)
        assert task.result() == 0
    for lane in queue._lanes.values():
        if thread := lane.thread:
            thread.join(30)
    left, events = weakref.ref(task), []
    sys.setprofile(lambda frame, event, _: events.append(event))
    del task
    sys.setprofile(None)
    assert left() is None and not queue._ledger._seen and "call" not in events
