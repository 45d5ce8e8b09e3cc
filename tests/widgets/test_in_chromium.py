"""`gpulab lab`, a real kernel and a real browser."""

import base64
import json
import os
import time
import urllib.error
import urllib.request

import numpy as np
import pytest
from PIL import Image

import gpulab
from tests.browser import chromium, find_chromium, lab_server, wait_until
from tests.slow_link import SlowLink

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not find_chromium() and not os.environ.get("CI"), reason="no Chromium"),
]

# Red follows the slider, green the time, and blue the mouse.
SHADER = """
import threading, time, gpulab, ipywidgets

@gpulab.shader
def probe(t, width, mouse, red=0.1234567):
    return red, t / 4 % 1, mouse.x / width

def threads():
    return sum(thread.name == "gpulab-live" for thread in threading.enumerate())

view = probe.live(size=(320, 120))
view
"""
PICTURE = "panel.node.querySelector('.gpulab-picture')"
PIXEL = f"""(() => {{
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  if ({PICTURE}) pen.drawImage({PICTURE}, -20, -20);
  return [...pen.getImageData(0, 0, 1, 1).data];
}})()"""


def element(selector):
    return f"panel.node.querySelector({json.dumps(selector)})"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with lab_server(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture(scope="module")
def link(server):
    return SlowLink(server["port"])


@pytest.fixture(scope="module")
def page(server, link, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as page:
        page.visit(server, link.port)
        yield page


@pytest.fixture
def lab(page):
    yield page
    page.close_notebook()


def start(lab, *more_cells):
    lab.new_notebook(SHADER, *more_cells)
    lab.run()
    assert_playing(lab)


def assert_playing(lab):
    greens = set()
    wait_until(lambda: greens.add(lab.js(PIXEL)[1]) or len(greens) > 5, "the picture to move")


def drag_slider_to_its_end(lab):
    assert lab.js(PIXEL)[0] < 50
    lab.drag(lab.place(element(".noUi-handle")), lab.place(element(".noUi-base"), 1.1))
    lab.wait(f"{PIXEL}[0] > 245", 20)


def test_the_server_keeps_jupyters_safe_defaults(server):
    assert server["hostname"] == "localhost" and len(server["token"]) >= 32
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(f"http://127.0.0.1:{server['port']}/api/contents")


def test_a_slider_the_mouse_and_the_buttons_change_the_pixels(lab):
    start(lab)
    assert lab.python("view._player.request.values") == {"red": 0.1234567}
    drag_slider_to_its_end(lab)
    lab.mouse("Moved", *lab.place(PICTURE, 0.1), False)
    lab.wait(f"Math.abs({PIXEL}[2] - 25) < 6")
    rates = r"/[1-9][\d,]* FPS kernel[1-9][\d.]* FPS painted/"
    lab.wait(f"{rates}.test({element('.gpulab-rates')}.textContent)")
    assert lab.python("gpulab.device().name") in lab.js(element(".gpulab-caption") + ".textContent")
    lab.click(element(".gpulab-buttons button"))
    lab.wait(element(".gpulab-caption") + ".textContent.includes('lossless')")
    exact = "probe.render(view.t, (320, 120), mouse=view._player.request.mouse, red=1)[0, 0]"
    assert lab.js(PIXEL) == lab.python(f"{exact}.tolist()")
    wait_until(lambda: lab.python("threads()") == 0, "the thread to end")


def test_it_starts_and_follows_sliders_while_the_next_cell_runs(lab):
    lab.new_notebook(SHADER, "began = time.time()\nwhile time.time() < began + 100: pass")
    lab.js("void jupyterapp.commands.execute('notebook:run-all-cells')")
    assert_playing(lab)
    drag_slider_to_its_end(lab)
    assert lab.js("panel.content.widgets[1].model.executionState") == "running"
    status = "panel.sessionContext.session.kernel.status"
    assert [time.sleep(0.03) or lab.js(status) for _ in range(20)].count("busy") > 10
    lab.command("notebook:interrupt-kernel")
    lab.wait(f"{status} === 'idle'")


def test_a_slider_moves_while_a_cell_launches_the_same_shader(lab):
    launching = """
expected, wrong, began = probe.render(2, (320, 120), red=0.5), 0, time.time()
while view.controls["red"].value < 0.9 or time.time() < began + 2:
    wrong += (probe.render(2, (320, 120), red=0.5) != expected).any()
"""
    start(lab, launching)
    lab.run(1, wait=False)
    drag_slider_to_its_end(lab)
    assert lab.python("int(wrong), view.error") == (0, None)


def test_a_view_plays_again_after_a_restart_of_the_kernel(lab):
    start(lab)
    lab.js("panel.sessionContext.restartKernel()")
    assert lab.python("'view' in dir()") is False
    lab.run()
    assert_playing(lab)
    drag_slider_to_its_end(lab)
    assert lab.js("panel.node.querySelectorAll('.gpulab-live').length") == 1


def test_a_playing_view_leaves_a_cells_plot_alone(lab):
    plot = (
        "import matplotlib.pyplot as plt\nplt.plot([1, 2])\ntime.sleep(2)\nkept = plt.get_fignums()"
    )
    start(lab, plot)
    lab.run(1)
    assert lab.python("kept") == [1]
    assert lab.js("panel.content.widgets[1].model.outputs.length") == 1


def test_it_stops_when_hidden_cleared_or_run_again(lab):
    start(lab, "#\n" * 200)
    scroller = element(".jp-WindowedPanel-outer")
    lab.js(f"{scroller}.scrollTop = 2000")
    wait_until(lambda: lab.python("threads()") == 0, "the hidden view to stop")
    lab.js(f"{scroller}.scrollTop = 0")
    assert_playing(lab)
    count = "(threads(), len(ipywidgets.widgets.widget._instances))"
    before = lab.python(count)
    for _ in range(5):
        lab.run()
    assert_playing(lab)
    assert lab.python(count) == before
    lab.command("notebook:clear-cell-output")
    wait_until(lambda: lab.python("threads()") == 0, "the cleared view to stop")


def test_it_resumes_after_a_dropped_connection_and_a_reload_and_leaves_a_still(lab, link):
    start(lab)
    link.drop_connections()
    time.sleep(0.5)
    assert_playing(lab)
    still = element(".jp-RenderedImage img")
    assert lab.js(f"{still}.offsetWidth") == 0
    lab.js("panel.context.save()")
    lab.reload()
    assert_playing(lab)
    drag_slider_to_its_end(lab)
    lab.js("panel.context.save()")
    lab.close_notebook()
    lab.open(lab.notebook.name)
    lab.wait(f"{still}?.offsetWidth === 320")


def test_a_slow_link_gets_the_lossless_frame_in_pieces_and_prints_stay_in_their_cell(lab, link):
    lab.new_notebook(
        """
import numpy as np, gpulab
noise = np.random.default_rng(0).integers(0, 256, (500, 600, 3), dtype=np.uint8)
view = gpulab.live(lambda t: print("drawn") or noise)
view""",
        "import time; time.sleep(0.5)",
    )
    lab.run()
    lab.wait(element(".gpulab-caption") + "?.textContent.includes('JPEG 85')")
    link.shape = (0.02, 4e6)
    try:
        lab.run(1)
        assert lab.js("panel.content.widgets[1].model.outputs.length") == 0
        lab.js(f"{PICTURE}.scrollIntoView()")
        lab.wait(element(".gpulab-caption") + ".textContent.includes(' at 1/')")  # it has noticed
        lab.python("view.pause()")
        lab.wait(element(".gpulab-painted-fps") + ".textContent.includes('%')")
        lab.wait(element(".gpulab-caption") + ".textContent.includes('lossless')")
    finally:
        link.shape = None
    assert lab.js(PIXEL)[:3] == lab.python("noise[20, 20].tolist()")


def test_markup_in_names_stays_text(lab):
    lab.new_notebook("""
import gpulab, typing
gpulab.device().name = markup = "<b id=markup>bold</b>"
def probe(x, level: typing.Annotated[float, gpulab.Slider(0, 1, unit=markup)] = 0.5,
          way: typing.Literal[markup, "plain"] = markup):
    return level
def own(words):
    return [words[19] * 0x9E3779B1] * 8
probe.__name__ = own.__name__ = markup
display(gpulab.shader(probe).live(size=(64, 64)), gpulab.hash_panel(markup, algorithm=own))
""")
    lab.run()
    lab.wait(element(".gpulab-caption") + "?.textContent.includes('<b id=markup>')")
    lab.wait("panel.node.textContent.includes('H/s on ')")
    assert not lab.js("document.querySelectorAll('#markup').length")


def test_an_error_shows_in_the_cell_as_text(lab):
    lab.new_notebook("""
import gpulab
def frame(t):
    if t > 0.2:
        raise ValueError("<b id=markup>late</b>")
    return [[0.5]]
gpulab.live(frame)""")
    lab.run()
    lab.wait(element(".gpulab-error") + "?.textContent.includes('ValueError: <b id=markup>late')")
    assert lab.js(element("#markup")) is None
    assert "FPS" not in lab.js(element(".gpulab-painted-fps") + ".textContent")


@pytest.mark.parametrize("name", ["00_welcome.ipynb", "01_wave.ipynb"])
def test_a_notebooks_first_cell_shows_the_wave_moving(lab, name):
    lab.open(name)
    lab.run(cell=1)
    lab.wait(PICTURE)
    lab.js(f"{PICTURE}.scrollIntoView()")
    assert_playing(lab)


def test_the_hash_panel_lights_up_searches_and_plots(lab):
    lab.open("02_hashes.ipynb")
    lab.run(cell=1)
    batch, status = element(".gpulab-batch"), element(".gpulab-status")
    lit = f"""{batch}.getContext("2d").getImageData(0, 0, 256, 96).data
      .filter((level, at) => at % 4 === 0 && level === 255).length"""
    lab.wait(f"{batch} && {lit} > 100")
    lab.js(element(".gpulab-hash") + ".scrollIntoView()")
    track, handle = element(".gpulab-hash .noUi-base"), element(".gpulab-hash .noUi-handle")
    lab.drag(lab.place(handle), lab.place(track, 1.05))
    lab.wait(f"{lit} === 0")
    lab.click(element(".gpulab-hash button"))
    lab.wait(f"{status}.dataset.state === 'searching' && {element('mark.gpulab-fails')}")
    lab.drag(lab.place(handle), lab.place(track, 0.1))
    lab.wait(f"{status}.dataset.state === 'found' && {element('mark.gpulab-passes')}")
    assert lab.js(lit) > 1000
    lab.click(element(".gpulab-hash button + button"))
    lab.wait(element(".gpulab-hash-side > img") + ".offsetHeight > 100")


def test_the_wheel_zooms_and_a_snapshot_downloads_the_exact_frame(lab, tmp_path):
    lab.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    lab.new_notebook("import gpulab\nview = gpulab.gallery.mandelbrot.live(size=(321, 121))\nview")
    lab.run()
    lab.wait(f"{element('.gpulab-caption')}?.textContent")
    x, y = lab.place(PICTURE, 0.3, 0.4)
    lab.call("Input.dispatchMouseEvent", type="mouseWheel", x=x, y=y, deltaX=0, deltaY=-600)
    lab.wait(f"{element('.gpulab-viewport')}.textContent.includes('magnified 4×')")
    lab.click(element(".gpulab-snapshot"))
    wait_until((tmp_path / "mandelbrot.png").exists, "the download")
    view = lab.python("tuple(view.controls['view'].value)")
    expected = gpulab.gallery.mandelbrot.render(0, (321, 121), view=view)
    assert np.array_equal(Image.open(tmp_path / "mandelbrot.png").convert("RGBA"), expected)
    wait_until(lambda: lab.python("view.playing"), "it to play again")


@pytest.mark.parametrize("kind", ["video/mp4", "image/gif", "image/png"])
def test_the_browser_plays_what_is_saved(page, tmp_path, kind):
    shader = gpulab.shader(lambda t: (0.8, 0.4, 0.1) if t < 0.5 else (0.1, 0.5, 0.9))
    saved = shader.save(tmp_path / kind.replace("/", "."), 1, 10, (101, 51))
    data = base64.b64encode(saved.path.read_bytes()).decode()
    last = page.js(f"""(async () => {{
      const bytes = Uint8Array.from(atob("{data}"), (letter) => letter.charCodeAt(0));
      let picture = document.createElement("video");
      if ("{kind}" === "video/mp4") {{
        Object.assign(picture, {{ muted: true, src: URL.createObjectURL(new Blob([bytes])) }});
        await picture.play();
        await new Promise((ended) => (picture.onended = ended));
      }} else {{
        const decoder = new ImageDecoder({{ data: bytes, type: "{kind}" }});
        picture = (await decoder.decode({{ frameIndex: 9 }})).image;
      }}
      const pen = new OffscreenCanvas(1, 1).getContext("2d");
      pen.drawImage(picture, -20, -20);
      return [...pen.getImageData(0, 0, 1, 1).data];
    }})()""")
    # Without a GPU, Chromium's conversion of video colours is a little short of blue.
    assert last == pytest.approx([25, 127, 229, 255], abs=7 if kind == "video/mp4" else 0)


def test_an_inspection_links_its_panes(lab):
    lab.new_notebook("import gpulab\ngpulab.inspect(gpulab.gallery.julia, measure=False)")
    lab.run()
    rows = "[...panel.node.querySelectorAll('.gpulab-code [data-line]')]"
    line = f"{rows}.find((each) => each.textContent.includes('colormap('))"
    lab.wait(line)
    lab.js(f"{line}.scrollIntoView({{ block: 'center' }})")
    time.sleep(0.5)
    lab.drag(*[lab.place(line, 0.1)] * 2)
    sass = element(".gpulab-code section:last-child > div")
    lab.wait(f"{sass}.scrollTop > 0")
    assert "MUFU.SQRT" in lab.js(
        f"[...{sass}.querySelectorAll('.gpulab-lit')].map((e) => e.textContent).join()"
    )
