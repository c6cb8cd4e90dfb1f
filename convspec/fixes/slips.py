"""Finds the number that was mistyped: the small change that leaves the network most like its siblings and custom.

Every number upstream of a failure is a suspect. Those that the graph shows are tried here, for any format.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from heapq import merge
from math import inf
from typing import Any, NamedTuple

from convspec import limits
from convspec.analysis.verdict import Failure, certain_failures
from convspec.diagnostics import TextEdit
from convspec.fixes.causes import Cause
from convspec.fixes.changes import CHECKED_OPTIONS, Change, WrittenOptions
from convspec.fixes.checker import fault_of
from convspec.fixes.recorded import QuickCheck, with_options
from convspec.graph import Graph, Node
from convspec.graph.conventions import (
    COUNTS,
    LIKE_A_SIBLING,
    PER_STEP,
    SPATIAL_OPTIONS,
    edit_cost,
    near,
    oddness,
    pattern,
)
from convspec.layers import Layer
from convspec.layers.needs import Merge
from convspec.layers.options import OptionError
from convspec.layers.spelling import shortest
from convspec.limits import Budget
from convspec.readers.spec.network import Spec
from convspec.readers.spec.numbers import WrittenNumber

# Costs and thresholds on the scale of `oddness`: 0 is usual, and 2 is what few would write on purpose.
_NOT_WRITTEN = 0.8
_FORGOTTEN_PADDING = 0.05
_OVERWRITES_ARITHMETIC = 1.0
_ABSURD = LIKE_A_SIBLING + 1.5 * PER_STEP
"""To stop being like a sibling, by one step, is not."""
_CONVINCING = -1.5
_BEATS_A_COUNT = -0.2
"""A layer's input that is stated by hand is easily left behind when the layer before is changed."""
_COSTS = {"kernel": 0.2, "filters": 0.3, "units": 0.3, "groups": 0.3, "size": -0.5}
"""Other weights cost more. An output size that gives exactly the count that is declared after it is no coincidence."""
_SWAPS = (("kernel", "stride"), ("stride", "padding"), ("kernel", "padding"))


class _Number(NamedTuple):
    """One number as it is written, or left out, with every layer that takes it."""

    option: str
    nodes: list[Node]
    value: Any
    cost: float


class _Candidate(NamedTuple):
    score: float
    """Below 0 if the network gains more in plausibility than the edit costs."""
    number: _Number
    options: Mapping[str, Any]


