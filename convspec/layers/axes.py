"""The terms in which a layer says what it does to an axis. Receptive fields and causality are built from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from convspec.dims import Shape, Size
from convspec.layers.window import Window


class Reads(Enum):
    SAME = auto()
    """Each output reads the position that it is at."""
    ALL = auto()
    """Each output reads every position, of which there may be only one."""
    UNKNOWN = auto()


class Resample(NamedTuple):
    """Output o reads from `floor(o*ratio + low)` to `floor(o*ratio + high)`."""

    ratio: Fraction
    low: Fraction
    high: Fraction
    exact: bool = True
    """False if that range only bounds what is read."""

    @classmethod
    def between(cls, ratio: Fraction, first: Fraction, last: Fraction, *, exact: bool = True) -> Resample:
        """Output o reads from `floor(o*ratio + first)` to `ceil(o*ratio + last)`."""
        # Every place is a multiple of half a step, so adding just under 1 turns the floor into a ceiling.
        return cls(ratio, first, last + 1 - Fraction(1, 4 * ratio.denominator), exact)

    def reads(self, output: int) -> range:
        return range(math.floor(output * self.ratio + self.low), math.floor(output * self.ratio + self.high) + 1)


Move: TypeAlias = Reads | Window | Resample


class AxisMap(NamedTuple):
    """What becomes of one axis of an input."""

    to: int | None
    """The output's axis, or None if it has none for this one."""
    move: Move = Reads.SAME


UNKNOWN = AxisMap(None, Reads.UNKNOWN)
REDUCED = AxisMap(None, Reads.ALL)


class Edge(NamedTuple):
    """The way through a layer from one of its inputs to one of its outputs."""

    inputs: Sequence[Shape]
    outputs: Sequence[Shape]
    operand: int
    piece: int
    windows: tuple[Window, ...] | None
    """What the layer's `windows` gives."""
    proportion: Callable[[Size, Size], tuple[int, int] | None]
    """The ratio of two sizes, if it is the same at every input size."""

    @property
    def x(self) -> Shape:
        return self.inputs[self.operand]

    @property
    def y(self) -> Shape:
        return self.outputs[self.piece]

    def ratio(self, axis: int) -> Fraction | None:
        """The input's size over the output's, if that never varies."""
        sizes = self.proportion(self.x[axis], self.y[axis])
        return Fraction(*sizes) if sizes and all(sizes) else None

    def broadcast(self, axis: int, to: int | None = None) -> AxisMap:
        """By default, shapes are matched from their last axes."""
        to = axis + len(self.y) - len(self.x) if to is None else to
        return AxisMap(to, Reads.ALL if self.x[axis] == 1 != self.y[to] else Reads.SAME)

    def reduced(self, axis: int, over: Collection[int]) -> AxisMap:
        keepdims = len(self.x) == len(self.y)
        if axis in over:
            return AxisMap(axis, Reads.ALL) if keepdims else REDUCED
        return AxisMap(axis if keepdims else axis - sum(each < axis for each in over))
