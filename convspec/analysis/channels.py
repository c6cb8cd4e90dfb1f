"""Which channels of each tensor reach an output. A set of channels is the bits of an integer."""

from __future__ import annotations

from functools import reduce
from operator import or_

from convspec.graph import Graph, Node, Tensor
from convspec.layers.base import Pointwise
from convspec.layers.border import Pad
from convspec.layers.merge import Concat, Elementwise, Split
from convspec.layers.pool import AvgPool, MaxPool
from convspec.layers.reshape import Slice

_ALL = -1
_MOST_CHANNELS = 2**16  # past this, all are taken to be read


def unread_operands(graph: Graph) -> set[tuple[Node, Tensor]]:
    """The inputs of concats whose channels a later split or slice leaves out. Every layer must have its shape."""
    needed = dict.fromkeys(graph.outputs.values(), _ALL)
    unread = set()
    for node in reversed(graph.nodes):
        outputs = [needed.get(tensor, 0) for tensor in node.outputs]
        reads = list(zip(node.inputs, _read_by(node, outputs, graph.dialect.channel_axis), strict=True))
        for tensor, channels in reads:
            needed[tensor] = needed.get(tensor, 0) | channels
        if isinstance(node.layer, Concat):
            read = {tensor for tensor, channels in reads if channels}
            unread |= {(node, tensor) for tensor in node.inputs if read and tensor not in read}
    return unread


def _read_by(node: Node, outputs: list[int], axis: int) -> list[int]:
    """For each input, the channels that those of the outputs depend on."""
    layer, shapes = node.layer, [tensor.shape or () for tensor in (*node.inputs, *node.outputs)]
    everything = [_ALL if any(outputs) else 0] * len(node.inputs)
    rank = len(shapes[0])
    if rank < 2 or any(len(shape) != rank for shape in shapes):
        return everything
    counts = [count for shape in shapes if isinstance(count := shape[axis], int) and count <= _MOST_CHANNELS]
    if len(counts) < len(shapes):
        return everything
    if isinstance(layer, Concat | Split | Slice) and layer.along(rank) % rank == axis % rank:
        if isinstance(layer, Concat):
            return [outputs[0] >> sum(counts[:n]) & _first(counts[n]) for n in range(len(node.inputs))]
        if isinstance(layer, Split):
            return [sum((bits & _first(counts[n + 1])) << sum(counts[1 : n + 1]) for n, bits in enumerate(outputs))]
        ends = layer.start, layer.stop, layer.step
        if not all(isinstance(end, int | None) for end in ends) or layer.step < 0:
            return everything
        return [sum(1 << channel for n, channel in enumerate(range(counts[0])[slice(*ends)]) if outputs[0] >> n & 1)]
    keeps_apart = isinstance(layer, Concat | Split | Slice | Elementwise | Pad | AvgPool | MaxPool)
    if (keeps_apart or (isinstance(layer, Pointwise) and layer.per_value)) and len(set(counts)) == 1:
        return [reduce(or_, outputs)] * len(node.inputs)
    return everything


def _first(count: int) -> int:
    return (1 << count) - 1
