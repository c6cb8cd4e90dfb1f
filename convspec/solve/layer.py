"""Answers a question about one layer, and has the executor confirm the answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, product

from convspec import limits
from convspec.diagnostics import UsageError
from convspec.dims import Undecided, all_of, maximum
from convspec.layers.base import AXIS_NAMES
from convspec.layers.window import SAME_WORDS, span_of
from convspec.solve.axis import AxisCase, never_negative, simplified, window_of
from convspec.solve.confirming import confirmed_at, framework_needs, reason, refusal
from convspec.solve.inverting import ENDLESS_LISTED, SYMMETRIC, solve_axis
from convspec.solve.question import Answer, AxisValues, Question, Solution


def answer(question: Question) -> Answer:
    try:
        return _with_confirmation(_unconfirmed(question))
    except Undecided as error:
        raise UsageError(f"cannot solve this: {error}") from None


def _unconfirmed(question: Question) -> Answer:
    per_axis = [solve_axis(question, index) for index in range(len(question.axes))]
    notes = [note for found in per_axis for note in found.notes]
    solutions: list[Solution] = []
    any_refused = False
    combinations = _combinations(question, [found.cases for found in per_axis])
    for cases in islice(combinations, limits.LAYER_SOLUTIONS):
        axes, remarks = [case.values for case in cases], [case.remark for case in cases if case.remark]
        if SYMMETRIC in remarks and len(set(remarks)) > 1:
            continue  # symmetric on one axis only, which helps no one
        when = all_of([question.assumes, *(case.when for case in cases)])
        if when is False:
            continue
        if unmet := refusal(question, axes):
            if not any_refused and not solutions:  # say why the best is missing
                notes.append(reason(unmet))
            any_refused = True
        elif (when := simplified(all_of([when, *framework_needs(question, axes)]), question.domains)) is not False:
            amounts = tuple(_in_numbers(question, axis) for axis in axes)
            solutions.append(Solution(amounts, when, _remark(cases)))
    if next(combinations, None):
        notes.append(f"only the first {limits.LAYER_SOLUTIONS:,} combinations are listed")
    if _in_step(question) and question.quantity != "padding" and len(solutions) > 1:
        notes.append("the axes are alike, and each may also take a different one of these")
    if not solutions and not notes:
        notes.append(_why_none(question))
    ranges = tuple(found.range for found in per_axis if found.range is not None)
    if any_refused or len(ranges) < len(question.axes):
        if solutions and not all(members.is_finite for members in ranges):
            notes.append(f"of an endless range, only the first {ENDLESS_LISTED} values are listed")
        ranges = ()
    return Answer(question, tuple(solutions), ranges, tuple(dict.fromkeys(notes)))


def _with_confirmation(found: Answer) -> Answer:
    per_solution = [confirmed_at(found.question, solution) for solution in found.solutions]
    distinct = {tuple(sample.items()): sample for samples in per_solution for sample in samples if sample}
    return found._replace(confirmed=bool(per_solution) and all(per_solution), confirmed_at=tuple(distinct.values()))


def _in_step(question: Question) -> bool:
    """Whether every axis takes the same case. Axes that are alike do, where the cases are many."""
    first, *others = question.axes
    return set(others) == {first} and bool(first.names or question.quantity == "kernel")


def _combinations(question: Question, per_axis: list[list[AxisCase]]) -> Iterator[Sequence[AxisCase]]:
    return ([case] * len(per_axis) for case in per_axis[0]) if _in_step(question) else product(*per_axis)


def _remark(cases: Sequence[AxisCase]) -> str:
    """One remark for all the axes. Where theirs differ, each is named, so that none is taken for all."""
    remarks = {case.remark for case in cases}
    if len(remarks) == 1 or SYMMETRIC in remarks:
        return max(remarks)
    named = zip(AXIS_NAMES[len(cases)], cases, strict=True)
    return "; ".join(f"{axis}: {case.remark}" for axis, case in named if case.remark)


def _in_numbers(question: Question, axis: AxisValues) -> AxisValues:
    """With a padding word replaced by its amounts."""
    if question.transposed and question.dialect.transposed_fills_stride and axis.padding not in SAME_WORDS:
        fill = maximum(axis.stride - span_of(axis.kernel, axis.dilation), 0)
        axis = axis._replace(output_padding=fill) if axis.output_padding is None and fill != 0 else axis
    if not isinstance(axis.padding, str):
        return axis
    if axis.padding == "valid":
        return axis._replace(padding=(0, 0))
    window = window_of(question, axis)
    if not question.transposed:
        return axis._replace(padding=(window.before, window.after))
    after = window.after if axis.output_padding is None else window.after + axis.output_padding
    if question.quantity != "output_padding" and not never_negative(axis, after):  # a negative crop adds positions
        after = maximum(after, 0)
        axis = axis._replace(output_padding=after - window.after)
    return axis._replace(padding=(window.before, after))


def _why_none(question: Question) -> str:
    if question.quantity != "output":
        return f"no {question.quantity.replace('_', ' ')} gives this output"
    unmet = refusal(question, question.axes)
    return reason(unmet) if unmet else "the output would be empty"
