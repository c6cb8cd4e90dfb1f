"""The least padding that gives one axis its wanted output, and how to share it between the sides."""

from __future__ import annotations

from collections.abc import Iterator

from convspec.dims import (
    Condition,
    Size,
    all_of,
    any_of,
    at_most,
    ceil_div,
    divisible,
    maximum,
    names_in,
    negated,
    substitute,
    symbol,
    unequal,
)
from convspec.dims.intset import IntSet
from convspec.dims.single import possible
from convspec.layers.window import span_of
from convspec.solve.axis import MOST_CASES, AxisAnswer, Case, margins, never_negative, not_negative, window_of
from convspec.solve.question import AxisValues, Question

SYMMETRIC = "the smallest symmetric padding with this output size; its windows are shifted, so its values differ"
_UNEVEN = "the total is odd, so the split is uneven"


def least_padding(question: Question, axis: AxisValues, *, same: bool) -> AxisAnswer:
    bare = axis._replace(padding=(0, 0))
    if question.transposed:
        return AxisAnswer(list(_cropping(question, bare)))
    short, spare = margins(question, bare)
    if isinstance(short, int) and isinstance(spare, int):
        totals = IntSet.between(max(-short, 0), spare)
        if not totals:
            return AxisAnswer([], totals, (f"even with no padding the output is {window_of(question, bare).output}",))
        cases = list(_shared(axis, totals.min, True))
        if totals.min % 2 and totals.min + 1 in totals:
            cases.append(Case(axis._replace(padding=((totals.min + 1) // 2,) * 2), True, SYMMETRIC))
        return AxisAnswer(cases, totals)
    by_total: dict[Size, list[Condition]] = {}
    for when, total in _by_residue(axis, -short):
        by_total.setdefault(total if never_negative(axis, total) else maximum(total, 0), []).append(when)
    reachable = same or not_negative(axis, spare)  # no window gives more than `same` unpadded
    whens = {total: True if len(by_total) == 1 else any_of(conditions) for total, conditions in by_total.items()}
    cases = [case for total, when in whens.items() for case in _shared(axis, total, all_of([when, reachable]))]
    return AxisAnswer([_with_symmetric_remark(question, case) for case in cases])


def _with_symmetric_remark(question: Question, case: Case) -> Case:
    before, after = case.values.padding
    if case.remark != _UNEVEN or names_in(before, after):
        return case
    output = window_of(question, case.values._replace(padding=(after, after))).output
    differs = all_of([case.when, unequal(output, case.values.output)])
    if possible(differs):
        return case
    return case._replace(remark=f"{_UNEVEN}; {after} on each side gives the same size, but its values differ")


def _by_residue(axis: AxisValues, total: Size) -> list[tuple[Condition, Size]]:
    """Split by the input modulo the stride, if that takes the input out of the formula."""
    stride, name = axis.stride, str(axis.input)
    if not isinstance(stride, int) or stride > MOST_CASES or name not in names_in(total):
        return [(True, total)]
    totals = [substitute(total, {name: symbol(name) * stride + residue}) for residue in range(stride)]
    if name in names_in(*totals):
        return [(True, total)]
    return [(divisible(axis.input - residue, stride), found) for residue, found in enumerate(totals)]


def _shared(axis: AxisValues, total: Size, when: Condition) -> Iterator[Case]:
    """`total` shared between both sides, with the odd pixel after."""
    halves = axis._replace(padding=(total // 2, ceil_div(total, 2)))
    even = divisible(total, 2)
    if isinstance(even, bool):
        yield Case(halves, when, "" if even else _UNEVEN)
    elif not isinstance(total, int) and next(total.operations(), None) is not None:
        yield Case(halves, when, f"{total} in all")
    else:
        yield Case(axis._replace(padding=(total // 2,) * 2), all_of([when, even]))
        yield Case(halves, all_of([when, negated(even)]), _UNEVEN)


def _cropping(question: Question, bare: AxisValues) -> Iterator[Case]:
    """A transposed convolution's padding takes off what its full result has too much."""
    total, _ = margins(question, bare)
    yield from (case for case in _shared(bare, total, not_negative(bare, total)) if case.when is not False)
    if bare.output_padding is not None:
        return
    full = (bare.input - 1) * bare.stride + span_of(bare.kernel, bare.dilation)
    if not never_negative(bare, total):
        yield Case(
            bare._replace(output_padding=bare.output - full),
            at_most(total, -1),
            "too short even uncropped, so it needs output padding",
        )
    if isinstance(total, int) and total > 0 and total % 2 and total == full - bare.output:
        yield Case(bare._replace(padding=((total + 1) // 2,) * 2, output_padding=1), True, SYMMETRIC)
