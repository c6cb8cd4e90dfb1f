"""Broadcasts at fixed sizes that work only because a window shrank an axis to 1."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from convspec.graph import Graph, Node, Tensor
from convspec.layers.merge import Elementwise


class Accident(NamedTuple):
    node: Node
    tensor: Tensor
    axis: int
    shrunk_by: Node


def accidents(graph: Graph) -> Iterator[Accident]:
    for node in graph.nodes:
        if isinstance(node.layer, Elementwise) and (result := node.outputs[0].shape):
            for tensor in node.inputs:
                shape = tensor.shape or ()
                for axis in range(len(shape) if len(shape) == len(result) else 0):
                    if shape[axis] == 1 != result[axis] and (culprit := _shrunk_by(tensor, axis)):
                        yield Accident(node, tensor, axis, culprit)


def _shrunk_by(tensor: Tensor, axis: int) -> Node | None:
    """The sliding window that made this axis 1. Global pooling, a reshape or one filter mean it."""
    while (node := tensor.node) is not None and node.layer is not None:
        source = node.inputs[0]
        windows = node.layer.windows(*node.input_shapes)
        if not windows and source.shape == tensor.shape:  # a norm, say
            tensor = source
            continue
        index = axis - node.layer.space_axis(0)
        if not windows or not 0 <= index < len(windows) or len(source.shape or ()) != len(tensor.shape or ()):
            return None
        if windows[index].size != 1:
            return None if node.type == "slice" else node
        tensor = source
    return None
