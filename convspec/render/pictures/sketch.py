"""A numeric answer of `solve` as a few lines of ASCII."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from convspec.diagnostics.words import counted, listed
from convspec.layers.base import AXIS_NAMES
from convspec.render.pictures.strip import Cells, Strip, strips_of
from convspec.solve.question import Question, Solution

_MARGIN = len("first window  ")
_MOST_CELLS = 32


def sketch(question: Question, solution: Solution, width: int = 80) -> list[str]:
    """Each axis's padding, input, first and last window and unread pixels. No lines if the answer has names."""
    if any(axis.names for axis in solution.axes):
        return []
    alike: dict[Strip, list[str]] = {}
    for name, strip in zip(AXIS_NAMES[len(solution.axes)], strips_of(question, solution), strict=True):
        alike.setdefault(strip, []).append(name)
    lines: list[str] = []
    used: set[str] = set()
    for strip, names in alike.items():
        cells = _fitting(strip, width - _MARGIN)
        pixels = [_pixel(strip, cell) for cell in cells]
        used.update(pixels)
        rows = [("output" if question.transposed else "input", pixels), *_windows(strip, cells)]
        gap = " " if 2 * len(cells) - 1 <= width - _MARGIN else ""
        heading = f"{counted(strip.windows, 'window')} over {strip.before} + {strip.size} + {strip.after}"
        lines += textwrap.wrap(f"{listed(names)}: {heading}" if len(solution.axes) > 1 else heading, width)
        lines += [(label.ljust(_MARGIN) + gap.join(marks)).rstrip() for label, marks in rows]
    return [*lines, *_key(used, question.transposed, width)]


def _fitting(strip: Strip, room: int) -> Cells:
    """As many of the cells as there is room for."""
    most = min((room + 1) // 2, _MOST_CELLS)
    if strip.length <= most:
        return list(range(strip.length))
    choices = (strip.shown(reach) for reach in range(max(4, min(strip.span, most)), 1, -1))
    return next((cells for cells in choices if len(cells) <= most), strip.shown(1))


def _pixel(strip: Strip, cell: int | None) -> str:
    if cell is None:
        return "~"
    if strip.is_border(cell):
        return "."
    return "#" if strip.touches(cell) else "x"


def _windows(strip: Strip, cells: Cells) -> Iterator[tuple[str, list[str]]]:
    named = {"first window": 0, "last window": strip.windows - 1} if strip.windows > 1 else {"only window": 0}
    for label, window in named.items():
        taps, extent = strip.taps(window), strip.extent(window)
        marks: list[str] = []
        for cell in cells:
            if cell is None:  # a window's ends are always shown, so a gap is wholly inside it or outside
                marks.append(" " if marks[-1] == " " or cells[len(marks) - 1] == extent[-1] else "~")
            elif cell in extent:
                marks.append("^" if cell in taps else "-")
            else:
                marks.append(" ")
        yield label, marks


def _key(used: set[str], transposed: bool, width: int) -> Iterator[str]:
    border, verb = ("cropped", "written") if transposed else ("padding", "read")
    meanings = {".": border, "#": verb, "x": f"never {verb}", "~": "not shown"}
    entries = [f"{mark} {meaning}" for mark, meaning in meanings.items() if mark in used]
    line = " " * _MARGIN + "   ".join(entries)
    yield from [line] if len(line) <= width else (" " * _MARGIN + entry for entry in entries)
