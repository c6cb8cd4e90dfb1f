"""From a failed requirement to a diagnostic: what failed, which layer caused it, and a checked fix."""

from __future__ import annotations

from convspec.analysis.verdict import Unsettled, Verdict
from convspec.diagnostics import Diagnostic
from convspec.graph.network import Network


def explain(network: Network, verdict: Verdict) -> list[Diagnostic]:
    unsettled = list(map(_undecided, verdict.unsettled))
    if not verdict.failures:
        return unsettled
    from convspec.fixes.errors import errors  # a sound network needs none of this package

    return errors(network, verdict.failures) + unsettled


def _undecided(unsettled: Unsettled) -> Diagnostic:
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
