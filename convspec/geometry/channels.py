"""Which channels of each tensor reach an output."""

from __future__ import annotations

from convspec.dims.intset import IntSet, check_period
from convspec.geometry.flow import Flows, operands
from convspec.graph import Node, Tensor
from convspec.layers import Window
from convspec.layers.axes import Reads

_ALL = IntSet.between(0)


def unread_operands(flows: Flows) -> set[tuple[Node, Tensor]]:
    """Each layer with an input whose channels a later split or slice leaves out. Every layer must have its shape."""
    needed = dict.fromkeys(flows.graph.outputs.values(), _ALL)
    unread = set()
    for node in reversed(flows.graph.nodes):
        read = set()
        for piece, output in enumerate(node.outputs):
            for operand in operands(node) if needed.get(output) else ():
                if channels := _read_by(flows, node, operand, piece, needed[output]):
                    read.add(tensor := node.inputs[operand])
                    needed[tensor] = needed[tensor] | channels if tensor in needed else channels
        unread |= {(node, tensor) for tensor in node.inputs if read and tensor not in read}
    return unread


def _read_by(flows: Flows, node: Node, operand: int, piece: int, channels: IntSet) -> IntSet:
    """The channels of one input that these `channels` of one output depend on."""
    axis = flows.graph.dialect.channel_axis
    x, y = len(node.inputs[operand].shape or ()), len(node.outputs[piece].shape or ())
    if min(x, y) < 2:
        return _ALL
    (to, move), *others = flows.axis_maps(node, operand, axis % x, piece)
    if others or to != axis % y:
        return _ALL
    if move is Reads.SAME:
        return channels
    if not isinstance(move, Window) or move.transposed or move.kernel != 1:
        return _ALL
    size, count, stride, before = move.size, move.output, move.stride, move.before
    if not (isinstance(size, int) and isinstance(count, int) and isinstance(stride, int) and isinstance(before, int)):
        return _ALL
    strided = IntSet.interleaved([channels.within(0, count - 1), *[IntSet()] * (check_period(stride) - 1)])
    return strided.along(1, before).within(0, size - 1)
