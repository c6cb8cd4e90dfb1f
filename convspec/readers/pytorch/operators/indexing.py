"""Reading and writing by index. An index that is computed from sizes must be in range at every size."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import Condition, Shape, Size, all_of, any_of, at_least, at_most, equal, maximum, product
from convspec.graph import strides
from convspec.layers.needs import IndexRange
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import replaced
from convspec.readers.pytorch import contents, memory
from convspec.readers.pytorch.operators.table import TorchCall, Value, translates
from convspec.readers.pytorch.operators.views import sliced, taken
from convspec.readers.pytorch.probing import probe_order
from convspec.readers.pytorch.sizes import Symbolic, plain
from convspec.readers.pytorch.tensor import Contents, Traced, dtype_name, leaves, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer


def indices(t: Tracer, index: Value, size: Size, *, from_the_end: bool = False, wraps: bool = False) -> None:
    """Require that `index` holds positions of an axis of `size`. Values of the input are taken to be in range."""
    if 0 in sizes_of(index) and t.calls[-1].operation == "gather":
        return
    if index.is_floating_point():
        t.network.retype(t, index)
    if index.dtype not in (torch.int64, torch.int32):
        t.refuse(f"indices must be whole numbers, but are {index.dtype}")
    known, none = contents.of(index), equal(product(sizes_of(index)), 0)
    t.require(
        any_of([none, at_least(size, 1)]), "there is no position to take from a size of 0", rule="input-too-small"
    )
    if wraps or known.from_input:
        return
    low, high = known.bounds or (0, 0)
    inside = bool(known.bounds) and all_of([at_least(low, -size if from_the_end else 0), at_most(high, size - 1)])
    if known.tight:
        message = "the indices go from {low} to {high}, but there are {size} positions"
        t.require(any_of([none, inside]), message, about=IndexRange(low, high, size))
    else:
        doubt_index_unless(t, any_of([none, inside]), known)


def doubt_index_unless(t: Tracer, fits: Condition, index: Contents) -> None:
    """For an index that need not reach its bounds, so that it may be in range even where they are not."""
    kind = "a random index" if index.from_data else "an index that is computed from sizes"
    t.doubt_unless_required(fits, f"it is not known whether {kind} stays in range")


def _count_of(t: Tracer, mask: Value) -> Size:
    """How many of its values are not zero. If that is not known, it is a size with a name of its own."""
    if not isinstance(mask, Traced):
        return int(mask.count_nonzero())
    if mask.contents.values is not None:
        return sum(map(bool, mask.contents.values.flat))
    return t.value_sizes.of(mask, "nonzero")


def _as_tensor(item: Value) -> Value:
    """A list or an array in an index stands for a tensor."""
    if isinstance(item, list | tuple | range) or (
        hasattr(item, "__array__") and not isinstance(item, torch.Tensor) and item.ndim
    ):
        free = [each for each in leaves(item) if isinstance(each, Symbolic | Traced)]
        made = free[0].tracer.call(torch.tensor, [item], {}) if free else torch.as_tensor(item)
        return made if made.ndim and (free or made.numel()) else made.long()
    is_number = isinstance(item, torch.Tensor) and not item.ndim and item.dtype in (torch.int64, torch.int32)
    return item.item() if is_number and contents.of(item).values is not None else item


@translates("getitem", view=True)
def getitem(t: Tracer, input: Value, key: Value) -> Value:
    is_several = isinstance(key, tuple) or (
        isinstance(key, list) and any(isinstance(item, slice | list | torch.Tensor) or item is None for item in key)
    )
    items = [_as_tensor(item) for item in (key if is_several else [key])]
    if any(isinstance(item, bool) for item in items) or sum(item is ... for item in items) > 1:
        raise Unsupported("with this index")
    masks = [item for item in items if isinstance(item, torch.Tensor) and item.dtype in (torch.bool, torch.uint8)]
    used = sum(item is not None and item is not ... for item in items) + sum(mask.ndim - 1 for mask in masks)
    t.require(used <= input.ndim, "{used} indices are too many for {rank} axes", used=used, rank=input.ndim)
    y, axis = input, 0
    dropped: list[int] = []
    added: list[int] = []
    by_tensor: dict[int, Shape] = {}  # for each axis of the result so far that a tensor indexes, the index's shape
    for item in items:
        place = axis - len(dropped) + len(added)
        if item is None:
            added.append(place)
        elif item is ...:
            axis += input.ndim - used
        elif any(item is mask for mask in masks):
            t.require_same(sizes_of(item), input.sizes[axis : axis + item.ndim], "the mask's shape and its axes")
            by_tensor |= dict.fromkeys(range(place, place + item.ndim), (_count_of(t, item),))
            axis += item.ndim
        elif isinstance(item, torch.Tensor):
            indices(t, item, input.sizes[axis], from_the_end=True)
            by_tensor[place], axis = sizes_of(item), axis + 1
        else:
            if isinstance(item, float):
                t.refuse("an index must be a whole number")
            dropped += [] if isinstance(item, slice) else [axis]
            y, axis = (sliced if isinstance(item, slice) else taken)(t, y, axis, item), axis + 1
    y = y.squeeze(dropped) if dropped else t.alias(y)
    for place in added:
        y = y.unsqueeze(place)
    if not by_tensor:
        return y
    picked, others = t.broadcast(*by_tensor.values()), [n for axis, n in enumerate(y.sizes) if axis not in by_tensor]
    first = min(by_tensor) if max(by_tensor) - min(by_tensor) < len(by_tensor) else 0  # apart, they go in front
    read = [y, *(item for item in items if isinstance(item, torch.Tensor))]
    found = t.operator("`getitem` with a list or a tensor as index", read, (*others[:first], *picked, *others[first:]))
    if not masks:
        tensors = iter(read[1:])
        whole_key = tuple(next(tensors) if axis in by_tensor else slice(None) for axis in range(y.ndim))
        probe_order(t, [found], TorchCall(torch.Tensor.__getitem__, (y, whole_key), {}))
    elif memory.is_dense(y) and len(read) == 2:
        found.lay_out(strides.dense(found.sizes), y)
    return found


@translates("setitem")
def setitem(t: Tracer, input: Value, key: Value, value: Value) -> Value:
    place = getitem(t, input, key)
    shape = sizes_of(value) if isinstance(value, torch.Tensor) else tuple(getattr(value, "shape", ()))
    while len(shape) > place.ndim and t.builder.decide(equal(shape[0], 1)):
        shape = shape[1:]
    t.require_fit(shape, place.sizes, "the value")
    return t.operator("setitem", [input, place, value], input.sizes)


@translates("index_put", layout="like the first")
def index_put(t: Tracer, input: Value, indices: Value, values: Value, accumulate: bool = False) -> Value:
    return setitem(t, input, tuple(indices), values)


@translates("index_select", layout="contiguous")
def index_select(t: Tracer, input: Value, dim: Value, index: Value) -> Value:
    return t.result(_selected(t, input, dim, index))


def _selected(t: Tracer, input: Value, dim: Value, index: Value) -> Shape:
    axis = t.axis(dim, input.ndim)
    t.require(index.ndim <= 1, "the index must be a vector, but is {shape}", shape=sizes_of(index))
    indices(t, index, input.sizes[axis] if input.ndim else 1, from_the_end=t.calls[-1].operation == "index_fill")
    return replaced(input.sizes, axis, product(sizes_of(index))) if input.ndim else ()


@translates("index_add index_copy index_reduce", layout="contiguous")
@translates("index_fill", layout="like the first")
def index_write(t: Tracer, input: Value, dim: Value, index: Value, source: Value, *_: Any, **options: Any) -> Value:
    place = _selected(t, input, dim, index)
    if t.calls[-1].operation != "index_fill" and source.ndim and input.ndim:
        t.require_same(sizes_of(source), place, "the source's shape and the place for it")
        t.require_same_type(input, source)
    return t.result(input.sizes)


def _require_inside(t: Tracer, index: Value, x: Value, skipped: int | None = None) -> None:
    if index.dtype == torch.int32 and not _is_accepted(torch.gather, 0, torch.zeros(1, dtype=torch.int32)):
        t.require(equal(product(sizes_of(index)), 0), "this version of PyTorch takes only `int64` indices here")
    inner, outer = (sizes_of(each) or (1,) for each in (index, x))
    pairs = [pair for axis, pair in enumerate(zip(inner, outer, strict=False)) if axis != skipped]
    fits = len(inner) == len(outer) and all_of(at_most(*pair) for pair in pairs)
    message = "the index is {inner}, which does not fit {outer}"
    t.require(any_of([fits, equal(product(inner), 0)]), message, inner=inner, outer=outer)


def _is_accepted(function: Any, *args: Any) -> bool:
    """For a tensor of one value, by the PyTorch that is installed. Older ones are stricter about indices."""
    try:
        function(torch.zeros(1), *args)
    except (RuntimeError, IndexError):
        return False
    return True


@translates("gather", layout="contiguous")
def gather(t: Tracer, input: Value, dim: Value, index: Value, *, sparse_grad: bool = False) -> Value:
    axis = t.axis(dim, input.ndim)
    _require_inside(t, index, input, axis)
    indices(t, index, (input.sizes or (1,))[axis])
    return t.result(sizes_of(index))


@translates("take_along_dim take", layout="contiguous")
def take(t: Tracer, input: Value, index: Value, dim: Value = None) -> Value:
    if dim is None:
        indices(t, index, product(input.sizes), from_the_end=True)
        return t.result(sizes_of(index) if t.calls[-1].operation == "take" else [product(sizes_of(index))])
    axis = t.axis(dim, input.ndim)
    t.require(index.ndim == input.ndim, "the index must have as many axes as {shape}", shape=input.sizes)
    indices(t, index, (input.sizes or (1,))[axis], wraps=_is_accepted(torch.take_along_dim, torch.tensor([1]), 0))
    return t.result(t.broadcast(replaced(input.sizes, axis, 1)[: input.ndim], sizes_of(index)))


@translates("scatter scatter_add scatter_reduce", layout="contiguous")
def scatter(t: Tracer, input: Value, dim: Value, index: Value, src: Value = None, *_: Any, **options: Any) -> Value:
    axis = t.axis(dim, input.ndim)
    _require_inside(t, index, input, axis)
    if isinstance(src, torch.Tensor):
        _require_inside(t, index, src)
        t.require_same_type(input, src)
    indices(t, index, (input.sizes or (1,))[axis])
    return t.result(input.sizes)


@translates("F.embedding", layout="contiguous")
def embedding(t: Tracer, input: Value, weight: Value, *, max_norm: Value = None, **training: Any) -> Value:
    t.require(weight.ndim == 2, "an embedding's weight is a matrix, but this is {shape}", shape=sizes_of(weight))
    rows, length = sizes_of(weight)
    indices(t, input, rows)
    y = t.layer("embedding", input, weights={"weight": weight}, num_embeddings=rows, embedding_dim=length)
    y.tensor.dtype = dtype_name(weight.dtype)
    return y if max_norm is None else t.without_values(y, "with `max_norm`")


@translates("one_hot", layout="contiguous")
def one_hot(t: Tracer, input: Value, num_classes: Value = -1) -> Value:
    count = plain(num_classes)
    if count == -1:
        count = t.value_sizes.of(input, "classes")
    else:
        indices(t, input, count)
    return t.result((*input.sizes, count))


@translates("nonzero argwhere")
def nonzero(t: Tracer, input: Value, *, as_tuple: bool = False) -> Value:
    count = _count_of(t, input)
    shapes = [(count,)] * max(input.ndim, 1) if as_tuple else [(count, input.ndim)]
    found = t.result(*shapes, dtype=torch.int64)
    return tuple(leaves(found)) if as_tuple else found


@translates("masked_select")
def masked_select(t: Tracer, input: Value, mask: Value) -> Value:
    input, mask = torch.broadcast_tensors(input, mask)
    return input[mask] if input.ndim else t.result([_count_of(t, mask)])


@translates("masked_scatter", layout="contiguous")
def masked_scatter(t: Tracer, input: Value, mask: Value, source: Value) -> Value:
    """`source` needs a value for each that the mask picks. A mask of the input's values is taken to pick no more."""
    t.require_same_type(input, source)
    t.require(mask.dtype == torch.bool, "the mask must hold bools")
    shape, known, length = t.broadcast(input.sizes, sizes_of(mask)), contents.of(mask), product(sizes_of(source))
    if known.values is not None or not isinstance(mask, Traced) or known.bounds == (1, 1):
        own = (1,) * (len(shape) - mask.ndim) + sizes_of(mask)
        picked = product(own) if known.bounds == (1, 1) else _count_of(t, mask)
        count = picked * product(size for size, n in zip(shape, own, strict=True) if t.builder.decide(equal(n, 1)))
        message = "the mask picks {count} values, but the source has {length}"
        t.require(at_least(length, count), message, count=count, length=length)
    elif not known.from_input:
        t.doubt_unless_required(at_least(length, product(shape)), "it is not known how many values a mask picks")
    return t.result(shape)


