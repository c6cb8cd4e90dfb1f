"""The order in memory of an operator's result, which decides whether a later `view` works.

`graph.strides` has PyTorch's arithmetic. This file says which of it applies, and what follows where none does.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import lru_cache
from itertools import combinations, compress, pairwise, product
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import torch

from convspec.dims import Condition, Shape, Size, all_of, any_of, at_least, equal, negated, symbol, unequal
from convspec.dims import product as product_of
from convspec.graph import strides
from convspec.readers.pytorch.sizes import FreeFloat, FreeInt
from convspec.readers.pytorch.tensor import Traced, leaves, mapped, sizes_of, strides_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.operators import TorchCall
    from convspec.readers.pytorch.tracer import Tracer

Order: TypeAlias = Literal[
    "contiguous",
    "like all",  # the operands' order of axes
    "like the first",
    "format",  # `torch.channels_last` if any operand is, and else contiguous
    "common format",  # the same, if all are
    "pooled format",  # `format` for 3 or 4 axes, not 4 or 5, as in an average or adaptive pool
    "probed",  # whatever PyTorch gives for tiny operands: see `probe`
]

_USE_RESHAPE = "use `.reshape`, which copies if it must"  # a bare `reshape` would be taken for a layer's path
_MOST_PROBED_SIZES = 6  # each doubles the probes; with more, the order is not known
_TINY = 3


def follow(t: Tracer, y: Traced, order: Order, operands: Sequence[Any] = ()) -> Traced:
    """`y`, with the strides that it gets from these operands."""
    shape = y.sizes
    can_be_channels_last = len(shape) in ((3, 4) if order == "pooled format" else (4, 5))
    if order == "contiguous" or (order.endswith("format") and not can_be_channels_last):
        return y.lay_out(strides.dense(shape))
    if order == "like the first" or (order == "like all" and operands and _orders_every_axis(operands[0], shape)):
        operands = operands[:1]
    layouts = [layout for x in operands if (layout := _layout(x))]
    if len(layouts) < len(operands):
        y.lay_out(None)
    elif all(steps == strides.dense(sizes) for sizes, steps in layouts):
        y.lay_out(strides.dense(shape), *operands)
    else:
        steps, where = _like(t, shape, layouts) if order.startswith("like") else _in_format(t, shape, layouts, order)
        y.lay_out(steps, *operands, where=where)
    if y.strides_hold is not True and order.endswith("format"):
        is_sure = t.builder.assumed.reduced(_has_one_format(shape))
        if is_sure is True or (is_sure is not False and y.strides_hold is False):
            y.lay_out(y.strides or strides.dense(shape), where=is_sure)
    return y


def _like(t: Tracer, shape: Shape, layouts: Sequence[strides.Layout]) -> tuple[Shape, Condition]:
    """A free size that is stretched has no say in the order. One that is 1 can settle it between two operands."""
    if all(_is_in_order(t, layout) for layout in layouts):
        return strides.dense(shape), True
    pairs = (pair for sizes, _ in layouts for pair in zip(sizes[::-1], shape[::-1], strict=False))
    where = [t.builder.assumed.equal(size, whole) for size, whole in pairs if size not in (1, whole)]
    if len(ordered := [sizes for sizes, _ in layouts if not _has_one_order(sizes)]) > 1:
        where += [unequal(size, 1) for sizes in ordered for size in sizes if not isinstance(size, int)]
    return strides.like(shape, layouts, t.builder.assumed), all_of(where)


def _is_in_order(t: Tracer, layout: strides.Layout) -> bool:
    """Whether its axes lie as a contiguous tensor's do, though it may be sliced or expanded."""
    axes = [(size, step) for size, step in zip(*layout, strict=True) if step != 0]
    return all(t.builder.assumed.always(at_least(outer, size * step)) for (_, outer), (size, step) in pairwise(axes))


