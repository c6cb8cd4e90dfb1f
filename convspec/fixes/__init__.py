"""From a failed requirement to a diagnostic: what failed, which layer caused it, and a checked fix."""

from __future__ import annotations

from convspec.analysis.space import SizeSpace
from convspec.analysis.verdict import UndecidedRequirement, Verdict
from convspec.analysis.weights import WithWeights
from convspec.diagnostics import Diagnostic
from convspec.graph.network import Network
from convspec.limits import Budget


def explain(network: Network, space: SizeSpace, verdict: Verdict, budget: Budget) -> list[Diagnostic]:
    """The errors and undecided requirements as findings. A sound network with fixed sizes imports nothing for it."""
    found: list[Diagnostic] = []
    if verdict.failures:
        from convspec.fixes.errors import errors

        found += errors(network, verdict.failures, budget)
    if space.domains and not isinstance(network, WithWeights):
        from convspec.fixes.weights import weight_findings

        found += weight_findings(network, space, verdict, budget)
    return [*found, *map(_undecided, verdict.unsettled)]


def _undecided(unsettled: UndecidedRequirement) -> Diagnostic:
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
