"""Tries a fix on a copy of the network before a rule offers it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from convspec.analysis.verdict import Failure, decide
from convspec.diagnostics import NetworkError
from convspec.dims import Shape, all_of, negated
from convspec.dims.intset import IntSet, Range
from convspec.edits import Edit, Edits, Insertion
from convspec.explain.change import set_options
from convspec.explain.input_sizes import claim_text
from convspec.graph import Node
from convspec.network import Network
from convspec.rules.context import Lint
from convspec.writing import option_text

_LAYERS_TO_SPEND = 30_000
_MOST_TRIES = 60
_MOST_CHANGES = 4


class Tryouts:
    def __init__(self, lint: Lint) -> None:
        self._lint = lint
        self._left = min(_MOST_TRIES, _LAYERS_TO_SPEND // (len(lint.graph.nodes) + 1))

    @cached_property
    def _faults(self) -> set[object]:
        return set(map(_place, decide(self._lint.network, self._lint.space).failures))

    def passed(self, changed: Network | None) -> Lint | None:
        """`changed`, ready for a rule to look at again, if it has no error that the network did not have."""
        if changed is None or self._left <= 0:
            return None
        self._left -= 1
        try:
            lint = Lint(changed)
        except NetworkError:
            return None
        verdict = decide(changed, lint.space)
        if verdict.unsettled or len(lint.graph.unchecked) > len(self._lint.graph.unchecked):
            return None
        return lint if all(_place(failure) in self._faults for failure in verdict.failures) else None

    def with_options(self, nodes: Sequence[Node], options: Mapping[str, Any]) -> tuple[str, Lint] | None:
        """The change in words, and its result."""
        return self.with_each([(nodes, options)])

    def with_each(self, groups: Sequence[tuple[Sequence[Node], Mapping[str, Any]]]) -> tuple[str, Lint] | None:
        if not self._lint.network.is_spec or self._left <= 0 or len(groups) > _MOST_CHANGES:
            return None
        changes = [set_options(self._lint.graph, nodes, options) for nodes, options in groups]
        edits = {span: edit for change in changes for span, edit in change.edits.items()}
        # Layers that are written in one place cannot be given different options.
        possible = edits and len(edits) == sum(len(change.edits) for change in changes)
        lint = self.passed(self._lint.network.edited(edits)) if possible else None
        return (", and ".join(change.text for change in changes), lint) if lint else None

    def with_claims(self, claims: Mapping[str, Sequence[Range]]) -> tuple[str, Lint] | None:
        """The claims as a spec spells them, and the network held to them, if they are then proved."""
        members = {name: IntSet.covering(spans) for name, spans in claims.items()}
        if not self._lint.network.is_spec or not members or not all(members.values()):
            return None
        space = self._lint.space.within(members)
        about = all_of(condition for condition, _ in space.open if not condition.names.isdisjoint(members))
        if space.smallest(negated(about)) is not None:
            return None
        text = ", ".join(f"{name}: {_ranges_text(spans)}" for name, spans in claims.items())
        return f"`sizes: {{{text}}}`", Lint(self._lint.network, space)

    def with_inputs(self, shapes: Mapping[str, Shape], *, expects: bool = True) -> Lint | None:
        return self.passed(self._lint.network.changed(edits=Edits(input_shapes=shapes, expects=expects)))

    def with_layer_before(self, node: Node, operand: int, type: str, options: Mapping[str, Any]) -> Lint | None:
        network = self._lint.network
        place = node.origin.span if network.is_spec and node.origin.span else node.path
        return self.passed(network.edited({place: Edit(before=Insertion(type, options, (operand,)))}))


def _ranges_text(spans: Sequence[Range]) -> str:
    texts = [claim_text(span) for span in spans]
    return texts[0] if len(texts) == 1 else option_text(texts)


def _place(failure: Failure) -> object:
    return failure.requirement.span, failure.requirement.layer, failure.requirement.need.rule
