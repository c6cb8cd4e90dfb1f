"""Pooling: by window, to a given size, and over everything. Each class's `kind` is `max` or `avg`."""

from __future__ import annotations

from fractions import Fraction
from typing import ClassVar

from convspec.dims import Shape, Size, all_of, any_of, at_least, at_most, divisible, unequal
from convspec.layers import sliding
from convspec.layers.arrays import Array, Refused, Weights, np
from convspec.layers.axes import AxisMap, Edge, Reads, Resample
from convspec.layers.base import Alias, Layer
from convspec.layers.dialects import Refusal
from convspec.layers.needs import Needs
from convspec.layers.options import Flag, Integer, OrNull, PerAxis, option
from convspec.layers.window import Window, slide
from convspec.layers.windowed import Windowed, all_one, prefer_small_gaps


class _Pool(Windowed):
    per_channel = True
    dilation_refusal: ClassVar[Refusal]
    stride: tuple[Size, ...] = option(
        PerAxis(Integer()), "The step between windows: the kernel, or 1 in ONNX.", None, "strides"
    )
    ceil_mode: bool = option(Flag(), "Whether a last window may hang over the end.", False)

    def prepare(self) -> None:
        if self.stride is None:
            self.stride = self.kernel if self.dialect.pool_stride_is_kernel else (1,) * self.rank

    def check(self, need: Needs) -> None:
        what, instead = "`same` on a pooling layer", "give the padding as a number, or use `same_upper`"
        self.unless_refused(need, Refusal.SAME_POOLING, self.padding != "same", what, instead, "padding")
        self.unless_refused(
            need, Refusal.CEIL_MODE, not self.ceil_mode, "`ceil_mode`", "use `padding: same`", "ceil_mode"
        )
        what = f"a dilation on `{self.type}`"
        self.unless_refused(
            need, self.dilation_refusal, all_one(self.dilation), what, "leave `dilation` out", "dilation"
        )
        if isinstance(self.padding, str):
            return
        # PyTorch has no uneven padding. It takes an explicit pad, which has no limit.
        uneven = any_of(unequal(before, after) for before, after in self.padding)
        for kernel, pair in zip(self.kernel, self.padding, strict=True):
            for refusal, most, excused in (
                (Refusal.POOL_PADDING_PAST_HALF_KERNEL, kernel // 2, uneven),
                (Refusal.POOL_PADDING_PAST_KERNEL, kernel - 1, False),
            ):
                small = any_of([excused, all_of(at_most(amount, most) for amount in pair)])
                what, instead = "to pad a pooling kernel of {kernel} by more than {most}", "pad by at most {most}"
                self.unless_refused(need, refusal, small, what, instead, "padding", kernel=kernel, most=most)

    def windows(self, *inputs: Shape) -> tuple[Window, ...]:
        axes = zip(self.space(inputs[0]), self.per_axis(), strict=True)
        return tuple(slide(n, *axis, self.ceil_mode) for n, axis in axes)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        windows = self.fitted(need, x)
        if self.pads_same and self.dialect.has_runtime:
            left = all_of(at_least(w.output * w.stride, w.span - w.kernel + 1) for w in windows)
            what = f"`{self.padding}` pooling with a dilation on so small an input (in onnxruntime)"
            self.unless_refused(
                need, Refusal.SAME_POOL_DILATED_PAST_INPUT, left, what, "give the padding as numbers", "padding"
            )
            message = "onnxruntime ignores the dilation when it pads, so its result is shorter than specified"
            need.prefer(
                all_of(at_most(w.span, w.kernel) for w in windows), "runtime-disagrees", message, option="padding"
            )
        self.check_windows(need, x, windows)
        return self.shaped(x[0], self.channels(x), (window.output for window in windows))

    def check_windows(self, need: Needs, x: Shape, windows: tuple[Window, ...]) -> None:
        raise NotImplementedError

    def pool(self, x: Array, combine: np.ufunc, fill: float, overhang_fill: float) -> Array:
        """Combine each window, with `fill` in the padding and `overhang_fill` past it."""
        axes = self.sliding_axes()
        amounts = [axis.amounts(length) for axis, length in zip(axes, x.shape[2:], strict=True)]
        if self.pads_same and self.dialect.refuses(Refusal.SAME_POOL_DILATED_PAST_INPUT):
            for axis, length in zip(axes, x.shape[2:], strict=True):
                if range(0, length, axis.stride)[-1] + axis.kernel + axis.stride <= axis.taps[-1] + 1:
                    raise Refused("onnxruntime pads for the kernel without its dilation, and then nothing fits")
        x = sliding.padded(x, amounts, self.dialect, value=fill)
        if self.ceil_mode and not self.pads_same:
            overhangs = list(map(_overhang, axes, x.shape[2:], amounts))
            x = sliding.padded(x, [(0, max(extra, 0)) for extra in overhangs], self.dialect, value=overhang_fill)
            x = sliding.trimmed(x, [(0, max(-extra, 0)) for extra in overhangs])
        return sliding.pooled(x, axes, combine)


def _overhang(axis: sliding.Axis, padded: int, amounts: tuple[int, int]) -> int:
    """How far the last window reaches past the padding, when a new one starts while anything is unread."""
    starts = range(0, padded - axis.taps[-1] - 1 + axis.stride, axis.stride)
    if starts and starts[-1] >= padded - amounts[1]:
        starts = starts[:-1]
    if not starts:
        raise Refused(f"no window fits in {padded} positions")
    return starts[-1] + axis.taps[-1] + 1 - padded


class MaxPool(_Pool):
    """The largest value in each window. Padding never wins."""

    name = "max_pool{n}d"
    kind = "max"
    aliases = (Alias("max_pooling{n}d", {"kernel": 2}), Alias("maxpool{n}d", {"kernel": 2}, under="keras"))
    only_as = {"return_indices": False}
    dilation_refusal = Refusal.DILATED_MAX_POOL

    def check_windows(self, need: Needs, x: Shape, windows: tuple[Window, ...]) -> None:
        if self.pads_same and self.dialect.refuses(Refusal.SAME_MAX_POOL_WITH_GAPS):
            covered = any_of([unequal(sum(self.dilation), self.rank), all_of(at_most(w.slack, 0) for w in windows)])
            what, instead = f"`{self.padding}` max pooling that leaves the end unread (in onnxruntime)", "use `valid`"
            self.unless_refused(need, Refusal.SAME_MAX_POOL_WITH_GAPS, covered, what, instead, "padding")

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        x = self.to_channels_first(inputs[0])
        if self.pads_same and self.dialect.refuses(Refusal.SAME_MAX_POOL_WITH_GAPS) and set(self.dilation) == {1}:
            for axis, length in zip(self.sliding_axes(), x.shape[2:], strict=True):
                if range(0, length, axis.stride)[-1] + axis.kernel < length:
                    raise Refused("onnxruntime cannot pad by a negative amount")
        lowest = float(np.finfo(x.dtype).min) if self.dialect.empty_max_is_finite else -np.inf
        return self.to_layout(self.pool(x, np.maximum, lowest, lowest))


class AvgPool(_Pool):
    """The mean of each window."""

    name = "avg_pool{n}d"
    kind = "avg"
    aliases = ("average_pooling{n}d", "average_pool{n}d")
    only_as = {"divisor_override": None}
    dilation_refusal = Refusal.DILATED_AVG_POOL
    count_include_pad: bool = option(Flag(), "Whether padding counts towards the mean: true in PyTorch.", None)

    def prepare(self) -> None:
        super().prepare()
        if self.count_include_pad is None:
            # Only Keras and ONNX have `same` pooling, and both leave the padding out.
            borrowed = self.pads_same and self.dialect.name is None
            self.count_include_pad = self.dialect.count_include_pad and not borrowed

    @property
    def _needs_whole_kernel(self) -> bool:
        """Whether this is PyTorch's own 3-D pool, with no explicit pad before it."""
        own = self.padding == "valid" or (not isinstance(self.padding, str) and all(a == b for a, b in self.padding))
        return own and self.rank == 3 and self.dialect.refuses(Refusal.AVG_POOL3D_SMALLER_THAN_KERNEL)

    def check_windows(self, need: Needs, x: Shape, windows: tuple[Window, ...]) -> None:
        if self._needs_whole_kernel:
            for index, window in enumerate(windows):
                message = "PyTorch's 3-D average pool needs a size of at least its kernel, {kernel}, but gets {size}"
                self.needs_room(need, x, index, at_least(window.size, window.kernel), message, kernel=window.kernel)
        if self.pads_same and self.dialect.has_runtime:
            most = 2 if self.padding == "same_lower" else 1
            prefer_small_gaps(need, windows, most)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        x = self.to_channels_first(inputs[0])
        if self._needs_whole_kernel and any(n < k for n, k in zip(x.shape[2:], self.kernel, strict=True)):
            raise Refused("the input is smaller than the kernel")
        counts = self.pool(np.ones_like(x[:1, :1]), np.add, self.count_include_pad, 0)
        return self.to_layout(self.pool(x, np.add, 0, 0) / np.maximum(counts, 1))


class _Adaptive(Layer):
    spatial = per_sample = True
    size: tuple[Size | None, ...] = option(
        PerAxis(OrNull(Integer())), "The output's size; `_` keeps an axis.", aliases="output_size"
    )

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        space = [n if size is None else size for n, size in zip(self.space(x), self.size, strict=True)]
        # ONNX has no adaptive pooling, but plain pooling does the same wherever the sizes divide.
        even = all_of(map(divisible, self.space(x), space)) if self.dialect.refuses(Refusal.ADAPTIVE_POOL) else True
        what = "adaptive pooling to a size that does not divide the input's"
        self.unless_refused(need, Refusal.ADAPTIVE_POOL, even, what, "use a size that divides it, such as 1", "size")
        return self.shaped(x[0], self.channels(x), space)

    def reduce(self, x: Array, inside: Array) -> Array:
        """Reduce the last axis of `x`, over the entries that `inside` marks."""
        raise NotImplementedError

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        if self.spatial_index(axis, len(edge.x)) is None:
            return super().axis_map(axis, edge)
        if edge.y[axis] == 1:
            return AxisMap(axis, Reads.ALL)
        if (ratio := edge.ratio(axis)) is None:
            return AxisMap(axis, Reads.UNKNOWN)
        return AxisMap(axis, Reads.SAME if ratio == 1 else Resample.between(ratio, Fraction(0), ratio - 1))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        x = self.to_channels_first(inputs[0])
        counts = [length if size is None else int(size) for length, size in zip(x.shape[2:], self.size, strict=True)]
        for axis, length, count in sliding.shrinking_first(x, counts):
            if length % count and self.dialect.refuses(Refusal.ADAPTIVE_POOL):
                raise Refused("the windows are not all alike")
            edges = np.arange(count + 1) * length
            starts, stops = edges[:-1] // count, -(-edges[1:] // count)
            places = starts[:, None] + np.arange((stops - starts).max())
            seen = np.moveaxis(x, axis, -1)[..., np.minimum(places, stops[:, None] - 1)]
            x = np.moveaxis(self.reduce(seen, places < stops[:, None]), -1, axis)
        return self.to_layout(x)


class AdaptiveAvgPool(_Adaptive):
    """Averages over as many windows as `size` asks for, whatever the input's size."""

    name = "adaptive_avg_pool{n}d"
    kind = "avg"
    aliases = ("adaptive_average_pooling{n}d",)

    def reduce(self, x: Array, inside: Array) -> Array:
        return np.asarray(x.mean(-1, where=inside))


class AdaptiveMaxPool(_Adaptive):
    """Takes the maximum over as many windows as `size` asks for, whatever the input's size."""

    name = "adaptive_max_pool{n}d"
    kind = "max"
    aliases = ("adaptive_max_pooling{n}d",)
    only_as = {"return_indices": False}

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        output = super().shape(need, *inputs)
        longer = all_of(unequal(n, 1) for n in (*self.space(inputs[0]), *self.space(output)))
        what, instead = "to run adaptive max pooling from or to a size of 1", "use `global_max_pool`"
        self.unless_refused(need, Refusal.ADAPTIVE_MAX_POOL_OF_ONE, longer, what, instead, "size")
        return output

    def reduce(self, x: Array, inside: Array) -> Array:
        return np.asarray(x.max(-1))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        y = super().forward(weights, *inputs)
        sizes = (*self.space(inputs[0].shape), *self.space(y.shape))
        if self.dialect.refuses(Refusal.ADAPTIVE_MAX_POOL_OF_ONE) and 1 in sizes:
            raise Refused("Keras fails on an axis of size 1")
        return y


class _Global(Layer):
    spatial = True
    keepdims: bool = option(Flag(), "Whether the spatial axes stay, with size 1.", False)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        return self.shaped(x[0], self.channels(x), [1] * self.rank if self.keepdims else [])

    @property
    def pooled_axes(self) -> tuple[int, ...]:
        return tuple(map(self.space_axis, range(self.rank)))

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return edge.reduced(axis, self.pooled_axes)


class GlobalAvgPool(_Global):
    """The mean of each channel."""

    name = "global_avg_pool"
    kind = "avg"
    aliases = (
        "global_average_pooling{n}d",
        "global_avg_pool{n}d",
        Alias("global_average_pool", {"keepdims": True}, under="onnx"),
    )

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return np.asarray(inputs[0].mean(self.pooled_axes, keepdims=self.keepdims))


class GlobalMaxPool(_Global):
    """The largest value of each channel."""

    name = "global_max_pool"
    kind = "max"
    aliases = (
        "global_max_pooling{n}d",
        "global_max_pool{n}d",
        Alias("GlobalMaxPool", {"keepdims": True}, under="onnx"),
    )

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return np.asarray(inputs[0].max(self.pooled_axes, keepdims=self.keepdims))
