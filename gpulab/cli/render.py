"""`gpulab render`."""

import argparse
import json
import runpy
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gpulab
from gpulab.cli import numbers

if TYPE_CHECKING:
    from gpulab.images.animations import Animation
    from gpulab.images.parameters import Control

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True} | dict.fromkeys(
    ["false", "no", "off", "0"], False
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shader", help="a name in the gallery, such as julia; or FILE.py[:NAME]")
    output = parser.add_mutually_exclusive_group(required=True)
    output.add_argument("path", nargs="?", help="the .png, .gif or .mp4 file to write")
    output.add_argument("-o", "--output", metavar="PATH", help="the same")
    parser.add_argument("--size", type=numbers.size, default="960x540", help="default: %(default)s")
    parser.add_argument("--seconds", type=float, help="default: 4, or one frame for a PNG")
    parser.add_argument("--fps", type=float, default=30, help="default: %(default)s")
    parser.add_argument("-t", "--time", type=float, default=0.0, help="of the first frame")
    parser.add_argument("--speed", type=float, help="how far t moves in a second")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a control: turns=500, view=-0.75,0.1,0.05, tint=#ff8800, photo=cat.jpg",
    )
    parser.add_argument("--cluster", metavar="ADDRESS", help="of a Dask scheduler")


def _load(given: str) -> "Animation":
    from gpulab.images.animations import Animation

    file, colon, name = given.rpartition(":")
    path = Path(file if colon and file.lower().endswith(".py") else given).expanduser()
    if path.suffix.lower() not in ("", ".py"):
        raise gpulab.ArgumentError(f"{path} is no .py file. Put the shader in one.")
    if not path.suffix:
        return gpulab.gallery.named(given)
    if not path.is_file():
        raise gpulab.FileError(f"There is no file {path}.")
    sys.path.insert(0, str(path.resolve().parent))  # as when Python runs it
    names = runpy.run_path(str(path), run_name=path.stem)
    found = {key: each for key, each in names.items() if isinstance(each, Animation)}
    own = [key for key, each in found.items() if each.__module__ == path.stem]
    if not given.lower().endswith(".py"):
        own = [name.strip()] * (name.strip() in found)
    if len(own) != 1:
        raise gpulab.ArgumentError(
            f"Say which shader, as {path}:NAME. It has: {', '.join(found) or 'none'}."
        )
    return found[own[0]]


def _value(control: "Control", text: str) -> Any:
    import numpy as np
    from PIL import Image, ImageColor

    match control.kind:
        case "choice":
            is_text = isinstance(control.default, str)
            return text if is_text else float(text)
        case "bool":
            return _TRUTHS.get(text.lower(), text)
        case "array":
            path = Path(text).expanduser()
            return np.load(path) if path.suffix.lower() == ".npy" else Image.open(path).copy()
        case "color" if "," not in text:
            return tuple(level / 255 for level in ImageColor.getrgb(text)[:3])
        case "float" | "int":
            return float(text)
    return tuple(map(float, text.strip("()[]").replace(",", " ").split()))


def _values(animation: "Animation", settings: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise gpulab.ArgumentError(f"--set {setting} needs a value, as in --set {name}=1.")
        try:
            control = animation.controls.get(name)
            values[name] = _value(control, text) if control else text  # which save() refuses
        except (ValueError, OSError, EOFError) as error:
            raise gpulab.ArgumentError(f"--set {setting} cannot be read: {error}.") from None
    return values


def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address.strip(), timeout=10)
    except (OSError, ValueError) as error:
        raise gpulab.DeviceError(f"The cluster at {address} cannot be reached: {error}") from None


def run(options: argparse.Namespace) -> None:
    animation = _load(options.shader)
    with ExitStack() as stack:
        # So that being told to end removes the unfinished file, as an interrupt does.
        for number in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")):
            if signal.getsignal(number) == signal.SIG_DFL:  # and not ignored, as under nohup
                signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        saved = animation.save(
            options.path or options.output,
            options.seconds,
            options.fps,
            options.size,
            t=options.time,
            speed=options.speed,
            device=options.device,
            cluster=options.cluster and stack.enter_context(_connect(options.cluster)),
            progress=sys.stderr.isatty(),
            controls=_values(animation, options.set),
        )
    print(json.dumps(saved.as_dict(), indent=2) if options.json else saved)
