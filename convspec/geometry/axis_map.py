"""What one layer does to one axis: where the axis goes, and which of its positions each output reads."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import TypeAlias

from convspec.analysis.facts import SizeFacts
from convspec.dims import Shape, Size, fixed, product, total
from convspec.graph import Node
from convspec.layers import Layer, Window
from convspec.layers.activations import Activation, LogSoftmax, named_activation
from convspec.layers.arithmetic import Arithmetic, Constant, Expand, Reduce
from convspec.layers.axes import Move, Reads, Resample
from convspec.layers.base import Pointwise
from convspec.layers.conv import Conv
from convspec.layers.dense import Dense, Embedding
from convspec.layers.merge import Concat, Elementwise, Split
from convspec.layers.norm import GroupNorm, InstanceNorm, LayerNorm
from convspec.layers.pool import AdaptiveAvgPool, AdaptiveMaxPool, GlobalAvgPool, GlobalMaxPool
from convspec.layers.reshape import Flatten, Permute, Reshape, Slice, Squeeze, Unsqueeze
from convspec.layers.resize import Upsample

_FINEST_SCALE = 1000


Passage: TypeAlias = tuple[int | None, Move]
"""The output's axis, unless it has none for this one, and what is read on the way."""
Windows: TypeAlias = Callable[[Node], tuple[Window, ...] | None]

_LOST: Passage = None, Reads.UNKNOWN
_GONE: Passage = None, Reads.ALL


def operands(node: Node) -> range:
    """The inputs whose values are read. The last may lend only its size."""
    assert node.layer is not None
    return range(0 if isinstance(node.layer, Constant) else len(node.inputs) - bool(node.layer.given.get("like")))


def passages(
    node: Node, operand: int, axis: int | None, piece: int, windows: Windows, facts: SizeFacts
) -> list[Passage]:
    """How `axis` of one input reaches one of the outputs. It is None if an earlier layer removed it."""
    layer, x, y = node.layer, node.inputs[operand].shape, node.outputs[piece].shape
    assert layer is not None and x is not None and y is not None
    if layer.on_trust:
        return [_LOST]
    if axis is None:
        return [_GONE]
    to, move = _by_kind(node, layer, operand, axis, piece) or _by_window(node, layer, x, y, axis, windows(node), facts)
    mixed = to is not None and to in _normalised_axes(layer, len(y))
    return [(to, move), (to, Reads.ALL)] if mixed else [(to, move)]


def _by_kind(node: Node, layer: Layer, operand: int, axis: int, piece: int) -> Passage | None:
    """The layers that treat any axis alike, spatial or not."""
    x, y = node.inputs[operand].shape or (), node.outputs[piece].shape or ()
    match layer:
        case Elementwise() | Arithmetic() | Expand():
            from_batch = isinstance(layer, Elementwise) and layer.dialect.broadcast_from_batch
            to = 0 if from_batch and axis == 0 else axis + len(y) - len(x)
            return to, Reads.ALL if x[axis] == 1 != y[to] else Reads.SAME
        case Concat() if axis == layer.along(len(x)) % len(x):
            before = total(shape[axis] for shape in node.input_shapes[:operand])
            return axis, Window(x[axis], y[axis], before=before, after=y[axis] - x[axis] - before)
        case Split() if axis == layer.along(len(x)) % len(x):
            start = total((tensor.shape or ())[axis] for tensor in node.outputs[:piece])
            return axis, Window(x[axis], y[axis], before=-start, after=start + y[axis] - x[axis])
        case Slice() if axis == layer.along(len(x)) % len(x):
            return None if _spatial_index(layer, x, axis) is not None else _LOST
        case Dense() if axis == len(x) - 1:
            return _GONE
        case Permute():
            return [fixed(each) % len(x) for each in layer.axes].index(axis), Reads.SAME
        case Reshape() | Flatten() | Squeeze() | Unsqueeze():
            return _reshaped(x, y, axis)
        case Reduce():
            return _reduced({fixed(each) % len(x) for each in layer.axes}, axis, keepdims=layer.keepdims)
        case GlobalAvgPool() | GlobalMaxPool():
            return _reduced(set(layer.pooled_axes), axis, keepdims=layer.keepdims)
        case Concat() | Split() | Slice() | Dense() | Embedding():
            return axis, Reads.SAME
        case InstanceNorm() | LayerNorm() | LogSoftmax() | Activation():  # and `_normalised_axes`
            return axis, Reads.SAME
        case GroupNorm() if axis != layer.channel_axis % len(x):
            return axis, Reads.SAME
        case Pointwise(per_value=True):
            return axis, Reads.SAME
    return None


