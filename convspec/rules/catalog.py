"""The name, severity and documentation of everything that convspec reports.

A lint rule's page is the docstring of its module in `checks/`. Any other finding has a file in `docs/`.
A page starts with `<severity>: <summary>`, and the rest is Markdown. The tests run each example whose
fence is tagged `bad` or `good`; further words in the fence are the command, which is `check FILE` by default.
"""

from __future__ import annotations

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple, cast

from convspec.diagnostics import Severity
from convspec.folders import modules_in

_HERE = Path(__file__).parent
_EXAMPLE = r"(?ms)^(```\w+) (bad|good)\b([^\n]*)\n(.*?)^```$"


class Example(NamedTuple):
    bad: bool
    arguments: tuple[str, ...]
    """Of the command line. The last is the name of the file."""
    text: str


class Rule(NamedTuple):
    name: str
    severity: Severity
    """The usual one. The text says when a finding has another."""
    summary: str
    body: str

    @property
    def text(self) -> str:
        """The documentation after the summary, as Markdown."""
        return re.sub(_EXAMPLE, r"\1\n\4```", self.body)

    @property
    def examples(self) -> list[Example]:
        return [
            Example(kind == "bad", tuple(command.split()) or ("check", "net.yaml"), text)
            for _, kind, command, text in re.findall(_EXAMPLE, self.body)
        ]


@cache
def checks() -> dict[str, Path]:
    """The module of each lint rule."""
    return {name.replace("_", "-"): _HERE / f"checks/{name}.py" for name in modules_in(str(_HERE / "checks"))}


@cache
def _pages() -> dict[str, Path]:
    return {path.stem: path for path in _HERE.glob("docs/*.md")} | checks()


def names() -> tuple[str, ...]:
    """Every rule's name, sorted. It reads no file."""
    return tuple(sorted(_pages()))


@cache
def rule(name: str) -> Rule:
    """Raises `KeyError` if there is no such rule."""
    page = _pages()[name].read_text(encoding="utf-8")
    if name in checks():
        page = ast.get_docstring(ast.parse(page)) or ""  # not `__doc__`, which `python -OO` drops
    head, _, body = page.partition("\n")
    severity, _, summary = head.partition(": ")
    return Rule(name, cast("Severity", severity), summary, body.strip())


def rules() -> list[Rule]:
    return [rule(name) for name in names()]
