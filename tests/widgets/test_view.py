"""The live view, with the test playing the browser's side."""

import base64
import gc
import io
import math
import queue
import threading
import time
from typing import Annotated, Literal

import ipywidgets
import numpy as np
import pytest
from PIL import Image

import gpulab
from gpulab.backends.contract import Buffer
from gpulab.widgets.view import Screen
from tests.browser import wait_until


class Viewer:
    def __init__(self, view):
        self.view, self.inbox, self.picture = view, queue.Queue(), b""
        view.screen.inbox = self.inbox
        self.report()

    def tell(self, message):
        self.view.screen._handle_custom_msg(message, [])

    def report(self, *numbers, visible=True):
        now = time.monotonic()
        arrivals = [(number, now) for number in numbers]
        facts = {"settled": False, "width": 0, "decode": 0, "now": now, "arrivals": arrivals}
        self.tell({"viewer": "one", "visible": visible, **facts})

    def frame(self, last=False):
        while True:
            message, buffers = self.inbox.get(timeout=30)
            self.report(message["number"])
            if buffers:
                offset, _ = message.get("piece", (0, 0))
                self.picture = self.picture[:offset] + buffers[0]
            if "size" in message and (not last or message.get("last")):
                return message, np.asarray(Image.open(io.BytesIO(self.picture)).convert("RGBA"))


def live_threads():
    return [thread for thread in threading.enumerate() if thread.name == "gpulab-live"]


def buffers():
    gc.collect()
    return sum(type(thing) is Buffer for thing in gc.get_objects())


@pytest.fixture
def watch(monkeypatch):
    views = []
    monkeypatch.setattr(Screen, "send", lambda screen, *message: screen.inbox.put(message))
    yield lambda view: views.append(view) or Viewer(view)
    for view in views:
        view.close()
    assert not live_threads()


def test_plays_and_names_its_device(watch, device):
    viewer = watch(gpulab.wave.live(size=(120, 80), device=device))
    (first, before), *_, (last, after) = (viewer.frame() for _ in range(12))
    assert last["t"] > first["t"] and not np.array_equal(before, after)
    assert (last["device"], last["size"]) == (str(device), (120, 80))
    assert len(last["stages"]) == 4 and min(last["stages"][:3]) > 0


def test_paused_it_sends_the_exact_frame_and_then_rests(watch, device, compilations):
    shader = gpulab.shader(gpulab.wave)
    viewer = watch(view := shader.live(size=(121, 77), device=device, direction=30))
    viewer.frame()
    compiled = len(compilations)
    view.pause()
    view.controls["cycles"].value = 7.5
    view.step()
    while (shown := viewer.frame(last=True))[0]["t"] != view.t:
        pass
    expected = shader.render(view.t, (121, 77), device=device, cycles=7.5, direction=30)
    assert np.array_equal(shown[1], expected)
    assert len(compilations) == compiled
    wait_until(lambda: not live_threads(), "the thread to end", 10)


def test_step_and_speed(watch):
    view = watch(gpulab.wave.live(size=(8, 8), t=5)).view
    view.pause()
    view.t, view.speed.value = 2, 3
    view.step()
    assert not view.playing and view.t == pytest.approx(2 + 3 / 60)


def test_every_kind_of_control_and_the_mouse_reach_the_shader(watch):
    def probe(
        x,
        mouse,
        count=2,
        on=False,
        zoom: Annotated[float, gpulab.Slider(0.1, 100, log=True)] = 1.0,
        mode: Literal["a", "b"] = "a",
        tint: Annotated[tuple, gpulab.Color()] = (0.0, 0.0, 0.0),
        pair=(1.0, 2.0),
    ):
        values = count, on, zoom, mode == "b", 255 * tint[1], pair[1], *mouse, mouse.pressed
        return (values[int(x) % 9] + 0.5) / 255

    viewer = watch(view := gpulab.shader(probe).live(size=(20, 10), playing=False))
    assert viewer.frame(last=True)[1][0, :9, 0].tolist() == [2, 0, 1, 0, 0, 2, 10, 5, 0]
    changes = {"count": 7, "on": True, "zoom": 50, "mode": "b", "tint": "#00c800"}
    for name, value in changes.items():
        view.controls[name].value = value
    view.controls["pair"].children[1].value = 6
    viewer.tell({"pointer": [0.25, 0.5, True]})
    view.menus["size"].value = (480, 270)
    while (shown := viewer.frame(last=True))[0]["size"] != (480, 270):
        pass
    assert shown[1][0, :9, 0].tolist() == [7, 1, 50, 1, 200, 6, 120, 135, 1]


@pytest.mark.gpu
def test_the_device_menu(watch):
    viewer = watch(view := gpulab.wave.live(device="cpu", playing=False))
    view.menus["device"].value = "cuda:0"
    while viewer.frame()[0]["device"] != str(gpulab.device("cuda:0")):
        pass


