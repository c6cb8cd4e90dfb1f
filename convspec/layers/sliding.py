"""Real windows over real arrays, channels first.

Nothing here may use `window.py`. Sizes come from padding arrays and counting positions, so that
agreement with the shape rules means something.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from convspec.layers.arrays import Array, Refused, np
from convspec.layers.dialects import Dialect, Refusal

_NUMPY_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
# A tile of windows should stay in the processor's cache, yet be wide enough to keep a matrix product busy.
_CACHED_VALUES = 2**17
_BUSY_COLUMNS = 1024
_MOST_SCRATCH_VALUES = 2**23
_MOST_PASSES = 32  # NumPy reduces a short last axis slowly, so a small window takes one pass for each tap


class Axis(NamedTuple):
    kernel: int
    stride: int
    dilation: int
    padding: str | tuple[int, int]

    @property
    def taps(self) -> range:
        return range(0, self.kernel * self.dilation, self.dilation)

    def amounts(self, length: int) -> tuple[int, int]:
        """The padding before and after an axis of this length."""
        last_tap = self.taps[-1]
        match self.padding:
            case "valid":
                return 0, 0
            case "full":
                return last_tap, last_tap
            case "causal":
                return last_tap, 0
            case str():  # a window starts at every stride-th position, and the last must fit
                return self.halves(len(range(length, range(0, length, self.stride)[-1] + last_tap + 1)))
        return self.padding

    def halves(self, amount: int) -> tuple[int, int]:
        half, odd = divmod(amount, 2)
        return (half + odd, half) if self.padding == "same_lower" else (half, half + odd)


POINT = Axis(1, 1, 1, "valid")


def last_axes(x: Array, picks: Iterable[int | slice]) -> Array:
    """A view of `x`, indexed on as many of its last axes as there are picks."""
    index: Any = (..., *picks)
    return np.asarray(x[index])


def padded(
    x: Array, amounts: Sequence[tuple[int, int]], dialect: Dialect, mode: str = "zeros", value: float = 0
) -> Array:
    if not any(map(any, amounts)):
        return x
    for length, pair in zip(x.shape[2:], amounts, strict=True):
        wraps_twice = mode == "circular" and dialect.refuses(Refusal.CIRCULAR_PAST_SIZE) and max(pair) > length
        if wraps_twice or (mode == "reflect" and max(pair) >= length):
            raise Refused(f"{length} positions are too few for {mode} padding of {max(pair)}")
    sides = list(zip(x.shape[2:], amounts, strict=True))
    if mode == "zeros":
        result = np.full((*x.shape[:2], *(length + sum(pair) for length, pair in sides)), value, x.dtype)
        last_axes(result, (slice(before, before + length) for length, (before, _) in sides))[...] = x
        return result
    numpy_mode: Any = _NUMPY_MODES[mode]
    return np.pad(x, [(0, 0), (0, 0), *amounts], mode=numpy_mode)


def windows(x: Array, axes: Sequence[Axis]) -> Array:
    """A view of padded `x` as (batch, channels, *positions, *taps)."""
    reach = [axis.taps[-1] + 1 for axis in axes]
    if any(length < needed for length, needed in zip(x.shape[2:], reach, strict=True)):
        raise Refused(f"a window of {reach} does not fit in {list(x.shape[2:])}")
    view = np.lib.stride_tricks.sliding_window_view(x, reach, axis=tuple(range(2, x.ndim)))
    steps = [axis.stride for axis in axes] + [axis.dilation for axis in axes]
    return last_axes(view, (slice(None, None, step) for step in steps))


def pooled(x: Array, axes: Sequence[Axis], combine: np.ufunc) -> Array:
    """Combine each window of padded `x`, one axis after another, which suits a sum or a maximum."""
    for index, axis in enumerate(axes):
        view = windows(x, [axis if other == index else POINT for other in range(len(axes))])
        view = view.reshape(*view.shape[: x.ndim], axis.kernel)
        if axis.kernel > _MOST_PASSES:
            x = combine.reduce(view, -1)
            continue
        x = view[..., 0] if axis.kernel == 1 else combine(view[..., 0], view[..., 1])
        for tap in range(2, axis.kernel):
            combine(x, view[..., tap], out=x)
    return x


def convolve(x: Array, weight: Array, axes: Sequence[Axis], groups: int) -> Array:
    """`x` is already padded; `weight` is (filters, channels per group, *kernel)."""
    channels, filters = x.shape[1], len(weight)
    if channels != weight.shape[1] * groups or filters % groups:
        raise Refused(f"{channels} channels and {filters} filters do not form {groups} groups")
    matrices = weight.reshape(groups, filters // groups, -1)
    view = windows(x, axes)
    positions = view.shape[2 : x.ndim]
    depthwise = weight.shape[1] == 1 and all(axis.stride == 1 for axis in axes)
    if not (depthwise and x.flags.c_contiguous and x[0, 0].size <= 2 * math.prod(positions)):
        return _multiplied(matrices, view, len(axes))
    # A depthwise filter spends its time copying short rows. Let the windows run on over the rows' ends, so that
    # each tap is one long copy, and then drop those that straddle two rows. `np.ndarray` checks the bounds.
    steps = [math.prod(x.shape[axis + 1 :]) * x.itemsize for axis in range(2, x.ndim)]
    length = 1 + int(np.ravel_multi_index([count - 1 for count in positions], x.shape[2:]))
    shape, strides = (*x.shape[:2], length, *weight.shape[2:]), (*x.strides[:2], x.itemsize, *view.strides[x.ndim :])
    y = _multiplied(matrices, np.ndarray(shape, x.dtype, x, strides=strides), 1).astype(x.dtype, copy=False)
    return np.ndarray((*y.shape[:2], *positions), y.dtype, y, strides=(*y.strides[:2], *steps)).copy()


def _multiplied(matrices: Array, view: Array, rank: int) -> Array:
    """Each group's matrix times its windows. `view` is (batch, channels, `rank` axes of positions, *taps)."""
    groups, rows, depth = matrices.shape
    batch, positions = len(view), view.shape[2 : rank + 2]
    grouped = view.reshape(batch, groups, -1, *view.shape[2:])
    columns = np.moveaxis(grouped, range(3, rank + 3), range(-rank, 0))
    result = np.empty((batch, groups, rows, *positions), np.result_type(view, matrices))
    # Copying every window at once would take kernel-size times the input, so go by tiles.
    most = min(max(_CACHED_VALUES // depth, _BUSY_COLUMNS), _MOST_SCRATCH_VALUES // depth)
    for samples, some, *places in _tiles((batch, groups, *positions), most):
        into = last_axes(result[samples, some], places)
        tile = last_axes(columns[samples, some], places).reshape(*into.shape[:2], depth, -1)
        np.matmul(matrices[some], tile, out=into.reshape(*into.shape[:3], -1))
    return result.reshape(batch, groups * rows, *positions)


def _tiles(shape: Sequence[int], most: int) -> Iterator[tuple[slice, ...]]:
    """Slices that cut an array into pieces of at most `most` entries, each unbroken in memory."""
    cuts = []
    for length in reversed(shape):
        step = min(max(most, 1), length)
        cuts.append([slice(start, start + step) for start in range(0, length, step)])
        most //= length
    return product(*reversed(cuts))


def scatter(x: Array, weight: Array, axes: Sequence[Axis], groups: int) -> Array:
    """The full transposed convolution; `weight` is (channels, filters per group, *kernel)."""
    batch, channels, *lengths = x.shape
    if channels != len(weight) or channels % groups:
        raise Refused(f"{channels} channels do not form {groups} groups")
    starts = [range(0, length * axis.stride, axis.stride) for length, axis in zip(lengths, axes, strict=True)]
    extent = [first[-1] + axis.taps[-1] + 1 for first, axis in zip(starts, axes, strict=True)]
    result = np.zeros((batch, groups * weight.shape[1], *extent), np.result_type(x, weight))
    grouped = x.reshape(batch, groups, channels // groups, -1)
    for tap in product(*(range(axis.kernel) for axis in axes)):
        matrix = np.ascontiguousarray(last_axes(weight, tap).reshape(groups, channels // groups, -1).swapaxes(1, 2))
        places = (
            slice(axis.taps[t], axis.taps[t] + s[-1] + 1, axis.stride)
            for t, axis, s in zip(tap, axes, starts, strict=True)
        )
        last_axes(result, places)[...] += (matrix @ grouped).reshape(batch, -1, *lengths)
    return result


def trimmed(x: Array, amounts: Sequence[tuple[int, int]]) -> Array:
    """Cut `amounts` off each spatial axis. A negative amount after an axis adds zeros."""
    if any(after < 0 for _, after in amounts):
        x = np.pad(x, [(0, 0), (0, 0), *((0, max(-after, 0)) for _, after in amounts)])
    kept = (slice(before, -after if after > 0 else None) for before, after in amounts)
    return last_axes(x, kept)


def shrinking_first(x: Array, counts: Sequence[int]) -> list[tuple[int, int, int]]:
    """Each spatial axis with its old and new length, ordered so that no step outgrows both the input and the result."""
    changes = zip(range(2, x.ndim), x.shape[2:], counts, strict=True)
    return sorted(changes, key=lambda change: change[2] > change[1])
