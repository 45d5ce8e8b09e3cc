"""`gpulab search`."""

import argparse
import json
import sys

import gpulab
from gpulab.cli import numbers
from gpulab.hashing.algorithms import NAMES, as_algorithm


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("header", nargs="*", default=[], help="160 hex digits, or - to read them")
    source.add_argument(
        "--block",
        type=numbers.whole_number,
        metavar="HEIGHT",
        help="a built-in real block, such as 0: Bitcoin's, or with --algorithm quark, Quarkcoin's",
    )
    source.add_argument("--text", help="a made-up block that holds this text")
    target = parser.add_argument_group(
        "target (default: the header's)"
    ).add_mutually_exclusive_group()
    target.add_argument("--difficulty", type=numbers.difficulty)
    target.add_argument("--zero-bits", type=int, metavar="COUNT")
    target.add_argument("--bits", metavar="HEX", help="compact, such as 1d00ffff")
    target.add_argument("--target", metavar="HEX", help="64 hex digits")
    parser.add_argument(
        "--start", type=numbers.whole_number, default=0, help="the first nonce to try"
    )
    parser.add_argument(
        "--stop", type=numbers.whole_number, default=2**32, help="the nonce after the last"
    )
    names = f"{' or '.join(NAMES)} (default: %(default)s)"
    parser.add_argument("--algorithm", default="sha256d", help=names)
    parser.add_argument("--form", help="branching or staged (default: the faster)")


def _header(options: argparse.Namespace) -> "gpulab.Header":
    if options.text is not None:
        return gpulab.Header.from_text(options.text)
    if options.block is None:
        return gpulab.Header.from_hex(
            sys.stdin.read() if options.header == ["-"] else " ".join(options.header)
        )
    is_quark = as_algorithm(options.algorithm).name == "quark"
    blocks = {0: gpulab.QUARKCOIN_GENESIS} if is_quark else gpulab.BITCOIN_BLOCKS
    if options.block not in blocks:
        heights = ", ".join(map(str, blocks))
        raise gpulab.ArgumentError(f"Block {options.block} is not among those built in: {heights}.")
    return blocks[options.block]


def _target(options: argparse.Namespace) -> "gpulab.Target | None":
    if options.difficulty is not None:
        return gpulab.Target.from_difficulty(options.difficulty)
    if options.zero_bits is not None:
        return gpulab.Target.from_zero_bits(options.zero_bits)
    if options.bits is not None:
        return gpulab.Target.from_bits(options.bits)
    return None if options.target is None else gpulab.Target.from_hex(options.target)


def run(options: argparse.Namespace) -> None:
    job = _header(options), _target(options), options.start, options.stop, options.algorithm
    try:
        found = gpulab.search(
            *job, form=options.form, device=options.device, progress=sys.stderr.isatty()
        )
    except gpulab.SearchInterrupted as interrupt:
        print(f"Nothing passed so far. Resume with --start {interrupt.resume}", file=sys.stderr)
        if options.json:
            print(json.dumps({"resume": interrupt.resume}))
        raise
    print(json.dumps(found.as_dict(), indent=2) if options.json else found)
