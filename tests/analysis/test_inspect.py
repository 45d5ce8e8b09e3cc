import html

import numpy as np
import pytest
from numba import cuda, float32

import gpulab
from gpulab.analysis.architectures import architecture_named
from tests.analysis import kernels
from tests.analysis.kernels import floats, marked_line
from tests.kernels.corpus import CASES

pytest.importorskip("cuda.bindings")
LINE, SQUARE = (2**17,), (512, 512)


def look(function, shape, **options):
    return gpulab.inspect(function, floats(*shape), floats(*shape), measure=False, **options)


@pytest.mark.parametrize("architecture", ["sm_75", " T4", 9.0, (8, 6), "GeForce RTX 5090"])
def test_a_sound_kernel_is_shown_with_no_mistake(architecture):
    found = look(kernels.sound, LINE, architecture=architecture)
    assert f".target {found.architecture}" in found.ptx and "STG" in found.sass
    assert not found.mistakes and not found.spill_bytes and 8 < found.registers <= 32
    assert found.occupancy == 1 and found.mix["global memory"] >= 2
    (line,) = [each for each in found.lines if "math.sin" in each.source]
    assert line.number == marked_line(kernels.sound, "math.sin")
    assert any("st.global" in each for each in line.ptx) and any(
        "STG" in each for each in line.sass
    )


@pytest.mark.parametrize(
    ("function", "shape", "kind", "words"),
    [
        (kernels.widened, LINE, "float64", "float32(0.5)"),
        (kernels.columns, SQUARE, "uncoalesced", "use 12%"),
        (kernels.conflicted, SQUARE, "bank conflict", "32 words"),
        (kernels.looked_up, LINE, "local array", "not a constant"),
    ],
)
def test_each_mistake_is_named_with_its_line(function, shape, kind, words):
    found = look(function, shape)
    assert {(each.kind, each.line) for each in found.mistakes} == {(kind, marked_line(function))}
    assert words in found.mistakes[0].text and words in str(found)


def test_shared_and_local_memory_are_counted():
    for architecture in ("sm_75", "sm_90"):
        assert (
            look(kernels.transpose, SQUARE, architecture=architecture).shared_bytes == 16 * 17 * 4
        )
    assert look(kernels.looked_up, LINE).local_bytes == 1024


def test_reading_every_channel_is_no_mistake_but_reading_one_is():
    def grey(image, out, channels):
        x, y = cuda.grid(2)
        for channel in range(channels):
            out[y, x] += image[y, x, channel]

    found = [
        gpulab.inspect(grey, floats(512, 512, 3), floats(*SQUARE), n, measure=False) for n in (3, 1)
    ]
    assert [[each.kind for each in one.mistakes] for one in found] == [[], ["uncoalesced"]]


def test_spills_small_grids_and_partial_warps():
    spilt = look(kernels.spilling, LINE)
    assert spilt.registers <= 24 and spilt.spill_bytes and spilt.mix["local memory"]
    assert ["kept" in each.source for each in spilt.mistakes if each.kind == "spill"] == [True]
    small = look(gpulab.kernel(kernels.sound)[10, 40], LINE, architecture="A100")
    assert [each.kind for each in small.mistakes] == ["small grid", "partial warp"]
    assert "98 stay idle" in small.mistakes[0].text and "def sound" in small.mistakes[0].source


def test_float64_is_traced_to_a_helper_and_to_an_argument_but_may_be_meant():
    def scale(value, gain):
        return value * gain + value  # here

    def apply(a, gain):
        a[cuda.grid(1)] = scale(a[cuda.grid(1)], gain)

    (mistake,) = gpulab.inspect(apply, floats(*LINE), 0.3, measure=False).mistakes
    assert mistake.line == marked_line(scale) and "np.float32(gain)" in mistake.text
    assert not gpulab.inspect(apply, floats(*LINE), np.float32(0.3), measure=False).mistakes
    assert not gpulab.inspect(apply, np.ones(LINE), 0.3, measure=False).mistakes


# From NVIDIA's own calculator, cuda_occupancy.h.
@pytest.mark.parametrize(
    ("name", "threads", "registers", "shared", "blocks", "limit"),
    [
        ("sm_90", 32, 16, 0, 32, "block slots"),
        ("sm_90", 768, 32, 0, 2, "warp slots"),
        ("sm_90", 96, 41, 0, 13, "registers"),
        ("sm_90", 1024, 65, 0, 0, "registers"),
        ("sm_90", 128, 32, 32768, 6, "shared memory"),
        ("sm_75", 128, 32, 32768, 2, "shared memory"),
        ("sm_86", 256, 40, 100, 6, "warp slots"),
    ],
)
def test_occupancy(name, threads, registers, shared, blocks, limit):
    found = architecture_named(name).occupancy(threads, registers, shared)
    assert (found.blocks, found.limit) == (blocks, limit)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [*CASES][::3])
