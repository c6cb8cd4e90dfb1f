"""Puts a failure, its cause and its fixes together."""

from __future__ import annotations

from collections.abc import Sequence

from convspec.analysis.verdict import SIZE_RULES, Failure, certain
from convspec.diagnostics import Diagnostic, Label
from convspec.diagnostics.words import counted, headline, listed
from convspec.fixes import fixes
from convspec.fixes.causes import Cause, cause_of
from convspec.fixes.later import hidden_failures, without_echoes
from convspec.fixes.mending import Advice, Mending, effort_for
from convspec.graph.network import Network

_MOST_TO_SHOW = 100
_NO_FIX = "no other input size, and no simple change to the layers before it, was found that fixes this"
_NO_EDIT = "no simple change to the layers before it was found that fixes this"


def errors(network: Network, failures: Sequence[Failure]) -> list[Diagnostic]:
    effort = effort_for(network.graph)
    hidden = hidden_failures(network, failures) if network.is_spec and effort.spend() else []
    failures = sorted([*failures, *hidden], key=lambda failure: failure.requirement.position)
    shown = without_echoes(failures[:_MOST_TO_SHOW])
    found = []
    for failure in shown:
        if failure in hidden:  # its fixes are tried where it can be reached, beside everything else that fails there
            found.append(_error(Mending(failure.network, failure, certain(failure.network), effort)))
        else:
            found.append(_error(Mending(network, failure, shown, effort)))
    if (more := len(failures) - _MOST_TO_SHOW) > 0:
        found[-1] = found[-1]._replace(notes=(*found[-1].notes, f"{counted(more, 'later error')} left out"))
    return found


def _error(trials: Mending) -> Diagnostic:
    failure = trials.failure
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
        claims = (trials.network.graph.claims.get(name) for name in example)
        labels += [Label(claim.span, "claimed here") for claim in claims if claim and claim.span]
    if requirement.layer in trials.network.view.strict_merges:
        notes.append("it runs only where one of the two has shrunk to 1, and broadcasts by accident")
    advice = _advice(trials, cause)
    return Diagnostic(
        need.rule,
        message,
        requirement.span,
        layer=requirement.layer,
        labels=tuple(labels),
        notes=(*notes, *advice.notes),
        help=tuple(advice.help),
        counterexample=dict(example) or None,
        causes=tuple(node.path for node in cause.blamed),
    )


def _advice(trials: Mending, cause: Cause) -> Advice:
    """Checked fixes; failing that, the shape rule's own hint; failing that, that there is none."""
    requirement, need = trials.failure.requirement, trials.failure.requirement.need
    has_fixes = need.rule in (*SIZE_RULES, "unsupported-by-framework") and not trials.effort.used_up
    advice = fixes.advise(trials, cause) if has_fixes else Advice()
    if advice.help:
        return advice
    if need.help:
        return advice._replace(help=[need.fill(need.help)])
    searched_in_full = need.rule in SIZE_RULES and requirement.layer and not trials.effort.used_up
    none = _NO_EDIT if trials.failure.example else _NO_FIX  # where one size fails, others may well work
    return advice._replace(help=[none] if searched_in_full else [])