def _in_format(t: Tracer, shape: Shape, layouts: Sequence[strides.Layout], order: Order) -> tuple[Shape, Condition]:
    """Axes of size 1 can make an operand pass for the other format."""
    assumed, layouts = t.builder.assumed, [layout for layout in layouts if len(layout[0]) == len(shape)]
    last = [layout for layout in layouts if strides.is_channels_last(layout, assumed)]
    if last and (order != "common format" or len(last) == len(layouts)):
        doubts = [_has_one_format(sizes) for sizes, _ in last]
        return strides.channels_last(shape), negated(any_of(each for each in doubts if each is not True))
    doubts = []
    for sizes, steps in (layout for layout in layouts if layout not in last):
        typical = [*map(assumed.typical, steps)]
        if 0 < typical[1] < max(typical[2:]):  # its channels lie inside a spatial axis
            swapped = [(a, b) for a, b in combinations((0, *range(2, len(sizes)), 1), 2) if typical[a] < typical[b]]
            doubts.append(all_of(any_of([equal(sizes[a], 1), equal(sizes[b], 1)]) for a, b in swapped))
    return strides.dense(shape), negated(any_of(each for each in doubts if each is not True))


def _has_one_format(shape: Shape) -> Condition:
    return any_of([equal(shape[1], 1), all_of(equal(size, 1) for size in shape[2:])])


def _orders_every_axis(x: Any, shape: Shape) -> bool:
    return sizes_of(x) == shape and 0 not in (strides_of(x) or ())


def _has_one_order(shape: Shape) -> bool:
    return sum(size != 1 for size in shape) < 2


def _layout(x: Any) -> strides.Layout | None:
    sizes, steps = sizes_of(x), strides_of(x)
    if steps is None:
        return (sizes, strides.dense(sizes)) if _has_one_order(sizes) else None
    if isinstance(x, Traced) and steps != strides.dense(sizes):  # more may be known of the sizes by now
        steps = tuple(map(x.tracer.builder.assumed.simplified, steps))
    return sizes, steps


def is_dense(x: Any) -> bool:
    """Whether it has the strides of a contiguous tensor, wherever its strides hold."""
    return _layout(x) == (sizes_of(x), strides.dense(sizes_of(x)))


def probe(t: Tracer, made: Sequence[Traced], call: TorchCall) -> None:
    """Give a call's results the order that PyTorch gives those of tiny operands in the same order.

    That is exact for an operator whose choice depends only on its operands' order and on which sizes are 1, as that
    of `einsum` does. So there is one probe for each set of free sizes that may be 1.
    """
    assumed, operands = t.builder.assumed, call.arguments(torch.Tensor)
    sizes = [*(size for x in operands for size in sizes_of(x)), *(n.size for n in call.arguments(FreeInt))]
    free = [size for size in dict.fromkeys(sizes) if not isinstance(size, int) and assumed.possible(equal(size, 1))]
    for y in made:
        y.lay_out(None)
    if len(free) > _MOST_PROBED_SIZES or not all(map(_layout, operands)):
        return

    def orders(are_one: Sequence[bool]) -> list[list[int] | None]:
        ones = {*compress(free, are_one)}
        args, kwargs = mapped((call.args, call.kwargs), lambda value: _tiny(t, value, ones))
        try:
            results = [y for y in leaves(call.function(*args, **kwargs)) if isinstance(y, torch.Tensor)]
        except Exception:  # its other arguments need larger operands
            results = []
        return [*map(_order_of, results)] if len(results) == len(made) else [None] * len(made)

    found = {are_one: orders(are_one) for are_one in product((False, True), repeat=len(free))}
    for index, (y, usual) in enumerate(zip(made, found[(False,) * len(free)], strict=True)):
        if usual is None or any(size != 1 and axis not in usual for axis, size in enumerate(y.sizes)):
            continue
        exceptions = [
            all_of((equal if is_one else unequal)(size, 1) for size, is_one in zip(free, are_one, strict=True))
            for are_one, each in found.items()
            if (order := each[index]) is None or order != [axis for axis in usual if axis in order]
        ]
        in_order = iter(usual)  # an axis of size 1 stays where it is
        whole = tuple(next(in_order) if axis in usual else axis for axis in range(y.ndim))
        y.lay_out(strides.dense(y.sizes, whole), *operands, where=negated(any_of(exceptions)))


