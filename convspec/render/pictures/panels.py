"""Grids of square cells on a canvas, with outlines and a key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from convspec.render.pictures import canvas as art
from convspec.render.pictures.canvas import Canvas, Colour, Words
from convspec.render.pictures.strip import Cells


class Look(NamedTuple):
    """How one cell is drawn."""

    fill: Colour = art.GREY.fill
    text: str = ""
    hatched: bool = False
    dot: bool = False
    crossed: bool = False


class Pen(NamedTuple):
    colour: Colour
    width: float
    dashes: str | None = None
    inset: int = 0


class Outline(NamedTuple):
    rows: range
    columns: range
    pen: Pen


class Panel(NamedTuple):
    """A grid under a title."""

    kind: str
    title: str
    rows: Cells
    columns: Cells
    look: Callable[[int, int], Look]
    outlines: Sequence[Outline] = ()

    @property
    def heading(self) -> Words:
        return Words(self.title, art.INK, 12, bold=True)

    def looks(self) -> Iterator[Look]:
        for row, column in product(self.rows, self.columns):
            if row is not None and column is not None:
                yield self.look(row, column)


class Sign(NamedTuple):
    """An entry of the key."""

    meaning: str
    look: Look
    pen: Pen | None = None


def draw_panel(canvas: Canvas, panel: Panel, left: float, top: float, side: int) -> None:
    canvas.text(left, top + 8, panel.heading)
    top += 24
    with canvas.group(panel.kind):
        for (down, row), (across, column) in product(enumerate(panel.rows), enumerate(panel.columns)):
            x, y = left + across * side, top + down * side
            if row is not None and column is not None:
                _draw_cell(canvas, panel.look(row, column), x, y, side)
                continue
            for step in (-5, 0, 5):  # three dots, along whichever axis is left out
                right, lower = step if column is None else 0, step if row is None else 0
                _draw_dot(canvas, x + side / 2 + right, y + side / 2 + lower, 1, art.MUTED)
        for rows, columns, pen in panel.outlines:
            x, right = (panel.columns.index(columns[end]) * side for end in (0, -1))
            y, bottom = (panel.rows.index(rows[end]) * side for end in (0, -1))
            _draw_outline(canvas, left + x, top + y, right - x + side, bottom - y + side, pen)


def _draw_cell(canvas: Canvas, look: Look, x: float, y: float, side: int) -> None:
    canvas.rect(x, y, side, side, class_="cell", fill=look.fill, stroke=art.GREY.line, stroke_width=0.6)
    middle = side / 2
    if look.hatched:
        for step in (0.25, 1.75) if look.text else (0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75):
            near, far = max(step - 1, 0) * side, min(step, 1) * side
            canvas.line([(x + near, y + far), (x + far, y + near)], stroke=art.GREY.line, stroke_width=0.6)
    if look.crossed:
        for slope in (-5, 5):
            points = [(x + middle - 5, y + middle - slope), (x + middle + 5, y + middle + slope)]
            canvas.line(points, stroke=art.RED.line, stroke_width=1.5)
    if look.dot and look.text:
        _draw_dot(canvas, x + side - 5.5, y + 5.5, 2, art.AMBER.line)
    elif look.dot:
        _draw_dot(canvas, x + middle, y + middle, 3.5, art.AMBER.line)
    if look.text:
        canvas.text(x + middle, y + middle, Words(look.text, art.MUTED if look.hatched else art.INK), centred=True)


def _draw_dot(canvas: Canvas, x: float, y: float, radius: float, colour: Colour) -> None:
    canvas.rect(x - radius, y - radius, 2 * radius, 2 * radius, rx=radius, fill=colour)


def _draw_outline(canvas: Canvas, x: float, y: float, width: int, height: int, pen: Pen) -> None:
    x, y, width, height = x + pen.inset, y + pen.inset, width - 2 * pen.inset, height - 2 * pen.inset
    canvas.rect(x, y, width, height, rx=2, stroke=pen.colour, stroke_width=pen.width, stroke_dasharray=pen.dashes)


def draw_key(canvas: Canvas, signs: Iterable[Sign]) -> None:
    side, x, y = 18, 0, canvas.height + 20
    for meaning, look, pen in signs:
        _draw_cell(canvas, look, x, y, side)
        if pen:
            _draw_outline(canvas, x, y, side, side, pen)
        canvas.text(x + side + 8, y + side / 2, Words(meaning))
        x += side + art.text_width(meaning) + 30
