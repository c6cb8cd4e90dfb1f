"""What a check is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from convspec import limits
from convspec.analysis.facts import SizeFacts
from convspec.analysis.space import SizeSpace
from convspec.analysis.verdict import decide
from convspec.diagnostics import Fix, Label, Severity, Span, TextEdit
from convspec.dims import Condition, Shape, all_of, equal, symbol
from convspec.dims.intset import IntSet
from convspec.dims.ranges import Range
from convspec.geometry.flow import Flows
from convspec.graph import Block, Node
from convspec.graph.edits import Edit, Edits, Insertion
from convspec.graph.network import Network
from convspec.layers import Layer
from convspec.layers.spelling import claim_text
from convspec.limits import Budget

if TYPE_CHECKING:
    from convspec.fixes.checker import FixChecker

L = TypeVar("L", bound=Layer)

_MOST_CHANGES_IN_A_SENTENCE = 4


class Finding(NamedTuple):
    """What a check has found, before it is worded as a diagnostic."""

    layer: Node | Block | None
    message: str
    """It follows the layer's name, and is followed by the example."""
    option: str | None = None
    example: Mapping[str, int] | None = None
    notes: Sequence[str] = ()
    help: Iterable[Fix | str] = ()
    """Give a generator: fixes are then tried only for the findings that are shown."""
    labels: Sequence[Label] = ()
    causes: Sequence[Node] = ()
    span: Span | None = None
    """In place of the layer's."""
    severity: Severity | None = None
    """In place of the one in the rule's documentation."""
    rule: str | None = None
    """In place of the check's name."""


class CheckedChange(NamedTuple):
    """A change that brings no new error, and the changed network."""

    text: str
    """The change, in words."""
    lint: Lint


