"""Solves one axis of one layer for the quantity that a question asks for."""

from __future__ import annotations

from itertools import islice

from convspec.diagnostics import UsageError
from convspec.dims import (
    Condition,
    Size,
    all_of,
    at_least,
    ceil_div,
    divisible,
    equal,
    maximum,
    names_in,
    substitute,
    symbol,
)
from convspec.dims.intset import IntSet
from convspec.dims.solver import Solver
from convspec.solve.axis import MOST_CASES, AxisAnswer, Case, margins, never_negative, not_negative, window_of
from convspec.solve.padding import least_padding
from convspec.solve.question import AxisValues, Question

_X = "unknown quantity"  # no name that a user can type
_MOST_LISTED = 1_000
_ENDLESS_LISTED = 5


def solve_axis(question: Question, axis: AxisValues) -> AxisAnswer:
    if question.quantity == "output":
        output = window_of(question, axis).output
        return AxisAnswer([Case(axis._replace(output=output), True if names_in(output) else output > 0)])
    same = axis.output == "same"
    if same:
        output = axis.input * axis.stride if question.transposed else ceil_div(axis.input, axis.stride)
        axis = axis._replace(output=output)
    if question.quantity == "padding":
        return least_padding(question, axis, same=same)
    if axis.padding is None:
        return _kernel_and_padding(question, axis)
    found = _invert(question, axis)
    return found._replace(cases=[*found.cases, *_with_nothing_to_space(question, axis)])


def _with_nothing_to_space(question: Question, axis: AxisValues) -> list[Case]:
    """A stride spaces windows and a dilation taps. With only one of them, the formula's divisor is 0."""
    count = {"stride": "input" if question.transposed else "output", "dilation": "kernel"}.get(question.quantity)
    if count is None or isinstance(getattr(axis, count), int):
        return []
    cases = _invert(question, axis._replace(**{count: 1})).cases[:1]
    when = equal(getattr(axis, count), 1)
    return [Case(case.values, all_of([when, case.when]), f"or any larger {question.quantity}") for case in cases]


def _invert(question: Question, axis: AxisValues) -> AxisAnswer:
    quantity = question.quantity

    def having(value: Size) -> AxisValues:
        return axis._replace(**{quantity: value})

    least = 0 if quantity == "output_padding" else 1
    both = margins(question, having(symbol(_X)))
    if names_in(*both) <= {_X}:
        found = Solver().among(all_of(at_least(margin, 0) for margin in both), IntSet.between(least))
        listed = islice(found, _MOST_LISTED if found.is_finite else _ENDLESS_LISTED)
        return AxisAnswer([Case(having(value)) for value in listed], found)
    low, high, when = _between(axis, both, least)
    if question.transposed or low == high:
        return AxisAnswer([Case(having(low), when)])
    first = Case(having(low), when, "the least")
    if high is None:
        return AxisAnswer([first], note=f"every {quantity} from {low} up gives this output")
    if isinstance(width := high - low, int) and width < MOST_CASES:
        return AxisAnswer([Case(having(low + step), when) for step in range(width + 1)])
    note = f"every {quantity} from {low} to {high} gives this output"
    return AxisAnswer([first, Case(having(high), when, "the most")], note=note)


def _between(axis: AxisValues, both: tuple[Size, Size], least: int) -> tuple[Size, Size | None, Condition]:
    """The ends of the range in which both margins are at least 0, and when that range is not empty."""
    lows, highs, conditions = [], [], []
    for slope, rest in map(_as_line, both):
        if slope == 0:
            conditions.append(at_least(rest, 0))
        elif never_negative(axis, slope):
            lows.append(ceil_div(-rest, slope))
            conditions.append(not_negative(axis, slope - 1))
        elif never_negative(axis, -slope):
            highs.append(rest // -slope)
            conditions.append(not_negative(axis, -slope - 1))
        else:
            raise UsageError("this has no closed form in those names, so give numbers in their place")
    low = lows[0] if lows else least
    high = highs[0] if highs else None
    if high is not None and lows and not never_negative(axis, high - low):
        if both[0] == -both[1]:  # one equation, which has one solution or none
            slope, rest = _as_line(both[0])
            conditions.append(divisible(rest, slope))
            low = high
        else:
            conditions.append(at_least(high, low))
    if not never_negative(axis, low - least):
        if high is None or low == high:
            conditions.append(at_least(low, least))
        else:
            low = maximum(low, least)
            conditions.append(not_negative(axis, high - least))
    return low, high, all_of(conditions)


def _as_line(margin: Size) -> tuple[Size, Size]:
    """The slope and the rest of `slope*x + rest`, where x is the quantity."""
    rest = substitute(margin, {_X: 0})
    slope = substitute(margin, {_X: 1}) - rest
    if margin != rest + slope * symbol(_X):
        raise UsageError(
            "with these options the output is not linear in that quantity, so give numbers in place of names"
        )
    return slope, rest


def _kernel_and_padding(question: Question, axis: AxisValues) -> AxisAnswer:
    """With no padding given, each even padding has its kernel."""
    least = least_padding(question, axis._replace(kernel=1), same=False).cases[:1]
    first = after if least and isinstance(after := least[0].values.padding[1], int) else 0
    # With a dilation or a stride, not every padding has a kernel.
    per_padding = (_invert(question, axis._replace(padding=(p, p))).cases for p in range(first, first + _MOST_LISTED))
    cases = [case for found in islice(filter(None, per_padding), _ENDLESS_LISTED) for case in found]
    name = "p" if "p" not in axis.names else "padding"
    try:
        general = _invert(question, axis._replace(padding=(symbol(name),) * 2)).cases if cases else []
    except UsageError:
        general = []
    if not general:
        return AxisAnswer(cases)
    ends = dict.fromkeys(str(case.values.kernel) for case in (general[0], general[-1]))
    when = "" if general[0].when is True else f", when {general[0].when}"
    return AxisAnswer(cases, note=f"in general, padding {name} goes with kernel {' to '.join(ends)}{when}")
