"""The `gpulab` command."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import gpulab
from gpulab.cli import numbers, render, search
from gpulab.cli.lab import start_lab


def _devices(options: argparse.Namespace) -> None:
    if options.measure:
        gpulab.measure_ratings()
    platforms = gpulab.platforms()
    as_json = {"platforms": [platform.as_dict() for platform in platforms]}
    print(json.dumps(as_json, indent=2) if options.json else platforms)


def _wave(options: argparse.Namespace) -> None:
    given = {name: getattr(options, name) for name in gpulab.wave.controls}
    controls = {name: value for name, value in given.items() if value is not None}
    modes = ["sync", "pipelined"] if options.mode == "both" else [options.mode]
    results = [
        gpulab.wave.benchmark(options.frames, mode, options.size, device=options.device, **controls)
        for mode in modes
    ]
    as_json = {result.mode: result.as_dict() for result in results}
    print(json.dumps(as_json, indent=2) if options.json else "\n\n".join(map(str, results)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpulab", description=gpulab.__doc__)
    parser.add_argument("--version", action="version", version=version("gpulab"))
    commands = parser.add_subparsers(dest="command", required=True)

    lab = commands.add_parser(
        "lab",
        help="open JupyterLab on the notebooks",
        epilog="Other options, such as --no-browser and --port 8889, go to JupyterLab.",
        allow_abbrev=False,
    )
    lab.add_argument(
        "--folder",
        type=Path,
        help="where your copies of the notebooks are kept (default: gpulab-notebooks)",
    )

    devices = commands.add_parser("devices", help="list platforms and their devices")
    devices.set_defaults(report=_devices)
    devices.add_argument("--measure", action="store_true", help="time each device for its rating")

    wave = commands.add_parser("wave", help="time the wave's frame loop")
    wave.set_defaults(report=_wave)
    wave.add_argument("--size", type=numbers.size, default="960x960", help="default: %(default)s")
    wave.add_argument(
        "--frames", type=numbers.whole_number, default=1000, help="default: %(default)s"
    )
    wave.add_argument(
        "--mode",
        type=str.lower,
        choices=["sync", "pipelined", "both"],
        default="both",
        help="wait for each frame, or queue them in batches (default: %(default)s)",
    )
    wave.add_argument("--cycles", type=float, help="of the sine over the picture's width")
    wave.add_argument("--direction", type=float, help="in degrees")

    searching = commands.add_parser("search", help="find the nonce of a block header, offline")
    searching.set_defaults(report=search.run)
    search.add_arguments(searching)

    rendering = commands.add_parser("render", help="save a shader as PNG, GIF or MP4")
    rendering.set_defaults(report=render.run)
    render.add_arguments(rendering)

    several = "cpu, cuda:0,cuda:1 or all"
    for command, examples in ((wave, "cpu or cuda:0"), (searching, several), (rendering, several)):
        command.add_argument(
            "--device", help=f"such as {examples} (default: GPULAB_DEVICE, or the best)"
        )
    for command in (devices, wave, searching, rendering):
        command.add_argument("--json", action="store_true", help="print JSON")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has × and µ
    options, others = parser.parse_known_args(arguments)
    try:
        if options.command == "lab":
            start_lab(options.folder, others)
        elif others:
            parser.error(f"unrecognized arguments: {' '.join(others)}")
        else:
            options.report(options)
            sys.stdout.flush()
    except gpulab.GpuLabError as error:
        print(f"gpulab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader, such as head, has what it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0
