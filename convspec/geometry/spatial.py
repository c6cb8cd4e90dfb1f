"""Which axes of an input are spatial. The layout says, unless the way to the first window shows otherwise."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from convspec.analysis.facts import SizeFacts
from convspec.geometry.axis_map import Windows, axis_maps, operands
from convspec.graph import Graph, Node, Tensor
from convspec.layers.axes import Reads

_MOST_LAYERS = 500  # between one input and its first window


class Spatial(NamedTuple):
    axes: Sequence[int]
    lost_in: Node | None = None
    """A layer on the way that regroups the axes, so that a window may slide along one that is not in `axes`."""


def spatial_axes(graph: Graph, windows: Windows, facts: SizeFacts) -> dict[Tensor, Spatial]:
    """An input may be permuted or reshaped before its first window, or hold indices with no channel axis yet."""
    readers: dict[Tensor, list[tuple[Node, int]]] = {}
    for node in graph.nodes:
        for operand in operands(node) if node.solved else ():
            readers.setdefault(node.inputs[operand], []).append((node, operand))
    return {tensor: _trace(tensor, graph.dialect.spatial, readers, windows, facts) for tensor in graph.inputs.values()}


def _trace(
    start: Tensor, layout: slice, readers: Mapping[Tensor, list[tuple[Node, int]]], windows: Windows, facts: SizeFacts
) -> Spatial:
    axes = range(len(start.shape or ()))
    origins = {start: {axis: axis for axis in axes}}  # for each axis of a tensor, the input's axis that it is
    pending, lost_in = deque(readers.get(start, ())), None
    for _ in range(_MOST_LAYERS):
        if not pending:
            return Spatial(axes[layout], lost_in)
        node, operand = pending.popleft()
        source, role = node.inputs[operand], node.layer and node.layer.role
        known = origins[source]
        if role == "looks_up":
            return Spatial(axes[1:])
        if role == "slides":
            slid = [known[axis] for axis in range(len(source.shape or ()))[layout] if axis in known]
            if slid:  # fewer than the layout has means that one was folded away, as a video's frames can be
                return Spatial(axes[layout] if set(slid) < set(axes[layout]) else slid, lost_in)
            continue
        # A layer that says nothing of its axes, such as one with only a shape rule, may regroup them too.
        silent = node.layer is not None and not node.layer.has_forward and windows(node) is None
        regroups = role == "regroups" or silent
        for piece, target in enumerate(node.outputs):
            moves = {axis: axis_maps(node, operand, axis, piece, windows, facts)[0] for axis in known}
            if regroups and any(move is Reads.UNKNOWN for _, move in moves.values()):
                lost_in = lost_in or node
            kept = {to: known[axis] for axis, (to, move) in moves.items() if to is not None and move is not Reads.ALL}
            if kept and target not in origins:
                origins[target] = kept
                pending += readers.get(target, ())
    return Spatial(axes[layout], lost_in or node)
