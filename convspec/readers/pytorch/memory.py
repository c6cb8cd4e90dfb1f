"""The order in memory of an operator's result, which decides whether a later `view` works.

`graph.strides` has PyTorch's arithmetic. This file says which of it applies, and what follows where none does.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import torch

from convspec.dims import Condition, Shape, Size, all_of, any_of, at_least, equal, negated, symbol, unequal
from convspec.dims import product as product_of
from convspec.dims.condition import holds
from convspec.graph import strides
from convspec.readers.pytorch.tensor import Traced, sizes_of, strides_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.tracer import Tracer

Order: TypeAlias = Literal[
    "contiguous",
    "like all",  # the operands' order of axes
    "like the first",
    "format",  # `torch.channels_last` if any operand is, and else contiguous
    "common format",  # the same, if all are
    "norm format",  # `format`, but batch norm first asks how its operand lies
    "pooled format",  # `format` for 3 or 4 axes, not 4 or 5, as in an average or adaptive pool
    "probed",  # whatever PyTorch gives for tiny operands: see `probing`
]

_USE_RESHAPE = "use `.reshape`, which copies if it must"  # a bare `reshape` would be taken for a layer's path


def follow(t: Tracer, y: Traced, order: Order, operands: Sequence[Any] = ()) -> Traced:
    """`y`, with the strides that it gets from these operands."""
    shape = y.sizes
    can_be_channels_last = len(shape) in ((3, 4) if order == "pooled format" else (4, 5))
    if order == "contiguous" or (order.endswith("format") and not can_be_channels_last):
        return y.lay_out(strides.dense(shape))
    operands = operands[:1] if order == "like the first" else operands
    if all(is_dense(x) and _units(x) is True for x in operands):
        y.lay_out(strides.dense(shape), *operands)
    elif order.startswith("like"):
        _like(t, y, operands)
    else:
        _in_format(t, y, [x for x in operands if x.ndim == y.ndim], order)
    if y.strides_hold is not True and order.endswith("format"):
        is_sure = t.builder.assumed.reduced(_has_one_format(shape))
        if is_sure is True or (is_sure is not False and y.strides_hold is False):
            y.lay_out(y.strides or strides.dense(shape), where=is_sure, units=False)
    if order.startswith("like"):
        y.is_in_a_format = any(getattr(x, "is_in_a_format", False) and x.sizes == shape for x in operands[:1])
    else:
        y.is_in_a_format = y.ndim == 4 and order != "pooled format"
    return y


def _like(t: Tracer, y: Traced, every: Sequence[Any]) -> Traced:
    """A free size that is stretched has no say in the order. One that is 1 can settle it between two operands."""
    shape, assumed = y.sizes, t.builder.assumed
    operands = every[:1] if _orders_every_axis(every[0], shape) else every
    layouts = [layout for x in operands if (layout := layout_of(x))]
    if len(layouts) < len(operands):
        return y.lay_out(None)
    in_order, where = all(_is_in_order(t, layout) for layout in layouts), []
    if not any(_orders_every_axis(x, shape) for x in (operands if in_order else operands[:1])):
        where.append(any_of([all_of(map(_units, operands)), _has_no_unit(shape)]))
    if not in_order:
        pairs = (pair for sizes, _ in layouts for pair in zip(sizes[::-1], shape[::-1], strict=False))
        where += [assumed.equal(size, whole) for size, whole in pairs if size not in (1, whole)]
        if len(ordered := [sizes for sizes, _ in layouts if not _has_one_order(sizes)]) > 1:
            where += [unequal(size, 1) for sizes in ordered for size in sizes if not isinstance(size, int)]
    steps = strides.dense(shape) if in_order else strides.like(shape, layouts, assumed)
    ordering = (x for x in every if x is every[0] or sizes_of(x) == shape or not _has_one_order(sizes_of(x)))
    units = all_of(layout_of(x) == (shape, steps) and _units(x) for x in ordering)
    return y.lay_out(steps, *operands, where=all_of(where), units=all_of([units, _is_kept((shape, steps))]))


@lru_cache(maxsize=2**10)
def _is_kept(layout: strides.Layout) -> Condition:
    """A pointwise result takes the strides of a memory format wherever its operands lie as that one does."""
    formats = [strides.dense(layout[0]), *([strides.channels_last(layout[0])] if len(layout[0]) == 4 else [])]
    return negated(any_of(lies_as(layout, each) for each in takewhile(layout[1].__ne__, formats)))


def _is_in_order(t: Tracer, layout: strides.Layout) -> bool:
    """Whether its axes lie as a contiguous tensor's do, though it may be sliced or expanded."""
    axes = [(size, step) for size, step in zip(*layout, strict=True) if step != 0]
    return layout[1] == strides.dense(layout[0]) or all(
        t.builder.assumed.always(at_least(outer, size * step)) for (_, outer), (size, step) in pairwise(axes)
    )


