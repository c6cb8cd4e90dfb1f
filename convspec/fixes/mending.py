"""The trials of the fixes for one failure."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from convspec.analysis.broadcasts import accidents
from convspec.analysis.facts import SizeFacts
from convspec.analysis.space import SizeSpace, broadcast_cautions
from convspec.analysis.trials import Effort, Trials, fault_of
from convspec.analysis.verdict import Failure
from convspec.dims import negated
from convspec.graph import Graph
from convspec.graph.network import Network

_LAYERS_TO_SPEND = 20_000
_LEAST_COST = 100
_COST_OF_FREE_SIZES = 10


class Advice(NamedTuple):
    help: Sequence[str] = ()
    notes: Sequence[str] = ()


def effort_for(graph: Graph) -> Effort:
    """What looking for fixes may cost for one network is counted in layers built again."""
    cost = len(graph.nodes) * (_COST_OF_FREE_SIZES if set(graph.sizes) - graph.batch_sizes else 1)
    return Effort(_LAYERS_TO_SPEND // max(cost, _LEAST_COST))


class Mending(Trials):
    def __init__(self, network: Network, failure: Failure, failures: Sequence[Failure], effort: Effort) -> None:
        super().__init__(network, (other for other in failures if fault_of(other) != fault_of(failure)), effort)
        self.failure = failure

    def remaining(self, changed: Network) -> list[Failure] | None:
        """What fails in `changed`, apart from the network's other faults. None if that cannot be told."""
        outcome = self.outcome(changed)
        return outcome.failures if outcome else None

    def mends(self, changed: Network) -> bool:
        return self.remaining(changed) == [] and not self.broadcasts_by_accident(changed)

    def broadcasts_by_accident(self, changed: Network) -> bool:
        """Whether `changed` runs only because of a new accident, which is no fix."""
        return not _accidents(changed.graph) <= self._old_accidents

    @cached_property
    def _old_accidents(self) -> set[str | None]:
        return _accidents(self.network.graph)


def _accidents(graph: Graph) -> set[str | None]:
    """The layers that broadcast by accident, at some size."""
    facts = SizeFacts(SizeSpace(graph))
    cautions = broadcast_cautions(graph)
    sometimes = {caution.layer for caution in cautions if facts.example(negated(caution.condition)) is not None}
    return sometimes | {accident.node.path for accident in accidents(graph)}
