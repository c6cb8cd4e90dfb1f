"""The options that several commands share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from typing import Any

from convspec.diagnostics import UsageError
from convspec.diagnostics.words import quoted
from convspec.project.settings import as_setting
from convspec.readers.python.target import CodeOptions

ONE_SETTING_EACH = "give each name a `--set` of its own, as in `--set H=224 --set W=224`"

_OF_A_LAYER = ("kernel", "stride", "dilation", "padding", "output", "output_padding", "layer", "framework")
_ANOTHER_SETTING = re.compile(r"[,;\s]\w+\s*=(?!=)")


def add_format(parser: argparse.ArgumentParser, choices: Sequence[str], help: str = "default: text") -> None:
    parser.add_argument("--format", type=str.lower, choices=choices, default="text", help=help)


def add_for_network(parser: argparse.ArgumentParser, formats: Sequence[str] = ("text", "json")) -> None:
    add = parser.add_argument
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="fix a size or override a constant; `W=H` replaces W by H; may be repeated",
    )
    add(
        "--scale", "--configuration", metavar="NAME", help="one scale of a YOLO file, or configuration of nnU-Net plans"
    )
    add_format(parser, formats)
    add("--strict", action=argparse.BooleanOptionalAction, help="also exit 1 on a warning or a partial result")
    add("--show-info", action="store_true", help="also show findings of severity info")
    add("--no-cache", action="store_true", help="neither use nor keep results of earlier runs")
    parser.set_defaults(skip_other=False, run_code=False, shapes=[], claim=[], expect=[], training=False)


def add_for_files(
    parser: argparse.ArgumentParser, formats: Sequence[str] = ("text", "json"), *, models: bool = True
) -> None:
    add_for_network(parser, formats)
    if models:
        add_for_models(parser)
    add_run_code(parser)
    parser.add_argument(
        "--skip-other",
        action="store_true",
        help="for hooks: skip files that are excluded or are not networks, and print nothing when all is clean",
    )


def add_run_code(parser: argparse.ArgumentParser) -> None:
    help = "also run the project's Python: the models that it declares, a YOLO fork's parser, a class in nnU-Net plans"
    parser.add_argument("--run-code", action="store_true", help=help)


def add_for_models(parser: argparse.ArgumentParser, *, input: bool = True) -> None:
    """Without `input` for a command that has an `--input` of its own."""
    about = "Naming model.py, model.py:Net, 'model.py:Net(3, classes=2)' or package.module:factory runs that code."
    add = parser.add_argument_group("models in Python", about).add_argument
    if input:
        add(
            "--input",
            action="append",
            default=[],
            dest="shapes",
            metavar="[NAME=]SHAPE",
            help="such as Nx3xHxW or NxL:int64; repeat it for each input (default: as declared, or worked out)",
        )
    add("--claim", action="append", default=[], metavar="CLAIM", help="sizes that must work, such as 'H: {min: 16}'")
    add("--expect", action="append", default=[], metavar="[NAME=]SHAPE", help="the output's shape, such as Nx2xHxW")
    add("--training", action="store_true", help="read the model in training mode")


def code_options(args: argparse.Namespace) -> CodeOptions:
    return CodeOptions(args.shapes, args.claim, args.expect, args.training, args.run_code)


def settings_of(args: argparse.Namespace) -> dict[str, int | str]:
    settings: dict[str, int | str] = {}
    for text in args.set:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise UsageError(f"--set takes NAME=VALUE, not `{text}`")
        if _ANOTHER_SETTING.search(value):
            raise UsageError(ONE_SETTING_EACH)
        settings[name] = as_setting(value)
    return settings


def add_for_layer(parser: argparse.ArgumentParser, values: str) -> None:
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


def describes_a_layer(args: argparse.Namespace) -> bool:
    return any(layer_keywords(args))


def layer_keywords(args: argparse.Namespace) -> list[dict[str, Any]]:
    """The keywords of `solve_layer`, once for each `--input`."""
    given = {name: value for name in _OF_A_LAYER if (value := getattr(args, name)) is not None}
    return [given | {"input": size} for size in args.input] or [given]


def refuse(args: argparse.Namespace, subject: str, *names: str) -> None:
    """An option that would do nothing is a slip, and passing over it would look like obeying it."""
    given = [name for name in names if getattr(args, name) not in (None, []) and getattr(args, name) is not False]
    given += ["no_strict"] * ("strict" in names and args.strict is False)
    if given:
        raise UsageError(f"{subject} takes no {quoted(('--' + name.replace('_', '-') for name in given), 'or')}")
