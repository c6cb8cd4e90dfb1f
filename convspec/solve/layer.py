"""Answers a question about one layer, and has the executor confirm the answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, product

from convspec.diagnostics import UsageError
from convspec.dims import Condition, Undecided, all_of, maximum, names_in, symbol
from convspec.dims.condition import conjuncts
from convspec.dims.domains import membership
from convspec.dims.intset import EVERYTHING, POSITIVE
from convspec.dims.solver import Solver
from convspec.layers.needs import Need
from convspec.layers.options import sizes_in
from convspec.layers.window import SAME_WORDS, span_of
from convspec.solve.axis import Case, window_of
from convspec.solve.confirming import accepted, confirmed_at, refusal
from convspec.solve.inverting import solve_axis
from convspec.solve.padding import SYMMETRIC
from convspec.solve.question import Answer, AxisValues, Question, Solution

_MOST_SOLUTIONS = 1_000


def answer(question: Question) -> Answer:
    try:
        return _with_confirmation(_unconfirmed(question))
    except Undecided as error:
        raise UsageError(f"cannot solve this: {error}") from None


def _unconfirmed(question: Question) -> Answer:
    per_axis = [solve_axis(question, axis) for axis in question.axes]
    notes = [found.note for found in per_axis if found.note]
    solutions: list[Solution] = []
    any_refused = False
    for axes, when, remark in _combined(question, [found.cases for found in per_axis]):
        if (unmet := refusal(question, axes)) is None:
            amounts = tuple(_in_numbers(question, axis) for axis in axes)
            solutions.append(Solution(amounts, all_of([when, accepted(question, axes)]), remark))
            continue
        if not any_refused and not solutions:  # say why the best is missing
            notes.append(_reason(unmet))
        any_refused = True
    if not solutions and not notes:
        notes.append(_why_none(question))
    ranges = tuple(found.range for found in per_axis if found.range is not None)
    if any_refused or len(ranges) < len(question.axes):
        ranges = ()
    return Answer(question, tuple(solutions), ranges, tuple(dict.fromkeys(notes)))


def _with_confirmation(found: Answer) -> Answer:
    per_solution = [confirmed_at(found.question, solution) for solution in found.solutions]
    distinct = {tuple(sample.items()): sample for samples in per_solution for sample in samples if sample}
    return found._replace(confirmed=bool(per_solution) and all(per_solution), confirmed_at=tuple(distinct.values()))


def _combined(question: Question, per_axis: list[list[Case]]) -> Iterator[Solution]:
    """Every choice of one case for each axis. Axes that are alike take the same case, where cases are many."""
    combinations: Iterator[Sequence[Case]] = product(*per_axis)
    if len(set(question.axes)) == 1 and (question.axes[0].names or question.quantity == "kernel"):
        combinations = ([case] * len(per_axis) for case in per_axis[0])
    for cases in islice(combinations, _MOST_SOLUTIONS):
        remarks = [case.remark for case in cases if case.remark]
        if SYMMETRIC in remarks and len(set(remarks)) > 1:
            continue  # symmetric on one axis only, which helps no one
        if (when := _tidied(question, all_of(case.when for case in cases))) is not False:
            yield Solution(tuple(case.values for case in cases), when, remarks[0] if remarks else "")


def _tidied(question: Question, when: Condition) -> Condition:
    """With several conditions on one name merged, so that an impossible case drops out."""
    if isinstance(when, bool):
        return when
    amounts = names_in(*sizes_in(tuple((axis.padding, axis.output_padding) for axis in question.axes)))
    parts: list[Condition] = [part for part in conjuncts(when) if len(part.names) > 1]
    for name in sorted(when.names):
        own = [part for part in conjuncts(when) if part.names == {name}]
        domain = EVERYTHING if name in amounts else POSITIVE
        members = Solver().among(all_of(own), domain)
        if len(own) <= 1 and members.count() > 1:
            parts += own
        elif domain - members:
            parts.append(membership(symbol(name), members))
    return all_of(parts)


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
    if isinstance(after, int) and after < 0:
        return axis._replace(padding=(window.before, 0), output_padding=-window.after)
    return axis._replace(padding=(window.before, after))


def _why_none(question: Question) -> str:
    if question.quantity != "output":
        return f"no {question.quantity.replace('_', ' ')} gives this output"
    unmet = refusal(question, question.axes)
    return _reason(unmet) if unmet else "the output would be empty"


def _reason(unmet: Need) -> str:
    return unmet.message + (f": {unmet.fill(unmet.help)}" if unmet.help else "")
