"""Checks a fix on a changed copy of the network before it is offered, for errors and lint rules alike."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from convspec import limits
from convspec.analysis.broadcasts import accidents, possible_accidents
from convspec.analysis.facts import SizeFacts
from convspec.analysis.space import SizeSpace
from convspec.analysis.verdict import Failure, certain_failures, decide
from convspec.analysis.weights import LayerWeight, VaryingWeight, varying_weights, weights_of
from convspec.diagnostics import Fix, NetworkError
from convspec.dims import Condition, all_of, equal, names_in, negated, product
from convspec.dims.intset import IntSet
from convspec.dims.ranges import Range
from convspec.fixes.recorded import RecordedNetwork
from convspec.geometry.flow import Flows
from convspec.graph import Graph, Tensor, upstream
from convspec.graph.edits import Edit, Place
from convspec.graph.network import Network
from convspec.layers.reshape import Reshape
from convspec.limits import Budget


class Advice(NamedTuple):
    """Checked fixes and hints for one finding, with notes on them."""

    help: Sequence[Fix | str] = ()
    notes: Sequence[str] = ()
    is_bounded: bool = False
    """Whether no input size works above some limit."""
    is_remote: bool = False
    """Whether the nearest input size that works is several times too large, so that a layer is the likelier fault."""


class Outcome(NamedTuple):
    """What checking a changed copy found."""

    space: SizeSpace
    failures: list[Failure]
    """Apart from those that are excused."""


class FixChecker:
    def __init__(self, network: Network, excused: Iterable[Failure], budget: Budget) -> None:
        """`excused` are the network's failures that a change need not mend."""
        self.network = network
        self.budget = budget
        self.meets_unchecked = False
        """A change has got past the failure to a part that cannot be checked."""
        self._excused = set(map(fault_of, excused))

    def pay_for_copy(self) -> bool:
        """Take one changed copy of the network from the budget. False if too little is left."""
        graph = self.network.graph
        factor = limits.FIX_FREE_SIZE_FACTOR if set(graph.sizes) - graph.batch_sizes else 1
        return self.budget.spend(max(len(graph.nodes) * factor, limits.FIX_LEAST_LAYERS))

    def outcome(self, changed: Network) -> Outcome | None:
        """Check `changed`. None if the budget is spent, if less of it can be checked, or if another weight varies."""
        if not self.pay_for_copy():
            return None
        try:
            space = SizeSpace(changed.graph)
            verdict = decide(changed, space)
        except NetworkError:
            return None
        is_less_checked = len(changed.graph.unchecked) > len(self.network.graph.unchecked)
        # The trace of code ends where it fails, so one that gets further may only then meet what cannot be checked.
        gets_further = changed.is_code and sum(node.solved for node in changed.graph.nodes) > self._failing_at
        if verdict.unsettled or (is_less_checked and not gets_further):
            return None
        self.meets_unchecked |= is_less_checked and not verdict.failures
        if (now := _varying_layers(changed, space)) and not now <= self._old_varying_layers:
            return None
        return Outcome(space, self._unexcused(verdict.failures))

    def remaining(self, changed: Network) -> list[Failure] | None:
        """What fails in `changed`, apart from the excused failures. None if that cannot be told."""
        outcome = self.outcome(changed)
        return outcome.failures if outcome else None

    def mends(self, changed: Network) -> bool:
        return self.remaining(changed) == [] and not self.runs_by_accident(changed)

    def runs_by_accident(self, changed: Network) -> bool:
        """Whether `changed` runs only by a new accidental broadcast, or by spilling into the batch. That is no fix."""
        spills = _keeps_batch(changed.graph) is False and _keeps_batch(self.network.graph) is not False
        return spills or not _accidents(changed.graph) <= self._old_accidents

    def space(self, changed: Network) -> SizeSpace:
        """The sizes at which `changed` runs, once the excused failures are mended."""
        space = SizeSpace(changed.graph)
        space.always_fails = bool(self._unexcused(certain_failures(changed)))
        space.runs = all_of([space.runs, _keeps_batch(changed.graph)])
        return space

    def under_claims(self, claims: Mapping[str, Sequence[Range]]) -> SizeSpace | None:
        """The network's sizes held to `claims`, if those would be proved. Raises `Undecided`."""
        members = {name: IntSet.covering(ranges) for name, ranges in claims.items()}
        if self.network.graph.unchecked or not members or not all(members.values()) or not self.pay_for_copy():
            return None
        space = SizeSpace(self.network.graph).within(members)
        about = all_of(condition for condition, _ in space.open if not condition.names.isdisjoint(members))
        varies = any(each.second is None or each.first.keys() & members.keys() for each in varying(self.network, space))
        return None if varies or space.smallest(negated(about)) is not None else space

    def fix(self, message: str, changed: Network, claims: Mapping[str, Sequence[Range]] = {}) -> Fix:
        """A change that has passed, with the edits that make it in the network's text."""
        return self.network.written(message, changed, claims)

    def edited(self, edits: Mapping[Place, Edit]) -> Network:
        """A changed copy. Only a spec is read again for it, since a model's reader may take seconds."""
        return self._base.edited(edits)

    @cached_property
    def _base(self) -> Network:
        return self.network if self.network.is_spec else RecordedNetwork(self.network)

    @cached_property
    def _failing_at(self) -> float:
        return min((failure.requirement.position for failure in certain_failures(self.network)), default=math.inf)

    def _unexcused(self, failures: list[Failure]) -> list[Failure]:
        return [failure for failure in failures if fault_of(failure) not in self._excused]

    @cached_property
    def _old_accidents(self) -> set[str | None]:
        return _accidents(self.network.graph)

    @cached_property
    def _old_varying_layers(self) -> set[str]:
        """The layers whose weights vary already. If no size runs, all count: a fix would only uncover that."""
        space = SizeSpace(self.network.graph)
        if space.always_fails or SizeFacts(space).sample is None:
            return {node.path for node in space.graph.nodes}
        return _varying_layers(self.network, space)


