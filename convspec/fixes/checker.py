"""Checks a fix on a changed copy of the network before it is offered, for errors and lint rules alike."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from convspec import limits
from convspec.analysis.broadcasts import accidents, possible_accidents
from convspec.analysis.facts import SizeFacts
from convspec.analysis.space import SizeSpace
from convspec.analysis.verdict import Failure, certain, decide
from convspec.analysis.weights import VaryingWeight, Weight, varying_weights, weights_of
from convspec.diagnostics import Fix, NetworkError
from convspec.diagnostics.budget import Budget
from convspec.dims import all_of, names_in, negated
from convspec.dims.intset import IntSet, Range
from convspec.geometry.flow import Flows
from convspec.graph import Graph
from convspec.graph.network import Network


class Advice(NamedTuple):
    help: Sequence[Fix | str] = ()
    notes: Sequence[str] = ()


class Outcome(NamedTuple):
    space: SizeSpace
    failures: list[Failure]
    """Apart from those that are excused."""


class FixChecker:
    def __init__(self, network: Network, excused: Iterable[Failure], budget: Budget) -> None:
        """`excused` are the network's failures that a change need not mend."""
        self.network = network
        self._budget = budget
        self._excused = set(map(fault_of, excused))

    def can_afford_a_copy(self) -> bool:
        """Pays for it, if so."""
        graph = self.network.graph
        factor = limits.FIX_FREE_SIZE_FACTOR if set(graph.sizes) - graph.batch_sizes else 1
        return self._budget.spend(max(len(graph.nodes) * factor, limits.FIX_LEAST_LAYERS))

    def outcome(self, changed: Network) -> Outcome | None:
        """None if the budget is spent, if less of `changed` can be checked, or if it lets another weight vary."""
        if not self.can_afford_a_copy():
            return None
        try:
            space = SizeSpace(changed.graph)
            verdict = decide(changed, space)
        except NetworkError:
            return None
        if verdict.unsettled or len(changed.graph.unchecked) > len(self.network.graph.unchecked):
            return None
        if (now := _varying_layers(changed, space)) and not now <= self._old_varying_layers:
            return None
        return Outcome(space, self._unexcused(verdict.failures))

    def remaining(self, changed: Network) -> list[Failure] | None:
        """What fails in `changed`, apart from the excused failures. None if that cannot be told."""
        outcome = self.outcome(changed)
        return outcome.failures if outcome else None

    def mends(self, changed: Network) -> bool:
        return self.remaining(changed) == [] and not self.broadcasts_by_accident(changed)

    def broadcasts_by_accident(self, changed: Network) -> bool:
        """Whether `changed` runs only because of a new accident, which is no fix."""
        return not _accidents(changed.graph) <= self._old_accidents

    def space(self, changed: Network) -> SizeSpace:
        """The sizes at which `changed` runs, once the excused failures are mended."""
        space = SizeSpace(changed.graph)
        space.always_fails = bool(self._unexcused(certain(changed)))
        return space

    def under_claims(self, claims: Mapping[str, Sequence[Range]]) -> SizeSpace | None:
        """The network's sizes held to `claims`, if those would be proved. Raises `Undecided`."""
        members = {name: IntSet.covering(ranges) for name, ranges in claims.items()}
        if self.network.graph.unchecked or not members or not all(members.values()) or not self.can_afford_a_copy():
            return None
        space = SizeSpace(self.network.graph).within(members)
        about = all_of(condition for condition, _ in space.open if not condition.names.isdisjoint(members))
        varies = any(each.second is None or each.first.keys() & members.keys() for each in varying(self.network, space))
        return None if varies or space.smallest(negated(about)) is not None else space

    def fix(self, message: str, changed: Network, claims: Mapping[str, Sequence[Range]] = {}) -> Fix:
        """A change that has passed, with the edits that make it in a spec's text."""
        if not self.network.is_spec:
            return Fix(message)
        from convspec.readers.spec.edits import text_edits  # a model's fixes need no spec reader

        return Fix(message, text_edits(self.network, changed, claims))

    def _unexcused(self, failures: list[Failure]) -> list[Failure]:
        return [failure for failure in failures if fault_of(failure) not in self._excused]

    @cached_property
    def _old_accidents(self) -> set[str | None]:
        return _accidents(self.network.graph)

    @cached_property
    def _old_varying_layers(self) -> set[str]:
        """Every layer, if no size runs: mending that uncovers a varying weight, and does not cause it."""
        space = SizeSpace(self.network.graph)
        if space.always_fails or SizeFacts(space).sample is None:
            return {node.path for node in space.graph.nodes}
        return _varying_layers(self.network, space)


def fault_of(failure: Failure) -> object:
    """What stays the same about a failure in a changed copy."""
    requirement = failure.requirement
    return requirement.span or requirement.layer, requirement.need.rule


def varying(network: Network, space: SizeSpace) -> list[VaryingWeight]:
    """The weights that follow the batch or a spatial size."""
    graph = space.graph
    if not graph.sizes or not any(names_in(*weight.shape) for weight in weights_of(graph)):
        return []
    channels = channel_sizes(graph)
    # What a model does not learn, such as a grid, it may well compute for each input.
    return [each for each in varying_weights(space, channels) if network.is_spec or _is_learned(each.weight)]


def _is_learned(weight: Weight) -> bool:
    return not weight.is_known or weight.node.params != 0


def channel_sizes(graph: Graph) -> set[str]:
    """The free sizes that are neither a batch nor on a spatial axis."""
    channels = set(graph.sizes) - graph.batch_sizes
    for tensor, spatial in Flows(graph).spatial.items():
        channels -= names_in(*((tensor.shape or ())[axis] for axis in spatial.axes))
    return channels


def _varying_layers(network: Network, space: SizeSpace) -> set[str]:
    return {each.weight.node.path for each in varying(network, space)}


def _accidents(graph: Graph) -> set[str | None]:
    """The layers that broadcast by accident, at some size."""
    facts = SizeFacts(SizeSpace(graph))
    cautions = possible_accidents(graph)
    sometimes = {caution.layer for caution in cautions if facts.example(negated(caution.condition)) is not None}
    return sometimes | {accident.node.path for accident in accidents(graph)}
