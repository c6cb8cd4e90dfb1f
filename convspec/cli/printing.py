"""Prints reports, and gives the exit code that they call for."""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TextIO

from convspec.render import formats
from convspec.render.terminal import Style, remark

if TYPE_CHECKING:
    from convspec.analysis.report import Report
    from convspec.project.config import Config


def style_of(args: argparse.Namespace, stream: TextIO | None = None) -> Style:
    colour = (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Style(colour, args.show_info, shutil.get_terminal_size().columns)


def print_reports(args: argparse.Namespace, files: formats.Files, output: formats.Output) -> int:
    """Print in the format that was asked for, and give the exit code."""
    from convspec.project.config import Configs

    configs, codes = Configs(), {0}

    def judged() -> Iterator[Sequence[Report]]:
        for reports in files:
            codes.add(exit_code(args, reports, configs.of_file(reports[0].path)))
            yield reports

    if text := formats.render(args.format, judged(), output):
        print(text)
    return max(codes)


def print_findings(args: argparse.Namespace, report: Report, stream: TextIO) -> None:
    """Only what is wrong or unchecked, for a command whose own output is a file's text."""
    from convspec.render.outcomes import outcomes

    style = style_of(args, stream)
    output = formats.Output(style, text=lambda reports: outcomes(reports, style), quiet=True)
    if text := formats.render("text", [[report]], output):
        print(text, file=stream)


def print_file(text: str) -> None:
    """In UTF-8 whatever the locale, since it is meant for a pipe or a redirection."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.stdout.write(text)


def print_json(document: object) -> None:
    from convspec.render.data import json_text

    print(json_text(document))


def exit_code(args: argparse.Namespace, reports: Sequence[Report], config: Config) -> int:
    from convspec.render.findings import FAULTS

    if any(found.rule in FAULTS for report in reports for found in report.diagnostics):
        return 2
    strict = config.strict if args.strict is None else args.strict
    return int(any(report.fails(strict=strict) for report in reports))


def warn_of_plugins() -> bool:
    """True if any was left out."""
    from convspec.layers.registry import registry

    for problem in registry().problems:
        remark(f"warning: {problem}")
    return bool(registry().problems)
