"""Finds the number that was mistyped: the small change that leaves the network most like its siblings and custom.

It reads only the graph, so it works for any format. Every number upstream of a failure is a suspect.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from convspec import limits
from convspec.analysis.verdict import Failure
from convspec.diagnostics.budget import Budget
from convspec.fixes.causes import Cause
from convspec.fixes.changes import Change, Numbers
from convspec.fixes.recorded import Screen, with_options
from convspec.graph import Node
from convspec.graph.conventions import COUNTS, SPATIAL_OPTIONS, oddness, pattern
from convspec.layers import Layer
from convspec.layers.needs import Merge
from convspec.layers.options import OptionError
from convspec.layers.spelling import shortest

# On the scale of `oddness`.
_LIKE_A_SIBLING = 1.0
_PER_STEP = 0.15
_NOT_WRITTEN = 0.8
_FORGOTTEN_PADDING = 0.05
_OVERWRITES_ARITHMETIC = 1.0
_MAKES_POINTWISE = 1.5
_ABSURD = 1.0
_CONVINCING = -1.5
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
        self._network, self._need, self._budget = failure.network, failure.requirement.need, budget
        self._screen = Screen(failure.requirement, failure.network.graph)
        self._written = Numbers(failure.network)
        may_be_count = cause.axis in ("channels", "") or self._need.option == "in_features"
        self._options = (*(SPATIAL_OPTIONS if cause.axis != "channels" else ()), *(COUNTS if may_be_count else ()))
        # Many changes make room or lift a refusal, so one that does proves little. Few make two sizes equal.
        self._is_exact = self._need.rule == "shape-mismatch"

    def undoing(self) -> Iterator[Change]:
        """Those that put right a number that is out of line."""
        return self._screened(each for each in self._ranked if each.score < (0 if self._is_exact else _CONVINCING))

    def plausible(self) -> Iterator[Change]:
        """Those that swap one ordinary number for another."""
        least = 0 if self._is_exact else _CONVINCING
        most = _ABSURD if self._is_exact else 0
        return self._screened(each for each in self._ranked if least <= each.score < most)

    def _screened(self, candidates: Iterable[_Candidate]) -> Iterator[Change]:
        def passing() -> Iterator[Change]:
            for _, number, options in candidates:
                linked = self._written.linked(number.nodes, options)
                try:
                    passes = self._screen.passes(
                        {n: with_options(n.layer, new) for n, new in linked.items() if n.layer}
                    )
                except OptionError:  # the same number is another option too
                    continue
                if not self._budget.spend(1 + self._screen.visited // limits.FIX_SCREENED_PER_LAYER):
                    return
                if passes:
                    yield self._written.change(number.nodes, options)

        return islice(passing(), limits.FIX_CANDIDATES)

    # Ranking

    @cached_property
    def _ranked(self) -> list[_Candidate]:
        """Of equals, the one nearest to the failure comes first."""
        numbers = sorted(self._numbers(), key=lambda number: -self._oddness(number, {}))
        found = []
        for number in sorted(numbers[: limits.FIX_NUMBERS], key=lambda number: -number.nodes[0].index):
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
            total += oddness(layer, option) - has_sibling * _LIKE_A_SIBLING / (2 if option in COUNTS else 1)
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
            uses.setdefault((self._written.find(node, option).key, option), []).append(node)
        suspects = set(self._screen.nodes)
        for (_, option), nodes in uses.items():
            if suspects.isdisjoint(nodes) or (self._network.is_code and option not in nodes[0].origin.spellings):
                continue
            value, *others = (_value(node, option) for node in nodes)
            if value is None or any(other != value for other in others):
                continue
            cost = _COSTS.get(option, 0)
            if not any(self._written.is_given(node, option) for node in nodes):
                cost += _FORGOTTEN_PADDING if option.endswith("padding") else _NOT_WRITTEN
            elif self._written.find(nodes[0], option).is_computed:
                cost += _OVERWRITES_ARITHMETIC
            yield _Number(option, nodes, value, cost)

    def _alternatives(self, number: _Number) -> Iterator[tuple[Mapping[str, Any], float]]:
        """Other options, each with the cost of the edit."""
        option, nodes, value, cost = number
        for axis, old in enumerate(value if isinstance(value, list) else [value]):
            for new in self._near(option, old):
                whole = [*value[:axis], new, *value[axis + 1 :]] if isinstance(value, list) else new
                flattens = option == "kernel" and new == 1 and old % 2
                yield {option: whole}, cost + _PER_STEP * _steps(old, new) + flattens * _MAKES_POINTWISE
        given = {key for pair in _SWAPS for key in pair if self._written.is_given(nodes[0], key)}
        for other in (second for first, second in _SWAPS if first == option and {first, second} <= given):
            swapped, *rest = (_value(node, other) for node in nodes)
            if swapped not in (None, value) and all(each == swapped for each in rest):
                yield {option: swapped, other: value}, cost + 2 * _PER_STEP

    def _near(self, option: str, old: int) -> list[int]:
        values = {*range(old - 2, old + 3), 2 * old, old // 2}
        if option in COUNTS:
            about = self._need.about
            a, b = about[:2] if isinstance(about, Merge) else self._need.mismatch or (0, 0)
            if isinstance(a, int) and isinstance(b, int) and a and b:
                values |= {old + a - b, old + b - a, old * a // b, old * b // a}
        else:
            values |= {*range(8)}
        return sorted(value for value in values if value != old and value >= 0)


def _value(node: Node, option: str) -> int | list[int] | None:
    """None unless it is a whole number, or one for each axis."""
    value = shortest(option, node.layer.option(option)) if node.layer else None
    if value == "valid" or (value is None and option == "output_padding"):
        return 0
    items: Sequence[Any] = value if isinstance(value, list) else [value]
    return value if all(type(item) is int for item in items) else None


def _steps(old: int, new: int) -> int:
    """How far apart two numbers are for a typist."""
    return 1 if old == 2 * new or new == 2 * old else min(abs(new - old), 4)
