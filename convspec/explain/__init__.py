"""From a failed requirement to a diagnostic: what failed, which layer caused it, and a checked fix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from convspec.analysis.verdict import SIZE_RULES, Failure, Unsettled, certain
from convspec.diagnostics import Diagnostic, Label
from convspec.graph import Requirement
from convspec.network import Network
from convspec.words import assignments, counted, listed

if TYPE_CHECKING:
    from convspec.explain.trial import Trials

_MOST_TO_SHOW = 100


def explain(network: Network, failures: Sequence[Failure]) -> list[Diagnostic]:
    if not failures:
        return []
    from convspec.explain.hidden import hidden_failures
    from convspec.explain.trial import Effort, Trials

    effort = Effort(network)
    hidden = hidden_failures(network, failures) if network.is_spec and effort.spend() else []
    failures = sorted([*failures, *hidden], key=lambda failure: failure.requirement.position)
    shown = failures[:_MOST_TO_SHOW]
    found = [
        # A hidden fault's fixes are tried where it can be reached, beside everything else that fails there.
        _explain(Trials(failure.network, failure, certain(failure.network), effort))
        if failure in hidden
        else _explain(Trials(network, failure, shown, effort))
        for failure in shown
    ]
    if more := len(failures) - len(shown):
        found[-1] = found[-1]._replace(notes=(*found[-1].notes, f"{counted(more, 'later error')} left out"))
    return found


def headline(requirement: Requirement) -> str:
    return f"layer `{requirement.layer}`: {requirement.need.message}" if requirement.layer else requirement.need.message


def _explain(trials: Trials) -> Diagnostic:
    from convspec.explain import causes, fixes

    network, failure = trials.network, trials.failure
    requirement, need, example = failure.requirement, failure.requirement.need, failure.example
    if own := failure.network.explain(requirement, example):
        return own
    cause = causes.cause_of(requirement, failure.network.graph) if need.rule in SIZE_RULES else causes.Cause()
    message = headline(requirement) + (f" when {assignments(example)}" if example else "")
    labels = [*cause.labels, *(Label(span, "in the block used here") for span in requirement.origin.used_at[:2])]
    notes = list(cause.notes)
    if failure.conflict:
        others = f"no other {listed(example)} {'works' if len(example) == 1 else 'work'}"
        message += f", and {others if example else 'no size works'}"
        notes += [f"`{other.layer}` needs {other.condition}" for other in failure.conflict]
    elif failure.always:
        message += ", and at every other size"
    else:
        claims = (network.graph.claims.get(name) for name in example)
        labels += [Label(claim.span, "claimed here") for claim in claims if claim and claim.span]
    help = [need.fill(need.help)] if need.help else []
    if need.rule in (*SIZE_RULES, "unsupported-by-framework") and not trials.effort.used_up:
        advice = fixes.advise(trials, cause)
        notes += advice.notes
        help = advice.help or help
        if not help and need.rule in SIZE_RULES and requirement.layer and not trials.effort.used_up:
            help = ["no other input size, and no simple change to the layers before it, was found that fixes this"]
    return Diagnostic(
        need.rule,
        message,
        requirement.span,
        layer=requirement.layer,
        labels=tuple(labels),
        notes=tuple(notes),
        help=tuple(help),
        counterexample=dict(example) or None,
        causes=tuple(node.path for node in cause.blamed),
    )


def explain_unsettled(unsettled: Unsettled) -> Diagnostic:
    requirement = unsettled.requirement
    subject = f"layer `{requirement.layer}`" if requirement.layer else "the input"
    return Diagnostic(
        "undecided",
        f"{subject}: could neither prove nor refute `{requirement.condition}`",
        requirement.span,
        "error" if unsettled.claimed else "warning",
        requirement.layer,
        notes=(unsettled.reason,),
        help=("give the sizes a claim with a `max`, so that each can be tried, or fix them with `--set`",),
    )