def test_nothing_is_drawn_unless_a_browser_keeps_up(watch):
    calls = []
    view = gpulab.live(lambda t: calls.append(t) or np.zeros((4, 4)))
    time.sleep(0.1)
    assert len(calls) == 1 and not live_threads()  # the still picture
    viewer = watch(view)
    time.sleep(0.4)
    assert len(calls) <= 3
    while len(calls) < 10:
        viewer.frame()
    viewer.report(visible=False)
    wait_until(lambda: not live_threads(), "the thread to end", 10)


def test_it_goes_on_after_frames_are_lost_and_after_its_device_is_closed(watch, device):
    viewer = watch(gpulab.wave.live(size=(64, 64), device=device))
    while sum(bool(viewer.inbox.get(timeout=30)[1]) for _ in range(3)) < 2:
        pass
    device.close()
    assert viewer.frame()[1].shape == (64, 64, 4)


def test_200_views_leave_no_thread_buffer_or_widget(watch, device):
    def once():
        view = gpulab.wave.live(size=(32, 32), device=device)
        Viewer(view).frame()
        view.close()

    once()
    before = buffers(), len(ipywidgets.widgets.widget._instances)
    for _ in range(200):
        once()
    assert not live_threads()
    assert (buffers(), len(ipywidgets.widgets.widget._instances)) == before


def test_an_error_shows_and_a_control_clears_it(watch):
    def frame(t, divisor=1):
        return np.full((4, 4), 100 // divisor)

    viewer = watch(view := gpulab.live(frame))
    viewer.frame()
    view.controls["divisor"].value = 0
    wait_until(lambda: viewer.report(10**9) or view.screen.error, "the error", 10)
    assert "100 // divisor" in view.screen.error and "player.py" not in view.screen.error
    assert isinstance(view.error, ZeroDivisionError) and not view.playing
    view.controls["divisor"].value = 4
    assert (view.screen.error, view.error) == ("", None)
    assert viewer.frame(last=True)[1][0, 0, 0] == 25


def test_a_first_frame_that_fails_raises_in_the_cell():
    widgets = len(ipywidgets.widgets.widget._instances)
    with pytest.raises(gpulab.CompileError):
        gpulab.shader(lambda x: "red").live()
    with pytest.raises(ZeroDivisionError):
        gpulab.live(lambda t: 1 / t)
    with pytest.raises(gpulab.ArgumentTypeError, match="a shader or a function"):
        gpulab.live(np.zeros((4, 4)))
    assert len(ipywidgets.widgets.widget._instances) == widgets


def test_closing_ends_an_endless_shader_on_the_cpu(watch):
    def endless(x, stuck=False):
        while stuck:
            x = math.sin(x)
        return x

    viewer = watch(view := gpulab.shader(endless).live(size=(8, 8), device="cpu", playing=False))
    viewer.frame()
    view.controls["stuck"].value = True
    time.sleep(0.1)
    view.close()
    assert not live_threads()


def test_the_output_holds_a_still_picture(watch):
    view = watch(gpulab.shader(lambda: (1, 0, 0)).live(size=(1280, 720))).view
    bundle = view._repr_mimebundle_()
    still = Image.open(io.BytesIO(base64.b64decode(bundle["image/jpeg"])))
    assert still.size == (640, 360) and still.getpixel((5, 5))[0] > 250
    assert bundle["text/plain"] == "<LiveView of <lambda>>"
    assert "application/vnd.jupyter.widget-view+json" in bundle


def test_a_drag_and_the_wheel_move_the_view(watch):
    viewer = watch(view := gpulab.gallery.mandelbrot.live(size=(200, 100), playing=False))
    for pointer in ([0.5, 0.5, True], [0.75, 0.5, True], [0.75, 0.5, False], [0.1, 0.1, False]):
        viewer.tell({"pointer": pointer})
    viewer.tell({"pointer": [0.5, 0.5, False], "wheel": -300})
    assert view.controls["view"].value == pytest.approx((-1.85, 0, 1.25))
    expected = gpulab.gallery.mandelbrot.render(0, (200, 100), view=view.controls["view"].value)
    while not np.array_equal(viewer.frame(last=True)[1], expected):
        pass
    assert "float32" not in view.controls["view"]._text.value
    view.controls["view"].value = (-0.75, 0.1, 1e-7)
    assert "float32 has run out" in view.controls["view"]._text.value


def test_a_simulation_keeps_its_state_while_it_rests_and_catches_up(watch, device):
    viewer = watch(view := gpulab.gallery.heat.live(size=(96, 64), playing=False, device=device))
    viewer.frame(last=True)
    for t in (0.5, 4.0, 0.25):  # the last starts again
        wait_until(lambda: not live_threads(), "the view to rest")
        view.t = t
        message, picture = viewer.frame(last=True)
        assert message["t"] == t
        assert np.array_equal(picture, gpulab.gallery.heat.render(t, (96, 64), device=device))


def test_an_array_is_no_control_and_outlasts_a_change_of_one(watch):
    shader = gpulab.shader(lambda x, y, image=None, gain=0.0: gain * gpulab.pixel(image, x, y))
    viewer = watch(view := shader.live(size=(8, 8), image=np.ones((8, 8)), playing=False))
    viewer.frame(last=True)
    view.controls["gain"].value = 1.0
    assert list(view.controls) == ["gain"] and viewer.frame(last=True)[1].min() == 255