def _in_format(t: Tracer, y: Traced, operands: Sequence[Any], order: Order) -> Traced:
    """Its usual format, which holds at the sizes where the operands that decide it surely pass for that one."""
    if not all(map(layout_of, operands)):
        return y.lay_out(None)
    shape, assumed = y.sizes, t.builder.assumed
    formats = [passes_for(t, x, by_order=order == "norm format") for x in operands]
    last = [each.last for each in formats if each.is_usually_last]
    if last and (order != "common format" or len(last) == len(formats)):
        y.lay_out(strides.channels_last(shape), *operands, where=all_of(last))
        y.unit_strides_hold = negated(_has_one_format(shape))
        return y
    sure = [each.contiguous for each in formats if not each.is_usually_last]
    where = all_of(assumed.reduced(any_of([each, _has_one_format(shape)])) for each in sure)
    y.lay_out(strides.dense(shape), *operands, where=where)
    y.unit_strides_hold = all_of(sure) is True
    return y


class Formats(NamedTuple):
    """The sizes at which PyTorch surely takes a tensor to have each memory format."""

    is_usually_last: bool
    last: Condition
    contiguous: Condition


def passes_for(t: Tracer, x: Any, *, by_order: bool = False) -> Formats:
    """With `by_order`, one that lies as channels last counts as that, whatever the strides of its axes of size 1."""
    assumed, (sizes, steps) = t.builder.assumed, (layout := layout_of(x) or ((), ()))
    test, is_known = strides.is_channels_last(layout), is_exact(x)
    lies_last = by_order and steps != strides.dense(sizes) and lies_as(layout, strides.channels_last(sizes))
    if holds(last := any_of([lies_last, test]), assumed.typical_sizes):
        return Formats(True, assumed.reduced(any_of([lies_last, all_of([test, is_known])])), False)
    inner = (axis for axis in range(2, len(sizes)) if assumed.typical(steps[axis]) < assumed.typical(steps[1]))
    has_channels_outside = all_of([unequal(sizes[1], 1), any_of(unequal(sizes[axis], 1) for axis in inner)])
    return Formats(False, False, assumed.reduced(any_of([has_channels_outside, all_of([negated(last), is_known])])))


def _units(x: Any) -> Condition:
    return x.unit_strides_hold if isinstance(x, Traced) else True


def is_exact(x: Any) -> Condition:
    """Where it has no axis of size 1 whose stride is in doubt."""
    return _units(x) is True or any_of([_units(x), _has_no_unit(sizes_of(x))])


def _has_no_unit(shape: Shape) -> Condition:
    return all_of(unequal(size, 1) for size in shape)


def _has_one_format(shape: Shape) -> Condition:
    return any_of([equal(shape[1], 1), all_of(equal(size, 1) for size in shape[2:])])


def _orders_every_axis(x: Any, shape: Shape) -> bool:
    return sizes_of(x) == shape and 0 not in (strides_of(x) or ())


def _has_one_order(shape: Shape) -> bool:
    return sum(size != 1 for size in shape) < 2


def layout_of(x: Any) -> strides.Layout | None:
    sizes, steps = sizes_of(x), strides_of(x)
    if steps is None:
        return (sizes, strides.dense(sizes)) if _has_one_order(sizes) else None
    if isinstance(x, Traced) and steps != strides.dense(sizes):  # more may be known of the sizes by now
        steps = tuple(map(x.tracer.builder.assumed.simplified, steps))
    return sizes, steps


def is_dense(x: Any) -> bool:
    """Whether it has the strides of a contiguous tensor, wherever its strides hold."""
    return layout_of(x) == (sizes_of(x), strides.dense(sizes_of(x)))


def reshaped(t: Tracer, y: Traced, x: Traced, *, may_copy: bool = True) -> Traced:
    """`y`, which is `x` in another shape. Unless it may be a copy, the order of `x` must allow that."""
    assumed, steps = t.builder.assumed, None
    where: Condition = True
    units: Condition = False
    if x.strides is not None:
        layout = x.sizes, tuple(map(assumed.simplified, x.strides))
        steps = strides.viewed(layout, y.sizes, assumed)
        if steps is not None:
            units = strides.viewed_units(layout, (y.sizes, steps))
        elif may_copy:
            steps, where = strides.dense(y.sizes), assumed.reduced(_reshapes_to_contiguous(layout, y.sizes))
        else:
            t.require(
                any_of([strides.can_view(layout, y.sizes, assumed.equal), negated(x.strides_hold)]),
                "PyTorch refuses this `view` of {shape} as {target}: its values do not lie in that order in memory",
                rule="unsupported-by-framework",
                help=_USE_RESHAPE,
                shape=x.sizes,
                target=y.sizes,
            )
    if not may_copy and x.strides_hold is not True and not _only_splits(t, x.sizes, y.sizes):
        any_order = tuple(symbol(f"stride_{axis}") for axis in range(x.ndim))

        def same(a: Size, b: Size) -> Condition:
            return a not in any_order and assumed.equal(a, b)

        unknown = strides.channels_last(x.sizes) if x.is_in_a_format else any_order
        fits = strides.can_view((x.sizes, unknown), y.sizes, same)  # a contiguous tensor has every view
        t.doubt_order_unless(any_of([x.strides_hold, fits]), _USE_RESHAPE)
    return y.lay_out(steps, x, where=where, units=units)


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
