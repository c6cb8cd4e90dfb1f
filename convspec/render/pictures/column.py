"""A diagram as SVG: one column of boxes in running order, with skip connections in lanes beside it.

Each box, label and turn of an edge takes a band of height that nothing else uses, so nothing can overlap.
No layout library fits: PyGraphviz installs over 100 MB, grandalf is copyleft, and fast-sugiyama places only points.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from convspec.render.pictures import canvas as art
from convspec.render.pictures.canvas import LINE, Canvas, TextRun, wrapped
from convspec.render.pictures.diagram import Box, Diagram, DiagramEdge, EdgeTensor, Frame, shared_depth

_TINTS = {
    "weights": art.BLUE,
    "resizes": art.GREEN,
    "merges": art.PURPLE,
    "keeps": art.GREY,
    "unknown": art.GREY,
    "failing": art.RED,
    "cause": art.AMBER,
}
_OUTLINES = {None: (None, None), "failing": (3, None), "cause": (2, "6 3")}  # width and dashes
_CHARACTERS = 52  # on a line in a box
_PAD = 12
_NARROWEST = 220
_TRUNK = 22  # from a box's left side to the edges that go straight down
_INSET = 7  # from a frame to the next one in
_LANE = 14
_TURN = 7
_LONGEST_NAME = 32
Line = list[TextRun]


@dataclass(frozen=True, eq=False)
class SkipConnection:
    """The edges that take the same tensors from one box to boxes further down, and so share a line."""

    source: int
    tensors: tuple[EdgeTensor, ...]
    targets: list[int]
    lane: int


def _skip_connections(edges: Sequence[DiagramEdge]) -> list[SkipConnection]:
    """Give a lane beside the column to each edge that does not join neighbours. `edges` are ordered by target."""
    shared: dict[tuple[int, tuple[EdgeTensor, ...]], list[int]] = {}
    for edge in edges:
        if edge.target > edge.source + 1:
            shared.setdefault((edge.source, edge.tensors), []).append(edge.target)
    skips = []
    busy_until: list[int] = []
    # Whichever ends first gets the inner lane, so skips that nest, as a U-Net's do, never cross.
    for (source, tensors), targets in sorted(shared.items(), key=lambda item: (item[1][-1], -item[0][0])):
        lane = next((lane for lane, last in enumerate(busy_until) if last <= source), len(busy_until))
        busy_until[lane : lane + 1] = [targets[-1]]
        skips.append(SkipConnection(source, tensors, targets, lane))
    return skips


class _Port(NamedTuple):
    """Where a skip meets a box. Its label lies above the line."""

    skip: SkipConnection
    label: list[str]

    @property
    def height(self) -> int:
        return LINE * max(len(self.label), 1) + 4


def column_svg(diagram: Diagram) -> str:
    return _Column(diagram).draw()


class _Column:
    def __init__(self, diagram: Diagram) -> None:
        self.diagram, self.boxes = diagram, diagram.boxes
        self.canvas = Canvas(diagram.title, f"A diagram of the network: {diagram.summary}")
        self.down = {edge.target: edge.tensors for edge in diagram.edges if edge.target == edge.source + 1}
        self.skips = _skip_connections(diagram.edges)
        self.ports: list[list[_Port]] = [[] for _ in self.boxes]
        self._assign_ports()
        self.lines = [list(_lines(box)) for box in self.boxes]
        self.turns: dict[tuple[int, SkipConnection], float] = {}
        """The height at which a skip meets a box, by the box and the skip."""

        self.inset = _INSET * max((len(box.frames) for box in self.boxes), default=0)
        widths = [_NARROWEST, *(_width(line) + 2 * _PAD for lines in self.lines for line in lines)]
        labels = [_frame_label(frame) for box in self.boxes for frame in box.frames]
        labels += [[TextRun(line)] for tensors in self.down.values() for line in _tensor_lines(tensors)]
        self.width = max(*widths, *(_width(line) + _TRUNK + 2 * _PAD for line in labels), 0)
        self.right = self.inset + self.width
        gutter = max((art.text_width(line) for at in self.ports for port in at for line in port.label), default=0)
        self.first_lane = self.right + self.inset + gutter + 2 * _PAD + _TURN

    def _assign_ports(self) -> None:
        """Arrivals lie above departures, each in the order in which they do not cross."""
        for skip in sorted(self.skips, key=lambda skip: skip.lane):
            name = self.boxes[skip.source].name
            texts = (f"from {_tail(part or name, _LONGEST_NAME)} {shape}" for part, shape in skip.tensors or [("", "")])
            label = [line for text in texts for line in _wrapped_shape(text)]
            for target in skip.targets:
                self.ports[target].append(_Port(skip, label))
        for skip in sorted(self.skips, key=lambda skip: -skip.lane):
            self.ports[skip.source].append(_Port(skip, []))

    def draw(self) -> str:
        errors = [TextRun(line, art.RED.line) for text in self.diagram.errors for line in wrapped(text, 80)]
        y = self.canvas.heading(self.diagram.title, [*map(TextRun, wrapped(self.diagram.summary, 80)), *errors])
        tops: list[float] = []
        for index, box in enumerate(self.boxes):
            if index and not self._follows_closely(index):
                y = self._between(index, y, tops)
            y = self._box(index, box, y)
        self._close_frames(tops, 0, y)
        for skip in reversed(self.skips):
            self._skip(skip)
        return self.canvas.svg()

    def _follows_closely(self, index: int) -> bool:
        """A norm or an activation hangs under the box before it, whose shape it keeps."""
        above, box = self.boxes[index - 1 : index + 1]
        plain = not (above.marks or box.marks or above.folded or box.folded) and above.family != "terminal"
        alone = all(port.skip.source != index - 1 for port in self.ports[index - 1])
        whole = [tensor.part for tensor in self.down.get(index, ())] == [""]
        return plain and alone and whole and box.family == "keeps" and above.frames == box.frames

    def _between(self, index: int, top: float, tops: list[float]) -> float:
        """Draw what lies above a box: the ends of frames, a shape, the starts of frames, and the edge through them."""
        frames = self.boxes[index].frames
        kept = shared_depth(self.boxes[index - 1].frames, frames)
        x = self.inset + _TRUNK
        y = self._close_frames(tops, kept, top) + 7
        for line in _tensor_lines(self.down.get(index, ())):
            self.canvas.text(x + _PAD, y + LINE / 2, TextRun(line), kind="shape")
            y += LINE
        y = max(y + 8, top + 22)
        for frame in frames[kept:]:
            tops.append(y)
            self._write(x + _PAD, y + 11, _frame_label(frame))
            y += 22
        if index in self.down:
            self._arrow([(x, top), (x, y)], art.MUTED)
        return y

    def _close_frames(self, tops: list[float], kept: int, y: float) -> float:
        """Draw all but the outermost `kept` of the open frames, whose `tops` are outermost first."""
        while len(tops) > kept:
            top = tops.pop()
            x, y = _INSET * len(tops), y + _INSET
            width = self.right + self.inset - 2 * x
            self.canvas.rect(x, top, width, y - top, class_="frame", rx=8, stroke=art.GREY.line, stroke_dasharray="1 3")
        return y

    def _box(self, index: int, box: Box, top: float) -> float:
        lines, ports = self.lines[index], self.ports[index]
        height = max(LINE * len(lines) + 12, sum(port.height for port in ports) + 8)
        tint = _TINTS.get(box.blame or box.family)  # a terminal has none
        outline, dashes = _OUTLINES[box.blame]
        with self.canvas.group(f"layer {box.blame}" if box.blame else "layer"):
            self.canvas.rect(
                self.inset,
                top,
                self.width,
                height,
                class_="box",
                rx=5 if tint else 14,
                fill=tint.fill if tint else art.PAPER,
                stroke=tint.line if tint else art.MUTED,
                stroke_width=outline,
                stroke_dasharray=dashes,
            )
            if box.folded and tint:  # the sign for a subroutine in a flowchart
                for x in (self.inset + 5, self.right - 5):
                    self.canvas.line([(x, top), (x, top + height)], stroke=tint.line)
            for row, line in enumerate(lines):
                self._write(self.inset + _PAD, top + (height - LINE * len(lines)) / 2 + LINE * (row + 0.5), line)
        self._label_ports(index, top, height)
        return top + height

    def _label_ports(self, index: int, top: float, height: float) -> None:
        ports, y = self.ports[index], top
        for port in ports:
            for row, text in enumerate(port.label):
                self.canvas.text(self.right + self.inset + _PAD, y + LINE * (row + 0.5), TextRun(text), kind="shape")
            y += port.height
            self.turns[index, port.skip] = y - 2 if port.label or len(ports) > 1 else top + height / 2

    def _skip(self, skip: SkipConnection) -> None:
        x, start = self.first_lane + _LANE * skip.lane, self.turns[skip.source, skip]
        points = [(self.right, start), (x, start)]
        for target in skip.targets:
            y = self.turns[target, skip]
            self._arrow([*points, (x, y), (self.right, y)], art.PURPLE.line)
            points = [(x, y - _TURN)]

    def _arrow(self, points: Sequence[tuple[float, float]], colour: art.Colour) -> None:
        self.canvas.line(points, _TURN, class_="edge", stroke=colour, stroke_width=1.3)
        self.canvas.arrowhead(points[-1], points[-2], colour)

    def _write(self, x: float, middle: float, line: Line) -> None:
        for words in line:
            self.canvas.text(x, middle, words)
            x += words.width + _PAD


def _lines(box: Box) -> Iterator[Line]:
    names = [[TextRun(line, art.INK, 12, bold=True)] for line in wrapped(box.name, 2 * _CHARACTERS)] or [[]]
    captions = [[TextRun(line)] for line in wrapped(box.caption, _CHARACTERS)]
    if len(captions) == 1 and len(box.name) + len(box.caption) <= _CHARACTERS:
        yield names[0] + captions[0]
    else:
        yield from names + captions
    for mark in box.marks:
        colour = (art.RED if mark.fails else art.AMBER).line
        yield from ([TextRun(line, colour)] for line in wrapped(mark.text, _CHARACTERS))


def _frame_label(frame: Frame) -> Line:
    return [TextRun(_tail(frame.name, _CHARACTERS), bold=True), TextRun(_tail(frame.caption, _CHARACTERS))]


def _tensor_lines(tensors: Sequence[EdgeTensor]) -> list[str]:
    return [line for tensor in tensors for line in _wrapped_shape(str(tensor))]


def _wrapped_shape(text: str) -> list[str]:
    """Break only between sizes, or between the terms of a sum of products."""
    unbreakable = re.sub(r"(?<!,)(?<!\) \+) ", "\xa0", text.strip())
    return [line.replace("\xa0", " ") for line in wrapped(unbreakable, _CHARACTERS + 8)]


def _width(line: Line) -> int:
    return sum(words.width + _PAD for words in line) - _PAD


def _tail(name: str, characters: int) -> str:
    """The end of a path is what tells it from its neighbours."""
    return name if len(name) <= characters else "…" + name[1 - characters :]
