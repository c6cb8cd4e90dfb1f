"""Operations that several frameworks share, as shapes and as chains of built-in layers."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from convspec.dims import Shape, Size, maximum
from convspec.layers.dialects import Dialect
from convspec.readers.importing.layer_spec import LayerSpec, StoredWeight, builtin

ORDER_MATTERS = ("subtract", "divide", "power")


# Shapes


def replaced(shape: Sequence[Size], axis: int, *sizes: Size) -> Shape:
    """`shape` with any number of sizes in place of one axis, which is counted from 0."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def reduced_shape(shape: Shape, axes: Collection[int], keepdims: bool) -> Shape:
    """What a reduction over `axes` leaves."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keepdims or axis not in axes)


def pieces(length: Size, size: Size, count: int) -> list[Size]:
    """The sizes of `count` pieces, of which the last takes what is left."""
    return [*[size] * (count - 1), length - size * (count - 1)]


# Layers


def raising_rank(rank: int, wanted: int) -> list[LayerSpec]:
    """Put axes of size 1 in front, as broadcasting does."""
    return [builtin("unsqueeze", axes=list(range(wanted - rank)))] if rank < wanted else []


def moving(rank: int, sources: Sequence[int], destinations: Sequence[int]) -> LayerSpec:
    """Move some axes, counted from 0, and keep the others in their order."""
    moved = dict(zip(destinations, sources, strict=True))
    if len(moved) != len(set(sources)) or len(moved) != len(sources):
        raise ValueError("an axis is named twice")
    rest = (axis for axis in range(rank) if axis not in sources)
    return builtin("permute", axes=[moved[axis] if axis in moved else next(rest) for axis in range(rank)])


def swapping(rank: int, a: int, b: int) -> LayerSpec:
    order = list(range(rank))
    order[a], order[b] = order[b], order[a]
    return builtin("permute", axes=order)


def with_channels_at(axis: int, rank: int, dialect: Dialect, *chain: LayerSpec) -> list[LayerSpec]:
    """`chain`, for a tensor whose channels are on `axis`, wherever the dialect expects them."""
    axis, home = axis % rank, rank - 1 if dialect.channels_last else 1
    if axis == home:
        return list(chain)
    return [moving(rank, [axis], [home]), *chain, moving(rank, [home], [axis])]


def spare_axis(kept: Sequence[bool], dialect: Dialect) -> int | None:
    """An axis that can pass for the channels, for a layer that must leave it and the batch as they are."""
    rank = len(kept)
    if rank < 3 or not kept[0]:
        return None
    preferred = (rank - 1, 1) if dialect.channels_last else (1, rank - 1)
    return next((axis for axis in preferred if kept[axis]), None)


def padding(pairs: Sequence[tuple[Size, Size]], dialect: Dialect, mode: str, value: float) -> list[LayerSpec]:
    """Pad any of the axes. A negative amount crops afterwards, which gives PyTorch's values unless it is circular."""
    rank = len(pairs)
    channels = spare_axis([pair == (0, 0) for pair in pairs], dialect)
    if channels is not None:
        pairs = [pair for axis, pair in enumerate(pairs) if axis not in (0, channels)]
    added = [[maximum(amount, 0) for amount in pair] for pair in pairs]
    removed = [[maximum(-amount, 0) for amount in pair] for pair in pairs]
    chain = []
    if any(pair != [0, 0] for pair in added):
        chain.append(builtin("pad", padding=added, mode=None if mode == "zeros" else mode, value=value or None))
    if any(pair != [0, 0] for pair in removed):
        chain.append(builtin("crop", cropping=removed))
    if not chain:
        return []
    if channels is not None:
        return with_channels_at(channels, rank, dialect, *chain)
    new = [0, rank + 1 if dialect.channels_last else 1]  # so that every axis is a spatial one
    return [builtin("unsqueeze", axes=new), *chain, builtin("squeeze", axes=new)]


def slicing(axis: int, cut: slice) -> LayerSpec:
    return builtin("slice", axis=axis, start=cut.start, stop=cut.stop, step=cut.step)


def softmax_over(type: str, first: int, shape: Sequence[Size]) -> list[LayerSpec]:
    """A softmax over all the axes from `first` together."""
    if all(size == 1 for size in shape[first + 1 :]):
        return [builtin(type, axis=first)]
    return [
        builtin("flatten", axis=first),
        builtin(type, axis=-1),
        builtin("reshape", shape=[*[None] * first, *shape[first:]]),
    ]


def clipping(low: float | None, high: float | None) -> LayerSpec:
    return builtin("relu6") if (low, high) == (0, 6) else builtin("clip", min=low, max=high)


def by_number(op: str, value: float, *, reverse: bool = False) -> LayerSpec:
    """`x op value`, or with `reverse`, `value op x`."""
    return builtin("arithmetic", op=op, value=value, reverse=(reverse and op in ORDER_MATTERS) or None)


def by_stored(op: str, weight: StoredWeight, *, learned: bool, reverse: bool = False) -> LayerSpec:
    """`by_number`, with a stored tensor in place of the number."""
    options = {"op": op, "shape": weight.shape, "reverse": (reverse and op in ORDER_MATTERS) or None}
    return LayerSpec("arithmetic", options | {"learned": None if learned else False}, {"weight": weight})


FUNCTIONS = {
    **{name: builtin("math", op=name) for name in ("abs", "sqrt", "exp", "log", "erf", "sin", "cos", "floor")},
    "negative": by_number("multiply", -1),
    "square": by_number("power", 2),
    "rsqrt": by_number("power", -0.5),
    "reciprocal": by_number("divide", 1, reverse=True),
}
"""The layer for each function of one value."""
