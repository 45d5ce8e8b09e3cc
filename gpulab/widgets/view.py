"""The live view: a picture, its controls and its figures, as one widget."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.display import DisplayHandle, display

from gpulab.backends import discovery
from gpulab.backends.contract import Device
from gpulab.errors import ArgumentError
from gpulab.images.animations import SCREEN_SIZE, Animation
from gpulab.images.parameters import Mouse, check_mouse, check_size, check_values, real_number
from gpulab.images.sources import FunctionSource, Request, Source
from gpulab.widgets import host
from gpulab.widgets.controls import device_options, make_input
from gpulab.widgets.link import FASTEST_FRAME, REPORT_SECONDS
from gpulab.widgets.player import Listener, Player, still_picture
from gpulab.widgets.viewport import Viewport

SIZES = {(480, 270), (640, 640), SCREEN_SIZE, (960, 960), (1920, 1080), (3840, 2160)}


class Screen(anywidget.AnyWidget):
    """The canvas and the readout. Frames and reports travel as custom messages."""

    _esm, _css = host.assets("dom.js", "screen.js"), host.assets("screen.css")
    setup = traitlets.Dict().tag(sync=True)
    poster = traitlets.Bytes().tag(sync=True)  # shown until the first frame comes
    error = traitlets.Unicode().tag(sync=True)


class LiveView(ipywidgets.HBox):  # type: ignore[misc]
    """Made by `gpulab.live`. `controls` maps each parameter's name to its widget."""

    def __init__(self, source: Source, request: Request, playing: bool, speed: float) -> None:
        self._source = source
        try:  # before any widget exists, so that a mistake raises in the cell and leaves nothing
            first = source.draw(request)
        finally:
            source.release()
        self._still = still_picture(first)
        self._still_output: DisplayHandle | None = None
        setup = {
            "size": first.pixels.shape[1::-1],
            "stage": source.stage,
            "name": source.name,
            "mouse": "mouse" in source.takes,
            "zooms": any(each.kind == "view" for each in source.controls.values()),
            "reportSeconds": REPORT_SECONDS,
        }
        self.screen = Screen(setup=setup, poster=self._still)
        self._player = Player(source, request, Listener(self.screen.send, self._fail, self._keep))
        self._pointer: tuple[float, float, bool] | None = None
        self._inputs = {
            name: make_input(control, request.values[name])
            for name, control in source.controls.items()
            if control.kind != "array"
        }
        self.controls = {name: each.widget for name, each in self._inputs.items()}
        self._viewports = [each for each in self.controls.values() if isinstance(each, Viewport)]
        self._fit_viewports(setup["size"])
        own = ipywidgets.VBox([*self.controls.values()]).add_class("gpulab-controls")
        panel = ipywidgets.VBox([own, *self._make_transport(request, speed)])
        super().__init__([self.screen, panel])
        self.add_class("gpulab-live")
        panel.add_class("gpulab-panel")
        for each in self._inputs.values():
            for part in each.parts:
                part.observe(self._on_control, "value")
        self.screen.on_msg(self._on_message)
        host.adopt(self)
        self._play_button.value = playing

    def _make_transport(self, request: Request, speed: float) -> list[Any]:
        self._play_button = ipywidgets.ToggleButton(description="Play", icon="play", tooltip="")
        self._play_button.observe(self._on_play, "value")
        step = ipywidgets.Button(description="Step", icon="step-forward")
        step.on_click(lambda _: self.step())
        snapshot = ipywidgets.Button(icon="camera", tooltip="Download this frame as a PNG")
        buttons = [self._play_button, step, snapshot.add_class("gpulab-snapshot")]
        if self._source.has_state:
            buttons.insert(2, ipywidgets.Button(icon="fast-backward", tooltip="Start again"))
            buttons[2].add_class("gpulab-restart").on_click(lambda _: self._change(t=0.0))
        self.speed = ipywidgets.FloatLogSlider(
            1, min=-1.5, max=1.5, step=0.05, description="play speed"
        )
        self._player.speed = speed
        self.speed.observe(
            lambda change: setattr(self._player, "speed", speed * change.new), "value"
        )
        rows = [ipywidgets.HBox(buttons).add_class("gpulab-buttons"), self.speed]
        options = {
            "size": [("{} × {}".format(*size), size) for size in sorted(SIZES | {request.size})],
            "device": device_options(),
        }
        chosen = {"size": request.size, "device": request.device.id}
        self.menus = {
            name: ipywidgets.Dropdown(options=options[name], value=chosen[name], description=name)
            for name in options
            if name in self._source.takes
        }
        for menu in self.menus.values():
            menu.observe(self._on_menu, "value")
        return [*rows, *self.menus.values()]

    @property
    def t(self) -> float:
        """The time of the latest frame. Set it to jump."""
        return self._player.request.t

    @t.setter
    def t(self, value: float) -> None:
        self._change(t=real_number("t", value))

    @property
    def playing(self) -> bool:
        return self._player.playing

    @property
    def error(self) -> BaseException | None:
        """What stopped the view, until a control changes or it plays again."""
        return self._player.error

    def play(self) -> None:
        self._play_button.value = True

    def pause(self) -> None:
        self._play_button.value = False

    def step(self) -> None:
        """Pause, and move on by one frame."""
        self.pause()
        self.t += self._player.speed * FASTEST_FRAME

    def close(self) -> None:
        """Stop for good, and take the widget off the page."""
        if self.comm is not None:
            self._player.close()
            host.dismiss(self)

    def _change(self, **changes: Any) -> None:
        self.screen.error = ""
        self._player.change(**changes)

    def _mouse(self, size: tuple[int, int]) -> Mouse:
        if self._pointer is None:
            return check_mouse(None, size)
        *shares, pressed = self._pointer  # a drag goes on outside the picture
        x, y = (
            min(max(share * side, 0), side - 1) for share, side in zip(shares, size, strict=True)
        )
        return Mouse(x, y, pressed)

    def _on_control(self, change: Any) -> None:
        values = {name: each.read() for name, each in self._inputs.items()}
        self._change(values={**self._player.request.values, **values})

    def _fit_viewports(self, size: Any) -> None:
        for viewport in self._viewports:
            viewport.size = size

    def _on_menu(self, change: Any) -> None:
        if change.owner is self.menus.get("size"):
            self._fit_viewports(change.new)
            # A simulation of another size starts again.
            again = {"t": 0.0} if self._source.has_state else {}
            self._change(size=change.new, mouse=self._mouse(change.new), **again)
        else:
            self._change(device=discovery.device(change.new))

    def _on_play(self, change: Any) -> None:
        label = "Pause" if change.new else "Play"
        self._play_button.description, self._play_button.icon = label, label.lower()
        if change.new:
            self.screen.error = ""
        self._player.set_playing(change.new)

    def _on_message(self, screen: Screen, message: Mapping[str, Any], buffers: Any) -> None:
        host.stay_busy()
        if "pointer" in message:
            self._pointer = message["pointer"]
            for viewport in self._viewports:
                viewport.steer(*message["pointer"], wheel=message.get("wheel", 0))
            if "mouse" in self._source.takes:
                self._change(mouse=self._mouse(self._player.request.size))
        elif "playing" in message:
            self._play_button.value = bool(message["playing"])
        else:
            self._player.hear(message)

    def _fail(self, text: str) -> None:
        self.pause()
        self.screen.error = text

    def _keep(self, still: bytes) -> None:
        self._still = still
        if self._still_output:
            self._still_output.update(self._still_bundle(), raw=True)

    def _still_bundle(self) -> dict[str, str]:
        return {"image/jpeg": base64.b64encode(self._still).decode(), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<LiveView of {self._source.name}>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        if self.comm is None:
            return self._still_bundle()
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        return {"application/vnd.jupyter.widget-view+json": view, **self._still_bundle()}

    def _ipython_display_(self) -> None:
        bundle = self._repr_mimebundle_()
        if host.needs_separate_still() and self.comm is not None:
            self._still_output = DisplayHandle()  # screen.css hides it while the view is there
            self._still_output.display(self._still_bundle(), raw=True)
            del bundle["image/jpeg"]
        display(bundle, raw=True)


def live(
    source: Animation | Callable[..., Any],
    /,
    size: tuple[int, int] | None = None,
    *,
    t: float = 0.0,
    device: str | Device | None = None,
    playing: bool = True,
    controls: Mapping[str, Any] | None = None,
    **values: Any,
) -> LiveView:
    """Play a shader, a simulation, or any function from the time in seconds to an image.

    Other keywords, and `controls`, give the controls' first values.
    """
    subject = source if isinstance(source, Animation) else FunctionSource(source)
    values = check_values(subject.controls, {**(controls or {}), **values})
    frames = subject.source(values, is_live=True) if isinstance(subject, Animation) else subject
    if device is not None and "device" not in frames.takes:
        raise ArgumentError(f"device= is for shaders. {frames.name} chooses where it runs.")
    if size is not None and "size" not in frames.takes:
        raise ArgumentError(f"size= has no effect: {frames.name} takes no width or height.")
    size = check_size(SCREEN_SIZE if size is None else size, frames.controls)
    request = Request(
        real_number("t", t),
        size,
        discovery.device(device if "device" in frames.takes else "cpu"),
        check_mouse(None, size),
        values,
    )
    return LiveView(
        frames, request, bool(playing), subject.speed if isinstance(subject, Animation) else 1.0
    )
