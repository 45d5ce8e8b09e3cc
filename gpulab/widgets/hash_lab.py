"""The hash panel: a difficulty slider, a batch that lights up under it, and a search."""

import math
from typing import Any

import anywidget
import ipywidgets
import traitlets

from gpulab.backends import discovery
from gpulab.backends.contract import Device
from gpulab.errors import GpuLabError
from gpulab.hashing.algorithms import NAMES, Algorithm, as_algorithm
from gpulab.hashing.blocks import BITCOIN_BLOCKS, QUARKCOIN_GENESIS
from gpulab.hashing.chains import Hash
from gpulab.hashing.headers import Header, as_header
from gpulab.hashing.hunting import Attempt
from gpulab.hashing.scanning import Scanner
from gpulab.hashing.targets import Target, as_target
from gpulab.widgets import host
from gpulab.widgets.controls import device_options
from gpulab.widgets.hash_session import HashSession, Wish

# The slider counts doublings of the difficulty. At its lowest, all but 1 hash in 65,536 pass.
LOWEST, STEP, FIRST_DIFFICULTY = -32, 0.125, 2.0**-26
PATIENCE_SECONDS = 60  # that a search is expected to take at its highest
TEXT, HEX, QUARKCOIN = "Your text", "A header in hex", "Quarkcoin block 0"


class Board(anywidget.AnyWidget):
    """The batch, the two hashes and the figures."""

    _esm, _css = host.assets("dom.js", "board.js"), host.assets("board.css")
    shades = traitlets.Bytes().tag(sync=True)  # each hash's leading zero bits
    lit = traitlets.Bytes().tag(sync=True)  # a bit for each hash that passes
    batch = traitlets.Dict().tag(sync=True)
    target = traitlets.Unicode().tag(sync=True)
    facts = traitlets.Dict().tag(sync=True)
    error = traitlets.Unicode().tag(sync=True)
    bad_input = traitlets.Unicode().tag(sync=True)  # while it stands, the rest is out of date