@translates("bincount")
def bincount(t: Tracer, input: Value, weights: Value = None, minlength: Value = 0) -> Value:
    t.require(input.ndim == 1, "`bincount` takes a vector, but gets {shape}", shape=input.sizes)
    dtype = torch.int64 if weights is None else weights.dtype if weights.dtype == torch.float32 else torch.float64
    return t.result([maximum(t.value_sizes.of(input, "classes"), plain(minlength))], dtype=dtype)


@translates("unique")
def unique(t: Tracer, input: Value, *, dim: Value = None, **options: Any) -> Value:
    count = t.value_sizes.of(input, f"distinct along {dim}")
    axis = None if dim is None else t.axis(dim, input.ndim)
    found = [t.result((count,) if axis is None else replaced(input.sizes, axis, count))]
    for name, shape in {"inverse": input.sizes if axis is None else input.sizes[axis:][:1], "counts": [count]}.items():
        found += [t.result(shape, dtype=torch.int64)] if options.get(f"return_{name}") else []
    return tuple(found) if len(found) > 1 else found[0]


@translates("histc")
def histogram(t: Tracer, input: Value, bins: Value = 100, min: Value = 0, max: Value = 0) -> Value:
    t.require(at_least(plain(bins), 1), "`bins` must be at least 1")
    return t.result([plain(bins)])


