"""The strides that PyTorch gives a spec's tensors on a CPU, which decide whether a `view` works."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations, pairwise

from convspec.dims import Condition, Shape, Size, all_of, any_of, equal, evaluate, names_in, product, unequal
from convspec.graph import Graph, Node, Tensor
from convspec.layers import Pointwise
from convspec.layers.arithmetic import Arithmetic
from convspec.layers.merge import Elementwise
from convspec.layers.norm import LocalResponseNorm
from convspec.layers.reshape import Permute, Slice

_TYPICAL_SIZE = 2**10 * 315  # stands for a free size where strides are put in order
_SAME_MEMORY = ("identity", "dropout", "split", "crop")
_RESHAPES = ("reshape", "flatten", "squeeze", "unsqueeze")
_ADAPTIVE_OR_AVERAGE = ("avg_pool{n}d", "adaptive_avg_pool{n}d", "adaptive_max_pool{n}d")
_FROM_2D = (
    *("conv{n}d", "depthwise_conv{n}d", "separable_conv{n}d", "conv_transpose{n}d", "max_pool{n}d"),
    *("concat", "batch_norm", "group_norm", "upsample", "pad", "channel_shuffle"),
)
_KEEP_CHANNELS_LAST = {
    3: _ADAPTIVE_OR_AVERAGE,
    4: (*_ADAPTIVE_OR_AVERAGE, *_FROM_2D, "pixel_shuffle", "pixel_unshuffle"),
    5: _FROM_2D,
}
"""By rank, the layers whose output has its channels innermost in memory if their input has."""


class Strides:
    """Follows a graph as it grows. A layer that is not known to do otherwise gives a contiguous tensor."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._done = 0
        self._strided: dict[Tensor, Shape] = {}

    def of(self, tensor: Tensor) -> Shape:
        for node in self._graph.nodes[self._done :]:
            for output in node.outputs if node.solved else ():
                y = output.shape or ()
                if (strides := self._after(node, y)) and strides != _dense(y, range(len(y))):
                    self._strided[output] = strides
        self._done = len(self._graph.nodes)
        return self._known(tensor)

    def _known(self, tensor: Tensor) -> Shape:
        shape = tensor.shape or ()
        return self._strided.get(tensor) or _dense(shape, range(len(shape)))

    def _after(self, node: Node, y: Shape) -> Shape | None:
        layer, x, strides = node.layer, node.input_shapes[0], self._known(node.inputs[0])
        assert layer is not None
        if isinstance(layer, Permute):
            return tuple(strides[axis] for axis in layer.order(len(x)))
        if isinstance(layer, Slice):
            along = layer.along(len(x)) % len(x)
            return tuple(stride * layer.step if axis == along else stride for axis, stride in enumerate(strides))
        if node.type in _SAME_MEMORY:
            return strides
        if node.type == "expand":
            kept = (stride if a == b else 0 for stride, a, b in zip(strides, x, y[len(y) - len(x) :], strict=True))
            return (*[0] * (len(y) - len(x)), *kept)
        if not any(tensor in self._strided for tensor in node.inputs):
            return None
        if node.type in _RESHAPES:
            return _viewed(x, strides, y)
        if layer.name in _KEEP_CHANNELS_LAST.get(len(y), ()) and layer.fill != "circular":
            order = (0, *range(2, len(y)), 1)
            keeps = all(self._is_channels_last(node.inputs[index]) for index in layer.operands(len(node.inputs)))
            return _dense(y, order) if keeps else None
        if isinstance(layer, Elementwise | Arithmetic | LocalResponseNorm) or (
            isinstance(layer, Pointwise) and layer.per_value and layer.name != "batch_norm"
        ):
            whole = (tensor for tensor in node.inputs if tensor.shape == y and 0 not in self._known(tensor))
            return next((_dense(y, self._order(tensor)) for tensor in whole), None)
        return None

    def _is_channels_last(self, tensor: Tensor) -> bool:
        shape = tensor.shape or ()
        order = [axis for axis in self._order(tensor) if shape[axis] != 1]
        return order[-1:] == [1] and order[:-1] == sorted(order[:-1]) and max(order) > 1

    def _order(self, tensor: Tensor) -> tuple[int, ...]:
        """The axes from the outermost in memory to the innermost."""
        strides, sizes = _typical(self._known(tensor)), _typical(tensor.shape or ())
        return tuple(sorted(range(len(strides)), key=lambda axis: (-strides[axis], -sizes[axis])))


def viewable(x: Shape, strides: Shape, y: Shape) -> Condition:
    """Axes may be merged only where they are contiguous, so `y` must have a boundary at every other place."""
    boundaries = [product(y[axis:]) for axis in range(1, len(y))]
    return all_of(
        any_of(
            [
                *(equal(x[axis], 1) for axis in (outer, inner)),
                *(unequal(size, 1) for size in x[outer + 1 : inner]),
                equal(strides[outer], x[inner] * strides[inner]),
                *(equal(product(x[inner:]), boundary) for boundary in boundaries),
            ]
        )
        for outer, inner in combinations(range(len(x)), 2)
    )


def _viewed(x: Shape, strides: Shape, y: Shape) -> Shape | None:
    """The strides of `reshape`, or None if it copies."""
    old, new = _typical(x), _typical(y)
    if viewable(old, _typical(strides), new) is not True:
        return None
    # `x` falls into contiguous runs of axes, and each axis of `y` lies within one of them.
    long, steps = [axis for axis, size in enumerate(old) if size != 1], _typical(strides)
    ends = [outer for outer, inner in pairwise(long) if steps[outer] != old[inner] * steps[inner]] + long[-1:]
    found: list[Size] = []
    for axis in range(len(y)):
        end = next((end for end in ends if math.prod(old[end + 1 :]) <= math.prod(new[axis + 1 :])), None)
        if end is None:
            return None
        inside = (a for a in range(axis + 1, len(y)) if math.prod(new[a:]) > math.prod(old[end + 1 :]))
        found.append(strides[end] * product(y[a] for a in inside))
    return tuple(found)


def _dense(shape: Shape, order: Sequence[int]) -> Shape:
    """The strides of a tensor without gaps whose axes lie in this order."""
    return tuple(product(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape)))


def _typical(sizes: Shape) -> tuple[int, ...]:
    values = dict.fromkeys(names_in(*sizes), _TYPICAL_SIZE)
    return tuple(evaluate(size, values) for size in sizes)
