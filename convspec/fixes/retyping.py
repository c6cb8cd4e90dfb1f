"""Slips that a graph does not show: in a spec's expressions, blocks' arguments, defaults, repeats and constants.

One such number may reach many options, so the spec is read again with each value that it may have been.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice

from convspec import limits
from convspec.analysis.verdict import Failure, certain
from convspec.diagnostics import TextEdit
from convspec.diagnostics.budget import Budget
from convspec.fixes.changes import Change
from convspec.fixes.checker import fault_of
from convspec.graph import Graph, Node
from convspec.graph.conventions import COUNTS, LIKE_A_SIBLING, SPATIAL_OPTIONS, edit_cost, oddness, pattern
from convspec.layers import Layer
from convspec.readers.spec.network import Spec
from convspec.readers.spec.numbers import WrittenNumber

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
    origins = [*{(origin.span, origin.used_at): origin for origin in every}.values()][: limits.FIX_NUMBERS]
    # A block's argument may be what failed. An `expect` is what the author wants, so it is no suspect.
    found = [*numbers.behind(origins[0], {failure.requirement.need.option or ""} - {"expect"})]
    found += [number for origin in origins for number in (*numbers.behind(origin, options), *numbers.around(origin))]
    # To leave out the layer that fails is no fix.
    own = {number for number in numbers.around(origins[0], ["repeat"]) if number.where[-1] == "repeat"}
    counts = {number for origin in origins for number in numbers.behind(origin, COUNTS)}
    counts -= {number for origin in origins for number in numbers.around(origin, ["repeat"])}

    def values(number: WrittenNumber) -> list[int]:
        old = number.value
        return sorted(
            {old - 1, old + 1, 2 * old, old // 2, *(other_counts(old) if number in counts else ())} - {old, -1}
        )

    pairs = ((number, new) for number in dict.fromkeys(found) if number not in own for new in values(number))
    known = {fault_of(other) for other in certain(spec)} - {fault_of(failure)}
    for number, new in islice(pairs, limits.FIX_RETYPINGS):
        if not budget.spend(max(len(graph.nodes), len(spec.source.text) // _CHARACTERS_PER_LAYER)):
            return
        edit = TextEdit(number.span, str(new))
        if (changed := spec.rewritten([edit])) is None:
            continue
        left = [other for other in certain(changed) if fault_of(other) not in known]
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
