"""Solves one axis of one layer for the quantity that a question asks for.

The quantity becomes a name, x. Giving the wanted output, in a way that the framework runs, is a condition on it.
In numbers the solver gives the exact set. In names the condition is taken apart into ranges of x.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import count, islice, product
from typing import NamedTuple

from convspec import limits
from convspec.diagnostics import UsageError
from convspec.dims import (
    Condition,
    Size,
    Undecided,
    all_of,
    any_of,
    at_least,
    at_most,
    ceil_div,
    divisible,
    equal,
    maximum,
    minimum,
    names_in,
    negated,
    substitute,
    symbol,
    unequal,
)
from convspec.dims.cases import selection_cases
from convspec.dims.comparison import Comparison
from convspec.dims.condition import Junction
from convspec.dims.formula import FloorDiv
from convspec.dims.intset import EVERYTHING, IntSet
from convspec.dims.operations import Selection
from convspec.dims.single import possible
from convspec.dims.solver import Solver
from convspec.layers.window import span_of
from convspec.solve.axis import (
    MOST_CASES,
    AxisAnswer,
    AxisCase,
    impossible,
    margins,
    never_negative,
    not_negative,
    pinned,
    simplified,
    window_of,
)
from convspec.solve.confirming import framework_needs, reason, refusal
from convspec.solve.question import AxisValues, Question

_X = "unknown quantity"  # no name that a user can type
ENDLESS_LISTED = 5
SYMMETRIC = "the smallest symmetric padding with this output size; its windows are shifted, so its values differ"
_UNEVEN = "the total is odd, so the split is uneven"


class _Range(NamedTuple):
    """Wherever `when` holds, every x that is at least all of `lows` and at most all of `highs`."""

    lows: tuple[Size, ...] = ()
    highs: tuple[Size, ...] = ()
    when: Condition = True


def solve_axis(question: Question, index: int) -> AxisAnswer:
    axis = question.axes[index]
    if question.quantity == "output":
        output = window_of(question, axis).output
        # A window fits as often as it does at stride 1, or not at all, and that has no rounding.
        places = output if question.transposed else window_of(question, axis._replace(stride=1)).output
        return AxisAnswer([AxisCase(axis._replace(output=output), at_least(places, 1))])
    same = axis.output == "same"
    if same:
        output = axis.input * axis.stride if question.transposed else ceil_div(axis.input, axis.stride)
        axis = axis._replace(output=output)
    if question.quantity == "padding":
        return least_padding(question, axis, same=same)
    inverse = _Inverse(question, axis, question.axes[:index] + question.axes[index + 1 :])
    return _kernel_and_padding(inverse) if axis.padding is None else inverse.answer()


class _Inverse(NamedTuple):
    """One axis of a question, to be solved for a quantity other than padding or the output."""

    question: Question
    axis: AxisValues
    others: tuple[AxisValues, ...]
    """The other axes matter to a framework: Keras refuses a stride on one with a dilation on another."""

    @property
    def least(self) -> int:
        return 0 if self.question.quantity == "output_padding" else 1

    @property
    def domains(self) -> dict[str, IntSet]:
        return self.axis.domains | self.question.domains

    def having(self, value: Size) -> AxisValues:
        return self.axis._replace(**{self.question.quantity: value})

    def padded(self, amount: Size) -> _Inverse:
        return self._replace(axis=self.axis._replace(padding=(amount, amount)))

    def answer(self) -> AxisAnswer:
        fits, runs = self._conditions()
        if all(isinstance(each, bool) or each.names == {_X} for each in (fits, runs)):
            return self._in_numbers(fits, runs)
        cases, notes, quantity = [], [], self.question.quantity.replace("_", " ")
        for low, high, when in self.ranges():
            if high is None:
                cases.append(AxisCase(self.having(low), when, f"or any larger {quantity}"))
            elif isinstance(width := high - low, int) and width < MOST_CASES:
                cases += [AxisCase(self.having(low + step), when) for step in range(width + 1)]
            else:
                cases += [AxisCase(self.having(low), when, "the least"), AxisCase(self.having(high), when, "the most")]
                notes.append(f"every {quantity} from {low} to {high} gives this output{_clause(when)}")
        return AxisAnswer(cases, notes=tuple(notes))

    def ranges(self) -> list[tuple[Size, Size | None, Condition]]:
        """The least x, the most if there is one, and when they apply."""
        found: list[tuple[Size, Size | None, Condition]] = []
        for lows, highs, when in _ranges(self.axis, all_of(self._conditions())):
            lows = (*lows, self.least)
            not_empty = (at_most(low, high) for low in lows for high in highs)
            if (when := simplified(all_of([when, *not_empty]), self.domains)) is False:
                continue
            lows, highs = (tuple(substitute(end, pinned(when)) for end in ends) for ends in (lows, highs))
            if exact := [low for low in lows if low in highs]:
                found.append((exact[0], exact[0], when))
            else:
                high = reduce(partial(self._tighter, minimum, when), highs) if highs else None
                found.append((reduce(partial(self._tighter, maximum, when), lows), high, when))
        return list(dict.fromkeys(found))

    def _conditions(self) -> tuple[Condition, Condition]:
        """That x gives the output, and what the framework asks of x."""
        x = self.having(symbol(_X))
        short, spare = margins(self.question, x)
        fits = equal(short, 0) if short == -spare else all_of([at_least(short, 0), at_least(spare, 0)])
        needs = framework_needs(self.question, self._layer(x))
        return fits, all_of(need for need in needs if not isinstance(need, bool) and _X in need.names)

    def _layer(self, axis: AxisValues) -> list[AxisValues]:
        """`axis`, and the others at the value that asks least of it."""
        least = {self.question.quantity: self.least}
        return [axis, *(other._replace(padding=other.padding or axis.padding, **least) for other in self.others)]

    def _in_numbers(self, fits: Condition, runs: Condition) -> AxisAnswer:
        fitting = Solver().among(fits, IntSet.between(self.least))
        found = Solver().among(runs, fitting)
        # One more than is shown, so that the cut is noticed.
        listed = islice(found, limits.LAYER_SOLUTIONS + 1 if found.is_finite else ENDLESS_LISTED)
        best_is_refused = bool(fitting) and fitting.min not in found
        unmet = refusal(self.question, [self.having(fitting.min)]) if best_is_refused else None
        return AxisAnswer([AxisCase(self.having(value)) for value in listed], found, (reason(unmet),) if unmet else ())

    def _tighter(self, pick: Callable[[Size, Size], Size], when: Condition, a: Size, b: Size) -> Size:
        """`pick(a, b)`, which is just one of them if `when` settles their order."""
        for lesser, greater in ((a, b), (b, a)):
            if impossible(all_of([when, at_least(lesser, greater + 1)]), self.domains):
                return greater if pick is maximum else lesser
        return pick(a, b)


def _ranges(axis: AxisValues, condition: Condition) -> list[_Range]:
    """Ranges of x that together are exactly where `condition` holds."""
    if isinstance(condition, bool) or _X not in condition.names:
        return [] if condition is False else [_Range(when=condition)]
    if isinstance(condition, Junction):
        parts = [_ranges(axis, part) for part in condition.parts]
        if not condition.every:
            return [found for part in parts for found in part]
        return [
            _Range(sum(lows, ()), sum(highs, ()), all_of(whens))
            for lows, highs, whens in (zip(*chosen, strict=True) for chosen in product(*parts))
        ]
    value = condition.value
    for operation in value.operations():
        if isinstance(operation, Selection) and _X in names_in(*operation.operands):
            cases = selection_cases(operation)
            split = (all_of([when, condition.with_value(value.replace(operation, size))]) for when, size in cases)
            return _ranges(axis, any_of(split))
        if condition.relation == "nonnegative" and isinstance(operation, FloorDiv) and not names_in(operation.divisor):
            # a//d + rest >= 0 is a + rest*d >= 0, as where a pool may pad by half its kernel.
            rest = value - operation.of(*operation.operands)
            if _X not in names_in(rest):
                return _ranges(axis, at_least(operation.dividend + rest * operation.divisor, 0))
    if condition.relation == "zero" and not condition.affirmed:
        return _ranges(axis, any_of([at_least(value, 1), at_most(value, -1)]))
    return _linear_ranges(axis, condition)


def _linear_ranges(axis: AxisValues, comparison: Comparison) -> list[_Range]:
    """For `slope*x + rest` compared with 0. A slope in names may be 0, as a dilation's is for a kernel of 1."""
    rest = substitute(comparison.value, {_X: 0})
    slope = substitute(comparison.value, {_X: 1}) - rest
    if comparison.relation == "multiple" or comparison.value != rest + slope * symbol(_X):
        raise UsageError("with these options that quantity has no closed form, so give numbers in place of names")
    found = []
    for sign in (1, -1):
        if never_negative(axis, -sign * slope):
            continue
        step, target = sign * slope, -sign * rest
        when = at_least(step, 1)
        if comparison.relation == "zero":
            found.append(_Range((target // step,), (target // step,), all_of([when, divisible(target, step)])))
        elif sign > 0:
            found.append(_Range(lows=(ceil_div(target, step),), when=when))
        else:
            found.append(_Range(highs=(target // step,), when=when))
    if not any(never_negative(axis, sign * slope - 1) for sign in (1, -1)):
        found.append(_Range(when=all_of([equal(slope, 0), comparison.with_value(rest)])))
    return found


def _kernel_and_padding(inverse: _Inverse) -> AxisAnswer:
    """With no padding given: the first few even paddings that have a kernel, and the rule for all of them."""
    name = "p"
    while name in inverse.question.domains:
        name += "p"
    notes = []
    paddings: IntSet | None
    try:
        general = inverse.padded(symbol(name)).ranges()
        for low, high, when in general:
            kernels = low if low == high else f"{low} or larger" if high is None else f"{low} to {high}"
            notes.append(f"in general, padding {name} goes with kernel {kernels}{_clause(when)}")
        domains = inverse.question.domains | {name: EVERYTHING}
        paddings = Solver().values(name, any_of(when for *_, when in general), domains)
    except (UsageError, Undecided):
        paddings = None
    tried = islice(count() if paddings is None else paddings, limits.SOLVE_PADDINGS + 1)
    listed = list(islice(filter(None, (inverse.padded(amount).answer().cases for amount in tried)), ENDLESS_LISTED))
    if paddings is None:
        stopped = f"paddings past {limits.SOLVE_PADDINGS} were not tried"
        if len(listed) == ENDLESS_LISTED:
            stopped = f"only the first {ENDLESS_LISTED} paddings are listed"
        notes.append(stopped if notes else f"there is no general rule, and {stopped}")
    return AxisAnswer([case for cases in listed for case in cases], notes=tuple(notes))


def _clause(when: Condition) -> str:
    return "" if when is True else f", when {when}"


# Padding: the least that gives the output, and how to share it between the sides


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
            cases.append(AxisCase(axis._replace(padding=((totals.min + 1) // 2,) * 2), True, SYMMETRIC))
        return AxisAnswer(cases, totals)
    by_total: dict[Size, list[Condition]] = {}
    for when, total in _by_residue(axis, -short):
        by_total.setdefault(total if never_negative(axis, total) else maximum(total, 0), []).append(when)
    reachable = same or not_negative(axis, spare)  # no window gives more than `same` unpadded
    whens = {total: True if len(by_total) == 1 else any_of(conditions) for total, conditions in by_total.items()}
    cases = [case for total, when in whens.items() for case in _shared(axis, total, all_of([when, reachable]))]
    return AxisAnswer([_with_symmetric_remark(question, case) for case in cases])


def _with_symmetric_remark(question: Question, case: AxisCase) -> AxisCase:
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


def _shared(axis: AxisValues, total: Size, when: Condition) -> Iterator[AxisCase]:
    """`total` shared between both sides, with the odd pixel after."""
    halves = axis._replace(padding=(total // 2, ceil_div(total, 2)))
    even = divisible(total, 2)
    if isinstance(even, bool):
        yield AxisCase(halves, when, "" if even else _UNEVEN)
    elif not isinstance(total, int) and next(total.operations(), None) is not None:
        yield AxisCase(halves, when, f"{total} in all")
    else:
        yield AxisCase(axis._replace(padding=(total // 2,) * 2), all_of([when, even]))
        yield AxisCase(halves, all_of([when, negated(even)]), _UNEVEN)


def _cropping(question: Question, bare: AxisValues) -> Iterator[AxisCase]:
    """A transposed convolution's padding takes off what its full result has too much."""
    total, _ = margins(question, bare)
    yield from (case for case in _shared(bare, total, not_negative(bare, total)) if case.when is not False)
    if bare.output_padding is not None:
        return
    full = (bare.input - 1) * bare.stride + span_of(bare.kernel, bare.dilation)
    if not never_negative(bare, total):
        yield AxisCase(
            bare._replace(output_padding=bare.output - full),
            at_most(total, -1),
            "too short even uncropped, so it needs output padding",
        )
    if isinstance(total, int) and total > 0 and total % 2 and total == full - bare.output:
        yield AxisCase(bare._replace(padding=((total + 1) // 2,) * 2, output_padding=1), True, SYMMETRIC)
