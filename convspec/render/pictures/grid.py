"""One layer as SVG or text: its input and a window, its output, and how often each pixel is read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from convspec import limits
from convspec.diagnostics import fault
from convspec.layers.spelling import option_text, shortest
from convspec.render.answer import values_of
from convspec.render.pictures import canvas as art
from convspec.render.pictures.canvas import Canvas, Colour, TextRun, wrapped
from convspec.render.pictures.diagram import window_caption
from convspec.render.pictures.strip import Cells, Strip, elided, strips_of
from convspec.render.terminal import columns as aligned
from convspec.solve.question import Question, Solution

_TITLES = {"conv": "Convolution", "pool": "Pooling", "transposed": "Transposed convolution"}
_FILLINGS = {"zeros": "zeros", "reflect": "mirrored", "replicate": "the edge repeated", "circular": "wrapped around"}
_ONE_ROW = Strip(0, 1, 0, 1, 1, 1, 1)
_WHOLE = 40  # a longer axis has its middle left out
_WIDEST = 1_400  # past this the panels go under one another
_SPACE = 44


# Grids of square cells, with outlines and a legend


class CellStyle(NamedTuple):
    """How one cell is drawn."""

    fill: Colour = art.GREY.fill
    text: str = ""
    hatched: bool = False
    dot: bool = False
    crossed: bool = False


class Stroke(NamedTuple):
    colour: Colour
    width: float
    dashes: str | None = None
    inset: int = 0


class CellOutline(NamedTuple):
    rows: range
    columns: range
    stroke: Stroke


class Panel(NamedTuple):
    """A grid under a title."""

    kind: str
    title: str
    rows: Cells
    columns: Cells
    style: Callable[[int, int], CellStyle]
    outlines: Sequence[CellOutline] = ()

    @property
    def heading(self) -> TextRun:
        return TextRun(self.title, art.INK, 12, bold=True)

    def styles(self) -> Iterator[CellStyle]:
        for row, column in product(self.rows, self.columns):
            if row is not None and column is not None:
                yield self.style(row, column)


class LegendEntry(NamedTuple):
    meaning: str
    style: CellStyle
    stroke: Stroke | None = None


def _draw_panel(canvas: Canvas, panel: Panel, left: float, top: float, side: int) -> None:
    canvas.text(left, top + 8, panel.heading)
    top += 24
    with canvas.group(panel.kind):
        for (down, row), (across, column) in product(enumerate(panel.rows), enumerate(panel.columns)):
            x, y = left + across * side, top + down * side
            if row is not None and column is not None:
                _draw_cell(canvas, panel.style(row, column), x, y, side)
                continue
            for step in (-5, 0, 5):  # three dots, along whichever axis is left out
                right, lower = step if column is None else 0, step if row is None else 0
                _draw_dot(canvas, x + side / 2 + right, y + side / 2 + lower, 1, art.MUTED)
        for rows, columns, stroke in panel.outlines:
            x, right = (panel.columns.index(columns[end]) * side for end in (0, -1))
            y, bottom = (panel.rows.index(rows[end]) * side for end in (0, -1))
            _draw_outline(canvas, left + x, top + y, right - x + side, bottom - y + side, stroke)


def _draw_cell(canvas: Canvas, style: CellStyle, x: float, y: float, side: int) -> None:
    canvas.rect(x, y, side, side, class_="cell", fill=style.fill, stroke=art.GREY.line, stroke_width=0.6)
    middle = side / 2
    if style.hatched:
        for step in (0.25, 1.75) if style.text else (0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75):
            near, far = max(step - 1, 0) * side, min(step, 1) * side
            canvas.line([(x + near, y + far), (x + far, y + near)], stroke=art.GREY.line, stroke_width=0.6)
    if style.crossed:
        for slope in (-5, 5):
            points = [(x + middle - 5, y + middle - slope), (x + middle + 5, y + middle + slope)]
            canvas.line(points, stroke=art.RED.line, stroke_width=1.5)
    if style.dot and style.text:
        _draw_dot(canvas, x + side - 5.5, y + 5.5, 2, art.AMBER.line)
    elif style.dot:
        _draw_dot(canvas, x + middle, y + middle, 3.5, art.AMBER.line)
    if style.text:
        canvas.text(x + middle, y + middle, TextRun(style.text, art.MUTED if style.hatched else art.INK), centred=True)


def _draw_dot(canvas: Canvas, x: float, y: float, radius: float, colour: Colour) -> None:
    canvas.rect(x - radius, y - radius, 2 * radius, 2 * radius, rx=radius, fill=colour)


def _draw_outline(canvas: Canvas, x: float, y: float, width: int, height: int, stroke: Stroke) -> None:
    x, y, width, height = x + stroke.inset, y + stroke.inset, width - 2 * stroke.inset, height - 2 * stroke.inset
    canvas.rect(
        x, y, width, height, rx=2, stroke=stroke.colour, stroke_width=stroke.width, stroke_dasharray=stroke.dashes
    )


def _draw_legend(canvas: Canvas, entries: Iterable[LegendEntry]) -> None:
    side, x, y = 18, 0, canvas.height + 20
    for meaning, style, stroke in entries:
        _draw_cell(canvas, style, x, y, side)
        if stroke:
            _draw_outline(canvas, x, y, side, side, stroke)
        canvas.text(x + side + 8, y + side / 2, TextRun(meaning))
        x += side + art.text_width(meaning) + 30


# The three grids of a layer

_EDGE = Stroke(art.MUTED, 1.6)
_FIRST = Stroke(art.AMBER.line, 2.5)
_NEXT = Stroke(art.BLUE.line, 1.8, "4 3", inset=2)


def grid_svg(question: Question, solution: Solution, mode: str) -> str:
    """`solution` is in numbers, on one axis or two."""
    layer = _LayerPicture(question, solution, mode)
    panels = layer.panels()
    side = max(28, 8 + max(art.text_width(style.text) for panel in panels for style in panel.styles()))
    canvas = Canvas(layer.title, f"{layer.summary}. {panels[-1].title}.")
    x, y = 0.0, canvas.heading(layer.title, [TextRun(line) for line in wrapped(layer.summary, 100)])
    widths = [max(side * len(panel.columns), panel.heading.width) for panel in panels]
    beside = len(solution.axes) > 1 and sum(widths) + 2 * _SPACE <= _WIDEST
    for panel, width in zip(panels, widths, strict=True):
        under_its_pixels = panel is panels[-1] and not beside
        _draw_panel(canvas, panel, x + side * layer.across.before if under_its_pixels else x, y, side)
        x, y = (x + width + _SPACE, y) if beside else (0, canvas.height + _SPACE / 2)
    _draw_legend(canvas, layer.legend(panels))
    return canvas.svg()


def grid_text(question: Question, solution: Solution, mode: str) -> str:
    layer = _LayerPicture(question, solution, mode)
    counts = layer.panels()[-1]
    rows = [
        ["~" if row is None or column is None else counts.style(row, column).text for column in counts.columns]
        for row in counts.rows
    ]
    table = aligned(rows, right=range(len(counts.columns)))
    return "\n".join([layer.title, layer.summary, "", f"{counts.title}:", *table, ""])


class _LayerPicture:
    """What the picture of a layer holds. A layer with one axis is a grid of one row."""

    def __init__(self, question: Question, solution: Solution, mode: str) -> None:
        self.question, self.axes, self.mode = question, solution.axes, mode
        self.down, self.across = self.strips = [_ONE_ROW, *strips_of(question, solution)][-2:]
        self.rows, self.columns = map(_shown, self.strips)
        self.bordered = any(strip.length > strip.size for strip in self.strips)
        self.copies = self.bordered and mode != "zeros"
        # The next window goes below the first if there is no room beside it.
        following = [at for at, strip in (((0, 1), self.across), ((1, 0), self.down)) if strip.windows > 1]
        self.windows = dict.fromkeys(following[:1], _NEXT) | {(0, 0): _FIRST}
        """The stroke of each window that is outlined, by its row and column."""

    @property
    def title(self) -> str:
        return f"{_TITLES[self.question.layer]}: {self._sizes('input')} → {self._sizes('output')}"

    @property
    def summary(self) -> str:
        kernel, *rest = window_caption(*map(self._values, ("kernel", "stride", "dilation", "padding")))
        parts = ["kernel " + kernel.removeprefix("kernel "), *rest]
        if not any(map(any, self._values("padding"))):
            parts.append("no padding")
        if any(extra := self._values("output_padding")):
            parts.append(f"output padding {option_text(shortest('output_padding', extra))}")
        if self.copies:
            parts.append(self.mode)
        return ", ".join(parts)

    def _values(self, name: str) -> list[Any]:
        return values_of(self.axes, name)

    def _sizes(self, name: str) -> str:
        return "×".join(map(str, self._values(name)))

    def panels(self) -> list[Panel]:
        if self.question.transposed:
            return [
                self._window_panel("input"),
                self._image_panel("output"),
                self._count_panel("Windows that write each pixel"),
            ]
        title = "Reads of each pixel and its copies" if self.copies else "Windows that read each pixel"
        return [self._image_panel("input"), self._window_panel("output"), self._count_panel(title)]

    def _image_panel(self, kind: str) -> Panel:
        """The grid that the windows lie on."""

        def style(row: int, column: int) -> CellStyle:
            tap = row in self.down.taps(0) and column in self.across.taps(0)
            border = self._is_border(row, column)
            plain = art.PAPER if border else art.GREY.fill
            text = self._name(row, column) if self.copies else ""
            untouched = not (border or text or self.down.touches(row) * self.across.touches(column))
            return CellStyle(art.AMBER.fill if tap else plain, text, hatched=border, dot=tap, crossed=untouched)

        outlines = [CellOutline(self.down.inside, self.across.inside, _EDGE)] if self.bordered else []
        outlines += [
            CellOutline(self.down.extent(r), self.across.extent(c), stroke) for (r, c), stroke in self.windows.items()
        ]
        return Panel(kind, f"{kind.title()} {self._sizes(kind)}", self.rows, self.columns, style, outlines)

    def _window_panel(self, kind: str) -> Panel:
        """The grid with one cell for each window."""
        rows, columns = (
            elided(strip.windows, {0, strip.windows}, 4 if None in cells else strip.windows)
            for strip, cells in zip(self.strips, (self.rows, self.columns), strict=True)
        )
        outlines = [CellOutline(range(r, r + 1), range(c, c + 1), stroke) for (r, c), stroke in self.windows.items()]
        first, other = CellStyle(art.AMBER.fill, dot=True), CellStyle()
        title = f"{kind.title()} {self._sizes(kind)}"
        return Panel(kind, title, rows, columns, lambda *at: other if any(at) else first, outlines)

    def _count_panel(self, title: str) -> Panel:
        down, across = (
            strip.reads(cells, self.mode) for strip, cells in zip(self.strips, (self.rows, self.columns), strict=True)
        )
        most = max(prod(max(reads.values()) for reads in (down, across)), 2)

        def style(row: int, column: int) -> CellStyle:
            count = down[row] * across[column]
            return CellStyle(art.HEAT[round(count / most * (len(art.HEAT) - 1))] if count else art.RED.fill, str(count))

        rows, columns = (
            [cell for cell in cells if cell is None or cell in reads]
            for cells, reads in ((self.rows, down), (self.columns, across))
        )
        return Panel("counts", title, rows, columns, style)

    def _is_border(self, row: int, column: int) -> bool:
        return self.down.is_border(row) or self.across.is_border(column)

    def _name(self, row: int, column: int) -> str:
        """The pixel whose value a cell holds, named as on a map."""
        r, c = (strip.copied(cell, self.mode) for strip, cell in zip(self.strips, (row, column), strict=True))
        return _letters(c) + (str(r + 1) if len(self.axes) > 1 else "")

    def legend(self, panels: Sequence[Panel]) -> Iterator[LegendEntry]:
        """An entry for each marking that the panels use."""
        yield LegendEntry("first window", CellStyle(art.AMBER.fill, dot=True), _FIRST)
        if len(self.windows) > 1:
            yield LegendEntry("next window", CellStyle(art.PAPER), _NEXT)
        if self.bordered:
            borders = {"conv": f"padding: {_FILLINGS[self.mode]}", "pool": "padding", "transposed": "cropped"}
            yield LegendEntry(borders[self.question.layer], CellStyle(art.PAPER, hatched=True))
        if any(style.crossed for panel in panels for style in panel.styles()):
            yield LegendEntry("never written" if self.question.transposed else "never read", CellStyle(crossed=True))


def _shown(strip: Strip) -> Cells:
    if strip.length <= _WHOLE:
        return list(range(strip.length))
    reach = strip.span + strip.stride + max(strip.before, strip.after)
    cells = elided(strip.length, {0, strip.length}, min(reach, limits.PICTURE_CELLS))
    if len(cells) > limits.PICTURE_CELLS:
        message = f"the windows and padding need more than the limit of {limits.PICTURE_CELLS} cells on one axis"
        raise fault("limit-exceeded", message, None, "draw a smaller kernel, stride, dilation or padding")
    return cells


def _letters(number: int) -> str:
    """`a` to `z`, then `aa`, as a spreadsheet names its columns."""
    return (_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("a") + number % 26)
