"""A table as lines that fit a terminal."""

from __future__ import annotations

import textwrap
from bisect import bisect_left
from collections.abc import Sequence
from itertools import zip_longest

from convspec.render.table import Table
from convspec.render.terminal import columns, harmless

_NARROWEST = 12
_PRECIOUS = 10  # how much worse it is to wrap a name or a number than a shape


def table_lines(table: Table, width: int) -> list[str]:
    """Cells wrap where the table would be wider than `width`."""
    cells = [[harmless(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = _fitted([sorted(map(len, column)) for column in zip(*cells, strict=True)], width, (0, 1, *table.right))
    wrapped = [line for row in cells for line in zip_longest(*map(_wrapped, row, widths), fillvalue="")]
    notes = [line for note in table.notes for line in textwrap.wrap(harmless(note), width, subsequent_indent="  ")]
    return [*columns(wrapped, table.right), *notes]


def _fitted(lengths: list[list[int]], width: int, precious: Sequence[int]) -> list[int]:
    """Take a character at a time from the column where that wraps the fewest cells. `lengths` are sorted."""
    room = width - 2 * (len(lengths) - 1)
    widths = [max(min(column[-1], room), 1) for column in lengths]

    def harm(index: int) -> float:
        wrapping = len(lengths[index]) - bisect_left(lengths[index], widths[index])
        return wrapping * (_PRECIOUS if index in precious else 1) / widths[index] ** 2

    while sum(widths) > room and (wide := [index for index, each in enumerate(widths) if each > _NARROWEST]):
        widths[min(wide, key=harm)] -= 1
    return widths


def _wrapped(cell: str, width: int) -> list[str]:
    """Break where a size or a name stays whole, if there is such a place."""
    lines = []
    while len(cell) > width:
        cuts = (cell.rfind(mark, 2, width + mark.endswith(" ")) + 1 for mark in (", ", ") + ", " ", ".", "*"))
        cut = next(filter(None, cuts), max(width, 2))
        lines.append(cell[:cut].rstrip())
        cell = " " + cell[cut:].lstrip()
    return [*lines, cell]
