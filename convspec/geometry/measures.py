"""What `shapes` says of each layer besides its shape: geometry, padding and cost."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from convspec.dims import Size, Undecided, product
from convspec.geometry.fields import Field, fields
from convspec.geometry.flow import Flow, Flows
from convspec.graph import Block, Graph, Node, Tensor, sum_known
from convspec.layers import Window

BYTES_PER_VALUE = 4


class Cost(NamedTuple):
    """A layer's parameters, multiply-adds and output bytes, each None if it is not known."""

    params: Size | None
    macs: Size | None
    activation_bytes: Size | None


class Measures:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._flows = Flows(graph)
        self._costs: dict[Node | Block | Graph, Cost] = {}

    def cost(self, part: Node | Block | Graph) -> Cost:
        if part not in self._costs:
            if isinstance(part, Node):
                self._costs[part] = _cost_of(part)
            else:
                costs = [self.cost(layer) for layer in (part.layers if isinstance(part, Graph) else part.children)]
                self._costs[part] = Cost(*(sum_known(cost[index] for cost in costs) for index in range(3)))
        return self._costs[part]

    def padding(self, layer: Node | Block) -> list[Window]:
        """The windows of a layer that has padding, with amounts that never vary as numbers."""
        if isinstance(layer, Block) or layer.layer is None or "padding" not in layer.layer.declared:
            return []
        constant = self._flows.facts.constant
        return [
            w._replace(before=constant(w.before), after=constant(w.after)) for w in self._flows.windows(layer) or ()
        ]

    def fields(self, layer: Node | Block) -> list[Field | None]:
        """One for each spatial axis of the layer's output, or None where it cannot be told."""
        tensor = layer.outputs[0]
        count = max(len(tensor.shape or ()) - 2, 0)
        reaching = [(flow, found) for flow, found in self._fields if tensor in flow.axes]
        kept = {axis: (flow, found) for flow, found in reaching if (axis := flow.axes[tensor]) is not None}
        chosen: list[tuple[Flow, dict[Tensor, Field]] | None]
        if len(kept) == count:  # a `permute` may have moved them
            chosen = [kept[axis] for axis in sorted(kept)]
        elif not kept and len(reaching) == count:
            chosen = list(reaching)
        else:
            first = self.graph.dialect.spatial.start
            chosen = [kept.get(first + index) for index in range(count)]
        return [each and _field_of(tensor, *each) for each in chosen]

    @cached_property
    def _fields(self) -> list[tuple[Flow, dict[Tensor, Field]]]:
        try:
            return [(flow, fields(flow, self._flows.facts)) for flow in self._flows.each]
        except Undecided:
            return []


def _field_of(tensor: Tensor, flow: Flow, found: dict[Tensor, Field]) -> Field | None:
    """A tensor's field. One that sees the input only as a whole has the input's size for it."""
    field = found.get(tensor)
    return field._replace(size=flow.size(next(iter(flow.starts)))) if field and field.size is None else field


def _cost_of(node: Node) -> Cost:
    try:
        values = sum_known(None if tensor.shape is None else product(tensor.shape) for tensor in node.outputs)
        return Cost(node.params, node.macs, None if values is None else values * BYTES_PER_VALUE)
    except Undecided:
        return Cost(node.params, None, None)