@translates("torchvision.nms")
def suppress_overlaps(t: Tracer, boxes: Value, scores: Value, threshold: Value) -> Value:
    t.require_same(boxes.sizes, (*sizes_of(scores), 4), "the boxes' shape and 4 numbers for each score")
    return t.result([t.value_sizes.of(boxes, f"kept at {threshold}")], dtype=torch.int64)


@translates("searchsorted", layout="contiguous")
def search_sorted(t: Tracer, sequence: Value, values: Value, *, out_int32: bool = False, **sides: Any) -> Value:
    shape = sizes_of(values) if isinstance(values, torch.Tensor) else ()
    if sequence.ndim != 1:
        t.require_same(sequence.sizes[:-1], shape[:-1], "the leading axes of the sequence and the values")
    if sides.get("sorter") is not None:
        t.require_same(sequence.sizes, sizes_of(sides["sorter"]), "the shapes of the sequence and its sorter")
    return t.result(shape, dtype=torch.int32 if out_int32 else torch.int64)


@translates("F.embedding_bag", layout="contiguous")
def embedding_bag(t: Tracer, input: Value, weight: Value, offsets: Value = None, **options: Any) -> Value:
    if options.get("per_sample_weights") is not None:
        t.require_same(input.sizes, sizes_of(options["per_sample_weights"]), "the shapes of the input and its weights")
    ranks = (input.ndim, weight.ndim, offsets is not None and offsets.ndim)
    t.require(ranks in ((2, 2, False), (1, 2, 1)), "`embedding_bag` takes a matrix, or a vector and its offsets")
    indices(t, input, sizes_of(weight)[0])
    bags = input.sizes[0] if offsets is None else sizes_of(offsets)[0] - bool(options.get("include_last_offset"))
    return t.result((bags, sizes_of(weight)[1]), dtype=weight.dtype)


@translates("bucketize", layout="contiguous")
def bucketize(t: Tracer, input: Value, boundaries: Value, *, out_int32: bool = False, right: bool = False) -> Value:
    t.require(boundaries.ndim == 1, "the boundaries must be a vector, but are {shape}", shape=sizes_of(boundaries))
    return t.result(input.sizes, dtype=torch.int32 if out_int32 else torch.int64, pointwise=True)
