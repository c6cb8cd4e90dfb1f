"""What a check is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from convspec.analysis.facts import SizeFacts
from convspec.analysis.space import SizeSpace
from convspec.diagnostics import Label, Severity, Span
from convspec.dims import Shape
from convspec.geometry.flow import Flows
from convspec.graph import Block, Node
from convspec.graph.network import Network
from convspec.layers import Layer

if TYPE_CHECKING:
    from convspec.rules.tryouts import Tryouts

L = TypeVar("L", bound=Layer)


class Finding(NamedTuple):
    layer: Node | Block | None
    message: str
    """It follows the layer's name, and is followed by the example."""
    option: str | None = None
    example: Mapping[str, int] | None = None
    notes: Sequence[str] = ()
    help: Iterable[str] = ()
    """Give a generator: fixes are then tried only for the findings that are shown."""
    labels: Sequence[Label] = ()
    causes: Sequence[Node] = ()
    span: Span | None = None
    """In place of the layer's."""
    severity: Severity | None = None
    """In place of the one in the rule's documentation."""
    rule: str | None = None
    """In place of the check's name."""


class Lint:
    def __init__(self, network: Network, space: SizeSpace | None = None) -> None:
        self.network = network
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

    @cached_property
    def tryouts(self) -> Tryouts:
        from convspec.rules.tryouts import Tryouts

        return Tryouts(self)