def _by_window(
    node: Node, layer: Layer, x: Shape, y: Shape, axis: int, windows: tuple[Window, ...] | None, facts: SizeFacts
) -> Passage:
    index = _spatial_index(layer, x, axis)
    if len(x) != len(y):
        return _LOST
    if index is None:
        if axis == 0:  # a plugin's layer may mix the samples, and does not say
            return (0, Reads.SAME) if windows and type(layer).__module__.startswith("convspec.") else _LOST
        return _GONE if isinstance(layer, Conv) and layer.groups == 1 else _LOST
    if isinstance(layer, AdaptiveAvgPool | AdaptiveMaxPool):
        return axis, Reads.ALL if y[axis] == 1 else _resampled(layer, index, x[axis], y[axis], facts)
    if isinstance(layer, Upsample) and not windows:
        return axis, Reads.ALL if x[axis] == 1 else _resampled(layer, index, x[axis], y[axis], facts)
    if not windows or (len(node.inputs) > 1 and windows[index].size != x[axis]):
        return _LOST
    window = windows[index]
    if not isinstance(window.stride, int):
        return axis, Reads.UNKNOWN
    still = window.kernel == 1 == window.stride and window.before == 0 and window.size == window.output
    return axis, Reads.SAME if still else window


def _spatial_index(layer: Layer, x: Shape, axis: int) -> int | None:
    index = axis - layer.space_axis(0)
    return index if 0 <= index < len(x) - 2 else None


def _reshaped(x: Shape, y: Shape, axis: int) -> Passage:
    """An axis survives if one of the same size has as many values before it."""
    if x[axis] == 1 and (len(x) != len(y) or y[axis] != 1):
        return _GONE
    before = product(x[:axis])
    kept = [to for to, size in enumerate(y) if size == x[axis] and product(y[:to]) == before]
    return (axis if axis in kept else kept[0], Reads.SAME) if kept else _LOST


def _reduced(axes: set[int], axis: int, *, keepdims: bool) -> Passage:
    if axis in axes:
        return axis if keepdims else None, Reads.ALL
    return axis if keepdims else axis - sum(each < axis for each in axes), Reads.SAME


def _resampled(layer: Layer, index: int, size: Size, output: Size, facts: SizeFacts) -> Move:
    scale = layer.scale[index] if isinstance(layer, Upsample) and layer.scale else None
    if isinstance(scale, float):
        ratio = 1 / Fraction(scale).limit_denominator(_FINEST_SCALE * math.ceil(1 / scale))
    elif sizes := facts.proportion(size, output):
        ratio = Fraction(*sizes)
    else:
        return Reads.UNKNOWN
    if ratio == 1:
        return Reads.SAME
    # Every place is a multiple of half a step, so adding `up` turns a floor into a ceiling.
    up, centre = 1 - Fraction(1, 4 * ratio.denominator), (ratio - 1) / 2
    if not isinstance(layer, Upsample):
        return Resample(ratio, Fraction(0), ratio - 1 + up)
    if layer.align_corners:  # the place drifts from one end of the axis to the other; this covers all of it
        return Resample(ratio, min(ratio - 1, Fraction(0)), max(ratio - 1, Fraction(0)) + up)
    if layer.mode != "nearest":
        return Resample(ratio, centre, centre + up)
    place = {"floor": Fraction(0), "centre": ratio / 2, "round": centre - Fraction(1, 2) + up}[layer.nearest]
    return Resample(ratio, place, place)


def _normalised_axes(layer: Layer, rank: int) -> tuple[int, ...]:
    """The axes of the output along which every value is scaled by all the others."""
    if "activation" in layer.declared and (name := layer.option("activation")):
        layer = named_activation(name, layer)
    match layer:
        case LogSoftmax():
            return (layer.along(rank) % rank,)
        case LayerNorm():
            return layer.sorted_axes(rank)
        case InstanceNorm() | GroupNorm():
            return tuple(map(layer.space_axis, range(rank - 2)))
    return ()
