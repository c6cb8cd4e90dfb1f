"""Asks PyTorch for the order in memory of an operator's result, by running it on tiny operands."""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import compress, product
from typing import TYPE_CHECKING, Any

import torch

from convspec.dims import Condition, Size, all_of, any_of, equal, negated, unequal
from convspec.graph import strides
from convspec.readers.pytorch.memory import is_exact, layout_of
from convspec.readers.pytorch.sizes import FreeFloat, FreeInt
from convspec.readers.pytorch.tensor import Traced, leaves, mapped, sizes_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.operators import TorchCall
    from convspec.readers.pytorch.tracer import Tracer

_MOST_PROBED_SIZES = 6  # each doubles the probes; with more, the order is not known
_TINY = 3


def probe_order(t: Tracer, made: Sequence[Traced], call: TorchCall) -> None:
    """Give a call's results the order that PyTorch gives those of tiny operands in the same order.

    That is exact for an operator whose choice depends only on its operands' order and on which sizes are 1, as that
    of `einsum` does. So there is one probe for each set of free sizes that may be 1.
    """
    assumed, operands = t.builder.assumed, call.arguments(torch.Tensor)
    sizes = [*(size for x in operands for size in sizes_of(x)), *(n.size for n in call.arguments(FreeInt))]
    free = [size for size in dict.fromkeys(sizes) if not isinstance(size, int) and assumed.possible(equal(size, 1))]
    for y in made:
        y.lay_out(None)
    if len(free) > _MOST_PROBED_SIZES or not all(map(layout_of, operands)):
        return

    def results(are_one: Sequence[bool]) -> list[Any]:
        ones = {*compress(free, are_one)}
        args, kwargs = mapped((call.args, call.kwargs), lambda value: _tiny(t, value, ones))
        try:
            real = [y for y in leaves(call.function(*args, **kwargs)) if isinstance(y, torch.Tensor)]
        except Exception:  # its other arguments need larger operands
            real = []
        return real if len(real) == len(made) else [None] * len(made)

    def at(are_one: Sequence[bool]) -> Condition:
        return all_of((equal if is_one else unequal)(size, 1) for size, is_one in zip(free, are_one, strict=True))

    is_whole = all(_has_no_gaps(t, x) for x in operands)  # or the tiny ones have other strides on axes of size 1
    cases = [*product((False, True), repeat=len(free))]
    for y, *found in zip(made, *map(results, cases), strict=True):
        usual = _order_of(found[0])
        if usual is None or any(size != 1 and axis not in usual for axis, size in enumerate(y.sizes)):
            continue
        in_order = iter(usual)  # an axis of size 1 stays where it is
        whole = tuple(next(in_order) if axis in usual else axis for axis in range(y.ndim))
        other_orders, other_units = [], []
        for case, real in zip(cases, found, strict=True):
            if (order := _order_of(real)) is None or order != [axis for axis in usual if axis in order]:
                other_orders.append(at(case))
            elif real.stride() != strides.dense(tuple(real.shape), whole):
                other_units.append(at(case))
        where = all_of([negated(any_of(other_orders)), *map(is_exact, operands)])
        y.lay_out(
            strides.dense(y.sizes, whole), *operands, where=where, units=is_whole and negated(any_of(other_units))
        )


def _has_no_gaps(t: Tracer, x: Any) -> bool:
    sizes, steps = layout_of(x) or ((), ())
    order = sorted(range(len(sizes)), key=lambda axis: (-t.builder.assumed.typical(steps[axis]), sizes[axis] == 1))
    return steps == strides.dense(sizes, tuple(order))


def _tiny(t: Tracer, value: Any, ones: Container[Size]) -> Any:
    """An argument with each size cut down. A tensor keeps its order, its expanded axes, and any gap between values."""

    def cut(size: Size) -> int:
        return 1 if size in ones else min(size, _TINY) if isinstance(size, int) else _TINY

    if isinstance(value, FreeInt | FreeFloat):
        return cut(value.size) if isinstance(value, FreeInt) else 1.0
    if not isinstance(value, torch.Tensor) or not (layout := layout_of(value)):
        return value
    shape, steps = [*map(cut, layout[0])], [*map(t.builder.assumed.typical, layout[1])]
    tiny_steps, reach = [0] * len(shape), 1 if 1 in steps else 2
    for axis in sorted(range(len(shape)), key=lambda axis: (steps[axis], layout[0][axis] != 1, -axis)):
        if steps[axis]:
            tiny_steps[axis], reach = reach, reach * max(shape[axis], 1)
    return torch.rand(reach, device="cpu").to(value.dtype).as_strided(shape, tiny_steps)  # as an index, 0


def _order_of(y: Any) -> list[int] | None:
    """The axes that are longer than 1, from the outermost. None if the values have gaps between them, or overlap."""
    if y is None:
        return None
    order = sorted(range(y.ndim), key=y.stride, reverse=True)
    return [axis for axis in order if y.shape[axis] != 1] if y.permute(order).is_contiguous() else None
