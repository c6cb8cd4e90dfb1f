"""One axis of a question about a layer, in terms of the same window rules that `check` uses."""

from __future__ import annotations

from typing import NamedTuple

from convspec.dims import Condition, Size, at_least, substitute, symbol
from convspec.dims.bounds import bounds
from convspec.dims.intset import IntSet
from convspec.layers.window import Window, slide, spread
from convspec.solve.question import AxisValues, Question

MOST_CASES = 16
"""An answer in names is split into no more cases than this."""


class Case(NamedTuple):
    values: AxisValues
    when: Condition = True
    remark: str = ""


class AxisAnswer(NamedTuple):
    cases: list[Case]
    range: IntSet | None = None
    """For a question in numbers, every value of the quantity."""
    note: str = ""


def window_of(question: Question, axis: AxisValues) -> Window:
    if question.transposed:
        return spread(
            axis.input, axis.kernel, axis.stride, axis.dilation, axis.padding, axis.output_padding, question.dialect
        )
    return slide(axis.input, axis.kernel, axis.stride, axis.dilation, axis.padding)


def margins(question: Question, axis: AxisValues) -> tuple[Size, Size]:
    """Two sizes that are both at least 0 exactly when the layer gives the wanted output."""
    if question.transposed:
        surplus = window_of(question, axis).output - axis.output
        return surplus, -surplus
    # The output counts every stride-th of the places where a window fits.
    places = window_of(question, axis._replace(stride=1)).output
    return places - (axis.output - 1) * axis.stride - 1, axis.output * axis.stride - places


def never_negative(axis: AxisValues, size: Size) -> bool:
    """Given that a name is at least 1, unless it stands for an amount of padding."""
    positive = axis._replace(padding=None, output_padding=None).names
    return bounds(substitute(size, {name: symbol(name) + 1 for name in positive}))[0] >= 0


def not_negative(axis: AxisValues, size: Size) -> Condition:
    """The condition that `size` is at least 0, left out where it goes without saying."""
    return never_negative(axis, size) or at_least(size, 0)
