"""Asks a node's layer what it does to an axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from convspec.analysis.facts import SizeFacts
from convspec.graph import Node
from convspec.layers import Window
from convspec.layers.axes import REDUCED, UNKNOWN, AxisMap, Edge, Reads

Windows: TypeAlias = Callable[[Node], tuple[Window, ...] | None]


def operands(node: Node) -> range:
    """The inputs whose values are read."""
    assert node.layer is not None
    return node.layer.operands(len(node.inputs))


def axis_maps(
    node: Node, operand: int, axis: int | None, piece: int, windows: Windows, facts: SizeFacts
) -> list[AxisMap]:
    """The ways in which `axis` of one input reaches one of the outputs. It is None if an earlier layer removed it."""
    layer, outputs = node.layer, [tensor.shape or () for tensor in node.outputs]
    assert layer is not None
    if layer.on_trust or 0 in outputs[piece] or 0 in (node.inputs[operand].shape or ()):
        return [UNKNOWN]
    if axis is None:
        return [REDUCED]
    found = layer.axis_map(axis, Edge(node.input_shapes, outputs, operand, piece, windows(node), facts.proportion))
    normalised = found.to in layer.normalised_axes(len(outputs[piece]))
    return [found, AxisMap(found.to, Reads.ALL)] if normalised else [found]
