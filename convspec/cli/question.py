"""The options that describe one layer, for `solve` and `draw`."""

from __future__ import annotations

import argparse
from typing import Any

_KEYWORDS = ("kernel", "stride", "dilation", "padding", "output", "output_padding", "layer", "framework")


def add_options(parser: argparse.ArgumentParser, values: str) -> None:
    """`values` says what the command takes as a value."""
    add = parser.add_argument_group("one layer", values).add_argument
    add("--input", action="append", default=[], metavar="VALUE", help="the input's size")
    add("--kernel", metavar="VALUE", help="the kernel's size")
    add("--stride", metavar="VALUE", help="default: 1, or a pool's own")
    add("--dilation", metavar="VALUE", help="default: 1")
    add("--padding", metavar="VALUE", help="a number, a word such as `same`, or `[[before, after]]`; default: 0")
    add("--output", metavar="VALUE", help="the output's size, or `same`")
    add("--output-padding", metavar="VALUE", help="of a transposed convolution")
    add("--layer", type=str.lower, choices=("conv", "pool", "transposed"), help="default: conv")
    add("--framework", type=str.lower, choices=("pytorch", "keras", "onnx"), help="apply its defaults and refusals")


def is_asked(args: argparse.Namespace) -> bool:
    return any(questions(args))


def questions(args: argparse.Namespace) -> list[dict[str, Any]]:
    """The keywords of `solve_layer`, once for each `--input`."""
    given = {name: value for name in _KEYWORDS if (value := getattr(args, name)) is not None}
    return [given | {"input": size} for size in args.input] or [given]
