"""Receptive fields: the stretch of the input that a position depends on, as if the input had no border.

After upsampling, neighbouring positions see stretches of different lengths, in a pattern that repeats.
So a field is kept for each position of one period, and its size is the largest.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from convspec import limits
from convspec.analysis.facts import SizeFacts
from convspec.dims import NotFixed, Size, Undecided, fixed, maximum, minimum
from convspec.geometry.flow import AxisStep, Flow
from convspec.geometry.grids import Grid, grids, lays_end_to_end, scale_of
from convspec.graph import Node, Tensor
from convspec.layers import Window
from convspec.layers.axes import Reads, Resample

_LOOKUPS_FOR_EACH_LAYER = 20

Stretch: TypeAlias = "tuple[Size, Size] | None"
"""The first and the last input position; None for a position that reads nothing."""


class FieldPattern(NamedTuple):
    """The stretch of the input that each position of one period reads."""

    stretches: tuple[Stretch, ...] = ((0, 0),)
    advance: int = 1
    """How far along the input the next period lies."""

    def at(self, position: Size) -> Stretch:
        periods, phase = (position, 0) if len(self.stretches) == 1 else divmod(fixed(position), len(self.stretches))
        stretch, shift = self.stretches[phase], periods * self.advance
        return stretch and (stretch[0] + shift, stretch[1] + shift)

    @property
    def is_ordered(self) -> bool:
        """Whether each stretch starts and ends no earlier than the one before, so that two ends span all between."""
        pairs = pairwise([*self.stretches, self.at(len(self.stretches))])
        steps = (b[end] - a[end] if a and b else -1 for a, b in pairs for end in (0, 1))
        return all(isinstance(step, int) and step >= 0 for step in steps)

    @property
    def size(self) -> Size:
        return reduce(maximum, [last - first + 1 for first, last in filter(None, self.stretches)] or [0])


class Field(NamedTuple):
    """A tensor's receptive field on one axis."""

    size: Size | None = None
    """Through sliding windows. None if none leads here from the input."""
    grid: Grid | None = None
    widened_by: Node | None = None
    """A layer that brings in every position besides, such as global pooling or an instance norm."""


def fields(flow: Flow, facts: SizeFacts) -> dict[Tensor, Field]:
    """The field of each tensor for which it can be told."""
    placed, budget = grids(flow, facts), _Budget(len(flow.steps))
    found = {tensor: Field(1, placed[tensor]) for tensor in flow.starts}
    patterns = dict.fromkeys(flow.starts, FieldPattern())
    for target, steps in flow.steps.items():
        if any(step.source not in found or step.move is Reads.UNKNOWN or lays_end_to_end(step) for step in steps):
            continue
        earlier = (found[step.source].widened_by for step in steps)
        widened_by = next(filter(None, [*earlier, *(step.node for step in steps if step.move is Reads.ALL)]), None)
        local = [step for step in steps if step.move is not Reads.ALL and step.source in patterns]
        if not local:
            found[target] = Field(widened_by=widened_by)
        elif (grid := placed.get(target)) and all(step.source in placed for step in local):
            alike = [step for step in local if placed[step.source].input is grid.input]
            try:
                pattern = _joined([_through(patterns[step.source], step, facts, budget) for step in alike], budget)
                same = pattern is patterns[alike[0].source]
                size = found[alike[0].source].size if same else facts.constant(pattern.size)
            except (NotFixed, Undecided):
                continue
            patterns[target], found[target] = pattern, Field(size, grid, widened_by)
    return found


class _Budget:
    def __init__(self, layers: int) -> None:
        self._left = limits.FIELD_LOOKUPS + layers * _LOOKUPS_FOR_EACH_LAYER

    def spend(self, lookups: int) -> None:
        if lookups > self._left:
            raise Undecided("the pattern of receptive fields is too long")
        self._left -= lookups


def _through(pattern: FieldPattern, step: AxisStep, facts: SizeFacts, budget: _Budget) -> FieldPattern:
    move, period = step.move, len(pattern.stretches)
    if isinstance(move, Reads):
        return pattern
    if isinstance(move, Window):
        move = move._replace(before=facts.constant(move.before))
    ratio = Fraction(scale_of(move))
    # The fewest outputs that step over a whole number of the source's periods.
    count = (ratio / period).denominator
    depth = 1 if period == 1 or pattern.is_ordered else period
    budget.spend(count * (len(_outermost(move, 0, depth)) + 1))
    stretches = (_hull(map(pattern.at, _outermost(move, output, depth))) for output in range(count))
    return FieldPattern(tuple(stretches), int(count * ratio / period) * pattern.advance)


def _outermost(move: Window | Resample, output: int, depth: int) -> Sequence[Size]:
    """Of the positions that `output` reads, the first and the last `depth`."""
    if isinstance(move, Resample):
        return _ends(move.reads(output), depth)
    if move.transposed:
        kernel, stride, dilation, before = map(fixed, (move.kernel, move.stride, move.dilation, move.before))
        # The taps that land on `output` are evenly spaced.
        gap = stride // math.gcd(stride, dilation)
        first, miss = divmod(output + before, stride // gap)
        taps = range(first * pow(dilation * gap // stride, -1, gap) % gap, 0 if miss else kernel, gap)
        return [(output + before - tap * dilation) // stride for tap in _ends(taps, depth)]
    chosen = (0, move.kernel - 1) if depth == 1 else _ends(range(fixed(move.kernel)), depth)
    return [output * move.stride + tap * move.dilation - move.before for tap in chosen]


def _ends(numbers: range, count: int) -> Sequence[int]:
    return [*numbers[:count], *numbers[-count:]] if numbers[2 * count :] else numbers  # `len` can overflow


def _joined(patterns: list[FieldPattern], budget: _Budget) -> FieldPattern:
    first = patterns[0]
    if all(pattern == first for pattern in patterns):
        return first
    count = math.lcm(*(len(pattern.stretches) for pattern in patterns))
    budget.spend(count * len(patterns))
    stretches = (_hull(pattern.at(position) for pattern in patterns) for position in range(count))
    return FieldPattern(tuple(stretches), first.advance * count // len(first.stretches))


def _hull(stretches: Iterable[Stretch]) -> Stretch:
    firsts, lasts = list(zip(*filter(None, stretches), strict=True)) or ((), ())
    return (reduce(minimum, firsts), reduce(maximum, lasts)) if firsts else None