def fault_of(failure: Failure) -> object:
    """A key that identifies a failure across changed copies of the network."""
    requirement = failure.requirement
    return requirement.origin.declared(requirement.need.option) or requirement.layer, requirement.need.rule


def varying(network: Network, space: SizeSpace) -> list[VaryingWeight]:
    """The weights that follow the batch or a spatial size."""
    graph = space.graph
    if not graph.sizes or not any(names_in(*weight.shape) for weight in weights_of(graph)):
        return []
    channels = channel_sizes(graph)
    # What a model does not learn, such as a grid, it may well compute for each input.
    return [each for each in varying_weights(space, channels) if network.is_spec or _is_learned(each.weight)]


def _is_learned(weight: LayerWeight) -> bool:
    return not weight.is_known or weight.node.params != 0


def channel_sizes(graph: Graph) -> set[str]:
    """The free sizes that are neither a batch nor on a spatial axis."""
    channels = set(graph.sizes) - graph.batch_sizes
    for tensor, spatial in Flows(graph).spatial.items():
        channels -= names_in(*((tensor.shape or ())[axis] for axis in spatial.axes))
    return channels


def _varying_layers(network: Network, space: SizeSpace) -> set[str]:
    return {each.weight.node.path for each in varying(network, space)}


def _keeps_batch(graph: Graph) -> Condition:
    """That no `view(-1, n)` of the batch leaves an output with another.

    Folding whole axes into it is meant, and so is making rows of axes that were put in order for it, as anchors are.
    """
    conditions, batches = [], {tensor.shape[0] for tensor in graph.inputs.values() if tensor.shape}
    for node in graph.nodes:
        if isinstance(node.layer, Reshape) and (node.layer.option("shape") or ())[:1] == (-1,) and node.solved:
            x, y = node.input_shapes[0], node.outputs[0].shape or ()
            if min(len(x), len(y)) < 2 or x[0] not in batches or _is_reordered(node.inputs[0]):
                continue
            if all(equal(y[0], product(x[:n])) is not True for n in range(1, len(x))):
                outputs = (t.shape for t in graph.outputs.values() if node in upstream([t]))
                conditions += [equal(shape[0], x[0]) for shape in outputs if shape]
    return all_of(conditions)


def _is_reordered(tensor: Tensor) -> bool:
    while (node := tensor.node) and node.type == "identity":
        tensor = node.inputs[0]
    return node is not None and node.type == "permute"


def _accidents(graph: Graph) -> set[str | None]:
    """The layers that broadcast by accident, at some size."""
    facts = SizeFacts(SizeSpace(graph))
    cautions = possible_accidents(graph)
    sometimes = {caution.layer for caution in cautions if facts.example(negated(caution.condition)) is not None}
    return sometimes | {accident.node.path for accident in accidents(graph)}
