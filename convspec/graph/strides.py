"""How PyTorch lays a tensor out in memory, which decides whether `view` works. Strides are formulas like any size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations, pairwise
from typing import Protocol

from convspec.dims import Condition, Shape, Size, all_of, any_of, at_least, equal, product, unequal

Layout = tuple[Shape, Shape]
"""A tensor's sizes and its strides."""


class KnownSizes(Protocol):
    """What is taken to hold of the free sizes."""

    def typical(self, size: Size) -> int: ...
    def always(self, condition: Condition) -> bool: ...
    def equal(self, a: Size, b: Size) -> Condition: ...


@lru_cache(maxsize=2**12)
def dense(shape: Shape, order: tuple[int, ...] | None = None) -> Shape:
    """The strides of a tensor without gaps. `order` lists its axes from the outermost; the default is contiguous."""
    strides: list[Size] = [1] * len(shape)
    for inner, outer in pairwise(reversed(order or range(len(shape)))):
        strides[outer] = strides[inner] * shape[inner]
    return tuple(strides)


def channels_last(shape: Shape) -> Shape:
    return dense(shape, (0, *range(2, len(shape)), 1))


@lru_cache(maxsize=2**10)
def is_channels_last(layout: Layout) -> Condition:
    """PyTorch's `suggest_memory_format`: the strides rise from the channels, through the last axes, to the batch."""
    shape, strides = layout
    if len(shape) == 3:  # a pool makes an image of it, one row high
        shape, strides = (*shape[:2], 1, shape[2]), (*strides[:2], strides[2] * shape[2], strides[2])
    if len(shape) not in (4, 5) or strides == dense(shape) or strides[1] == 0:
        return False
    axes = (1, *range(len(shape) - 1, 1, -1), 0)
    rises = (at_least(strides[outer], strides[inner] * shape[inner]) for inner, outer in pairwise(axes))
    return all_of([*rises, any_of([*(unequal(n, 1) for n in shape[1:]), unequal(strides[2], strides[1])])])


def like(shape: Shape, operands: Sequence[Layout], assumed: KnownSizes) -> Shape:
    """The strides of a pointwise result, whose axes are ordered by the first operand that orders them."""
    if all(strides == dense(sizes) for sizes, strides in operands):
        return dense(shape)
    aligned = []
    for sizes, strides in operands:
        padding = [0] * (len(shape) - len(sizes))
        stretched = (size == 1 != whole for size, whole in zip(sizes, shape[len(padding) :], strict=True))
        aligned.append(
            padding + [0 if wide else assumed.typical(n) for n, wide in zip(strides, stretched, strict=True)]
        )

    def is_outside(a: int, b: int) -> bool | None:
        for strides in aligned:
            if strides[a] and strides[b] and strides[a] != strides[b]:
                return strides[a] > strides[b]
            if strides[a] and strides[b] and assumed.typical(shape[a]) > assumed.typical(shape[b]):
                return True
        return None

    # PyTorch's own insertion sort, from the innermost axis, which passes over pairs that no operand orders.
    order = list(reversed(range(len(shape))))
    for start in range(1, len(order)):
        moving = start
        for other in reversed(range(start)):
            if (swap := is_outside(order[other], order[moving])) is False:
                break
            if swap:
                order[other], order[moving], moving = order[moving], order[other], other
    return dense(shape, tuple(order[::-1]))


def viewed(layout: Layout, target: Shape, assumed: KnownSizes) -> Shape | None:
    """The strides of a view with as many values, if one is possible at every size."""
    shape, strides = layout
    if strides == dense(shape):
        return dense(target)
    found: list[Size] = []
    rest = list(target)
    for count, step in _runs(layout, assumed):
        taken: Size = 1
        while rest and (rest[-1] == 1 or not assumed.always(assumed.equal(taken, count))):
            found.append(step * taken)
            taken = taken * rest.pop()
        if not assumed.always(assumed.equal(taken, count)):
            return None
    return (*[1] * len(rest), *found[::-1])


def viewed_units(layout: Layout, view: Layout) -> Condition:
    """Where `viewed` is right for axes of size 1. PyTorch gives one that ends a run to the run inside it."""
    if layout[1] == dense(layout[0]):
        return True
    axes = pairwise(zip(*view, strict=True))
    ends = (unequal(size, 1) for (size, stride), (inner, step) in axes if stride != inner * step)
    return all_of([layout[0][-1] != 1, *ends])


def _runs(layout: Layout, assumed: KnownSizes) -> list[tuple[Size, Size]]:
    """The runs of axes that are evenly spaced in memory, innermost first: their number of values and their step."""
    runs: list[tuple[Size, Size]] = []
    for size, stride in reversed([pair for pair in zip(*layout, strict=True) if pair[0] != 1]):
        if runs and assumed.always(equal(stride, runs[-1][0] * runs[-1][1])):
            runs[-1] = runs[-1][0] * size, runs[-1][1]
        else:
            runs.append((size, stride))
    return runs


def can_view(layout: Layout, target: Shape, same: Callable[[Size, Size], Condition] = equal) -> Condition:
    """Each two neighbouring axes, leaving out those of size 1, follow on in memory or stay apart in `target`."""
    shape, strides = layout
    counts = [product(target[axis:]) for axis in range(len(target))]
    pairs = []
    for outer, inner in combinations(range(len(shape)), 2):
        apart = [equal(shape[outer], 1), equal(shape[inner], 1), *(unequal(n, 1) for n in shape[outer + 1 : inner])]
        if any_of(apart) is not True:
            follows = same(strides[outer], strides[inner] * shape[inner])
            pairs.append(any_of([*apart, follows, *(same(product(shape[inner:]), n) for n in counts)]))
    return any_of([all_of(pairs), *(equal(size, 0) for size in shape)])
