"""Help for a failure. Each fix is applied to a copy and checked again before it is offered."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from convspec.analysis.verdict import SIZE_RULES, Failure
from convspec.fixes import input_sizes, insertions
from convspec.fixes.causes import Cause
from convspec.fixes.change import Change
from convspec.fixes.count_changes import count_changes
from convspec.fixes.later import has_own_cause
from convspec.fixes.mending import Advice, Mending
from convspec.fixes.window_changes import instead_of_same, window_changes
from convspec.layers.needs import ExpectedShape

_MOST_EDITS = 4


def advise(trials: Mending, cause: Cause) -> Advice:
    network, failure = trials.network, trials.failure
    rule = failure.requirement.need.rule
    # Where no value of a free size works, only a fixed size is left to change.
    tried_all = failure.conflict and not failure.example.keys() <= network.graph.batch_sizes
    about_sizes = rule in SIZE_RULES and not tried_all and cause.axis != "channels"
    sizes, notes = input_sizes.advise(trials) if about_sizes else Advice()
    edits = list(islice(_edits(trials, cause), _MOST_EDITS)) if network.is_spec else []
    # Where a layer rounded or ran out of input, the network is likely right and the size wrong.
    size_first = rule == "input-too-small" or any(step.rounds for step in cause.steps)
    return Advice([*sizes, *edits] if size_first else [*edits, *sizes], notes)


def _edits(trials: Mending, cause: Cause) -> Iterator[str]:
    need, graph = trials.failure.requirement.need, trials.failure.network.graph
    offered: list[Change] = []
    partial = []
    for change in _changes(trials.failure, cause):
        if any(change.edits and change.edits.items() <= wider.edits.items() for wider in offered):
            continue
        changed = change.apply(trials.network)
        left = trials.remaining(changed)
        if left == [] and not trials.broadcasts_by_accident(changed):
            offered.append(change)
            yield change.text
        elif left and all(has_own_cause(later, trials.failure) for later in left):
            partial.append(f"{change.text}; `{left[0].requirement.layer}` then fails for a reason of its own")
    if offered and not any(step.rounds for step in cause.steps):
        return
    if not offered:
        yield from partial[:1]
    if trials.failure.requirement.operands and cause.axis not in ("batch", "channels"):
        yield from insertions.matching(trials)
    elif isinstance(need.about, ExpectedShape) and not offered:
        suspects = [step.node for step in cause.steps if step.remark and not step.rounds]
        yield from insertions.cropping(trials, window_changes(graph, suspects))


def _changes(failure: Failure, cause: Cause) -> Iterator[Change]:
    """Changes to options, likeliest first."""
    need, graph = failure.requirement.need, failure.network.graph
    node = next((node for node in graph.nodes if node.path == failure.requirement.layer), None)
    yield from count_changes(failure, node, cause)
    if node is not None and need.rule == "unsupported-by-framework" and need.option == "padding":
        yield from instead_of_same(graph, node)
    elif node is not None and need.rule == "input-too-small":
        yield from window_changes(graph, [node, *cause.blamed])
    elif need.rule in SIZE_RULES:
        yield from window_changes(graph, [step.node for step in cause.steps if step.remark])
