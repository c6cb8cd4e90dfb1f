"""An SVG document that is exactly as large as what is drawn on it, in a light and a dark palette."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from math import ceil
from typing import NamedTuple

from convspec.diagnostics.words import shortened
from convspec.render.terminal import harmless

MARGIN = 20
LINE = 16
SMALL = 11

# Every font here is at most this wide per character, so text can be measured without one.
_FONTS = "Menlo, Consolas, 'DejaVu Sans Mono', 'Liberation Mono', monospace"
_ADVANCE = 0.605
_LONGEST_TEXT = 1_000
_OPENING = '<svg xmlns="http://www.w3.org/2000/svg" class="convspec" role="img"'
_NOT_XML = re.compile("[\ufffe\uffff]")


class Colour(NamedTuple):
    """The style sheet finds a colour by its light value, so no two colours may share one."""

    light: str
    dark: str


class Tint(NamedTuple):
    fill: Colour
    line: Colour


PAPER = Colour("#ffffff", "#0d1117")
INK = Colour("#1f2328", "#f0f6fc")
MUTED = Colour("#4f5863", "#b4bdc8")
GREY = Tint(Colour("#f4f6f8", "#1a2029"), Colour("#838d98", "#737d89"))
BLUE = Tint(Colour("#e3f0ff", "#122742"), Colour("#2a72cf", "#5ba2f5"))
GREEN = Tint(Colour("#e2f6e9", "#11291d"), Colour("#2b8a4f", "#4dba78"))
PURPLE = Tint(Colour("#f1eafe", "#261d40"), Colour("#8256d0", "#ab8bf0"))
AMBER = Tint(Colour("#fff1cc", "#392b0c"), Colour("#945800", "#eab040"))
RED = Tint(Colour("#ffebe9", "#3a1618"), Colour("#c01c28", "#ff8a82"))
HEAT = tuple(
    map(
        Colour,
        ("#eaf3ff", "#d3e6fd", "#b9d7fb", "#9cc6f8", "#7fb3f3"),
        ("#101e32", "#132c4e", "#173b6b", "#1b4b89", "#1f5ca9"),
    )
)


def is_own_svg(text: str) -> bool:
    return text.startswith(_OPENING)


def text_width(text: str, size: int = SMALL) -> int:
    text = printable(text)
    return ceil((len(text) if text.isascii() else sum(map(_cells, text))) * size * _ADVANCE)


def _cells(character: str) -> int:
    """Beyond Latin, Greek and Cyrillic the font is anyone's guess, so allow a whole square."""
    if unicodedata.combining(character):
        return 0
    return 1 if character < "\u0530" or character in "→…−" else 2


def printable(text: str) -> str:
    return _NOT_XML.sub("\ufffd", harmless(text))


def wrapped(text: str, characters: int) -> list[str]:
    return textwrap.wrap(printable(shortened(text, _LONGEST_TEXT)), characters, break_on_hyphens=False)


class TextRun(NamedTuple):
    """A run of text in one style."""

    text: str
    colour: Colour = MUTED
    size: int = SMALL
    bold: bool = False

    @property
    def width(self) -> int:
        return text_width(self.text, self.size)