def _tiny(t: Tracer, value: Any, ones: Container[Size]) -> Any:
    """An argument with each size cut down. A tensor keeps its order, its expanded axes, and any gap between values."""

    def cut(size: Size) -> int:
        return 1 if size in ones else min(size, _TINY) if isinstance(size, int) else _TINY

    if isinstance(value, FreeInt | FreeFloat):
        return cut(value.size) if isinstance(value, FreeInt) else 1.0
    if not isinstance(value, torch.Tensor) or not (layout := _layout(value)):
        return value
    shape, steps = [*map(cut, layout[0])], [*map(t.builder.assumed.typical, layout[1])]
    tiny_steps, reach = [0] * len(shape), 1 if 1 in steps else 2
    for axis in sorted(range(len(shape)), key=lambda axis: (steps[axis], layout[0][axis] != 1, -axis)):
        if steps[axis]:
            tiny_steps[axis], reach = reach, reach * max(shape[axis], 1)
    return torch.rand(reach, device="cpu").to(value.dtype).as_strided(shape, tiny_steps)  # as an index, 0


def _order_of(y: Any) -> list[int] | None:
    """The axes that are longer than 1, from the outermost. None if the values have gaps between them, or overlap."""
    order = sorted(range(y.ndim), key=y.stride, reverse=True)
    return [axis for axis in order if y.shape[axis] != 1] if y.permute(order).is_contiguous() else None


def reshaped(t: Tracer, y: Traced, x: Traced, *, may_copy: bool = True) -> Traced:
    """`y`, which is `x` in another shape. Unless it may be a copy, the order of `x` must allow that."""
    assumed, steps = t.builder.assumed, None
    holds: Condition = True
    if x.strides is not None:
        layout = x.sizes, tuple(map(assumed.simplified, x.strides))
        steps = strides.viewed(layout, y.sizes, assumed)
        if steps is None and may_copy:
            steps, holds = strides.dense(y.sizes), assumed.reduced(_reshapes_to_contiguous(layout, y.sizes))
        elif steps is None:
            t.require(
                any_of([strides.can_view(layout, y.sizes, assumed.equal), negated(x.strides_hold)]),
                "PyTorch refuses this `view` of {shape} as {target}: its values do not lie in that order in memory",
                rule="unsupported-by-framework",
                help=_USE_RESHAPE,
                shape=x.sizes,
                target=y.sizes,
            )
    if not may_copy and x.strides_hold is not True and not _only_splits(t, x.sizes, y.sizes):
        any_order = x.sizes, tuple(symbol(f"stride_{axis}") for axis in range(x.ndim))

        def same(a: Size, b: Size) -> Condition:
            return a not in any_order[1] and assumed.equal(a, b)

        t.doubt_order_unless(any_of([x.strides_hold, strides.can_view(any_order, y.sizes, same)]), _USE_RESHAPE)
    return y.lay_out(steps, x, where=holds)


def _only_splits(t: Tracer, shape: Shape, target: Shape) -> bool:
    """Whether each axis becomes a run of axes, which any order allows. Both shapes must have as many values.

    So if no run is ever larger than its axis, as `H//2, 2` is not than `H`, each is as large, or there are no values.
    """
    for size in shape:
        fits = (
            n for n in range(len(target), 0, -1) if t.builder.assumed.always(at_least(size, product_of(target[:n])))
        )
        target = target[next(fits, 0) :]
    return not target


@lru_cache(maxsize=2**10)
def _reshapes_to_contiguous(layout: strides.Layout, target: Shape) -> Condition:
    """A `reshape` that copies at most sizes is still a view at some, as with a batch of 1, and keeps the order."""
    return any_of([negated(strides.can_view(layout, target)), lies_as(layout, strides.dense(layout[0]))])


def lies_as(layout: strides.Layout, wanted: Shape) -> Condition:
    """Whether a tensor has these strides, wherever they matter."""
    axes = zip(*layout, wanted, strict=True)
    same = all_of(any_of([equal(size, 1), equal(step, other)]) for size, step, other in axes)
    return any_of([same, *(equal(size, 0) for size in layout[0])])


def in_format(shape: Shape, memory_format: Any) -> Shape:
    return strides.dense(shape) if memory_format == torch.contiguous_format else strides.channels_last(shape)
