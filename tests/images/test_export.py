import json
import os
import signal
import threading
import time
import tracemalloc
from concurrent.futures import Future

import numpy as np
import pytest
from PIL import Image, ImageSequence

import gpulab
from gpulab import gallery
from gpulab.cli import main
from gpulab.tasks.ordered import in_order
from gpulab.tasks.sharing import Piece
from tests.reference import largest_difference

av = pytest.importorskip("av")


@gpulab.shader
def clock(x, t, width, green=0.5):
    return t % 1, green, 0.8 * (x > width / 2)


def frames_of(path):
    if path.suffix.lower() == ".mp4":
        with av.open(path) as container:
            return [frame.to_ndarray(format="rgba") for frame in container.decode(video=0)]
    with Image.open(path) as image:
        return [np.asarray(each.convert("RGBA")) for each in ImageSequence.Iterator(image)]


@pytest.mark.parametrize("size", [(64, 48), (33, 17), (1, 1)])
@pytest.mark.parametrize("name", ["a.png", "a.gif", "ä b.MP4"])
def test_every_frame_is_there_in_order_and_in_its_colours(tmp_path, device, name, size):
    saved = clock.save(tmp_path / name, 0.9, 10, size, t=0.05, green=0.25, device=device)
    frames, is_exact = frames_of(saved.path), not name.endswith("MP4")
    assert len(frames) == saved.frames == 9 and saved.shares == {str(device): 9}
    assert (
        frames[0].shape[1::-1]
        == saved.size
        == (size if is_exact else tuple(n + n % 2 for n in size))
    )
    for number, frame in enumerate(frames):
        expected = clock.render(0.05 + number / 10, size, green=0.25)
        corners = np.s_[[0, -1], [0, -1]]
        assert largest_difference(frame[corners], expected[corners]) <= (0 if is_exact else 6)
    assert os.listdir(tmp_path) == [name]


def test_a_png_is_a_still_that_keeps_its_transparency(tmp_path):
    glass = gpulab.shader(lambda x, y: (x / 9, 0.5, 1, y / 7))
    with Image.open(glass.save(tmp_path / "a.png", size=(9, 7))) as image:
        assert not image.is_animated and np.array_equal(image, glass.render(size=(9, 7)))
    assert frames_of(glass.save(tmp_path / "a.gif", size=(9, 7)).path)[0][0, 0].tolist() == [
        128,
        128,
        128,
        255,
    ]


@pytest.mark.parametrize("fps", [7, 30, 60])
def test_a_gif_lasts_as_asked_at_a_rate_that_browsers_keep(tmp_path, fps):
    with Image.open(gallery.julia.save(tmp_path / "a.gif", 2, fps, (40, 30))) as image:
        delays = [each.info["duration"] for each in ImageSequence.Iterator(image)]
        assert image.info["loop"] == 0
    assert min(delays) >= 20 and abs(sum(delays) - 2000) <= 10


def test_an_mp4_has_the_form_that_browsers_play(tmp_path):
    saved = clock.save(tmp_path / "a.mp4", 2, 29.97, (64, 48))
    with av.open(saved.path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.colorspace) == ("h264", "yuv420p", 1)
        assert container.duration / 1e6 == pytest.approx(60 / 29.97, abs=0.002)
    data = saved.path.read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")


def test_a_simulation_is_saved_step_by_step(tmp_path, device):
    frames = frames_of(
        gallery.heat.save(tmp_path / "a.png", 0.5, 10, (80, 60), t=0.2, device=device).path
    )
    assert np.array_equal(frames[-1], gallery.heat.render(0.6, (80, 60), device=device))


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.mp4"])
def test_an_interrupt_keeps_the_old_file_and_leaves_no_other(tmp_path, name):
    (path := tmp_path / name).write_bytes(b"old")

    def interrupt(count):
        if count == 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        clock.save(path, 1000, size=(64, 48), progress=interrupt)
    assert os.listdir(tmp_path) == [name] and path.read_bytes() == b"old"


