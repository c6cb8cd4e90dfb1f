"""Broadcasts that work only because a window shrank an axis to 1."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from convspec.analysis.space import SizeSpace, broadcast_cautions
from convspec.dims import Undecided
from convspec.graph import Graph, Node, Requirement, Tensor
from convspec.layers.merge import Elementwise


class Accident(NamedTuple):
    node: Node
    tensor: Tensor
    axis: int
    shrunk_by: Node


def possible_accidents(graph: Graph) -> Iterator[Requirement]:
    """With free sizes: that two sizes are equal, where one might have shrunk. An input that is given as 1 has not."""
    for caution in broadcast_cautions(graph):
        sizes = caution.need.about.a, caution.need.about.b
        if not all(isinstance(size, int) or str(size) in graph.sizes for size in sizes):
            yield caution


def needed_accidents(space: SizeSpace) -> frozenset[str | None]:
    """The merges that may broadcast by accident, if no value of the unclaimed sizes works unless one does."""
    graph = space.graph
    cautions = [each for each in possible_accidents(graph) if each.need.names.isdisjoint(graph.claims)]
    with suppress(Undecided):
        as_meant = (caution.condition for caution in cautions)
        if cautions and not space.satisfiable([space.runs, *as_meant]) and space.satisfiable([space.runs]):
            return frozenset(caution.layer for caution in cautions)
    return frozenset()


def accidents(graph: Graph) -> Iterator[Accident]:
    """At fixed sizes."""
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
