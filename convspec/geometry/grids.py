"""Where a tensor's positions lie on the input: the total stride, and the centre of the first."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

from convspec import limits
from convspec.analysis.facts import SizeFacts
from convspec.dims import Size, Undecided, fixed
from convspec.geometry.flow import AxisStep, Flow, operands
from convspec.graph import Tensor
from convspec.layers import Window
from convspec.layers.axes import Reads, Resample


class Offset(NamedTuple):
    """An exact fraction whose numerator may be a formula."""

    numerator: Size = 0
    denominator: int = 1

    def plus(self, count: Size, unit: Fraction) -> Offset:
        if count == 0:
            return self
        denominator = math.lcm(self.denominator, unit.denominator)
        numerator = self.numerator * (denominator // self.denominator) + count * int(unit * denominator)
        if isinstance(numerator, int):
            common = math.gcd(numerator, denominator)
        else:
            common = math.gcd(denominator, numerator.constant, *(term.coefficient for term in numerator.terms))
        return Offset(numerator // common, denominator // common)

    def minus(self, other: Offset) -> Offset:
        return self.plus(-other.numerator, Fraction(1, other.denominator))

    def __str__(self) -> str:
        text = str(self.numerator)
        if self.denominator == 1:
            return text
        return f"{text if isinstance(self.numerator, int) or text.isidentifier() else f'({text})'}/{self.denominator}"


class Grid(NamedTuple):
    """Position o is centred on the input's position `offset + o*stride`."""

    input: Tensor
    stride: Fraction = Fraction(1)
    offset: Offset = Offset()


def grids(flow: Flow, facts: SizeFacts) -> dict[Tensor, Grid]:
    """The grid of each tensor that has one. Where branches meet, it is the first one's."""
    found = {tensor: Grid(tensor) for tensor in flow.starts}
    for target, steps in flow.steps.items():
        met = [grid for step in steps if (grid := _through(found.get(step.source), step, facts))]
        if met and all(grid.stride == met[0].stride or grid.input is not met[0].input for grid in met[1:]):
            found[target] = met[0]
    return found


def _through(grid: Grid | None, step: AxisStep, facts: SizeFacts) -> Grid | None:
    move = step.move
    if grid is None or move is Reads.SAME:
        return grid
    if isinstance(move, Reads) or lays_end_to_end(step):
        return None
    stride = grid.stride * scale_of(move)
    if max(stride.numerator, stride.denominator) > limits.INTEGER:
        return None
    try:
        if isinstance(move, Resample):
            # The mean, over one period, of how far the middle of what an output reads is from `o*ratio`.
            period = move.ratio.denominator
            shift = math.floor(move.low * period) + math.floor(move.high * period) - (period - 1)
            return Grid(grid.input, stride, grid.offset.plus(shift, grid.stride / (2 * period)))
        doubled = move.span - 1 - 2 * facts.constant(move.before)
        if doubled == 0:
            return Grid(grid.input, stride, grid.offset)
        return Grid(grid.input, stride, grid.offset.plus(doubled, -stride / 2 if move.transposed else grid.stride / 2))
    except Undecided:
        facts.undecided += 1
        return None


def scale_of(move: Window | Resample) -> Fraction | int:
    """How many of the source's positions one step of the result stands for."""
    if isinstance(move, Resample):
        return move.ratio
    return Fraction(1, fixed(move.stride)) if move.transposed else fixed(move.stride)


def lays_end_to_end(step: AxisStep) -> bool:
    """After a concatenation along the axis, a position no longer tells the place on the input."""
    move = step.move
    placed = isinstance(move, Window) and move.kernel == 1 == move.stride and move.size != move.output
    return placed and len(operands(step.node)) > 1
