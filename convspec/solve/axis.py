"""One axis of a question about a layer, in terms of the same window rules that `check` uses."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from convspec.dims import Condition, Size, Undecided, all_of, at_least, negated, substitute, symbol
from convspec.dims.bounds import bounds
from convspec.dims.condition import conjuncts, given
from convspec.dims.domains import Domains, hulls, membership, within
from convspec.dims.intset import EVERYTHING, IntSet
from convspec.dims.solver import Solver
from convspec.layers.window import Window, slide, spread
from convspec.solve.question import AxisValues, Question

MOST_CASES = 16
"""An answer in names is split into no more cases than this."""
_STEPS_TO_SIMPLIFY = 200


class AxisCase(NamedTuple):
    """Values for one axis that answer the question wherever `when` holds."""

    values: AxisValues
    when: Condition = True
    remark: str = ""


class AxisAnswer(NamedTuple):
    cases: list[AxisCase]
    range: IntSet | None = None
    """For a question in numbers, every value of the quantity."""
    notes: tuple[str, ...] = ()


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


def simplified(when: Condition, domains: Domains) -> Condition:
    """The same condition without the parts that go without saying, or False if it is found impossible."""
    when = within(when, hulls(domains))
    if isinstance(when, bool):
        return when
    parts: list[Condition] = []  # those on one name come first, since they keep a divisor in the others from 0
    narrowed = dict(domains)
    for name in sorted(when.names):
        own = [part for part in conjuncts(when) if part.names == {name}]
        narrowed[name] = members = Solver().among(all_of(own), domains[name])
        if not members:
            return False
        if domains[name] - members:
            parts += own if len(own) == 1 and members.count() > 1 else [membership(symbol(name), members)]
    ties: list[Condition] = [part for part in conjuncts(when) if len(part.names) > 1]
    if (rest := given(all_of(ties), pinned(all_of(parts)))) != all_of(ties):
        return simplified(all_of([*parts, rest]), domains)
    ties = [within(part, hulls(narrowed)) for part in ties]
    if impossible(all_of(ties), narrowed):
        return False
    for index in reversed(range(len(ties))):
        if impossible(all_of([*ties[:index], *ties[index + 1 :], negated(ties[index])]), narrowed):
            del ties[index]
    return all_of([*parts, *ties])


def pinned(when: Condition) -> dict[str, int]:
    """The names that a simplified condition fixes, as `k == 1` does."""
    parts = () if isinstance(when, bool) else conjuncts(when)
    own = ((name, Solver().among(part, EVERYTHING)) for part in parts if len(part.names) == 1 for name in part.names)
    return {name: members.min for name, members in own if members.count() == 1}


def impossible(condition: Condition, domains: Domains) -> bool:
    """False where that is not quick to prove, which only leaves a condition longer."""
    with suppress(Undecided):
        return Solver(_STEPS_TO_SIMPLIFY).smallest(condition, domains) is None
    return False
