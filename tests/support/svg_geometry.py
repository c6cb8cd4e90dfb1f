"""Reads a picture's geometry back out of its SVG, without the code that drew it."""

import re
import unicodedata
from itertools import combinations, pairwise
from typing import NamedTuple
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"
ADVANCE = 1233 / 2048  # DejaVu Sans Mono and Menlo, the widest of the fonts named


class Area(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    text: str = ""

    def meets(self, other):
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )

    def holds(self, other):
        return (
            self.left <= other.left <= other.right <= self.right
            and self.top <= other.top <= other.bottom <= self.bottom
        )


def area_of(element):
    x, y = float(element.get("x")), float(element.get("y"))
    if element.tag == f"{SVG}rect":
        return Area(x, y, x + float(element.get("width")), y + float(element.get("height")))
    size = float(element.get("font-size", 11))
    width = size * sum(1 if unicodedata.east_asian_width(c) == "W" else ADVANCE for c in element.text)
    x -= width / 2 if element.get("text-anchor") == "middle" else 0
    return Area(x, y - 0.8 * size, x + width, y + 0.25 * size, element.text)


class Picture:
    def __init__(self, svg):
        self.root = ElementTree.fromstring(svg)
        self.drawing = self.root.find(f"{SVG}g")
        self.texts = [area_of(text) for text in self.drawing.iter(f"{SVG}text")]
        self.boxes = [area_of(rect) for rect in self.of_class("box")]
        self.edges = [
            [(float(x), float(y)) for x, y in re.findall(r"([-\d.]+),([-\d.]+)", path.get("d"))]
            for path in self.of_class("edge")
        ]

    def of_class(self, name):
        return [element for element in self.drawing.iter() if name in element.get("class", "").split()]

    def words(self, name):
        """The text in each group of a class."""
        return [" ".join(text.text for text in group.iter(f"{SVG}text")) for group in self.of_class(name)]

    def grid(self, name):
        rows = {}
        for text in self.of_class(name)[0].iter(f"{SVG}text"):
            rows.setdefault(text.get("y"), []).append(text.text)
        return list(rows.values())

    def connections(self):
        """Which box each line leads from and to, by following it. Boxes that touch are connected too."""
        found = {(i, i + 1) for i, (above, below) in enumerate(pairwise(self.boxes)) if above.bottom == below.top}
        for points in self.edges:
            on = [i for i, box in enumerate(self.boxes) if box.holds(Area(*points[0], *points[0]))]
            if on:  # or it branches off the line before it
                (source,) = on
            (target,) = (i for i, box in enumerate(self.boxes) if box.holds(Area(*points[-1], *points[-1])))
            found.add((source, target))
        return found

    def faults(self):
        margin = float(re.search(r"\d+", self.drawing.get("transform"))[0])
        page = Area(-1, -1, *(float(self.root.get(side)) - margin for side in ("width", "height")))
        lines = [
            Area(min(a[0], b[0]), min(a[1], b[1]), max(a[0], b[0]), max(a[1], b[1]))
            for points in self.edges
            for a, b in pairwise(points)
        ]
        rects = [area_of(rect) for rect in self.drawing.iter(f"{SVG}rect")]
        holders = [area_of(rect) for name in ("box", "frame", "cell") for rect in self.of_class(name)]
        straight = [line for line in lines if max(line.right - line.left, line.bottom - line.top) > 7]
        return [
            *(("cut off", area) for area in (*self.texts, *rects, *lines) if not page.holds(area)),
            *(("labels overlap", a, b) for a, b in combinations(self.texts, 2) if a.meets(b)),
            *(("boxes overlap", a, b) for a, b in combinations(self.boxes, 2) if a.meets(b)),
            *(("label over an outline", a, b) for a in self.texts for b in holders if a.meets(b) and not b.holds(a)),
            *(
                ("edge through", line, area)
                for line in lines
                for area in (*self.boxes, *self.texts)
                if line.meets(area)
            ),
            *(("edges run together", a, b) for a, b in combinations(straight, 2) if _along(a, b)),
        ]


def _along(a, b):
    upright = a.left == a.right == b.left == b.right and a.top < b.bottom and b.top < a.bottom
    return upright or (a.top == a.bottom == b.top == b.bottom and a.left < b.right and b.left < a.right)
