"""A private JupyterLab on loopback, and a Chromium page on it, for tests and benchmarks.

Chromium is driven over its bare DevTools protocol. Playwright copies every WebSocket message to
its driver, which slows the view that is being measured.
"""

import base64
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import nbformat
import websocket

CHROMIUM_FLAGS = """--headless --disable-gpu --no-first-run --disable-quic --disable-sync
--disable-background-networking --disable-component-update --remote-debugging-port=0"""


def find_chromium():
    names = [os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}")
        time.sleep(0.05)
    return result


@contextmanager
def _process(command, log, **options):
    with open(log, "w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def _read_when_written(folder, pattern):
    def text():
        return next((path.read_text() for path in folder.glob(pattern)), "")

    return wait_until(text, f"{pattern} in {folder}")


@contextmanager
def lab_server(root, command=(sys.executable, "-m", "gpulab")):
    """Runs `gpulab lab` in `root`, and gives what the server says of itself."""
    settings = root / "config/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    environment = os.environ | {
        "JUPYTER_CONFIG_DIR": str(root / "config"),
        "JUPYTER_DATA_DIR": str(root / "data"),
        "JUPYTER_RUNTIME_DIR": str(root / "runtime"),
        "IPYTHONDIR": str(root / "ipython"),
    }
    command = [*command, "lab", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    command += ["--LabApp.extension_manager=readonly"]
    with _process(command, root / "server.log", cwd=root, env=environment):
        yield json.loads(_read_when_written(root / "runtime", "jpserver-*.json"))


class Page:
    def __init__(self, address):
        self._socket = websocket.create_connection(address, 120, suppress_origin=True)
        self._calls, self._session = 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        self.call("Page.enable")

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._socket.send(json.dumps(request))
        while (reply := json.loads(self._socket.recv())).get("id") != self._calls:
            if reply.get("method") == "Page.javascriptDialogOpening":  # "Leave this page?"
                accept = {"method": "Page.handleJavaScriptDialog", "params": {"accept": True}}
                self._socket.send(json.dumps({"id": 0, **accept, **self._session}))
        return reply.get("result", {})

    def js(self, code):
        reply = self.call(
            "Runtime.evaluate", expression=code, awaitPromise=True, returnByValue=True
        )
        if "exceptionDetails" in reply:
            raise RuntimeError(reply["result"].get("description"))
        return reply.get("result", {}).get("value")

    def wait(self, condition, seconds=60):
        return wait_until(lambda: self.js(f"Boolean({condition})"), condition, seconds)

    def mouse(self, kind, x, y, pressed):
        button = "left" if pressed or kind == "Released" else "none"
        event = {"x": x, "y": y, "button": button, "buttons": int(pressed), "clickCount": 1}
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", **event)

    def place(self, element, across=0.5, down=0.5):
        box = self.js(f"{element}.getBoundingClientRect().toJSON()")
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def drag(self, start, end):
        self.mouse("Moved", *start, False)
        self.mouse("Pressed", *start, True)
        self.mouse("Moved", *end, True)
        self.mouse("Released", *end, False)

    def click(self, element):
        self.drag(*[self.place(element)] * 2)

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


class Lab(Page):
    """A page that shows JupyterLab. In its JavaScript, `panel` is the open notebook."""

    def visit(self, server, port=None):
        self.folder = Path(server["root_dir"])
        url = f"http://127.0.0.1:{port or server['port']}/lab?token={server['token']}"
        self.call("Page.navigate", url=url)
        self._wait_for_jupyterlab()

    def _wait_for_jupyterlab(self):
        self.wait("window.jupyterapp")
        self.js("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def reload(self):
        self.js("delete window.jupyterapp")
        self.call("Page.reload")
        self._wait_for_jupyterlab()
        self.open(self.notebook.name)

    def open(self, name):
        self.notebook = self.folder / name
        self.js(f"""(async () => {{
          const path = {json.dumps(name)};
          window.panel = await jupyterapp.commands.execute("docmanager:open", {{ path }});
          await panel.sessionContext.ready;
          await panel.sessionContext.session.kernel.info;
        }})()""")

    def new_notebook(self, *cells):
        notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        name = f"{secrets.token_hex(4)}.ipynb"
        nbformat.write(notebook, self.folder / name)
        self.open(name)

    def close_notebook(self):
        self.js("""panel.sessionContext.shutdown().then(() => {
          panel.context.model.dirty = false;
          panel.dispose();
        })""")

    def command(self, name, cell=0, wait=True):
        self.js(f"panel.content.activeCellIndex = {cell}")
        started = f"jupyterapp.commands.execute({json.dumps(name)})"
        self.js(f"{started}.then(() => {{}})" if wait else f"void {started}")

    def run(self, cell=0, wait=True):
        self.command("notebook:run-cell", cell, wait)

    def python(self, expression):
        """Evaluate in the notebook's kernel, outside any cell."""
        request = {"code": "", "silent": True, "user_expressions": {"it": expression}}
        answer = self.js(f"""panel.sessionContext.session.kernel
          .requestExecute({json.dumps(request)}).done
          .then((reply) => reply.content.user_expressions.it)""")
        assert answer["status"] == "ok", answer
        return eval(answer["data"]["text/plain"])


@contextmanager
def chromium(root, window=(1366, 768)):
    profile = root / f"profile-{secrets.token_hex(4)}"
    command = [find_chromium(), *CHROMIUM_FLAGS.split(), f"--user-data-dir={profile}"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with ExitStack() as stack:
        stack.enter_context(_process(command, root / "browser.log"))
        port, path = _read_when_written(profile, "DevToolsActivePort").split()
        lab = Lab(f"ws://127.0.0.1:{port}{path}")
        metrics = {"width": window[0], "height": window[1], "deviceScaleFactor": 1, "mobile": False}
        lab.call("Emulation.setDeviceMetricsOverride", **metrics)
        yield lab
