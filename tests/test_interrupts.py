import signal
import subprocess
import sys

import pytest

from gpulab import interrupts

FIRST_USE = """
import signal, sys, numpy as np, gpulab

def interrupt(frame, event, _):
    module = frame.f_globals.get("__name__", "")
    if frame.f_code.co_name == {name!r} and module.startswith({module!r}):
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

def draw():
    return gpulab.shader(lambda: gpulab.colormap("gray", 1.0)).render(device="cpu")[0, 0, 0]

def launch():
    def store(out):
        out[0] = 255
    gpulab.kernel(store).on("cpu")[1, 1](out := np.zeros(1, int))
    return out[0]

sys.setprofile(interrupt)
try:
    {job}()
except KeyboardInterrupt:
    print({job}())
"""


@pytest.mark.parametrize(
    ("job", "module", "name"),
    [
        ("draw", "numba.core.serialize", "<module>"),
        ("draw", "matplotlib.colors", "<module>"),
        ("launch", "numba", "_fill_ufunc_db"),
    ],
)
def test_an_interrupted_first_use_can_be_tried_again(job, module, name):
    script = FIRST_USE.format(job=job, module=module, name=name)
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "255\n"


@pytest.mark.parametrize(("patience", "steps"), [(60, 3), (0, 1)])
def test_an_interrupt_waits_but_not_for_ever(patience, steps, monkeypatch):
    monkeypatch.setattr(interrupts, "PATIENCE_SECONDS", patience)
    done = 0
    with pytest.raises(KeyboardInterrupt), interrupts.uninterrupted(), interrupts.uninterrupted():
        for _ in range(3):
            signal.raise_signal(signal.SIGINT)
            done += 1
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert done == steps
