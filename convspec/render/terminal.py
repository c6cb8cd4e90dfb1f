"""What goes to a terminal: colour, and users' text made harmless."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CODES = {
    "error": "1;31",
    "warning": "1;33",
    "info": "1;36",
    "ok": "1;32",
    "partial": "1;33",
    "frame": "34",
    "strong": "1",
}


def harmless(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot move the cursor or start a line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def remark(text: str) -> None:
    """Say something about the run, apart from its output."""
    print(f"convspec: {harmless(text)}", file=sys.stderr)


def display_width(text: str) -> int:
    """How many of a terminal's columns `text` takes."""
    return len(text) if text.isascii() else sum(map(_character_width, text))


def _character_width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


class Style(NamedTuple):
    colour: bool = False
    show_info: bool = False
    width: int = 80

    def paint(self, role: str, text: str) -> str:
        return f"\x1b[{_CODES[role]}m{text}\x1b[0m" if self.colour and text else text


def columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """Rows as lines, with the columns in `right` aligned to the right."""
    widths = [max(map(display_width, column)) for column in zip(*rows, strict=True)]

    def padded(index: int, cell: str) -> str:
        room = " " * (widths[index] - display_width(cell))
        return room + cell if index in right else cell + room

    return ["  ".join(padded(index, cell) for index, cell in enumerate(row)).rstrip() for row in rows]
