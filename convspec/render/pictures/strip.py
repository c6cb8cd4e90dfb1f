"""One axis of a layer as a row of cells: which are border, and how many windows touch each."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from convspec.dims import fixed
from convspec.geometry.positions import copied_from
from convspec.layers.window import Window
from convspec.solve.axis import window_of
from convspec.solve.question import Question, Solution

Cells = list[int | None]
"""Places on an axis, with None for each stretch that is left out."""


class Strip(NamedTuple):
    """The axis that the windows lie on: the padded input, or a transposed layer's output before cropping.

    Cells count from 0 at the start of the border, which is padding or what is cropped.
    """

    before: int
    size: int
    after: int
    windows: int
    kernel: int
    stride: int
    dilation: int

    @classmethod
    def of(cls, window: Window) -> Strip:
        size, windows = (window.output, window.size) if window.transposed else (window.size, window.output)
        before, after = fixed(window.before), max(fixed(window.after), 0)  # output padding is no border
        return cls(before, fixed(size), after, *map(fixed, (windows, window.kernel, window.stride, window.dilation)))

    @property
    def length(self) -> int:
        return self.before + self.size + self.after

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def inside(self) -> range:
        return range(self.before, self.before + self.size)

    def is_border(self, cell: int) -> bool:
        return cell not in self.inside

    def extent(self, window: int) -> range:
        return range(window * self.stride, window * self.stride + self.span)

    def taps(self, window: int) -> range:
        return self.extent(window)[:: self.dilation]

    def touches(self, cell: int) -> int:
        """How many windows have a tap on `cell`, in constant time however long the axis is."""
        shared = gcd(self.stride, self.dilation)
        if cell % shared:
            return 0
        # The taps t with t*dilation = cell (mod stride), for which the window's start is on the axis.
        period = self.stride // shared
        tap = cell // shared * pow(self.dilation // shared, -1, period)
        low = max(0, -((self.extent(self.windows - 1).start - cell) // self.dilation))
        high = min(self.kernel - 1, cell // self.dilation)
        return max(0, (high - tap) // period - (low - 1 - tap) // period)

    def copied(self, cell: int, mode: str) -> int:
        """The pixel of the input whose value `cell` holds, under a padding mode that copies."""
        return copied_from(cell - self.before, self.size, mode)

    def reads(self, cells: Sequence[int | None], mode: str) -> dict[int, int]:
        """How often each of `cells` that is not border is touched, itself or as a copy in the padding."""
        counts = {cell: self.touches(cell) for cell in cells if cell is not None and not self.is_border(cell)}
        if mode != "zeros":
            for cell in (*range(self.before), *range(self.inside.stop, self.length)):
                if (original := self.before + self.copied(cell, mode)) in counts:
                    counts[original] += self.touches(cell)
        return counts

    def shown(self, reach: int) -> Cells:
        """The cells within `reach` of where something starts or ends."""
        first, last = self.extent(0), self.extent(self.windows - 1)
        ends = {0, self.before, first.stop, last.start, last.stop, self.inside.stop, self.length}
        return elided(self.length, ends, reach)


def elided(length: int, ends: set[int], reach: int) -> Cells:
    """The cells within `reach` of one of `ends`, and any stretch between them that is too short to leave out."""
    kept = sorted({cell for end in ends for cell in range(max(end - reach, 0), min(end + reach, length))})
    cells: Cells = []
    for previous, cell in zip([-1, *kept], kept, strict=False):
        skipped = range(previous + 1, cell)
        cells += [*(skipped if len(skipped) < 3 else [None]), cell]
    return cells


def strips_of(question: Question, solution: Solution) -> list[Strip]:
    return [Strip.of(window_of(question, axis)) for axis in solution.axes]