def test_resources_and_occupancy_are_the_drivers(name):
    case = CASES[name]
    from cuda.bindings import driver

    from gpulab.backends.cuda_calls import call

    gpu, kernel, arguments = gpulab.device("cuda:0"), gpulab.kernel(case.kernel), case.arguments()
    found = gpulab.inspect(kernel[case.launch], *arguments, measure=False, device=gpu)
    with gpu.use() as queue:
        variant, _ = kernel._variants.for_arguments(arguments)
        function = queue._function(variant.code_for(gpu, found.launch))
        keys = [
            getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{each}")
            for each in ("NUM_REGS", "SHARED_SIZE_BYTES", "LOCAL_SIZE_BYTES")
        ]
        static = found.shared_bytes - found.launch.shared_bytes
        assert [call("cuFuncGetAttribute", key, function) for key in keys] == [
            found.registers,
            static,
            found.local_bytes,
        ]
        for threads in (1, 32, 33, 96, 160, 256, 416, 768, 1024):
            for dynamic in (0, 100, 7000, 30_000):
                theirs = call(
                    "cuOccupancyMaxActiveBlocksPerMultiprocessor", function, threads, dynamic
                )
                assert (
                    found._gpu.occupancy(threads, found.registers, static + dynamic).blocks
                    == theirs
                )


def test_the_roofline_counts_bytes_and_flops_and_leaves_the_arrays_alone(device):
    a, b, c = floats(200, 64), floats(64, 96), np.zeros((200, 96), np.float32)
    point = gpulab.inspect(kernels.product, a, b, c, device=device).roofline
    assert point.flops == 2 * 200 * 64 * 96 and point.nbytes == a.nbytes + b.nbytes + c.nbytes
    assert point.work.requested_bytes == pytest.approx(200 * 3 * (64 * (32 + 128) + 128), rel=0.01)
    assert point.device == str(device) and point.bound in point.verdict and not c.any()
    assert point.seconds > 0 and 1e9 < point.bandwidth < 1e14 and 1e9 < point.peaks[32] < 1e15


def test_a_shader_is_linked_to_its_lines_and_its_loops_are_counted(device):
    @gpulab.shader
    def squares(x, turns=3):
        for _ in range(turns):
            x = x * x + 0.25  # here
        return x

    found, longer = (
        gpulab.inspect(squares, size=(50, 20), turns=n, device=device) for n in (3, 13)
    )
    (line,) = [each for each in found.lines if each.number == marked_line(squares)]
    assert any("FFMA" in each for each in line.sass)
    assert longer.roofline.flops - found.roofline.flops == 50 * 20 * 10 * 2
    assert found.roofline.nbytes == 4000 and [each.kind for each in found.mistakes] == [
        "small grid"
    ]


def test_a_bad_index_is_reported_and_never_launched(device):
    def past_the_end(a):
        a[cuda.grid(1) + 1] = 0  # here

    found = gpulab.inspect(past_the_end, floats(*LINE), device=device)
    assert (found.mistakes[0].kind, found.mistakes[0].line) == ("fault", marked_line(past_the_end))
    assert found.roofline is None and found.sass


def test_with_a_grid_that_cannot_be_told_it_says_what_to_pass():
    def flat(a, width):
        x, y = cuda.grid(2)
        a[y * width + x] = 0

    found = gpulab.inspect(flat, floats(4096), 64)
    assert found.registers and found.roofline is None and "flat[grid, block]" in found.notes[0]
    assert (
        gpulab.inspect(flat, floats(4096), 64, grid=(2, 8), block=(32, 8)).roofline.nbytes == 16384
    )


def test_source_stays_text_on_the_page():
    def marked_up(a):
        a[cuda.grid(1)] = float32(0.5)  # </div><script>alert(1)</script>

    page = gpulab.inspect(marked_up, floats(256))._repr_html_()
    assert "<script>" not in page and html.escape("<script>alert(1)") in page


def test_bad_input_is_explained():
    with pytest.raises(gpulab.ArgumentError, match=r"'voodoo'.*sm_90 \(H100\)"):
        look(kernels.sound, LINE, architecture="voodoo")
    with pytest.raises(gpulab.ArgumentTypeError, match="takes 2 arguments"):
        gpulab.inspect(kernels.sound)
    with pytest.raises(gpulab.ArgumentTypeError, match="no option named blok"):
        look(kernels.sound, LINE, blok=4)
