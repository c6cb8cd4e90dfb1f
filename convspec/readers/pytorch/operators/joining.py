"""Operators that join or repeat tensors."""

from __future__ import annotations

from functools import partial, reduce
from typing import TYPE_CHECKING

import torch

from convspec.dims import all_of, at_least, equal, product, total
from convspec.readers.importing.idioms import replaced
from convspec.readers.pytorch import memory
from convspec.readers.pytorch.operators.table import Value, listed, translates
from convspec.readers.pytorch.probing import probe_order
from convspec.readers.pytorch.sizes import plain
from convspec.readers.pytorch.tensor import dtype_name, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


@translates("cat concat concatenate", layout="common format")
def concat(t: Tracer, tensors: Value, dim: Value = 0) -> Value:
    dtype = reduce(torch.promote_types, [x.dtype for x in tensors])
    t.require(all(x.ndim for x in tensors), "cannot concatenate a scalar")
    # An empty vector may be joined to anything.
    differ = len({x.ndim for x in tensors}) > 1
    kept = [x for x in tensors if x.ndim > 1 or not (differ and t.builder.decide(equal(sizes_of(x)[0], 0)))]
    if len(kept) == 1:
        t.axis(dim, kept[0].ndim)
        return t.typed(t.traced(kept[0]), dtype)
    y = t.layer("concat", *kept, axis=dim)
    y.tensor.dtype = dtype_name(dtype)
    return y


@translates("stack")
def stack(t: Tracer, tensors: Value, dim: Value = 0) -> Value:
    for other in tensors[1:]:
        t.require_same(sizes_of(tensors[0]), sizes_of(other), "the shapes that are stacked")
    traced = [*map(t.traced, tensors)]
    parts = [x.unsqueeze(dim) for x in traced]
    y = memory.follow(t, concat(t, parts, dim), "contiguous")
    # It is a `cat`, which may keep channels last: of the tensors themselves, unless the new axis is the last.
    first = parts[0] if t.axis(dim, y.ndim) == y.ndim - 1 else traced[0]
    if first.ndim in (4, 5) and not (first.strides and memory.passes_for(t, first).contiguous is True):
        probe_order(t, [y], t.calls[-1])
    elif first.ndim in (4, 5):
        y.lay_out(y.strides, where=first.strides_hold)
    return y


def _at_least(rank: int, t: Tracer, x: Value) -> Value:
    x = t.traced(x)
    while x.ndim < rank:
        x = x.unsqueeze(-1 if x.ndim == 2 else 0)
    return x


def _stack_along(rank: int, dim: int, t: Tracer, tensors: Value) -> Value:
    parts = [_at_least(rank, t, x) for x in tensors]
    return concat(t, parts, min(dim, parts[0].ndim - 1))


for _name, (_rank, _dim) in {"hstack": (1, 1), "vstack row_stack": (2, 0), "dstack": (3, 2)}.items():
    translates(_name, layout="probed")(partial(_stack_along, _rank, _dim))
for _rank in (1, 2, 3):
    translates(f"atleast_{_rank}d", view=True)(partial(_at_least, _rank))


@translates("repeat", layout="contiguous", reads=1)
def repeat(t: Tracer, input: Value, *counts: Value, repeats: Value = None) -> Value:
    times = plain(listed(*counts) or repeats or [])
    message = "`repeat` needs a count for each axis of {shape}"
    t.require(len(times) >= input.ndim, message, shape=input.sizes)
    own = [*[1] * (len(times) - input.ndim), *input.sizes]
    only_grows = all(1 in pair for pair in zip(own, times, strict=True))
    if times and only_grows and t.never_empty(times):
        return t.layer("expand", input, shape=[None if count == 1 else count for count in times])
    t.require(all_of(at_least(count, 0) for count in times), "cannot repeat {times} times", times=tuple(times))
    return t.result([size * count for size, count in zip(own, times, strict=True)])


@translates("tile", layout="contiguous", reads=1)
def tile(t: Tracer, input: Value, *counts: Value, dims: Value = None) -> Value:
    times = listed(*counts) or list(dims or ())
    return repeat(t, input, [*[1] * (input.ndim - len(times)), *times])


@translates("repeat_interleave", layout="contiguous", reads=1)
def repeat_each(t: Tracer, input: Value, repeats: Value, dim: Value = None, *, output_size: Value = None) -> Value:
    shape = (product(input.sizes),) if dim is None else input.sizes
    axis, counts = t.axis(dim or 0, len(shape)), plain(repeats)
    if isinstance(counts, list) and len(counts) != 1:
        t.require_same([len(counts)], shape[axis : axis + 1], "the number of counts and the axis")
        length = total(counts)
    else:
        length = shape[axis] * listed(counts)[0]
    if isinstance(output_size, int):
        t.require_same([plain(output_size)], [length], "`output_size` and the length of the result")
    return t.result(replaced(shape, axis, length))


@translates("channel_shuffle", layout="format")
def channel_shuffle(t: Tracer, input: Value, groups: Value) -> Value:
    return t.layer("channel_shuffle", input, groups=groups)


@translates("rot90", layout="probed")
def rotate(t: Tracer, input: Value, k: int = 1, dims: Value = (0, 1)) -> Value:
    axes = [t.axis(dim, input.ndim) for dim in dims]
    t.require(len(axes) == len({*axes}) == 2, "`rot90` takes two different axes")
    shape = [*input.sizes]
    if k % 2:
        shape[axes[0]], shape[axes[1]] = shape[axes[1]], shape[axes[0]]
    return t.result(shape)


@translates("diag_embed", layout="contiguous")
def diagonal_matrices(t: Tracer, input: Value, offset: int = 0) -> Value:
    t.require(input.ndim > 0, "`diag_embed` takes no scalar")
    return t.result((*input.sizes[:-1], *[input.sizes[-1] + abs(offset)] * 2))


@translates("diag", layout="contiguous")
def diag(t: Tracer, input: Value, diagonal: int = 0) -> Value:
    t.require(input.ndim in (1, 2), "`diag` takes a vector or a matrix, but gets {shape}", shape=input.sizes)
    return diagonal_matrices(t, input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()
