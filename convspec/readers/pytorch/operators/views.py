"""Operators whose results share their input's memory. Each rule also gives the strides."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch

from convspec import limits
from convspec.dims import (
    Shape,
    Size,
    all_of,
    any_of,
    at_least,
    at_most,
    ceil_div,
    divisible,
    equal,
    maximum,
    minimum,
    negated,
    product,
    total,
    unequal,
)
from convspec.readers.importing import idioms
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import replaced
from convspec.readers.pytorch import frames, memory
from convspec.readers.pytorch.operators.table import Value, listed, translates
from convspec.readers.pytorch.sizes import as_number, plain
from convspec.readers.pytorch.tensor import Traced, leaves, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


def _strided(y: Traced, x: Traced, steps: Any) -> Traced:
    """`steps` makes the strides of `y` from those of `x`."""
    return y.lay_out(None if x.strides is None else tuple(steps(x.strides)), x)


@translates("view reshape", view=True, reads=1)
def reshape(t: Tracer, input: Value, *sizes: Value, shape: Value = None, size: Value = None) -> Value:
    wanted = listed(*sizes) or list(shape or size or ())
    if wanted and isinstance(wanted[0], torch.dtype):
        raise Unsupported("to another type")
    own, target = input.sizes, plain(wanted)
    if any(size is None or isinstance(size, float) for size in target):
        t.refuse("a shape holds only whole numbers")
    if not wanted:
        t.require(equal(product(own), 1), "cannot reshape {shape} to a scalar", shape=own)
        return _strided(t.result(()), input, lambda _: ())
    target = [None if _is_kept(size, axis, own) else target[axis] for axis, size in enumerate(wanted)]
    if target == [*[None] * (len(target) - 1), -1] and len(target) < len(own):
        known = product(own[: len(target) - 1])
        t.require(unequal(known, 0), "-1 could stand for any size, since {shape} has no values", shape=own)
        y = t.layer("flatten", input, axis=len(target) - 1)
    else:
        y = t.layer("reshape", input, shape=target)
    return memory.reshaped(t, y, input, may_copy=not t.calls[-1].operation.startswith("view"))


def _is_kept(size: Value, axis: int, shape: Shape) -> bool:
    """Whether a size was read from this axis and has not changed since, so that a spec can write `_`."""
    read_at = getattr(size, "read_at", None)
    return read_at is not None and read_at.position == axis and shape[axis : axis + 1] == (plain(size),)


@translates("view_as reshape_as", view=True, reads=1)
def reshape_as(t: Tracer, input: Value, other: Value) -> Value:
    return reshape(t, input, other.shape)


@translates("flatten ravel", view=True)
def flatten(t: Tracer, input: Value, start_dim: Value = 0, end_dim: Value = -1) -> Value:
    start, end = t.axis(start_dim, input.ndim), t.axis(end_dim, input.ndim)
    t.require(start <= end, "`start_dim` comes after `end_dim`")
    if start == end and input.ndim:
        return t.alias(input)
    if end == input.ndim - 1:
        return memory.reshaped(t, t.layer("flatten", input, axis=start), input)
    merged = -1 if t.network.needs_values else product(input.sizes[start : end + 1])
    return reshape(t, input, *input.shape[:start], merged, *input.shape[end + 1 :])


@translates("unflatten", view=True)
def unflatten(t: Tracer, input: Value, dim: Value, sizes: Value) -> Value:
    t.require(len(sizes) > 0 and input.ndim > 0, "`unflatten` needs an axis, and sizes for it")
    axis, parts = t.axis(dim, input.ndim), plain(sizes)
    size, known = input.sizes[axis], product(part for part in parts if part != -1)
    fits = divisible(size, known) if -1 in parts else t.builder.assumed.equal(size, known)
    t.require(fits, "cannot unflatten a size of {size} to {parts}", axis=axis, size=size, parts=tuple(parts))
    if parts.count(-1) == 1 and not t.network.needs_values:
        sizes = [size // known if part == -1 else part for part in parts]
    return reshape(t, input, *input.shape[:axis], *sizes, *input.shape[axis + 1 :])


@translates("permute", view=True)
def permute(t: Tracer, input: Value, *axes: Value, dims: Value = None) -> Value:
    order = listed(*axes) or list(dims or ())
    if not input.ndim and not order:
        return t.alias(input)
    t.require(len(order) == input.ndim, "`permute` must name each axis of {shape} once", shape=input.sizes)
    y = t.layer("permute", input, axes=order)
    return _strided(y, input, lambda steps: (steps[axis] for axis in plain(order)))


@translates("T H", view=True)
def reverse_axes(t: Tracer, input: Value) -> Value:
    return permute(t, input, [*reversed(range(input.ndim))])


@translates("t", view=True)
def transpose_matrix(t: Tracer, input: Value) -> Value:
    t.require(input.ndim <= 2, "`t` takes at most 2 axes, but gets {rank}", rank=input.ndim)
    return transpose(t, input, 0, -1)


@translates("transpose swapaxes swapdims mT mH adjoint", view=True)
def transpose(t: Tracer, input: Value, dim0: Value = -2, dim1: Value = -1) -> Value:
    a, b = t.axis(dim0, input.ndim), t.axis(dim1, input.ndim)
    return permute(t, input, idioms.swapping(input.ndim, a, b).options["axes"]) if input.ndim else t.alias(input)


@translates("movedim moveaxis", view=True)
def move_axes(t: Tracer, input: Value, source: Value, destination: Value) -> Value:
    sources, destinations = ([t.axis(dim, input.ndim) for dim in listed(dims)] for dims in (source, destination))
    distinct = len(sources) == len(destinations) == len({*sources}) == len({*destinations})
    t.require(distinct, "`source` and `destination` must name as many axes, each once")
    return permute(t, input, idioms.moving(input.ndim, sources, destinations).options["axes"])


@translates("squeeze", view=True)
def squeeze(t: Tracer, input: Value, *axes: Value, dim: Value = None) -> Value:
    named = listed(*axes) if axes else listed(dim) if dim is not None else range(input.ndim)
    found = [t.axis(axis, input.ndim) for axis in named]
    t.require(len({*found}) == len(found), "`squeeze` names an axis twice")
    gone = [axis for axis in found if input.ndim and t.builder.decide(equal(input.sizes[axis], 1))]
    return _without_axes(t, input, gone, written=[*named] if len(gone) == len(found) else gone)


def _without_axes(t: Tracer, x: Traced, axes: Sequence[int], written: Sequence[int]) -> Traced:
    y = t.layer("squeeze", x, axes=written) if axes else t.alias(x)
    return _strided(y, x, lambda steps: (step for axis, step in enumerate(steps) if axis not in axes))


@translates("unsqueeze", view=True)
def unsqueeze(t: Tracer, input: Value, dim: Value) -> Value:
    axis, sizes = t.axis(dim, input.ndim + 1), input.sizes
    y = t.layer("unsqueeze", input, axes=dim)
    return _strided(y, input, lambda s: (*s[:axis], s[axis] * sizes[axis] if axis < len(s) else 1, *s[axis:]))


@translates("expand broadcast_to", view=True, reads=1)
def expand(t: Tracer, input: Value, *sizes: Value, size: Value = None) -> Value:
    target, own = plain(listed(*sizes) or size or []), input.sizes
    # The layer broadcasts both ways; PyTorch only ever grows the input, and -1 keeps an axis that it has.
    added = len(target) - len(own)
    pairs = [(a, b) for a, b in zip(own[::-1], target[::-1], strict=False) if b != -1]
    grows = all_of(any_of([t.builder.assumed.equal(a, b), equal(a, 1)]) for a, b in pairs)
    fits = added >= 0 and -1 not in target[:added] and grows
    t.require(fits, "cannot expand {own} to {target}", own=own, target=tuple(target))
    old = [*[None] * added, *own]
    shape: list[Any] = [a if b == -1 else b for a, b in zip(old, target, strict=True)]
    if shape and (t.network.needs_values or t.never_empty(shape)):
        y = t.layer("expand", input, shape=[None if b in (a, -1) else b for a, b in zip(old, target, strict=True)])
        y.tensor.shape = y.tensor.shape if t.network.needs_values else tuple(shape)
    else:
        y = t.result(shape)
    kept = [a is not None and (a != 1 or b == 1) for a, b in zip(old, shape, strict=True)]
    _strided(y, input, lambda steps: (step * same for step, same in zip([*[0] * added, *steps], kept, strict=True)))
    where = all_of(t.builder.assumed.equal(a, b) for a, b in pairs if a != 1)
    units = all_of(unequal(size, 1) for size, same in zip(shape, kept, strict=True) if not same)
    return y.lay_out(y.strides, y, where=where, units=units)


@translates("expand_as", view=True, reads=1)
def expand_as(t: Tracer, input: Value, other: Value) -> Value:
    return expand(t, input, other.shape)


@translates("broadcast_tensors", reads=0)
def broadcast_tensors(t: Tracer, *tensors: Value) -> Value:
    shape = t.broadcast(*map(sizes_of, listed(*tensors)))
    return tuple(t.traced(x).expand([as_number(t, size) for size in shape]) for x in listed(*tensors))


@translates("meshgrid", reads=0)
def meshgrid(t: Tracer, *tensors: Value, indexing: str | None = None) -> Value:
    lines = [t.traced(x) for x in listed(*tensors)]
    t.require(all(x.ndim <= 1 for x in lines), "`meshgrid` takes scalars and vectors")
    t.require_same_type(*lines)
    axes = [*range(len(lines))]
    axes[:2] = axes[:2][:: -1 if indexing == "xy" else 1]
    shape = [lines[axis].numel() for axis in axes]
    return tuple(
        x.view([-1 if at == axis else 1 for at in range(len(lines))]).expand(shape)
        for x, axis in zip(lines, axes, strict=True)
    )


def _cut(t: Tracer, input: Value, dim: Value, sizes: Sequence[Size], *, evenly: bool = False) -> Value:
    axis = t.axis(dim, input.ndim)
    if evenly or t.network.needs_values or t.never_empty(sizes):
        parts = t.layer("split", input, axis=dim, **({"parts": len(sizes)} if evenly else {"sizes": sizes}))
    else:
        t.require_same([total(sizes)], input.sizes[axis : axis + 1], "the pieces together and the axis")
        parts = tuple(leaves(t.result(*(replaced(input.sizes, axis, size) for size in sizes))))
    for index, part in enumerate(parts):
        part.lay_out(input.strides, input).pieces = {parts[0].tensor: index}
    return parts


def _length(t: Tracer, input: Value, dim: Value) -> Size:
    t.require(input.ndim > 0, f"`{t.calls[-1].operation}` takes no scalar")
    length: Size = input.sizes[t.axis(dim, input.ndim)]
    return length


def _count(t: Tracer, pieces: Size) -> int:
    """How many pieces there are. In `a, b = x.split(n)` there must be two."""
    if isinstance(pieces, int) or (wanted := frames.names_unpacked(t.calls[-1].name)) is None:
        return t.builder.number(pieces)
    if not t.builder.decide(equal(pieces, wanted)):
        raise ValueError(f"cannot unpack {pieces} pieces into {wanted} names")
    return wanted


@translates("split split_with_sizes unsafe_split", view=True)
def split(t: Tracer, tensor: Value, split_size: Value = None, dim: Value = 0, **named: Value) -> Value:
    length, step = _length(t, tensor, dim), plain([split_size, *named.values()][-1])
    if isinstance(step, list):
        return _cut(t, tensor, dim, step)
    t.require(any_of([at_least(step, 1), equal(length, step)]), "cannot split into pieces of {step}", step=step)
    count = _count(t, maximum(ceil_div(length, maximum(step, 1)), 1))
    return _cut(t, tensor, dim, idioms.pieces(length, step, count), evenly=count * step == length)


@translates("chunk unsafe_chunk", view=True)
def chunk(t: Tracer, input: Value, chunks: Value, dim: Value = 0) -> Value:
    length, count = _length(t, input, dim), t.builder.number(plain(chunks))
    t.require(count > 0, "cannot make {count} chunks", count=count)
    step = ceil_div(length, count)
    if t.builder.assumed.always(divisible(length, count)) or t.builder.decide(equal(length, 0)):
        return _cut(t, input, dim, [step] * count, evenly=True)
    while not t.builder.decide(at_least(length - step * (count - 1), 1)):  # a shorter axis gives fewer chunks
        count -= 1
    return _cut(t, input, dim, idioms.pieces(length, step, count))


@translates("tensor_split", view=True)
def tensor_split(t: Tracer, input: Value, sections: Value = None, dim: Value = 0, **named: Value) -> Value:
    sections = [sections, *named.values()][-1]
    length, cuts = _length(t, input, dim), plain(sections)
    if isinstance(cuts, list):
        before = (slice(None),) * t.axis(dim, input.ndim)
        return tuple(input[*before, slice(*ends)] for ends in pairwise([None, *sections, None]))
    count = t.builder.number(cuts)
    t.require(count > 0, "cannot make {count} sections", count=count)
    return _cut(t, input, dim, [ceil_div(length - index, count) for index in range(count)])


@translates("unbind", view=True)
def unbind(t: Tracer, input: Value, dim: Value = 0) -> Value:
    count, axis = _count(t, _length(t, input, dim)), t.axis(dim, input.ndim)
    if not 0 < count <= limits.SPLIT_PIECES:
        return tuple(input.select(dim, index) for index in range(count))
    parts = _cut(t, input, dim, [1] * count, evenly=True)
    found = tuple(_without_axes(t, part, [axis], [dim]) for part in parts)
    for y, part in zip(found, parts, strict=True):
        y.pieces = part.pieces
    return found


def sliced(t: Tracer, x: Traced, axis: int, cut: slice) -> Traced:
    """`x` with one axis sliced. Where the sign of a bound is open, each sign is a path."""
    start, stop, step = plain([cut.start, cut.stop, cut.step])
    if any(isinstance(each, float) for each in (start, stop, step)):
        t.refuse("the bounds of a slice must be whole numbers")
    for bound in (start, stop):
        if bound is not None and not t.network.needs_values:
            t.builder.decide(at_least(bound, 0))
    step = step if step is None else t.builder.number(step)
    if start in (None, 0) and stop is None and step in (None, 1):
        return x
    y: Traced = t.layer("slice", x, axis=axis, start=None if start == 0 else start, stop=stop, step=step)
    _strided(y, x, lambda steps: replaced(steps, axis, steps[axis] * (step or 1)))
    if step not in (None, 1):  # a step past the end changes the order of the strides
        y.lay_out(y.strides, y, units=at_least(x.sizes[axis], step))
    return y


def taken(t: Tracer, x: Traced, axis: int, index: Value) -> Traced:
    """One position of an axis, which stays."""
    position, size = plain(index), x.sizes[axis]
    fits = all_of([at_least(position, -size), at_most(position, size - 1)])
    message = "index {index} is out of range for a size of {size}"
    # Other requirements stand for a `RuntimeError`, which matters inside a `try`.
    if any(map(frames.is_caught, (IndexError, RuntimeError))) and not t.builder.decide(fits):
        raise IndexError(message.format(index=position, size=size))
    t.require(fits, message, rule="input-too-small", axis=axis, index=position, size=size)
    is_last = t.builder.decide(equal(position, -1))
    y = sliced(t, x, axis, slice(position, None if is_last else position + 1))
    y.tensor.shape = replaced(y.tensor.shape or (), axis, 1)
    return y


@translates("narrow", view=True)
@translates("narrow_copy", layout="contiguous")
def narrow(t: Tracer, input: Value, dim: Value, start: Value, length: Value) -> Value:
    size = _length(t, input, dim)
    t.require(type(plain(start)) not in (float, bool, complex, list), "`start` must be a whole number")
    first = plain(start) + (size if start < 0 else 0)
    end = first + plain(length)
    message = "cannot take the positions from {first} to {end} of {size}"
    fits = all_of([at_least(first, 0), at_least(end, first), at_least(size, end)])
    t.require(fits, message, axis=t.axis(dim, input.ndim), first=first, end=end, size=size)
    return t.alias(sliced(t, input, t.axis(dim, input.ndim), slice(first, end)))


@translates("select", view=True)
def select(t: Tracer, input: Value, dim: Value, index: Value) -> Value:
    _length(t, input, dim)
    axis = t.axis(dim, input.ndim)
    return _without_axes(t, taken(t, input, axis, index), [axis], [dim])


@translates("unfold", view=True)
def windows_of_an_axis(t: Tracer, input: Value, dimension: Value, size: Value, step: Value) -> Value:
    axis, size, step = t.axis(dimension, input.ndim), plain(size), plain(step)
    length = input.sizes[axis] if input.ndim else 1
    t.require(at_least(step, 1), "`step` is {step}, but must be at least 1", step=step)
    message = "a window of {size} does not fit a size of {length}"
    t.require(at_most(size, length), message, rule="input-too-small", axis=axis, size=size, length=length)
    if not input.ndim:
        return t.result([size])
    y = t.result((*replaced(input.sizes, axis, (length - size) // step + 1), size))
    return _strided(y, input, lambda steps: (*replaced(steps, axis, steps[axis] * step), steps[axis]))


@translates("diagonal linalg_diagonal", view=True)
def diagonal(t: Tracer, input: Value, offset: int = 0, dim1: Value = None, dim2: Value = None) -> Value:
    first = 0 if t.calls[-1].operation == "diagonal" else -2
    a, b = t.axis(first if dim1 is None else dim1, input.ndim), t.axis(first + 1 if dim2 is None else dim2, input.ndim)
    t.require(a != b, "`dim1` and `dim2` must differ")
    length = maximum(minimum(input.sizes[a] + min(offset, 0), input.sizes[b] - max(offset, 0)), 0)
    others = [axis for axis in range(input.ndim) if axis not in (a, b)]
    y = t.result([*(input.sizes[axis] for axis in others), length])
    return _strided(y, input, lambda steps: (*(steps[axis] for axis in others), steps[a] + steps[b]))


@translates("as_strided", view=True, reads=1)
def as_strided(t: Tracer, input: Value, size: Value, stride: Value, storage_offset: Value = None) -> Value:
    shape, steps = plain(size), plain(stride)
    t.require(len(shape) == len(steps), "`size` and `stride` must be as long")
    last = total((n - 1) * step for n, step in zip(shape, steps, strict=True)) + plain(storage_offset or 0)
    inside = any_of([at_most(last, product(input.sizes) - 1), *(equal(n, 0) for n in shape)])
    if len(input.views) > 1 and not t.builder.assumed.always(inside):  # its memory may be larger than it is
        raise Unsupported("of a view")
    t.require(inside, "`as_strided` reaches past the end of {shape}", rule="input-too-small", shape=input.sizes)
    return t.result(shape).lay_out(tuple(steps))


@translates("real imag", view=True)
def part_of_complex(t: Tracer, input: Value) -> Value:
    if not input.is_complex():
        return t.alias(input) if t.calls[-1].operation == "real" else t.refuse("`imag` takes complex numbers")
    y = t.result(input.sizes, dtype=input.dtype.to_real(), pointwise=True)
    return _strided(y, input, lambda steps: (2 * step for step in steps))


@translates("view_as_real", view=True)
def view_as_real(t: Tracer, input: Value) -> Value:
    t.require(input.is_complex(), "`view_as_real` takes complex numbers")
    y = t.result((*input.sizes, 2), dtype=input.dtype.to_real())
    return _strided(y, input, lambda steps: (*(2 * step for step in steps), 1))


@translates("view_as_complex", view=True)
def view_as_complex(t: Tracer, input: Value) -> Value:
    t.require_same(input.sizes[-1:], [2], "the last axis and the parts of a complex number")
    t.require(input.is_floating_point(), "`view_as_complex` takes floats")
    if input.strides is not None:
        *outer, (_, inner) = zip(input.sizes, input.strides, strict=True)
        paired = all_of([equal(inner, 1), *(any_of([divisible(step, 2), equal(size, 1)]) for size, step in outer)])
        message = "`view_as_complex` needs each pair to lie together in memory"
        t.require(any_of([paired, negated(input.strides_hold)]), message)
    t.doubt_order_unless(input.strides_hold, "call `contiguous` first")
    y = t.result(input.sizes[:-1], dtype=input.dtype.to_complex())
    return _strided(y, input, lambda steps: (step // 2 for step in steps[:-1]))