class Lint:
    """One network, as the rules see it."""

    def __init__(
        self,
        network: Network,
        space: SizeSpace | None = None,
        budget: Budget | None = None,
        claims: Mapping[str, Sequence[Range]] = {},
    ) -> None:
        self.network = network
        self.claims = claims
        """The claims that a fix would add. `space` is held to them."""
        self.edits: tuple[TextEdit, ...] = ()
        """For a changed copy of code: the edits to the text that made it."""
        self._budget = budget or Budget()
        self._traces = limits.FIX_TRACES
        self.graph = network.graph
        self.space = space or SizeSpace(self.graph)
        self.facts = SizeFacts(self.space)
        self.flows = Flows(self.graph, self.facts)

    def layers(self, kind: type[L]) -> Iterator[tuple[Node, L]]:
        """The layers of a kind, leaving out those at or after an error."""
        return ((node, node.layer) for node in self.graph.nodes if isinstance(node.layer, kind) and node.solved)

    def named(self, path: str | None) -> Node | None:
        return self._by_path.get(path or "")

    def shape_of(self, node: Node) -> Shape:
        """What a layer of another copy of the network gives in this one; empty if nothing."""
        own = self.named(node.path)
        return (own and own.outputs[0].shape) or ()

    @cached_property
    def _by_path(self) -> dict[str, Node]:
        return {node.path: node for node in self.graph.nodes}

    @cached_property
    def complete(self) -> bool:
        """Whether every layer has its shape, so that the graph shows all that reads what."""
        outputs = self.graph.outputs.values()
        return all(node.solved for node in self.graph.nodes) and all(tensor.shape is not None for tensor in outputs)

    def at(self, example: Mapping[str, int]) -> Lint | None:
        """The same network with every size fixed: as in `example`, or else as small as works."""
        if not self.graph.sizes:
            return self
        sample = self.facts.completed(dict(example))
        return None if sample is None else Lint(self.network.with_settings(sample))

    # Changes that a rule may suggest. Each gives the changed copy, for the rule to look at again.

    @cached_property
    def _checker(self) -> FixChecker:
        from convspec.fixes.checker import FixChecker  # a network with no findings needs none

        return FixChecker(self.network, decide(self.network, self.space).failures, self._budget)

    def passed(self, changed: Network) -> Lint | None:
        """`changed`, if it has no error that the network did not have."""
        outcome = self._checker.outcome(changed)
        return Lint(changed, outcome.space) if outcome and not outcome.failures else None

    def fix(self, message: str, changed: Lint) -> Fix:
        if changed.edits:
            return Fix(message, changed.edits)
        return self._checker.fix(message, changed.network, changed.claims)

    def with_options(self, nodes: Sequence[Node], options: Mapping[str, Any]) -> CheckedChange | None:
        return self.with_each([(nodes, options)])

    def with_each(self, groups: Sequence[tuple[Sequence[Node], Mapping[str, Any]]]) -> CheckedChange | None:
        from convspec.fixes.changes import set_options

        if self.network.is_code:
            return self._in_code(groups)
        if not self.network.is_spec or len(groups) > _MOST_CHANGES_IN_A_SENTENCE:
            return None
        changes = [set_options(self.network, nodes, options) for nodes, options in groups]
        edits = {place: edit for change in changes for place, edit in change.edits.items()}
        # Layers that are written in one place cannot be given different options.
        if not edits or len(edits) < sum(len(change.edits) for change in changes):
            return None
        lint = self.passed(self.network.edited(edits))
        return CheckedChange(", and ".join(change.text for change in changes), lint) if lint else None

    def _in_code(self, groups: Sequence[tuple[Sequence[Node], Mapping[str, Any]]]) -> CheckedChange | None:
        from convspec.fixes import in_code

        # One finding stands for all the layers that one call builds.
        places = {(node.origin.written, node.type): options for nodes, options in groups for node in nodes}
        every = {n.path: each for n in self.graph.nodes if (each := places.get((n.origin.written, n.type)))}
        self._budget.narrowed |= self._traces <= 0
        if self._traces <= 0 or not (changes := in_code.for_every_use(every, self._by_path)):
            return None
        for fix, changed in in_code.versions(self.network, changes, self._by_path, groups[0][0][0].origin):
            self._traces -= 1
            if lint := self.passed(changed):
                lint.edits = fix.edits
                return CheckedChange(fix.message, lint)
        return None

    def spill_fixes(self, node: Node) -> Sequence[Fix | str]:
        """For code: the fixes for a `view` that spills into the batch."""
        from convspec.fixes.errors import spilling

        return spilling(self._checker, node)

    def squares(self, condition: Condition) -> dict[str, IntSet]:
        """For the free sides of the first input: the values at which `condition` holds with all of them equal."""
        shapes = [tensor.shape or () for tensor in self.graph.inputs.values()]
        sides = [str(size) for shape in shapes[:1] for size in shape[self.graph.dialect.spatial]]
        if not sides or not set(sides) <= self.space.domains.keys():
            return {}
        square = all_of([condition, *(equal(symbol(sides[0]), symbol(side)) for side in sides[1:])])
        return dict.fromkeys(sides, found) if (found := self.space.values(sides[0], square)) else {}

    def with_claims(self, claims: Mapping[str, Sequence[Range]]) -> CheckedChange | None:
        """The network held to some claims, if they are then proved."""
        can_claim = self.network.is_spec or self.network.is_code
        if not can_claim or (space := self._checker.under_claims(claims)) is None:
            return None
        text = ", ".join(f"{name}: {claim_text(ranges)}" for name, ranges in claims.items())
        return CheckedChange(f"`sizes: {{{text}}}`", Lint(self.network, space, claims=claims))

    def with_inputs(self, shapes: Mapping[str, Shape], *, expects: bool = True) -> Lint | None:
        return self.passed(self.network.changed(edits=Edits(input_shapes=shapes, expects=expects)))

    def with_layer_before(self, node: Node, layer: Insertion) -> Lint | None:
        return self.passed(self.network.edited({self.network.place(node): Edit(before=layer)}))
