"""ONNX operators that take a part of their input."""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from convspec.dims import Size, ceil_div, equal, fixed, total
from convspec.graph import Tensor
from convspec.readers.importing.idioms import pieces, slicing
from convspec.readers.importing.links import link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.onnx.call import NodeCall, Value, translates
from convspec.readers.onnx.constants import EAGER_VALUES, Constant

_FAR = 10**9  # exporters write this, or the largest integer, for "to the end"


def _sliced(x: Constant, cuts: dict[int, slice]) -> Constant:
    key = tuple(cuts.get(axis, slice(None)) for axis in range(len(x.shape)))
    return Constant.rearranged(lambda array: array[key], x)


@translates("Slice")
def _slice(call: NodeCall) -> Value:
    call.require_lists()
    x, starts, ends = call.value(), call.needed(1, "starts"), call.needed(2, "ends")
    axes = call.axes(3, len(call.x_shape)) or [call.axis(axis, len(call.x_shape)) for axis in range(len(starts))]
    steps = call.sizes(4, "steps") or [1] * len(starts)
    cuts = {axis: _cut(*bounds) for axis, *bounds in zip(axes, starts, ends, steps, strict=True)}
    if isinstance(x, Constant) and all(isinstance(bound, int) for bound in (*starts, *ends)):
        return _sliced(x, cuts)
    taken = ((axis, cut) for axis, cut in cuts.items() if (cut.start, cut.stop, cut.step) != (None, None, None))
    return call.add(call.x, *(slicing(axis, cut) for axis, cut in taken))


def _cut(start: Size, stop: Size, step: Size) -> slice:
    """With None wherever Python's default does the same."""
    sign = 1 if step > 0 else -1
    from_edge = isinstance(start, int) and (sign * start <= -_FAR or start == min(sign, 0))
    to_edge = isinstance(stop, int) and sign * stop >= _FAR
    return slice(None if from_edge else start, None if to_edge else stop, None if step == 1 else step)


@translates("Split")
def _split(call: NodeCall) -> Any:
    x, count = call.value(), len(call.node.outputs)
    axis = call.axis(call.attributes.get("axis", 0), len(call.x_shape))
    length, sizes = call.x_shape[axis], call.sizes(1, "split")
    if call.opset >= 18 and call.attributes.get("num_outputs") != (None if sizes else count):
        raise ValueError(f"it needs either `split`, or a `num_outputs` of {count}")
    if not sizes and call.opset >= 18 and length % count != 0:  # the last piece may be shorter
        sizes = pieces(length, ceil_div(length, count), count)
    if sizes and len(sizes) != count:
        raise ValueError(f"`split` has {len(sizes)} entries for {count} outputs")
    if isinstance(x, Tensor):
        return call.add_all(x, link("split", axis=axis, sizes=sizes or None, parts=None if sizes else count))
    sizes = sizes or [length // count] * count
    call.require(equal(total(sizes), length), f"its pieces do not add up to {length}")
    return [_sliced(x, {axis: slice(*edges)}) for edges in pairwise(accumulate(sizes, initial=0))]


@translates("Gather")
def _gather(call: NodeCall) -> Value:
    x, indices = call.value(), call.value(1)
    axis = call.axis(call.attributes.get("axis", 0), len(call.x_shape))
    if isinstance(indices, Tensor):
        if isinstance(x, Tensor) or len(x.shape) != 2 or axis:
            raise Unsupported("with `indices` computed at run time")
        options = {"num_embeddings": x.shape[0], "embedding_dim": x.shape[1]}
        return call.add(indices, call.learned("embedding", options, weight=x))
    shape = (*call.x_shape[:axis], *indices.shape, *call.x_shape[axis + 1 :])
    if isinstance(x, Constant):
        if indices.is_loaded and 0 < indices.size <= EAGER_VALUES:
            call.require_position(_furthest(indices.items()), axis, x.shape)
        return Constant.derived(tuple(map(fixed, shape)), lambda a, i: np.take(a, i.astype(int), axis), x, indices)
    if len(indices.shape) > 1 or not indices.size or (cut := _as_slice(indices.items())) is None:
        raise Unsupported("with `indices` that are not evenly spaced", shape)
    call.require_position(_furthest(indices.items()), axis, call.x_shape)
    dropping = [] if indices.shape else [link("squeeze", axes=[axis])]
    return call.add(x, slicing(axis, cut), *dropping)


def _furthest(indices: list[Size]) -> int:
    """The one that needs the longest axis."""
    return max(map(fixed, indices), key=lambda index: index + 1 if index >= 0 else -index)


def _as_slice(indices: list[int]) -> slice | None:
    first, last = fixed(indices[0]), fixed(indices[-1])
    step = indices[1] - first if len(indices) > 1 else 1
    if not step or (first < 0) != (last < 0) or any(b - a != step for a, b in pairwise(indices)):
        return None
    stop = last + (1 if step > 0 else -1)
    return slice(first, None if (stop < 0) != (last < 0) else stop, None if step == 1 else step)