def test_an_interrupt_stops_an_endless_frame(tmp_path):
    @gpulab.shader
    def endless(x):
        while x >= 0:
            x *= 0.5
        return x

    endless.formulas.of({}).kernel_for(gpulab.device("cpu"))
    threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless.save(tmp_path / "a.png", device="cpu")
    assert clock.save(tmp_path / "b.png", device="cpu").frames == 1


def test_a_link_and_a_files_permissions_stay(tmp_path):
    (real := tmp_path / "real.png").touch(0o640)
    (link := tmp_path / "link.png").symlink_to(real)
    clock.save(link, size=(4, 4))
    assert link.is_symlink() and real.stat().st_size and real.stat().st_mode & 0o777 == 0o640


def test_memory_stays_flat_behind_a_slow_encoder(tmp_path):
    clock.save(tmp_path / "a.gif", 0.1, size=(640, 480))
    tracemalloc.start()
    clock.save(
        tmp_path / "a.gif", 5, size=(640, 480), progress=lambda count: time.sleep(count == 1)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * 640 * 480


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.avi", {}, "must end in .png, .gif, .mp4"),
        ("no/a.png", {}, "No such file"),
        ("a.mp4", {"fps": 0}, "fps is 0"),
        ("a.mp4", {"seconds": -1}, "seconds is -1"),
        ("a.mp4", {"seconds": 1e9}, "at most 1,000,000 frames"),
        ("a.mp4", {"size": (9000, 10)}, "up to 8,192"),
        ("a.gif", {"gren": 1}, "Did you mean green"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(tmp_path, name, options, message):
    with pytest.raises(gpulab.GpuLabError, match=message):
        clock.save(tmp_path / name, **options)
    assert not os.listdir(tmp_path)


def test_a_worker_that_never_answers_holds_nothing_up():
    class Prompt:
        def submit(self, start, stop):
            (future := Future()).set_result(Piece(stop, [*range(start, stop)]))
            return future

    class Mute:
        def submit(self, start, stop):
            return Future()

    pieces = in_order(100, 3, [Mute(), Prompt()].copy)
    assert [each for _, piece in pieces for each in piece.hit] == [*range(100)]


def test_a_cluster_draws_the_same_file_though_a_worker_dies(tmp_path, client):
    @gpulab.shader
    def slide(x, y, t, mouse, image=None):
        return gpulab.pixel(image, x + 30 * t, y) * mouse.pressed

    options = {"seconds": 8, "size": (50, 20), "mouse": gpulab.Mouse(1, 1, True)}
    options["image"] = gpulab.to_device(np.random.default_rng(0).random((20, 300)))
    victim = next(iter(client.run(os.getpid).values()))

    def kill_one(count):
        if count == 100:
            os.kill(victim, signal.SIGKILL)

    there = slide.save(tmp_path / "there.png", cluster=client, progress=kill_one, **options)
    here = slide.save(tmp_path / "here.png", **options)
    assert there.path.read_bytes() == here.path.read_bytes()
    assert len(there.shares) >= 2 and all("of worker" in name for name in there.shares)
    with pytest.raises(gpulab.ArgumentError, match="simulation"):
        gallery.heat.save(tmp_path / "a.gif", cluster=client)


def test_the_command_saves_from_the_gallery_and_from_a_file(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["render", "Julia", "j.png", "--size", "41x30", "-t", "2", "--json"]
    assert main([*words, "--set", "view=(0.1, 0.2, 1)", "--set", " palette = MAGMA"]) == 0
    assert json.loads(capsys.readouterr().out)["size"] == [41, 30]
    expected = gallery.julia.render(2, (41, 30), view=(0.1, 0.2, 1), palette="magma")
    assert np.array_equal(Image.open("j.png"), expected)
    code = "import gpulab\n@gpulab.shader\ndef copy(x, y, photo=None, on=False):\n"
    (tmp_path / "own.py").write_text(code + "    return gpulab.pixel(photo, x, y) * on\n")
    words = ["render", "own.py", "-o", "k.png", "--size", "41x30", "--set", "on=Yes", "--set"]
    assert main([*words, "photo=j.png"]) == 0
    assert np.array_equal(Image.open("k.png"), expected)
    assert main([*words, "photo=none.png"]) == main(["render", "own.py:other", "k.png"]) == 1
    assert "It has: copy" in capsys.readouterr().err
