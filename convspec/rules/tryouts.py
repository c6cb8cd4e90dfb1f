"""The changes that lint rules suggest. Each gives the changed copy, for its rule to look at again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from convspec.analysis.trials import Effort, Trials
from convspec.analysis.verdict import decide
from convspec.dims import Shape, all_of, negated
from convspec.dims.intset import IntSet, Range
from convspec.fixes.change import set_options
from convspec.graph import Node
from convspec.graph.edits import Edit, Edits, Insertion
from convspec.graph.network import Network
from convspec.layers.spelling import claim_text
from convspec.rules.context import Lint

_LAYERS_TO_SPEND = 30_000
_MOST_TRIES = 60
_MOST_CHANGES = 4


class Tried(NamedTuple):
    text: str
    """The change, in words."""
    lint: Lint


class Tryouts:
    def __init__(self, lint: Lint) -> None:
        self._network, self._space = lint.network, lint.space
        effort = Effort(min(_MOST_TRIES, _LAYERS_TO_SPEND // (len(lint.graph.nodes) + 1)))
        self._trials = Trials(lint.network, decide(lint.network, lint.space).failures, effort)

    def passed(self, changed: Network) -> Lint | None:
        """`changed`, if it has no error that the network did not have."""
        outcome = self._trials.outcome(changed)
        return Lint(changed, outcome.space) if outcome and not outcome.failures else None

    def with_options(self, nodes: Sequence[Node], options: Mapping[str, Any]) -> Tried | None:
        return self.with_each([(nodes, options)])

    def with_each(self, groups: Sequence[tuple[Sequence[Node], Mapping[str, Any]]]) -> Tried | None:
        if not self._network.is_spec or self._trials.effort.used_up or len(groups) > _MOST_CHANGES:
            return None
        changes = [set_options(self._network.graph, nodes, options) for nodes, options in groups]
        edits = {place: edit for change in changes for place, edit in change.edits.items()}
        # Layers that are written in one place cannot be given different options.
        if not edits or len(edits) < sum(len(change.edits) for change in changes):
            return None
        lint = self.passed(self._network.edited(edits))
        return Tried(", and ".join(change.text for change in changes), lint) if lint else None

    def with_claims(self, claims: Mapping[str, Sequence[Range]]) -> Tried | None:
        """The network held to some claims, if they are then proved."""
        members = {name: IntSet.covering(spans) for name, spans in claims.items()}
        if not self._network.is_spec or not members or not all(members.values()):
            return None
        space = self._space.within(members)
        about = all_of(condition for condition, _ in space.open if not condition.names.isdisjoint(members))
        if space.smallest(negated(about)) is not None:
            return None
        text = ", ".join(f"{name}: {claim_text(spans)}" for name, spans in claims.items())
        return Tried(f"`sizes: {{{text}}}`", Lint(self._network, space))

    def with_inputs(self, shapes: Mapping[str, Shape], *, expects: bool = True) -> Lint | None:
        return self.passed(self._network.changed(edits=Edits(input_shapes=shapes, expects=expects)))

    def with_layer_before(self, node: Node, layer: Insertion) -> Lint | None:
        place = node.origin.span if self._network.is_spec and node.origin.span else node.path
        return self.passed(self._network.edited({place: Edit(before=layer)}))
