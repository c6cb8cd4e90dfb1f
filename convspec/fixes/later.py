"""Which later failures are faults of their own, and which only follow from an earlier one."""

from __future__ import annotations

from collections.abc import Sequence

from convspec.analysis.verdict import SIZE_RULES, Failure, certain, one_per_cause
from convspec.fixes.causes import cause_of
from convspec.graph import upstream
from convspec.graph.network import Network

_MOST_TO_TRACE = 50


def without_echoes(failures: Sequence[Failure]) -> list[Failure]:
    """With free sizes, layers have formulas even past one that no size gets through, and fail for its reason."""
    impassable = [failure for failure in failures if failure.conflict]
    return [later for later in failures if not any(_echoes(later, earlier) for earlier in impassable)]


def _echoes(later: Failure, earlier: Failure) -> bool:
    requirement = later.requirement
    if requirement.need.rule not in SIZE_RULES or requirement.position <= earlier.requirement.position:
        return False
    follows = any(node.path == earlier.requirement.layer for node in upstream(requirement.tensors))
    return follows and not has_own_cause(later, earlier)


def hidden_failures(network: Network, failures: Sequence[Failure]) -> list[Failure]:
    """Faults that a failed merge keeps from being reached, but that it did not cause."""
    merges = [failure for failure in failures if failure.requirement.operands]
    if not merges or any(failure.network is not network for failure in merges):
        return []
    known = {(failure.requirement.layer, failure.requirement.need.rule) for failure in failures}
    found: list[Failure] = []
    past_merges = network.changed(view=network.view._replace(past_merges=True))
    for later in one_per_cause(certain(past_merges))[:_MOST_TO_TRACE]:
        position = later.requirement.position
        earlier = [failure for failure in (*merges, *found) if failure.requirement.position < position]
        is_new = (later.requirement.layer, later.requirement.need.rule) not in known
        if is_new and all(has_own_cause(later, failure) for failure in earlier):
            found.append(later)
    return found


def has_own_cause(later: Failure, earlier: Failure) -> bool:
    """Whether `later` would fail however `earlier` were mended."""
    if later.requirement.need.rule not in SIZE_RULES:
        return later.requirement.need.rule == "unsupported-by-framework"
    cause, first = (cause_of(failure.requirement, failure.network.graph) for failure in (later, earlier))
    after = bool(cause.blamed) and all(node.index > earlier.requirement.position for node in cause.blamed)
    if cause.axis == "channels":
        return after or first.axis not in ("channels", "")
    # Two branches that part after the fault, and differ without any rounding, differ at every size.
    return after and bool(later.requirement.operands) and not any(step.rounds for step in cause.steps)
