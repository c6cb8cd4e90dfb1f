"""The options that several commands share."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence

from convspec.diagnostics import UsageError
from convspec.project.settings import as_setting

ONE_SETTING_EACH = "give each name a `--set` of its own, as in `--set H=224 --set W=224`"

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
    add("--scale", metavar="LETTER", help="one scale of a YOLO file")
    add_format(parser, formats)
    add("--strict", action=argparse.BooleanOptionalAction, help="also exit 1 on a warning or a partial result")
    add("--show-info", action="store_true", help="also show findings of severity info")
    parser.set_defaults(skip_other=False)


def add_for_files(parser: argparse.ArgumentParser, formats: Sequence[str] = ("text", "json")) -> None:
    add_for_network(parser, formats)
    parser.add_argument(
        "--skip-other",
        action="store_true",
        help="for hooks: skip files that are excluded or are not networks, and print nothing when all is clean",
    )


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
