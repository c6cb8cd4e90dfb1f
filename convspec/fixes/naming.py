"""Names for tensors and layers that a person can find in the file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from convspec.diagnostics.words import listed
from convspec.graph import Block, Graph, Node, Tensor

_MOST_NAMED = 4


def tensor_name(graph: Graph, tensor: Tensor) -> str:
    """The outermost block whose output it is, such as `enc4` for `enc4.convs.conv.1`."""
    layers: Sequence[Node | Block] = graph.layers
    while block := next((b for b in layers if isinstance(b, Block) and tensor.name.startswith(f"{b.path}.")), None):
        if block.outputs == (tensor,):
            return block.path
        layers = block.children
    return tensor.name


def as_written(graph: Graph, nodes: Iterable[Node]) -> str:
    """The places to edit. One that a block or a repeat uses several times is named by its line."""
    first: dict[object, Node] = {}
    for node in sorted(nodes, key=lambda node: node.index):
        first.setdefault(node.origin.span, node)
    shared = {node.origin.span for node in graph.nodes if first.get(node.origin.span, node) is not node}
    names = [
        f"the `{node.type}` on line {node.origin.span.line}"
        if node.origin.span and span in shared
        else f"`{node.path}`"
        for span, node in first.items()
    ]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"the {len(names) - _MOST_NAMED + 1} other layers written like them"]
    return listed(names)
