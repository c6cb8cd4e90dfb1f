"""Whether any output depends on a later position of the input. Output t stands at the input's `t*stride`.

A bound on how far each tensor sees ahead proves it for every size. A refutation follows single
positions at one size, so that it is never an artefact of the bound.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, islice
from typing import NamedTuple

from convspec import limits
from convspec.analysis.facts import SizeFacts
from convspec.dims import Size, Undecided, fixed
from convspec.geometry import positions
from convspec.geometry.flow import AxisStep, Flow
from convspec.geometry.grids import scale_of
from convspec.graph import Tensor
from convspec.layers import Window
from convspec.layers.axes import Reads, Resample

_MOST_PHASES = 256  # positions from the middle on that are tried before those at the start
_POSITIONS_IN_A_STEP = 2_000

Distance = Fraction | float
"""Exact, or infinite."""


class Lookahead(NamedTuple):
    """A bound on a tensor's lookahead: position o depends on no input past `o*stride + ahead`."""

    stride: Fraction = Fraction(1)
    ahead: Distance = Fraction(0)
    via: AxisStep | None = None
    """The step on the path that sees furthest."""
    unsure: AxisStep | None = None
    """A step before this tensor whose reach is not known. The bound leaves it out."""

    @property
    def proves(self) -> bool:
        """Positions are whole numbers, so less than one step of the finest grid ahead is none."""
        return self.unsure is None and self.ahead < Fraction(1, self.stride.denominator)


def lookaheads(flow: Flow, facts: SizeFacts) -> dict[Tensor, Lookahead]:
    found = dict.fromkeys(flow.starts, Lookahead())
    for target, steps in flow.steps.items():
        each = [_through(found[step.source], step, flow, facts) for step in steps]
        strides = {bound.stride for bound in each} - {0}
        unsure = next((bound.unsure for bound in each if bound.unsure), steps[0] if len(strides) > 1 else None)
        furthest = max(each, key=lambda bound: bound.ahead)
        found[target] = Lookahead(max(strides, default=Fraction(0)), furthest.ahead, furthest.via, unsure)
    return found


def _through(bound: Lookahead, step: AxisStep, flow: Flow, facts: SizeFacts) -> Lookahead:
    move = step.move
    if move is Reads.SAME:
        return bound._replace(via=step)
    if move is Reads.UNKNOWN:
        return bound._replace(via=step, unsure=bound.unsure or step)
    if isinstance(move, Reads):
        single = bound.stride == 0 or facts.constant(flow.size(step.source)) == 1
        return Lookahead(Fraction(0), bound.ahead if single else math.inf, step, bound.unsure)
    reach = looks_ahead(step, facts) * bound.stride if bound.stride else 0
    return Lookahead(bound.stride * scale_of(move), bound.ahead + reach, step, bound.unsure)


def looks_ahead(step: AxisStep, facts: SizeFacts) -> Distance:
    """How many of its source's positions a step reads past the one that its output stands at."""
    move = step.move
    if isinstance(move, Resample):  # a place before the first position is moved to it
        return max(Fraction(math.floor(move.high * move.ratio.denominator), move.ratio.denominator), Fraction(0))
    if not isinstance(move, Window):
        return Fraction(0)
    before = facts.constant(move.before)
    if move.transposed:
        return _upper_bound(before) / fixed(move.stride)
    reach, padding = _upper_bound(move.span - 1 - before), _upper_bound(before)
    if padding <= 0 or step.fill == "zeros":
        return reach
    return max(reach, {"replicate": Fraction(0), "reflect": padding}.get(step.fill, math.inf))


def _upper_bound(size: Size) -> Distance:
    if isinstance(size, int):
        return Fraction(size)
    from convspec.dims.bounds import bounds

    high = bounds(size)[1]
    return high if high == math.inf else Fraction(high)


def to_blame(found: dict[Tensor, Lookahead], output: Tensor) -> list[AxisStep]:
    """The steps that look ahead by more than anything before or after them takes back, earliest first."""
    blamed = []
    bound, least = found[output], found[output].ahead
    while step := bound.via:
        bound = found[step.source]
        if max(bound.ahead, 0) < least:
            blamed.append(step)
        least = min(least, bound.ahead)
    return blamed[::-1]


class Leak(NamedTuple):
    """An output position, with the first and last input positions that it depends on."""

    position: int
    """Of the output."""
    first: int
    last: int
    """The latest input that it depends on."""


def leak(flow: Flow, output: Tensor, stride: Fraction, *, thorough: bool) -> Leak | None:
    """At fixed sizes, an output that depends on a later input; None if there is surely none. Raises `Undecided`."""
    count, steps = fixed(flow.size(output)), limits.CAUSAL_PROOF_STEPS if thorough else limits.CAUSAL_SEARCH_STEPS
    tries = max(steps // (len(flow.steps) + positions.visits(flow) // _POSITIONS_IN_A_STEP + 1), 8)
    for position in islice(_likeliest_first(count, min(tries // 2, _MOST_PHASES)), tries):
        if (found := dependence(flow, output, position)) and found.last > position * stride:
            return found
    if count > tries or any(positions.is_unsure(step) for each in flow.steps.values() for step in each):
        raise Undecided("no position that was tried depends on a later one")
    return None


def dependence(flow: Flow, output: Tensor, position: int) -> Leak | None:
    """The inputs that one output position is known to depend on, at fixed sizes. None if there are none."""
    (start,) = flow.starts
    read = positions.needed(flow, {output: 1 << position}, surely=True).get(start, 0)
    return Leak(position, positions.lowest(read), positions.highest(read)) if read else None


def _likeliest_first(count: int, phases: int) -> Iterator[int]:
    """Output positions in the order to try them: the middle shows the whole field, and the start the padding."""
    middle = range(count // 2, min(count // 2 + phases, count))
    return chain(middle, range(middle.start), range(middle.stop, count))
