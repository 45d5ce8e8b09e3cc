"""The task queue beside Numba's streams and bare pyopencl, and work shared among devices."""

import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyopencl as cl
from distributed import Client, LocalCluster
from numba import cuda, float32

import gpulab
from benchmarks.classics import saxpy
from benchmarks.cpu_kernels import seconds
from benchmarks.formulas import mandelbrot
from benchmarks.measuring import in_turns, print_table

GENESIS, DEPTH, BLOCK = gpulab.BITCOIN_BLOCKS[0], 64, 256
SAMPLES, TWO = Path(__file__).with_name("classics.cl"), np.float32(2)


def count(total):
    cuda.atomic.add(total, 0, 1)


@cuda.jit
def grind(x, turns, out):
    value = x[cuda.grid(1)]
    for _ in range(turns):
        value = value * float32(0.5) + float32(1)
    out[cuda.grid(1)] = value


def compare(name: str, units: int, peer: Callable, ours: Callable, rounds: int = 5) -> list[str]:
    peer(), ours()
    times = in_turns({"peer": partial(seconds, peer), "ours": partial(seconds, ours)}, rounds)
    each = (f"{1e6 * time / units:,.1f}" for time in times.values())
    return [name, *each, f"{times['peer'] / times['ours']:.2f}x"]


def require(is_right: object, what: str) -> None:
    if not is_right:
        raise SystemExit(f"{what} gave a wrong result.")


def stress(device: gpulab.Device) -> list[object]:
    """Eight threads submit and poll. Memory is taken after a tenth of the tasks, and after all."""
    total, seen = gpulab.device_array(1, int, device), np.zeros(100_000, int)
    memory, lock = [], threading.Lock()

    def note() -> None:
        with lock:
            np.add.at(seen, [task.id for task in queue.poll()], 1)

    def work(tasks: int) -> None:
        for number in range(tasks):
            queue.submit(0, total, grid=1, block=1)
            if number % 50 == 0:
                note()

    with gpulab.TaskQueue(device=device) as queue, ThreadPoolExecutor(8) as pool:
        queue.register(0, count)
        for tasks in (1250, 11_250):
            took = seconds(lambda tasks=tasks: ([*pool.map(work, [tasks] * 8)], queue.flush()))
            note()
            memory.append(psutil.Process().memory_info().rss)
    growth = f"{(memory[1] - memory[0]) / 2**20:.1f} MiB"
    return [device, (seen == 1).sum(), total[0], growth, f"{90_000 / took:,.0f}"]