class Slips:
    """Changes that get past a failure at the sizes where it showed, best first. They have yet to be checked in full."""

    def __init__(self, failure: Failure, cause: Cause, budget: Budget) -> None:
        self._failure, self._cause, self._budget = failure, cause, budget
        self._network, self._need = failure.network, failure.requirement.need
        self._quick = QuickCheck(failure.requirement, failure.network.graph)
        self._written = WrittenOptions(failure.network)
        may_be_count = cause.axis.partition(" ")[0] in ("channels", "axis", "") or self._need.option == "in_features"
        spatial = ("factor",) if cause.axis == "channels" else SPATIAL_OPTIONS  # a pixel shuffle changes both
        self._options = (*spatial, *(COUNTS if may_be_count else ()))
        # Many changes make room or lift a refusal, so one that does proves little. Few make two sizes equal.
        is_in_expression = self._need.rule == "not-divisible" and self._need.about is None
        is_view = self._network.is_code and self._need.option == "shape"
        self._is_exact = self._need.rule == "shape-mismatch" or is_in_expression or is_view

    def undoing(self) -> Iterator[Change]:
        """Those that put right a number that is out of line."""
        yield from self._scoring(-inf, _CONVINCING, retyped=False)  # these are quick, and nearly always right
        is_stated = self._need.option in CHECKED_OPTIONS or (self._network.is_code and self._need.option == "shape")
        yield from self._scoring(-inf, _BEATS_A_COUNT if is_stated else 0 if self._is_exact else _CONVINCING)

    def plausible(self) -> Iterator[Change]:
        """Those that swap one ordinary number for another."""
        return self._scoring(0, _ABSURD) if self._is_exact else self._scoring(_CONVINCING, 0)

    def _scoring(self, least: float, most: float, *, retyped: bool = True) -> Iterator[Change]:
        direct = self._quickly_checked(each for each in self._ranked if least <= each.score < most)
        indirect = (each for each in self._retypings if least <= each[0] < most) if retyped else ()
        best_first = merge(direct, indirect, key=lambda each: round(each[0], 2))
        return (change for _, change in self._budget.shortlist(best_first, limits.FIX_CANDIDATES))

    def _quickly_checked(self, candidates: Iterable[_Candidate]) -> Iterator[tuple[float, Change]]:
        for score, number, options in candidates:
            linked = self._written.linked(number.nodes, options)
            try:
                passes = self._quick.passes({n: with_options(n.layer, new) for n, new in linked.items() if n.layer})
            except OptionError:  # the same number is another option too
                continue
            if not self._budget.spend(1 + self._quick.visited // limits.FIX_SCREENED_PER_LAYER):
                return
            if passes:
                yield score, self._written.change(number.nodes, options)

    @cached_property
    def _retypings(self) -> list[tuple[float, Change]]:
        # Above the point where two branches part, a size can matter only by being rounded.
        suspects = [step.node for step in self._cause.steps]
        if not suspects or self._cause.axis == "channels" or any(step.rounds for step in self._cause.steps):
            earlier = self._network.graph.nodes[: self._failure.requirement.position]
            suspects += reversed(self._quick.nodes or earlier)  # an expression that fails has no tensors
        found = retypings(self._failure, list(dict.fromkeys(suspects)), self._options, self._by_the_gap, self._budget)
        return sorted(found, key=lambda each: round(each[0], 2))

    # Ranking

    @cached_property
    def _ranked(self) -> list[_Candidate]:
        """Of equals, the one nearest to the failure comes first."""
        numbers = sorted(self._numbers(), key=lambda number: -self._oddness(number, {}))
        found = []
        oddest = self._budget.shortlist(numbers, limits.FIX_NUMBERS)
        for number in sorted(oddest, key=lambda number: -number.nodes[0].index):
            before = self._oddness(number, {})
            for options, cost in self._alternatives(number):
                try:
                    found.append(_Candidate(self._oddness(number, options) - before + cost, number, options))
                except OptionError:
                    continue
        return sorted(found, key=lambda candidate: round(candidate.score, 2))

    def _oddness(self, number: _Number, options: Mapping[str, Any]) -> float:
        """The mean over the different layers that take the number."""
        option, own = number.option, {node.origin.written or node.path for node in number.nodes}
        distinct = {pattern(node.layer, option): node.layer for node in number.nodes if node.layer}
        options = self._written.linked(number.nodes, options)[number.nodes[0]]
        total = 0.0
        for old in distinct.values():
            layer = with_options(old, options) if options else old
            has_sibling = not self._places.get(pattern(layer, option), own) <= own
            total += oddness(layer, option) - has_sibling * LIKE_A_SIBLING / (2 if option in COUNTS else 1)
        return total / len(distinct)

    @cached_property
    def _places(self) -> dict[Hashable, set[object]]:
        """Where each pattern is written."""
        found: dict[Hashable, set[object]] = {}
        for node, layer, option in self._settings(self._network.graph.nodes):
            found.setdefault(pattern(layer, option), set()).add(node.origin.written or node.path)
        return found

    # Candidates

    def _settings(self, nodes: Iterable[Node]) -> Iterator[tuple[Node, Layer, str]]:
        for node in nodes:
            if layer := node.layer:
                yield from ((node, layer, option) for option in self._options if option in layer.declared)

    def _numbers(self) -> Iterator[_Number]:
        uses: dict[tuple[Hashable, str], list[Node]] = {}
        for node, _, option in self._settings(self._network.graph.nodes):
            uses.setdefault((self._written.key(node, option), option), []).append(node)
        suspects = set(self._quick.nodes)
        for (_, option), nodes in uses.items():
            if suspects.isdisjoint(nodes) or (self._network.is_code and option not in nodes[0].origin.spellings):
                continue
            value, *others = (_value(node, option) for node in nodes)
            if value is None or any(other != value for other in others):
                continue
            cost = _COSTS.get(option, 0)
            if not any(self._written.is_given(node, option) for node in nodes):
                # A count of features that is worked out by hand is wrong more often than a padding is left out.
                is_counted = self._network.is_code and self._need.option in ("in_features", "shape")
                cost += _FORGOTTEN_PADDING if option.endswith("padding") and not is_counted else _NOT_WRITTEN
            elif self._written.is_computed(nodes[0], option):
                if self._network.is_spec:  # the numbers behind it are retyped
                    continue
                cost += _OVERWRITES_ARITHMETIC
            yield _Number(option, nodes, value, cost)

    def _alternatives(self, number: _Number) -> Iterator[tuple[Mapping[str, Any], float]]:
        """Other options, each with the cost of the edit."""
        option, nodes, value, cost = number
        for axis, old in enumerate(value if isinstance(value, list) else [value]):
            for new in self._near(option, old):
                whole = [*value[:axis], new, *value[axis + 1 :]] if isinstance(value, list) else new
                yield {option: whole}, cost + edit_cost(old, new, of_kernel=option == "kernel")
        given = {key for pair in _SWAPS for key in pair if self._written.is_given(nodes[0], key)}
        for other in (second for first, second in _SWAPS if first == option and {first, second} <= given):
            swapped, *rest = (_value(node, other) for node in nodes)
            if swapped not in (None, value) and all(each == swapped for each in rest):
                yield {option: swapped, other: value}, cost + 2 * PER_STEP

    def _near(self, option: str, old: int) -> list[int]:
        if option not in COUNTS:
            return near(old)
        values = {*range(old - 2, old + 3), 2 * old, old // 2, *self._by_the_gap(old)}
        return sorted(value for value in values if value != old and value >= 0)

    def _by_the_gap(self, old: int) -> set[int]:
        """A count, moved by as much as two counts differ that should be equal, but by no more than a factor of 8."""
        about = self._need.about
        a, b = about[:2] if isinstance(about, Merge) else self._need.mismatch or (0, 0)
        if not (isinstance(a, int) and isinstance(b, int) and a and b and "filters" in self._options):
            return set()
        return {new for new in (old + a - b, old + b - a, old * a // b, old * b // a) if old <= 8 * new <= 64 * old}


def _value(node: Node, option: str) -> int | list[int] | None:
    """None unless it is a whole number, or one for each axis."""
    value = shortest(option, node.layer.option(option)) if node.layer else None
    if value == "valid" or (value is None and option == "output_padding"):
        return 0
    items: Sequence[Any] = value if isinstance(value, list) else [value]
    return value if all(type(item) is int for item in items) else None


# Slips that a graph does not show: in a spec's expressions, blocks' arguments, defaults, repeats and constants.
# One such number may reach many options, so the spec is read again with each value that it may have been.

# On the scale of `oddness`.
_OTHER_LAYERS = 0.5
"""Which layers there are, and how many, was most likely meant."""
_FAILS_LATER = 0.5
_IDLE = 1.0
_EVIDENT = -1.5
"""No further copies are made after one that scores so well."""

_CHARACTERS_PER_LAYER = 50  # as costly to read as a layer is to build
_BY_ONE = re.compile(r"[*/]\s*1\b(?!\.)|(?<![\w.])1\s*\*")


def retypings(
    failure: Failure,
    suspects: Sequence[Node],
    options: Collection[str],
    other_counts: Callable[[int], Iterable[int]],
    budget: Budget,
) -> Iterator[tuple[float, Change]]:
    """The changes to numbers behind the `options` of `suspects` that get past the failure, each with its score.

    `other_counts` gives what a number of channels may have been, beyond the values near it.
    """
    spec = failure.network
    if not isinstance(spec, Spec) or spec.source is None:
        return
    graph, numbers = spec.graph, spec.numbers
    every = (failure.requirement.origin, *(node.origin for node in suspects))
    origins = [*budget.shortlist({(each.span, each.used_at): each for each in every}.values(), limits.FIX_NUMBERS)]
    # A block's argument may be what failed. An `expect` is what the author wants, so it is no suspect.
    found = [*numbers.behind(origins[0], {failure.requirement.need.option or ""} - {"expect"}, budget)]
    for origin in origins:
        found += (*numbers.behind(origin, options, budget), *numbers.around(origin, budget))
    # To leave out the layer that fails is no fix.
    own = {number for number in numbers.around(origins[0], budget, ["repeat"]) if number.where[-1] == "repeat"}
    counts = {number for origin in origins for number in numbers.behind(origin, COUNTS, budget)}
    counts -= {number for origin in origins for number in numbers.around(origin, budget, ["repeat"])}

    def values(number: WrittenNumber) -> list[int]:
        old = number.value
        return sorted(
            {old - 1, old + 1, 2 * old, old // 2, *(other_counts(old) if number in counts else ())} - {old, -1}
        )

    pairs = ((number, new) for number in dict.fromkeys(found) if number not in own for new in values(number))
    known = {fault_of(other) for other in certain_failures(spec)} - {fault_of(failure)}
    for number, new in budget.shortlist(pairs, limits.FIX_RETYPINGS):
        if not budget.spend(max(len(graph.nodes), len(spec.source.text) // _CHARACTERS_PER_LAYER)):
            return
        edit = TextEdit(number.span, str(new))
        if (changed := spec.rewritten([edit])) is None:
            continue
        left = [other for other in certain_failures(changed) if fault_of(other) not in known]
        if not all(_is_later(other, failure) for other in left):
            continue
        before, after = numbers.text(number), numbers.text(number, edit)
        score = edit_cost(number.value, new, of_kernel=_kernels(changed.graph, graph) != _kernels(graph, changed.graph))
        score += _disorder(changed.graph, graph) - _disorder(graph, changed.graph)
        score += _text_oddness(after, spec.source.text.count(after))
        score -= _text_oddness(before, spec.source.text.count(before) - 1)
        score += _OTHER_LAYERS * number.is_structural + _FAILS_LATER * bool(left)
        yield score, Change(numbers.advice(number, edit), retyped=edit)
        if score < _EVIDENT and not left:
            return


def _is_later(other: Failure, failure: Failure) -> bool:
    return fault_of(other) != fault_of(failure) and other.requirement.position > failure.requirement.position


def _text_oddness(text: str, siblings: int) -> float:
    """Of an expression or a list that the file has in so many other places."""
    return 0 if text.isdigit() else _IDLE * bool(_BY_ONE.search(text)) - LIKE_A_SIBLING * min(siblings, 2)


def _common(graph: Graph, other: Graph) -> Iterator[Layer]:
    """Its layers that `other` has too. A graph has none past a failure."""
    paths = {node.path for node in other.nodes if node.layer}
    return (node.layer for node in graph.nodes if node.layer and node.path in paths)


def _kernels(graph: Graph, other: Graph) -> list[object]:
    return [layer.option("kernel") for layer in _common(graph, other) if "kernel" in layer.declared]


def _disorder(graph: Graph, other: Graph) -> float:
    """How many different layers it has, and how unusual they are."""
    costs = {}
    for layer in _common(graph, other):
        for option in (each for each in (*SPATIAL_OPTIONS, *COUNTS) if each in layer.declared):
            if (key := pattern(layer, option)) not in costs:
                costs[key] = oddness(layer, option) + (0 if option in COUNTS else LIKE_A_SIBLING)
    return sum(costs.values())
