"""Puts a failure, its cause and its checked fixes together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from convspec import limits
from convspec.analysis.verdict import SIZE_RULES, Failure, certain
from convspec.diagnostics import Diagnostic, Fix, Label
from convspec.diagnostics.budget import Budget
from convspec.diagnostics.words import counted, headline, listed
from convspec.fixes import input_sizes, insertions
from convspec.fixes.causes import Cause, cause_of, has_own_cause, hidden_failures, without_consequences
from convspec.fixes.changes import Change, count_changes
from convspec.fixes.checker import Advice, FixChecker, fault_of
from convspec.fixes.window_changes import instead_of_same, window_changes
from convspec.graph.network import Network
from convspec.layers.needs import ExpectedShape

_MOST_EDITS = 4
_NO_FIX = "no other input size, and no simple change to the layers before it, was found that fixes this"
_NO_EDIT = "no simple change to the layers before it was found that fixes this"


def errors(network: Network, failures: Sequence[Failure], budget: Budget) -> list[Diagnostic]:
    hidden = hidden_failures(network, failures) if network.is_spec else []
    failures = sorted([*failures, *hidden], key=lambda failure: failure.requirement.position)
    shown = without_consequences(failures[: limits.ERRORS])
    found = []
    for failure in shown:
        # A hidden failure's fixes are tried where it can be reached, beside everything else that fails there.
        base, others = (failure.network, certain(failure.network)) if failure in hidden else (network, shown)
        excused = (other for other in others if fault_of(other) != fault_of(failure))
        found.append(_error(FixChecker(base, excused, budget), failure, budget))
    if (more := len(failures) - limits.ERRORS) > 0:
        found[-1] = found[-1]._replace(notes=(*found[-1].notes, f"{counted(more, 'later error')} left out"))
    return found


def _error(checker: FixChecker, failure: Failure, budget: Budget) -> Diagnostic:
    requirement, need, example = failure.requirement, failure.requirement.need, failure.example
    if own := failure.network.explain(requirement, example):
        return own
    cause = cause_of(requirement, failure.network.graph) if need.rule in SIZE_RULES else Cause()
    message = headline(requirement.layer, need.message, example)
    labels = [*cause.labels, *requirement.origin.use_labels]
    notes = list(cause.notes)
    if failure.conflict:
        others = f"no other {listed(example)} {'works' if len(example) == 1 else 'work'}"
        message += f", and {others if example else 'no size works'}"
        notes += [f"`{other.layer}` needs {other.condition}" for other in failure.conflict]
    elif failure.always:
        message += ", and at every other size"
    else:
        claims = (checker.network.graph.claims.get(name) for name in example)
        labels += [Label(claim.span, "claimed here") for claim in claims if claim and claim.span]
    if requirement.layer in checker.network.view.strict_merges:
        notes.append("it runs only where one of the two has shrunk to 1, and broadcasts by accident")
    has_fixes = need.rule in (*SIZE_RULES, "unsupported-by-framework")
    advice = _search(checker, failure, cause) if has_fixes and checker.can_afford_a_copy() else Advice()
    cut_short = budget.take_notes()
    # Checked fixes; failing that, the shape rule's own hint; failing that, that there is none.
    help = advice.help or ([need.fill(need.help)] if need.help else [])
    if not help and need.rule in SIZE_RULES and requirement.layer and not cut_short:
        help = [_NO_EDIT if example else _NO_FIX]  # where one size fails, others may well work
    return Diagnostic(
        need.rule,
        message,
        requirement.span,
        layer=requirement.layer,
        labels=tuple(labels),
        notes=(*notes, *advice.notes, *cut_short),
        counterexample=dict(example) or None,
        causes=tuple(node.path for node in cause.blamed),
    ).with_help(help)


def _search(checker: FixChecker, failure: Failure, cause: Cause) -> Advice:
    rule = failure.requirement.need.rule
    # Where no value of a free size works, only a fixed size is left to change.
    tried_all = failure.conflict and not failure.example.keys() <= checker.network.graph.batch_sizes
    about_sizes = rule in SIZE_RULES and not tried_all and cause.axis != "channels"
    sizes, notes = input_sizes.advise(checker, failure) if about_sizes else Advice()
    edits = list(islice(_layer_fixes(checker, failure, cause), _MOST_EDITS)) if checker.network.is_spec else []
    # Where a layer rounded or ran out of input, the network is likely right and the size wrong.
    size_first = rule == "input-too-small" or any(step.rounds for step in cause.steps)
    return Advice([*sizes, *edits] if size_first else [*edits, *sizes], notes)


def _layer_fixes(checker: FixChecker, failure: Failure, cause: Cause) -> Iterator[Fix]:
    need, graph = failure.requirement.need, failure.network.graph
    offered: list[Change] = []
    partial = []
    for change in _changes(failure, cause):
        if any(change.edits and change.edits.items() <= wider.edits.items() for wider in offered):
            continue
        changed = change.apply(checker.network)
        left = checker.remaining(changed)
        if left == [] and not checker.broadcasts_by_accident(changed):
            offered.append(change)
            yield checker.fix(change.text, changed)
        elif left and all(has_own_cause(later, failure) for later in left):
            partial.append(
                (f"{change.text}; `{left[0].requirement.layer}` then fails for a reason of its own", changed)
            )
    if offered and not any(step.rounds for step in cause.steps):
        return
    if not offered:
        yield from (checker.fix(*each) for each in partial[:1])
    if failure.requirement.operands and cause.axis not in ("batch", "channels"):
        yield from insertions.matching(checker, failure)
    elif isinstance(need.about, ExpectedShape) and not offered:
        suspects = [step.node for step in cause.steps if step.remark and not step.rounds]
        yield from insertions.cropping(checker, failure, window_changes(graph, suspects))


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