class HashPanel(ipywidgets.HBox):  # type: ignore[misc]
    """Made by `gpulab.hash_panel`.

    `difficulty`, `source`, `text`, `algorithm` and `device` are its controls.
    """

    def __init__(
        self,
        text: str,
        header: Header | None,
        target: Target | None,
        algorithm: Algorithm,
        device: Device,
    ) -> None:
        blocks = {f"Bitcoin block {height:,}": block for height, block in BITCOIN_BLOCKS.items()}
        blocks[QUARKCOIN] = QUARKCOIN_GENESIS
        self._algorithms: dict[str, Any] = {name: name for name in NAMES} | {
            algorithm.name: algorithm
        }
        self._blocks, self._texts = blocks, {TEXT: text, HEX: header.hex if header else ""}
        known = next((name for name, block in blocks.items() if block == header), HEX)
        self._exact = target or (
            header.target if header else Target.from_difficulty(FIRST_DIFFICULTY)
        )
        wish = Wish(
            header or Header.from_text(text), header is not None, algorithm, device, self._exact
        )
        self.board, self._plot = Board(), ipywidgets.Image(layout={"display": "none"})
        self.difficulty = ipywidgets.FloatLogSlider(
            base=2, min=LOWEST, max=256, step=STEP, description="difficulty", readout_format=".3g"
        )
        self.source = ipywidgets.Dropdown(
            options=[TEXT, *blocks, HEX], value=known if header else TEXT, description="input"
        )
        self.text = ipywidgets.Textarea(description=" ", rows=2)
        self.device = ipywidgets.Dropdown(
            options=device_options(), value=device.id, description="device"
        )
        self.algorithm = ipywidgets.Dropdown(
            options=[*self._algorithms], value=algorithm.name, description="hash"
        )
        self._start = ipywidgets.Button(description="Start", icon="play")
        again = ipywidgets.Button(description="Plot attempts", icon="bar-chart")
        side = [
            self.source,
            self.text,
            self.algorithm,
            self.device,
            ipywidgets.HBox([self._start, again]),
            self._plot,
        ]
        main = ipywidgets.VBox([self.difficulty, self.board]).add_class("gpulab-hash-main")
        super().__init__([main, ipywidgets.VBox(side).add_class("gpulab-hash-side")])
        self.add_class("gpulab-hash")
        self._show_text()
        self._hold(self._exact)
        self._session = HashSession(wish, self._show)
        self.difficulty.observe(self._on_slider, "value")
        self.source.observe(self._on_source, "value")
        self.text.observe(self._on_text, "value")
        self.device.observe(
            lambda change: self._change(device=discovery.device(change.new)), "value"
        )
        self.algorithm.observe(self._on_algorithm, "value")
        self._start.on_click(lambda _: self.stop() if self.running else self.start())
        again.on_click(lambda _: self.plot())
        self.board.on_msg(lambda *_: self.stop())  # it has left the page
        host.adopt(self)

    @property
    def target(self) -> Target:
        return self._session.wish.target

    @property
    def running(self) -> bool:
        return self._session.wish.running

    @property
    def found(self) -> Attempt | None:
        """The first attempt that passes, with its `header`, `hash`, `number` and `seconds`."""
        return self._session.found if self._session.is_up_to_date else None

    def start(self) -> None:
        if self._read_input():
            self._change(running=True)

    def stop(self) -> None:
        self._session.change(running=False, plotting=False)

    def plot(self) -> None:
        """Run many searches at this difficulty, and plot their attempts."""
        if self._read_input():
            self._change(plotting=True)

    def close(self) -> None:
        if self.comm is not None:
            if hasattr(self, "_session"):
                self._session.close()
            host.dismiss(self)

    def __repr__(self) -> str:
        return "<HashPanel>"

    def _change(self, **changes: Any) -> None:
        host.stay_busy()
        self.board.error = ""
        self._session.change(**{"plotting": False, **changes})

    def _hold(self, target: Target) -> None:
        """Move the slider to the notch nearest a target, which then stands for it exactly."""
        doublings = min(max(math.log2(target.difficulty), LOWEST), 224)
        self._exact, self._notch = target, round(doublings / STEP) * STEP
        self.difficulty.max = max(self.difficulty.max, self._notch)
        self.difficulty.value = 2**self._notch

    def _slider_target(self) -> Target:
        if abs(math.log2(self.difficulty.value) - self._notch) < STEP / 4:
            return self._exact
        return Target.from_difficulty(self.difficulty.value)

    def _on_slider(self, change: Any) -> None:
        self._change(target=self._slider_target())

    def _show_text(self) -> None:
        block = self._blocks.get(self.source.value)
        self.text.disabled = block is not None
        self.text.value = block.hex if block else self._texts[self.source.value]

    def _on_source(self, change: Any) -> None:
        if change.new in self._blocks:  # a real block brings its own hash
            self.algorithm.value = "quark" if change.new == QUARKCOIN else "sha256d"
        self._show_text()
        self._read_input()

    def _on_algorithm(self, change: Any) -> None:
        self._change(algorithm=as_algorithm(self._algorithms[change.new]), running=False)

    def _on_text(self, change: Any) -> None:
        if self.source.value in self._texts:
            self._texts[self.source.value] = change.new
        self._read_input()

    def _read_input(self) -> bool:
        wish, is_real = self._session.wish, self.source.value != TEXT
        try:
            header = (Header.from_hex if is_real else Header.from_text)(self.text.value)
            if (header, is_real) == (wish.header, wish.is_real):
                self.board.bad_input = ""
                return True
            if is_real or wish.is_real:
                self._hold(header.target if is_real else Target.from_difficulty(FIRST_DIFFICULTY))
        except GpuLabError as error:
            self.stop()
            self.board.bad_input = (
                str(error) if self.text.value else "Paste a header's 160 hex digits."
            )
            return False
        self.board.bad_input = ""
        self._change(header=header, is_real=is_real, target=self._slider_target(), running=False)
        return True

    def _show(self, **news: Any) -> None:
        board = self.board
        match news:
            case {"preparing": _}:
                self._start.description, self._start.icon = "Compiling…", "spinner spin"
            case {"rate": rate}:
                reach = math.ceil(math.log2(rate * PATIENCE_SECONDS)) + LOWEST
                self.difficulty.max = max(reach, self._notch)
            case {"shades": shades}:
                board.shades = shades
            case {"lit": parts}:
                with board.hold_sync():
                    board.target, board.batch, board.lit = parts
                self._plot.layout.display = "none"
            case {"facts": facts}:
                board.facts = facts
                self._label_button(facts["state"] == "searching")
                self._start.disabled = facts["state"] in ("found", "exhausted")
            case {"plot": picture}:
                self._plot.value, self._plot.layout.display = picture, None
            case {"error": text}:
                board.error = text
                self._label_button(False)

    def _label_button(self, running: bool) -> None:
        self._start.description, self._start.icon = (
            ("Stop", "stop") if running else ("Start", "play")
        )


def hash_panel(
    text: str = "Hello, gpulab",
    *,
    header: Header | str | bytes | None = None,
    target: Target | None = None,
    algorithm: str | Hash | None = None,
    device: str | Device | None = None,
) -> HashPanel:
    """A panel on a made-up block that holds `text`, or else on `header`.

    `algorithm` is as for `search`: by default "sha256d", or "quark" for Quarkcoin's block.
    """
    Header.from_text(text)  # so that a mistake raises before any widget is made
    block = None if header is None else as_header(header)
    hasher = as_algorithm(algorithm or ("quark" if block == QUARKCOIN_GENESIS else "sha256d"))
    place = discovery.device(device)
    Scanner(hasher, place, progress=True)  # the same, and it shows the compiling
    return HashPanel(text, block, None if target is None else as_target(target), hasher, place)