def through_queue(queue: gpulab.TaskQueue, name: str, sets: list, size: int) -> None:
    for arguments in sets:
        queue.submit(name, *arguments, grid=size // BLOCK, block=BLOCK)
    queue.flush()
    require(all(task.finished for task in queue.poll()), name)


def small_cuda_tasks(resident: bool) -> list[str]:
    """The peer keeps its events, buffers and pinned arrays, and has its types and grid bound."""
    stream, size, tasks = cuda.stream(), 1024, 2048
    hosts = np.ones((DEPTH, 3, size), "f4")
    pinned = [[cuda.pinned_array(size, "f4") for _ in row] for row in hosts]
    buffers = [[cuda.to_device(each) for each in row] for row in hosts]
    events = [(cuda.event(), cuda.event()) for _ in hosts]
    launch = saxpy.specialize(TWO, *buffers[0])[size // BLOCK, BLOCK, stream]

    def with_numba() -> None:
        flying = deque()
        for number in range(tasks + DEPTH):
            if number >= DEPTH:
                began, ended = flying.popleft()
                ended.synchronize()
                began.elapsed_time(ended)
            if number < tasks:
                at = number % DEPTH
                events[at][0].record(stream)
                for buffer, array in (
                    () if resident else zip(buffers[at][:2], pinned[at], strict=False)
                ):
                    buffer.copy_to_device(array, stream)
                launch(TWO, *buffers[at])
                if not resident:
                    buffers[at][2].copy_to_host(pinned[at][2], stream)
                events[at][1].record(stream)
                flying.append(events[at])

    place = gpulab.to_device if resident else np.asarray
    sets = [(TWO, *map(place, row)) for row in hosts] * (tasks // DEPTH)
    with gpulab.TaskQueue(DEPTH) as queue:
        queue.register("saxpy", saxpy)
        name = f"Small tasks on {'device' if resident else 'host'} arrays, beside Numba's streams"
        row = compare(name, tasks, with_numba, partial(through_queue, queue, "saxpy", sets, size))
    require((np.asarray(sets[0][-1]) == 3).all(), "saxpy")
    return row


def pipeline(turns: int) -> list[str]:
    size, kernel = 2**22, gpulab.kernel(grind)
    sets = [(x, turns, out) for x, out in np.ones((32, 2, size), "f4")]

    def in_series() -> None:
        for arguments in sets:
            one.submit("grind", *arguments, grid=size // BLOCK, block=BLOCK).result()

    with gpulab.TaskQueue() as one, gpulab.TaskQueue() as many:
        for queue in (one, many):
            queue.register("grind", kernel)
        name = f"16 MiB in, {turns:,} turns, 16 MiB out, beside the same in series"
        row = compare(name, len(sets), in_series, partial(through_queue, many, "grind", sets, size))
    require(all(np.allclose(out, 2) for _, _, out in sets), "grind")
    return row


def opencl_tasks(device: gpulab.Device, size: int, tasks: int) -> list[str]:
    """The peer keeps its buffers, waits only at the end, and reads no times."""
    sets = [(TWO, *row, np.int32(size)) for row in np.ones((8, 3, size), "f4")] * (tasks // 8)
    with gpulab.TaskQueue(DEPTH, device) as queue, device.use() as opened:
        queue.register("saxpy", SAMPLES, "saxpy")
        context, commands = opened.context, cl.CommandQueue(opened.context)
        kernel = cl.Kernel(cl.Program(context, SAMPLES.read_text()).build(), "saxpy")
        kernel.set_scalar_arg_dtypes([np.float32, None, None, None, np.int32])
        buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * size) for _ in range(3)]

        def bare() -> None:
            copies = []  # pyopencl waits for one that is dropped
            for a, x, y, out, n in sets:
                copies.append(cl.enqueue_copy(commands, buffers[0], x, is_blocking=False))
                copies.append(cl.enqueue_copy(commands, buffers[1], y, is_blocking=False))
                kernel(commands, (size,), (BLOCK,), a, *buffers, n)
                copies.append(cl.enqueue_copy(commands, out, buffers[2], is_blocking=False))
            commands.finish()

        def in_place() -> None:
            wrap = partial(cl.Buffer, context, cl.mem_flags.USE_HOST_PTR, 0)
            for a, *arrays, n in sets:
                kernel(commands, (size,), (BLOCK,), a, *map(wrap, arrays), n)
            commands.finish()

        bare()
        forms = [bare, in_place] if device.type == "cpu" else [bare]
        best = min(forms, key=lambda form: min(seconds(form) for _ in range(3)))
        for arguments in sets[:8]:
            arguments[3][:] = 0
        ours = partial(through_queue, queue, "saxpy", sets, size)
        ours()
        require(all((arguments[3] == 3).all() for arguments in sets[:8]), "saxpy")
        return compare(f"{size:,} elements on {device}, beside pyopencl", tasks, best, ours)


def shared_work() -> list[list[str]]:
    def search(device: str, start: int) -> None:
        require(gpulab.search(GENESIS, start=start, device=device, progress=False).nonce, device)

    def frames(shader: gpulab.Shader, size: tuple[int, int], device: str) -> None:
        for _ in range(100):
            shader.render(size=size, device=device)

    jobs = {
        f"A search of {n:,} nonces": (1, partial(search, start=GENESIS.nonce - n))
        for n in (10**8, 2 * 10**9)
    }
    jobs["A search of 2³² nonces"] = (
        1,
        lambda device: gpulab.search(GENESIS, gpulab.Target(0), device=device, progress=False),
    )
    jobs["The wave at 960²"] = 100, partial(frames, gpulab.wave, (960, 960))
    jobs["Mandelbrot at 3840×2160"] = 100, partial(frames, mandelbrot, (3840, 2160))
    return [
        compare(
            f'{name} on "all", beside the GPU alone',
            units,
            partial(job, "cuda:0"),
            partial(job, "all"),
            9,
        )
        for name, (units, job) in jobs.items()
    ]


def pin(cores: list[int], dask_worker) -> None:
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, [cores[dask_worker.name]])


def cluster() -> list[str]:
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 40,
    }
    cores = sorted(os.sched_getaffinity(0))
    with (
        LocalCluster(n_workers=1, **options) as one,
        LocalCluster(n_workers=2, **options) as two,
        Client(one) as first,
        Client(two) as second,
    ):
        for client in (first, second):
            client.run(pin, [cores[0], cores[len(cores) // 2 + (len(cores) > 2)]])
        search = partial(
            gpulab.search, GENESIS, start=GENESIS.nonce - 15 * 10**7, device="cpu", progress=False
        )
        searches = (partial(search, cluster=client) for client in (first, second))
        return compare("A search on two single-core workers, beside one", 1, *searches, 3)


def comparisons(devices: list[gpulab.Device]) -> Iterator[list[str]]:
    if any(device.target == "cuda" for device in devices):
        yield from map(small_cuda_tasks, (True, False))
        yield from map(pipeline, (100, 10_000))
        yield from shared_work()
    for device in (each for each in devices if not each.target):
        for size, tasks in ((1024, 2048), (2**18, 256), (2**22, 32)):
            yield opencl_tasks(device, size, tasks)
    yield cluster()


def main() -> None:
    warnings.filterwarnings("ignore", ".*(Grid size|compiler output)")
    devices = gpulab.devices()
    head = ["", "Polled exactly once", "Ran", "Memory grew by", "Tasks a second"]
    print_table("100,000 tasks from 8 threads", head, (stress(d) for d in devices if d.target))
    head = ["", "Peer", "gpulab", "Ratio"]
    print_table(f"Microseconds each, on {gpulab.device()}", head, comparisons(devices))
