import os

import numpy as np
import pytest

import gpulab

SOURCE = """// Größe: scales an array
kernel void scale(global const float *x, float factor, int n, global float *out) {
    int i = get_global_id(0);
    if (i < n) out[i] = factor * x[i];
}

typedef struct { int a; float b; } Pair;
kernel void mixed(global float4 *v, local uint *room, float3 shift, Pair pair, uchar small) {
    room[get_local_id(0)] = small;
    barrier(CLK_LOCAL_MEM_FENCE);
    v[get_global_id(1) * get_global_size(0) + get_global_id(0)]
        += (float4)(shift, pair.a + pair.b + room[0]);
}
"""
X, ONE = np.arange(100, dtype="f4"), {"grid": 4, "block": 32}
PAIR = np.array((1, 0.5), "i4,f4")[()]


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def queue(request, tmp_path):
    """On the OpenCL driver of each chip."""
    chip = gpulab.device(request.param).chip
    is_required = os.environ.get("CI") or os.environ.get("GPULAB_REQUIRE_GPU")
    if not (is_required or any(each.chip == chip and not each.target for each in gpulab.devices())):
        pytest.skip("no OpenCL driver")
    (tmp_path / "my kernels.cl").write_text(SOURCE, "utf-8")
    with gpulab.TaskQueue(device=request.param) as queue:
        for name in ("scale", "mixed"):
            queue.register(name, tmp_path / "my kernels.cl", name)
        yield queue


@pytest.mark.parametrize("size", [0, 100, 2**18])
def test_a_file_really_runs(queue, size):
    x, out = np.arange(size, dtype="f4"), np.full(size + 1, 7, "f4")
    task = queue.submit("scale", x, 2, size, out, grid=size // 64 + 1, block=64)
    task.result(60)
    assert np.array_equal(out, [*2 * x, 7]) and task.device.id.startswith("opencl")
    assert task.queued <= task.started <= task.finished


def test_vectors_structures_local_memory_and_two_dimensions(queue):
    v = np.zeros((6, 4, 4), "f4")
    queue.submit("mixed", v, 64, (1, 2, 3), PAIR, 200, grid=(2, 3), block=(2, 2)).result(60)
    assert (v == [1, 2, 3, 201.5]).all()


def test_views_aliases_and_order(queue):
    a, wide = X.copy(), np.zeros((100, 2), "f4")
    for _ in range(10):
        queue.submit("scale", a, 2, 100, a, **ONE)
    queue.submit("scale", a, 1, 100, wide[::-1, 1], **ONE)
    queue.submit("scale", wide[:, 1], -1, 100, wide[:, 0], **ONE)
    assert np.array_equal(queue.call("cpu", np.copy, wide).result(60).T, [-a[::-1], 1024 * X[::-1]])


def test_opencl_and_python_tasks_follow_each_other(queue):
    def increment(a):
        for i in range(a.size):
            a[i] += 1

    queue.register("increment", increment)
    a = np.zeros(100, "f4")
    for _ in range(10):
        queue.submit("increment", a, grid=1, block=1)
        queue.submit("scale", a, 2, 100, a, **ONE)
    queue.flush()
    assert (a == 2046).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, 2, 100), r"scale\(float\* x, float factor, int n, float\* out\) takes 4"),
        ((X.astype("f8"), 2, 100, X), r"`float\* x` got float64.*array of float32"),
        (([1.0], 2, 100, X), "got a list"),
        ((X, X, 100, X), "`float factor` got float32 of shape"),
        ((X, 2, 1.5, X), "`int n` got a float. Pass a whole number"),
        ((X, 1e300, 1, X), "does not fit `float factor`"),
        ((X, 2, 2**31, X), "2147483648 does not fit `int n`"),
        ((X, 2, 1, np.broadcast_to(X, 100)), "writable"),
        ((X[1:], 2, 1, X[:-1]), "overlap"),
    ],
)
def test_wrong_arguments_are_refused_before_launch(queue, arguments, message):
    with pytest.raises((gpulab.ArgumentError, gpulab.ArgumentTypeError), match=message):
        queue.submit("scale", *arguments, **ONE)
    assert queue.poll() == []


def test_bad_launches(queue):
    v = np.zeros(4, "f4")
    with pytest.raises(ValueError, match=r"100000 threads; opencl\S+ allows"):
        queue.submit("scale", X, 2, 0, v, grid=1, block=100_000)
    with pytest.raises(ValueError, match="bytes of local memory"):
        queue.submit("mixed", v, 2**30, (1, 2, 3), PAIR, 1, grid=1, block=1)
    with pytest.raises(TypeError, match="groups of 4"):
        queue.submit("mixed", np.zeros((4, 3), "f4"), 4, (1, 2, 3), PAIR, 1, grid=1, block=1)
    with pytest.raises(TypeError, match="Pair pair"):
        queue.submit("mixed", v, 4, (1, 2, 3), np.int8(1), 1, grid=1, block=1)


@pytest.mark.parametrize(
    ("content", "function", "message"),
    [
        (None, "scale", "There is no file .*k.cl"),
        (b" \r\n", "scale", "k.cl is empty"),
        (SOURCE.encode("utf-16"), "scale", "Save it as UTF-8"),
        (SOURCE.encode(), "Scale", "no kernel 'Scale' in .* It has: (scale, mixed|mixed, scale)"),
        (b"void f() {}", "f", "no function that is marked"),
        (SOURCE.encode(), None, "Name a kernel"),
        (b"\n\nkernel void f() { oops; }", "f", r"(?s)does not build.*k.cl:3.*oops"),
    ],
)
def test_each_fault_of_a_file_has_its_own_message(queue, tmp_path, content, function, message):
    if content is not None:
        (tmp_path / "k.cl").write_bytes(content)
    with pytest.raises(gpulab.GpuLabError, match=message):
        queue.register("k", tmp_path / "k.cl", function)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_file_saved_on_windows_works_and_can_be_edited(queue, tmp_path, encoding):
    (tmp_path / "shift.h").write_text("#define SHIFT \\\r\n 1\r\n")
    text = '#include "shift.h"\n' + SOURCE.replace("factor * x[i]", "x[i] + SHIFT")
    (tmp_path / "k.cl").write_text(text, encoding, newline="\r\n")
    for shift in (1, 2):
        (tmp_path / "shift.h").write_text(f"#define SHIFT \\\n {shift}\n", newline="\r\n")
        queue.register("scale", str(tmp_path / "k.cl"), "scale")
        queue.submit("scale", X, 0, 100, out := np.zeros(100, "f4"), **ONE).result(60)
        assert np.array_equal(out, X + shift)


def test_a_typedef_is_held_to_its_type(queue, tmp_path):
    (tmp_path / "k.cl").write_text("typedef float real; kernel void f(global real *a) { *a = 1; }")
    queue.register("f", tmp_path / "k.cl")
    queue.submit("f", a := np.zeros(1, "f4"), grid=1, block=1).result(60)
    assert a[0] == 1
    with pytest.raises(TypeError, match="array of float32"):
        queue.submit("f", np.zeros(1, "i4"), grid=1, block=1)
