"""ONNX operators that take a part of their input, or put one in."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from convspec import limits
from convspec.dims import Shape, Size, at_most, ceil_div, equal, fixed, product, total
from convspec.graph import Tensor
from convspec.layers.needs import DeclaredSize
from convspec.readers.importing.idioms import pieces, replaced, slicing
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.onnx.call import NodeCall, translates
from convspec.readers.onnx.constants import ConstTensor

_FAR = 10**9  # exporters write this, or the largest integer, for "to the end"
_LARGEST = (2**31 - 1, 2**63 - 1)  # to onnxruntime these are "to the end" of a backward slice too


def _sliced(x: ConstTensor, cuts: dict[int, slice]) -> ConstTensor:
    def clamped(cut: slice, length: int) -> slice:
        return slice(cut.start and max(cut.start, -length), cut.stop, cut.step)

    key = tuple(clamped(cuts.get(axis, slice(None)), length) for axis, length in enumerate(x.shape))
    return ConstTensor.rearranged(lambda array: array[key], x)


@translates("Slice")
def _slice(call: NodeCall) -> Any:
    call.require_lists()
    x, starts, ends, rank = (
        call.value(),
        call.required_sizes(1, "starts"),
        call.required_sizes(2, "ends"),
        len(call.x_shape),
    )
    axes = call.distinct_axes(call.sizes(3, "axes") or range(len(starts)), rank)
    steps = [fixed(step) for step in call.sizes(4, "steps") or [1] * len(starts)]
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ValueError("`starts`, `ends`, `axes` and `steps` must be equally long, and no step may be 0")
    cuts = {axis: _cut(*bounds) for axis, *bounds in zip(axes, starts, ends, steps, strict=True)}
    if isinstance(x, ConstTensor) and all(isinstance(bound, int) for bound in (*starts, *ends)):
        return _sliced(x, cuts)
    taken = ((axis, cut) for axis, cut in cuts.items() if (cut.start, cut.stop, cut.step) != (None, None, None))
    return call.add(call.x, *(slicing(axis, cut) for axis, cut in taken))


def _cut(start: Size, stop: Size, step: int) -> slice:
    """ONNX's bounds as a slice, with None wherever Python's default does the same."""
    sign = 1 if step > 0 else -1
    from_edge = isinstance(start, int) and (sign * start <= -_FAR or start == min(sign, 0))
    to_edge = isinstance(stop, int) and (sign * stop >= _FAR or stop in _LARGEST)
    return slice(None if from_edge else start, None if to_edge else stop, None if step == 1 else step)


@translates("Split")
def _split(call: NodeCall) -> Any:
    count, axis = len(call.node.outputs), call.axis_attribute(0)
    length, sizes = call.x_shape[axis], call.sizes(1, "split")
    parts = call.attributes.get("num_outputs")
    call.importer.may_not_load |= call.opset >= 18 and not sizes and parts is None
    if parts not in (None, None if sizes else count):
        raise ValueError(f"it needs either `split`, or a `num_outputs` of {count}")
    if parts and call.simplified(length % count) != 0:  # the last piece may be shorter
        sizes = pieces(length, ceil_div(length, count), count)
    if sizes and len(sizes) != count:
        raise ValueError(f"`split` has {len(sizes)} entries for {count} outputs")
    if isinstance(x := call.value(), Tensor) and not sizes:
        return call.add_all(x, builtin("split", axis=axis, parts=count))
    return split_into(call, axis, sizes or [length // count] * count)


def split_into(call: NodeCall, axis: int, sizes: list[Size]) -> list[Any]:
    x, length = call.value(), call.x_shape[axis]
    if isinstance(x, Tensor) and all(not isinstance(size, int) or size > 0 for size in sizes):
        return call.add_all(x, builtin("split", axis=axis, sizes=sizes))
    message = "its pieces add up to {declared}, but the axis has {actual}"
    call.require(equal(total(sizes), length), message, axis=axis, about=DeclaredSize(length, total(sizes)))
    if isinstance(x, ConstTensor) and all(isinstance(size, int) and size >= 0 for size in sizes):
        return [_sliced(x, {axis: slice(*edges)}) for edges in pairwise(accumulate(sizes, initial=0))]
    call.tensors = [call.x]
    return call.add_shape_only(*(replaced(call.x_shape, axis, size) for size in sizes), form="into an empty piece")


@translates("Gather")
def _gather(call: NodeCall) -> Any:
    x, indices, axis = call.value(), call.value(1), call.axis_attribute(0)
    shape = replaced(call.x_shape, axis, *call.shape_at(1))
    call.require_indices(1, call.x_shape[axis])
    if isinstance(indices, Tensor) and (table := call.stored(0)) and len(table.shape) == 2 and not axis:
        options = {"num_embeddings": table.shape[0], "embedding_dim": table.shape[1]}
        return call.add(indices, call.with_weights("embedding", options, weight=table))
    if (stored := call.stored(1)) and isinstance(x, ConstTensor):
        return ConstTensor.derived(shape, lambda a, i: np.take(a, i.astype(int), axis), x, stored)
    is_list = (
        stored and len(stored.shape) <= 1 and stored.is_available and math.prod(stored.largest) <= limits.ONNX_LIST
    )
    if stored and is_list and (cut := _as_slice(stored.items())):
        return call.add(call.x, slicing(axis, cut), *([] if stored.shape else [builtin("squeeze", axes=[axis])]))
    return call.result(shape, form="of indices that are not evenly spaced constants")


def _as_slice(indices: list[int]) -> slice | None:
    """The slice that takes these indices, if they are evenly spaced."""
    first, last = indices[0], indices[-1]
    step = indices[1] - first if len(indices) > 1 else 1
    if not step or (first < 0) != (last < 0) or any(b - a != step for a, b in pairwise(indices)):
        return None
    stop = last + (1 if step > 0 else -1)
    return slice(first, None if (stop < 0) != (last < 0) else stop, None if step == 1 else step)


@translates("GatherElements", "ScatterElements", "Scatter")
def _by_elements(call: NodeCall) -> Any:
    shape, axis = call.x_shape, call.axis_attribute(0)
    indices = call.shape_at(1, len(shape))
    for other in (other for other in range(len(shape)) if other != axis):
        message = "its `indices` are {indices}, larger than {shape} on an axis that they do not index"
        call.require(at_most(indices[other], shape[other]), message, axis=other, indices=indices, shape=shape)
    call.require_indices(1, shape[axis])
    call.require_shape(2, *indices)
    return call.result(indices if call.operator == "GatherElements" else shape)


def _picked(call: NodeCall, batch_dims: int) -> Shape:
    """The shape of what the tuples on the last axis of `indices` pick from the first input."""
    shape, (*rows, depth) = call.x_shape, call.at_least_rank(batch_dims + 1, 1)
    message = "each of its `indices` has {depth} entries, but the shape is {shape}"
    call.require(batch_dims + fixed(depth) <= len(shape), message, depth=depth, shape=shape)
    for a, b in zip(rows[:batch_dims], shape, strict=False):
        call.same(a, b, "batch sizes")
    for column in range(fixed(depth)):
        call.require_indices(1, shape[batch_dims + column], column=column)
    return (*rows, *shape[batch_dims + fixed(depth) :])


@translates("GatherND")
def _gather_nd(call: NodeCall) -> Any:
    return call.result(_picked(call, call.attributes.get("batch_dims", 0)))


@translates("ScatterND")
def _scatter_nd(call: NodeCall) -> Any:
    call.require_shape(2, *_picked(call, 0))
    x, indices, updates = map(call.stored, range(3))
    if not (x and indices and updates) or call.attributes.get("reduction", "none") != "none":
        return call.result(call.x_shape)

    def scattered(data: Any, tuples: Any, new: Any) -> Any:  # ONNX's own takes a Python step for each tuple
        result = np.array(data)
        result[tuple(np.moveaxis(tuples, -1, 0))] = new
        return result

    return ConstTensor.derived(x.shape, scattered, x, indices, updates)


@translates("TensorScatter")
def _tensor_scatter(call: NodeCall) -> Any:
    cache, axis = call.x_shape, call.axis_attribute(-2)
    call.require_shape(1, *cache[:axis], None, *cache[axis + 1 :])
    new, room = call.shape_at(1)[axis], cache[axis]
    call.require(at_most(new, room), "it writes {new} positions into a cache of {room}", new=new, room=room)
    call.require_shape(2, cache[0])
    if call.attributes.get("mode") != "circular":
        call.require_indices(2, room, least=0, length=new)
    return call.result(cache)


@translates("NonZero")
def _nonzero(call: NodeCall) -> Any:
    x = call.value()
    if (mask := call.stored(0)) and mask.is_readable:
        return ConstTensor.of(np.array(np.nonzero(np.atleast_1d(mask.array)), np.int64))
    if call.importer.indices.are_all_positive(call, x):  # which is `arange`, in an export from before `Range`
        count = product(call.x_shape)
    else:
        count = call.importer.value_sizes.nonzero_count(x, call) if isinstance(x, Tensor) else call.value_size()
    return call.result((max(len(call.x_shape), 1), count))


@translates("Compress")
def _compress(call: NodeCall) -> Any:
    call.shape_at(1, 1)
    shape, axis = (call.x_shape, call.axis_attribute(0)) if "axis" in call.attributes else ((product(call.x_shape),), 0)
    mask, length = call.stored(1), shape[axis]
    if mask and mask.is_readable and (isinstance(length, int) or not call.possible(at_most(length, mask.size - 1))):
        kept = mask.array[:length] if isinstance(length, int) else mask.array
        return call.result(replaced(shape, axis, int(np.count_nonzero(kept))))
    return call.result(replaced(shape, axis, call.value_size()))


@translates("Trilu")
def _trilu(call: NodeCall) -> Any:
    call.require_within(1, (1,))
    return call.result(call.at_least_rank(2))


@translates("ReverseSequence")
def _reverse_sequence(call: NodeCall) -> Any:
    batch, time = call.attributes.get("batch_axis", 1), call.attributes.get("time_axis", 0)
    if {batch, time} != {0, 1}:
        raise ValueError("`batch_axis` and `time_axis` must be 0 and 1, in either order")
    call.require_shape(1, call.at_least_rank(2)[batch])
    call.require_indices(1, call.x_shape[time], least=0, length=0)
    return call.result(call.x_shape)