class Canvas:
    """Drawing starts at (0, 0) and may go any way right and down."""

    def __init__(self, title: str, description: str) -> None:
        self._head = [f"<title>{_text(title)}</title>", f"<desc>{_text(description)}</desc>"]
        self._parts: list[str] = []
        self._colours = {PAPER: None}
        self.width = self.height = 0.0

    def heading(self, title: str, lines: Sequence[TextRun]) -> float:
        """Draw a title and the lines under it, and give the place where the rest can start."""
        y = 0
        for words in [*(TextRun(line, INK, 17, bold=True) for line in wrapped(title, 60)), *lines]:
            self.text(0, y + words.size / 2 + 2, words)
            y += words.size + 7
        return y + 14

    def text(self, x: float, middle: float, words: TextRun, *, centred: bool = False, kind: str | None = None) -> None:
        self._cover(x + words.width / (2 if centred else 1), middle + words.size / 2)
        self._add(
            "text",
            _text(words.text),
            class_=kind,
            x=x,
            y=middle + 0.35 * words.size,
            fill=words.colour,
            font_size=words.size if words.size != SMALL else None,
            font_weight="bold" if words.bold else None,
            text_anchor="middle" if centred else None,
        )

    def rect(self, x: float, y: float, width: float, height: float, **style: object) -> None:
        self._cover(x + width, y + height)
        self._add("rect", x=x, y=y, width=width, height=height, **{"fill": "none", **style})

    def line(self, points: Sequence[tuple[float, float]], radius: float = 0, **style: object) -> None:
        """A line through `points`, whose corners are rounded by `radius`."""
        for point in points:
            self._cover(*point)
        steps = ["M" + _point(points[0])]
        for before, corner, after in zip(points, points[1:], points[2:], strict=False):
            start, end = (_point(_towards(corner, other, radius)) for other in (before, after))
            steps.append(f"L{start}Q{_point(corner)} {end}" if radius else f"L{start}")
        self._add("path", d="".join([*steps, "L" + _point(points[-1])]), **{"fill": "none", **style})

    def arrowhead(self, tip: tuple[float, float], coming_from: tuple[float, float], colour: Colour) -> None:
        x, y = _towards(tip, coming_from, 7)
        across, down = (y - tip[1]) / 2, (tip[0] - x) / 2
        self.line([(x + across, y + down), tip, (x - across, y - down)], fill=colour)

    @contextmanager
    def group(self, kind: str) -> Iterator[None]:
        self._parts.append(f'<g class="{kind}">')
        yield
        self._parts.append("</g>")

    def svg(self) -> str:
        width, height = ceil(self.width) + 2 * MARGIN, ceil(self.height) + 2 * MARGIN
        # Attributes hold the light palette, for viewers without CSS. The picture brings its own paper, since a
        # page may be dark when the system is not.
        dark = "".join(
            f'.convspec [{paint}="{colour.light}"]{{{paint}:{colour.dark}}}'
            for colour in self._colours
            for paint in ("fill", "stroke")
        )
        lines = [
            f'{_OPENING} width="{width}" height="{height}"'
            f' viewBox="0 0 {width} {height}" font-family="{_FONTS}" font-size="{SMALL}">',
            *self._head,
            f"<style>@media (prefers-color-scheme:dark){{{dark}}}</style>",
            f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER.light}"/>',
            f'<g transform="translate({MARGIN} {MARGIN})">',
            *self._parts,
            "</g>",
            "</svg>\n",
        ]
        # As pure ASCII it is the same file in whatever encoding it is printed or saved.
        return "\n".join(lines).encode("ascii", "xmlcharrefreplace").decode()

    def _cover(self, x: float, y: float) -> None:
        self.width, self.height = max(self.width, x), max(self.height, y)

    def _add(self, tag: str, content: str = "", /, **attributes: object) -> None:
        written = "".join(
            f' {name.rstrip("_").replace("_", "-")}="{self._value(value)}"'
            for name, value in attributes.items()
            if value is not None
        )
        self._parts.append(f"<{tag}{written}>{content}</{tag}>" if content else f"<{tag}{written}/>")

    def _value(self, value: object) -> str:
        if isinstance(value, Colour):
            self._colours[value] = None
            return value.light
        return _number(value) if isinstance(value, float) else str(value)


def _text(text: str) -> str:
    return escape(printable(text), quote=False)


def _number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _point(point: tuple[float, float]) -> str:
    return ",".join(map(_number, point))


def _towards(start: tuple[float, float], goal: tuple[float, float], distance: float) -> tuple[float, float]:
    across, down = goal[0] - start[0], goal[1] - start[1]
    share = distance / (across**2 + down**2) ** 0.5
    return start[0] + across * share, start[1] + down * share
