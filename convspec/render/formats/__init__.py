"""Every module here is a value of `--format`, with a function `render(files, output) -> str`.

`files` gives each file's reports as they are made. A format keeps only what it will print, so that
no more than one file's graphs are in memory.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from convspec.analysis.report import Report
from convspec.folders import modules_in
from convspec.render.terminal import Style

Files: TypeAlias = Iterable[Sequence[Report]]

FORMATS = modules_in(__path__[0])


def no_data(report: Report) -> dict[str, Any]:
    return {}


def no_text(reports: Sequence[Report]) -> Iterable[str]:
    return ()


class Output(NamedTuple):
    """What a command prints besides the findings."""

    style: Style
    data: Callable[[Report], dict[str, Any]] = no_data
    """More keys for a network's result."""
    text: Callable[[Sequence[Report]], Iterable[str]] = no_text
    """Lines about the networks of one file."""
    summary: bool = False
    """End by counting the files and findings."""
    quiet: bool = False
    """Print nothing when all is clean."""


def render(name: str, files: Files, output: Output) -> str:
    return str(importlib.import_module(f"{__name__}.{name}").render(files, output))
