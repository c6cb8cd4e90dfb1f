"""Reshaping, joining, splitting and indexing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import Size, all_of, any_of, at_least, ceil_div, divisible, equal, fixed
from convspec.readers.importing.idioms import indexing, moving, pieces, spelled_out, swapping, taking
from convspec.readers.importing.links import link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.pytorch.operators.table import Value, listed, translates
from convspec.readers.pytorch.sizes import plain

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


def _axis(t: Tracer, dim: Value, rank: int) -> int:
    axis = fixed(plain(dim))
    t.require(-rank <= axis < rank, "there is no axis {axis} in a shape with {rank} axes", axis=axis, rank=rank)
    return axis % rank


@translates("view reshape", view=True)
def reshape(t: Tracer, input: Value, *sizes: Value, shape: Value = None, size: Value = None) -> Value:
    wanted = listed(*sizes) or list(shape or size or ())
    if not wanted or isinstance(wanted[0], torch.dtype):
        raise Unsupported("to a scalar or another type")
    if any(size is None for size in wanted):
        t.refuse("a shape cannot hold None")
    own = plain(input.shape)
    target = [None if _is_kept(size, axis, own) else plain(size) for axis, size in enumerate(wanted)]
    if target == [*[None] * (len(target) - 1), -1] and len(target) < len(own):
        return t.layer("flatten", input, axis=len(target) - 1)
    return t.layer("reshape", input, shape=target)


def _is_kept(size: Value, axis: int, shape: list[Size]) -> bool:
    """Whether a size was read from this axis and has not changed since, so that a spec can write `_`."""
    read_at = getattr(size, "read_at", None)
    return read_at is not None and read_at.position == axis and shape[axis : axis + 1] == [plain(size)]


@translates("view_as reshape_as", view=True)
def reshape_as(t: Tracer, input: Value, other: Value) -> Value:
    return reshape(t, input, other.shape)


@translates("flatten", view=True)
def flatten(t: Tracer, input: Value, start_dim: Value = 0, end_dim: Value = -1) -> Value:
    if not input.ndim:
        return reshape(t, input, 1)
    start, end = _axis(t, start_dim, input.ndim), _axis(t, end_dim, input.ndim)
    t.require(start <= end, "`start_dim` comes after `end_dim`")
    if start == end:
        return t.alias(input)
    return reshape(t, input, *input.shape[:start], -1, *input.shape[end + 1 :])


@translates("unflatten", view=True)
def unflatten(t: Tracer, input: Value, dim: Value, sizes: Value) -> Value:
    axis = _axis(t, dim, input.ndim)
    return reshape(t, input, *input.shape[:axis], *sizes, *input.shape[axis + 1 :])


@translates("permute", view=True)
def permute(t: Tracer, input: Value, *axes: Value, dims: Value = None) -> Value:
    return t.layer("permute", input, axes=listed(*axes) or dims)


@translates("t", view=True)
def transpose_matrix(t: Tracer, input: Value) -> Value:
    t.require(input.ndim <= 2, "`t` takes at most 2 axes, but gets {rank}", rank=input.ndim)
    return transpose(t, input, 0, -1) if input.ndim else t.alias(input)


@translates("transpose swapaxes swapdims", view=True)
def transpose(t: Tracer, input: Value, dim0: Value, dim1: Value) -> Value:
    rank = input.ndim
    return t.chain(input, swapping(rank, _axis(t, dim0, rank), _axis(t, dim1, rank)))


@translates("movedim moveaxis", view=True)
def move_axes(t: Tracer, input: Value, source: Value, destination: Value) -> Value:
    sources = [_axis(t, dim, input.ndim) for dim in listed(source)]
    destinations = [_axis(t, dim, input.ndim) for dim in listed(destination)]
    return t.chain(input, moving(input.ndim, sources, destinations))


@translates("squeeze", view=True)
def squeeze(t: Tracer, input: Value, *axes: Value, dim: Value = None) -> Value:
    if not axes and dim is None:
        return t.layer("squeeze", input)
    named = listed(*axes) if axes else listed(dim)
    return t.layer("squeeze", input, axes=named) if named else t.alias(input)


@translates("unsqueeze", view=True)
def unsqueeze(t: Tracer, input: Value, dim: Value) -> Value:
    return t.layer("unsqueeze", input, axes=dim)


@translates("expand broadcast_to", view=True)
def expand(t: Tracer, input: Value, *sizes: Value, size: Value = None) -> Value:
    target, own = plain(listed(*sizes) or size), plain(input.shape)
    # The layer broadcasts both ways; PyTorch only ever grows the input, and -1 keeps an axis that it has.
    added = len(target) - len(own)
    grows = (any_of([equal(a, b), equal(a, 1)]) for a, b in zip(own[::-1], target[::-1], strict=False) if b != -1)
    fits = added >= 0 and -1 not in target[:added] and all_of(grows)
    t.require(fits, "cannot expand {own} to {target}", own=tuple(own), target=tuple(target))
    old = [None] * added + own
    return t.layer("expand", input, shape=[None if b in (a, -1) else b for a, b in zip(old, target, strict=True)])


@translates("expand_as", view=True)
def expand_as(t: Tracer, input: Value, other: Value) -> Value:
    return expand(t, input, other.shape)


@translates("repeat")
def repeat(t: Tracer, input: Value, *repeats: Value) -> Value:
    counts = plain(listed(*repeats))
    own = [1] * (len(counts) - input.ndim) + plain(input.shape)
    if len(own) != len(counts) or any(1 not in pair for pair in zip(own, counts, strict=True)):
        raise Unsupported("along an axis that is longer than 1")
    return t.layer("expand", input, shape=[None if count == 1 else count for count in counts])


@translates("channel_shuffle")
def channel_shuffle(t: Tracer, input: Value, groups: Value) -> Value:
    return t.layer("channel_shuffle", input, groups=groups)


@translates("cat concat concatenate")
def concat(t: Tracer, tensors: Value, dim: Value = 0) -> Value:
    if len(tensors) == 1:
        _axis(t, dim, tensors[0].ndim)
        return t.alias(tensors[0])
    return t.layer("concat", *tensors, axis=dim)


@translates("stack")
def stack(t: Tracer, tensors: Value, dim: Value = 0) -> Value:
    return concat(t, [unsqueeze(t, x, dim) for x in tensors], dim)


def _cut(t: Tracer, input: Value, dim: Value, **options: Any) -> Value:
    parts = t.layer("split", input, axis=dim, **options)
    for index, part in enumerate(parts):
        part.pieces = {parts[0].tensor: index}
    return parts


@translates("split split_with_sizes", view=True)
def split(t: Tracer, tensor: Value, split_size: Value, dim: Value = 0) -> Value:
    length, step = plain(tensor.shape[_axis(t, dim, tensor.ndim)]), plain(split_size)
    if isinstance(step, list):
        return _cut(t, tensor, dim, sizes=step)
    t.require(at_least(step, 1), "cannot split into pieces of {step}", step=step)
    count = fixed(ceil_div(length, step))
    if count * step == length:
        return _cut(t, tensor, dim, parts=count)
    return _cut(t, tensor, dim, sizes=pieces(length, step, count))


@translates("chunk", view=True)
def chunk(t: Tracer, input: Value, chunks: Value, dim: Value = 0) -> Value:
    length, count = plain(input.shape[_axis(t, dim, input.ndim)]), fixed(plain(chunks))
    t.require(count > 0, "cannot make {count} chunks", count=count)
    step = ceil_div(length, count)
    if t.branches.always(divisible(length, count)):
        return _cut(t, input, dim, parts=count)
    sizes = pieces(length, step, count)
    if t.branches.decide(at_least(sizes[-1], 1)):  # a shorter axis gives fewer chunks
        return _cut(t, input, dim, sizes=sizes)
    if t.branches.supposed:  # a trial only asks whether the module can do without one
        return (input,) * (count - 1)
    return split(t, input, fixed(step), dim)


@translates("unbind", view=True)
def unbind(t: Tracer, input: Value, dim: Value = 0) -> Value:
    parts = _cut(t, input, dim, parts=fixed(plain(input.shape[_axis(t, dim, input.ndim)])))
    return tuple(part.squeeze(dim) for part in parts)


@translates("narrow", view=True)
def narrow(t: Tracer, input: Value, dim: Value, start: Value, length: Value) -> Value:
    size = plain(input.shape[_axis(t, dim, input.ndim)])
    first = plain(start) + (size if start < 0 else 0)
    end = first + plain(length)
    message = "cannot take the positions from {first} to {end} of {size}"
    t.require(all_of([at_least(first, 0), at_least(size, end)]), message, first=first, end=end, size=size)
    return t.layer("slice", input, axis=dim, start=first, stop=end)


@translates("select", view=True)
def select(t: Tracer, input: Value, dim: Value, index: Value) -> Value:
    return t.chain(input, taking(dim, plain(index)), link("squeeze", axes=dim))


@translates("getitem", view=True)
def getitem(t: Tracer, input: Value, key: Value) -> Value:
    items = list(key) if isinstance(key, tuple) else [key]
    if any(isinstance(item, list | tuple | bool | torch.Tensor) or getattr(item, "ndim", 0) for item in items):
        raise Unsupported("with a list or a tensor as index")
    if sum(item is ... for item in items) > 1:
        raise Unsupported("with more than one `...`")
    items = spelled_out(plain(items), input.ndim)
    taken = sum(item is not None for item in items)
    t.require(taken <= input.ndim, "{taken} indices are too many for {rank} axes", taken=taken, rank=input.ndim)
    return t.chain(input, *indexing(items))
