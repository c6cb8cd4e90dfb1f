"""Convolutions: plain, depthwise, separable and transposed."""

from __future__ import annotations

from convspec.dims import (
    Shape,
    Size,
    all_of,
    any_of,
    at_least,
    at_most,
    divisible,
    equal,
    fixed,
    maximum,
    negated,
    product,
)
from convspec.layers import sliding
from convspec.layers.activations import Activated
from convspec.layers.arrays import Array, Refused, Weights, np
from convspec.layers.axes import REDUCED, AxisMap, Edge
from convspec.layers.base import Channelled
from convspec.layers.dialects import Refusal
from convspec.layers.needs import Needs
from convspec.layers.options import Flag, Integer, OptionError, PerAxis, option
from convspec.layers.window import Window, span_of, spread
from convspec.layers.windowed import PADDING_MODES, Windowed, all_one, check_mode, fit_mode, prefer_small_gaps


class _Filtering(Activated, Channelled, Windowed):
    filters: Size = option(Integer(), "The number of output channels.", aliases="out_channels")
    groups: Size = option(Integer(), "How many separate groups the channels form.", 1)
    bias: bool = option(Flag(), "Whether a learned offset is added.", True, "use_bias")

    def check_stride_with_dilation(self, need: Needs) -> None:
        plain = any_of([all_one(self.stride), all_one(self.dilation)])
        what, instead = "a stride together with a dilation, even on different axes", "set one of them to 1"
        self.unless_refused(need, Refusal.STRIDE_WITH_DILATION, plain, what, instead, "dilation")

    def check_channels(self, need: Needs, x: Shape, filters: Size) -> None:
        self.check_in_channels(need, x)
        need.in_groups(self.channels(x), "input channels", self.groups)
        need.in_groups(filters, "filters", self.groups, of_output=True)

    def kernel_shape(self, first: Size, second: Size) -> Shape:
        """A weight's shape, from its two channel counts in PyTorch's order."""
        return (*self.kernel, second, first) if self.dialect.kernel_first else (first, second, *self.kernel)

    def in_torch_order(self, weight: Array) -> Array:
        return np.moveaxis(weight, (-1, -2), (0, 1)) if self.dialect.kernel_first else weight

    def with_bias(self, weights: dict[str, Shape], filters: Size) -> dict[str, Shape]:
        return weights | {"bias": (filters,)} if self.bias else weights

    def finish(self, y: Array, weights: Weights) -> Array:
        if self.bias:
            y += weights["bias"].reshape(-1, *[1] * self.rank)
        return self.activate(self.to_layout(y))


class _Forward(_Filtering):
    """The convolutions that are not transposed."""

    padding_mode: str = option(PADDING_MODES, "What the padding is filled with.", "zeros")

    def check(self, need: Needs) -> None:
        if self.padding == "same":
            instead = "use `same_upper` for Keras's padding (an explicit pad in PyTorch), or a number"
            self.unless_refused(
                need, Refusal.SAME_WITH_STRIDE, all_one(self.stride), "`same` with a stride", instead, "padding"
            )
        if self.pads_same:
            what, instead = f"`{self.padding}` with a dilation (in onnxruntime)", "give the padding as numbers"
            self.unless_refused(need, Refusal.SAME_WITH_DILATION, all_one(self.dilation), what, instead, "padding")
        check_mode(self, need, self.padding_mode, "padding_mode")

    def filters_for(self, channels: Size) -> Size:
        return self.filters

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        filters = self.filters_for(self.channels(x))
        self.check_channels(need, x, filters)
        windows = self.fitted(need, x)
        fit_mode(self, need, x, windows, self.padding_mode)
        if self.pads_same and self.dialect.has_runtime:
            most = 3 if self.padding == "same_lower" else 2
            prefer_small_gaps(need, windows, most)
        return self.shaped(x[0], filters, (window.output for window in windows))

    def convolve(self, x: Array, weight: Array, groups: int) -> Array:
        self.refuse_other_channels(x)
        x = self.to_channels_first(x)
        axes = self.sliding_axes()
        amounts = [axis.amounts(length) for axis, length in zip(axes, x.shape[2:], strict=True)]
        return sliding.convolve(sliding.padded(x, amounts, self.dialect, self.padding_mode), weight, axes, groups)


class Conv(_Forward):
    """Slides learned filters over the input."""

    name = "conv{n}d"
    aliases = ("convolution{n}d",)

    def check(self, need: Needs) -> None:
        super().check(need)
        self.check_stride_with_dilation(need)

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        weight = self.kernel_shape(self.filters, self.channels(inputs[0]) // self.groups)
        return self.with_bias({"weight": weight}, self.filters)

    def macs(self, output: Shape, *inputs: Shape) -> Size:
        return product((*output, *self.kernel, self.channels(inputs[0]) // self.groups))

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        mixes_channels = axis == self.channel_axis % len(edge.x) and self.groups == 1
        return REDUCED if mixes_channels else super().axis_map(axis, edge)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        y = self.convolve(inputs[0], self.in_torch_order(weights["weight"]), fixed(self.groups))
        return self.finish(y, weights)


class DepthwiseConv(_Forward):
    """Filters each channel by itself, `multiplier` times over."""

    name = "depthwise_conv{n}d"
    filters: Size = option(Integer(), "The number of output channels, checked if given.", None, "out_channels")
    multiplier: Size = option(Integer(), "Filters for each input channel.", 1, "depth_multiplier")

    def prepare(self) -> None:
        if self.groups != 1:
            raise OptionError(f"`{self.type}` sets its own groups: one for each channel", "groups")

    def filters_for(self, channels: Size) -> Size:
        return channels * self.multiplier

    def check_channels(self, need: Needs, x: Shape, filters: Size) -> None:
        super().check_channels(need, x, filters)
        if self.filters is not None:
            need.as_declared("filters", self.filters, filters, "the channels times `multiplier` make {actual}")

    def depthwise_shape(self, x: Shape) -> Shape:
        channels = self.channels(x)
        if self.dialect.kernel_first:
            return (*self.kernel, channels, self.multiplier)
        return (channels * self.multiplier, 1, *self.kernel)

    def depthwise(self, x: Array, weight: Array) -> Array:
        if self.dialect.kernel_first:
            weight = self.in_torch_order(weight.reshape(*weight.shape[:-2], 1, -1))
        return self.convolve(x, weight, x.shape[self.channel_axis])

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        return self.with_bias({"weight": self.depthwise_shape(inputs[0])}, self.filters_for(self.channels(inputs[0])))

    def macs(self, output: Shape, *inputs: Shape) -> Size:
        return product((*output, *self.kernel))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        y = self.depthwise(inputs[0], weights["weight"])
        if self.filters not in (None, y.shape[1]):
            raise Refused(f"it makes {y.shape[1]} channels")
        return self.finish(y, weights)


class SeparableConv(DepthwiseConv):
    """A depthwise convolution, then a 1x1 convolution that mixes the channels."""

    name = "separable_conv{n}d"
    filters: Size = option(Integer(), "The number of output channels.", aliases="out_channels")

    def filters_for(self, channels: Size) -> Size:
        return self.filters

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        inner, ones = self.channels(inputs[0]) * self.multiplier, (1,) * self.rank
        pointwise = (*ones, inner, self.filters) if self.dialect.kernel_first else (self.filters, inner, *ones)
        return self.with_bias(
            {"depthwise.weight": self.depthwise_shape(inputs[0]), "pointwise.weight": pointwise}, self.filters
        )

    def macs(self, output: Shape, *inputs: Shape) -> Size:
        inner = product((output[0], *self.space(output), self.channels(inputs[0]), self.multiplier))
        return inner * (product(self.kernel) + self.filters)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        y = self.depthwise(inputs[0], weights["depthwise.weight"])
        pointwise = [sliding.POINT] * self.rank
        return self.finish(sliding.convolve(y, self.in_torch_order(weights["pointwise.weight"]), pointwise, 1), weights)


class ConvTranspose(_Filtering):
    """Spreads each input position over a window of outputs. Its `padding` crops the result."""

    name = "conv_transpose{n}d"
    aliases = ("conv{n}d_transpose", "convolution{n}d_transpose", "deconv{n}d")
    only_as = {"padding_mode": "zeros"}
    output_padding: tuple[Size, ...] | None = option(
        PerAxis(Integer(0)), "Positions given back after the crop. Unset and 0 differ in Keras.", None
    )

    def check(self, need: Needs) -> None:
        self.check_stride_with_dilation(need)
        what, instead = "groups in a transposed convolution", "use one group"
        self.unless_refused(need, Refusal.TRANSPOSED_GROUPS, equal(self.groups, 1), what, instead, "groups")
        what = "`same` on a transposed convolution"
        instead = "give `padding` and `output_padding` as numbers, or use `same_upper`"
        self.unless_refused(need, Refusal.SAME_TRANSPOSED, self.padding != "same", what, instead, "padding")
        for axis in zip(self.output_padding or (), self.kernel, self.stride, self.dilation, strict=False):
            self._check_output_padding(need, *axis)

    def _check_output_padding(self, need: Needs, extra: Size, kernel: Size, stride: Size, dilation: Size) -> None:
        key = "output_padding"
        for refusal, limit, source in (
            (Refusal.OUTPUT_PADDING_PAST_STRIDE, stride, "the stride"),
            (Refusal.OUTPUT_PADDING_PAST_STRIDE_AND_DILATION, maximum(stride, dilation), "the stride or the dilation"),
        ):
            what, instead = "`output_padding` {extra}, which is not below " + source, "use at most {most}"
            most = limit - 1
            self.unless_refused(need, refusal, at_most(extra, most), what, instead, key, extra=extra, most=most)
        if self.padding == "same":
            trap = all_of([equal(extra, 0), divisible(span_of(kernel, dilation), 2)])
            what, instead = "to run `same` with an even kernel and `output_padding` 0", "leave `output_padding` out"
            self.unless_refused(need, Refusal.SAME_TRANSPOSED_EVEN_SPAN, negated(trap), what, instead, key)

    def windows(self, *inputs: Shape) -> tuple[Window, ...]:
        axes = zip(self.space(inputs[0]), self.per_axis(), self.output_padding or [None] * self.rank, strict=True)
        return tuple(spread(n, *axis, extra, self.dialect) for n, axis, extra in axes)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        self.check_channels(need, x, self.filters)
        windows = self.fitted(need, x)
        if self.pads_same and self.dialect.has_runtime:
            extras = self.output_padding or [0] * self.rank
            agrees = all_of(at_least(w.span + extra, w.stride) for w, extra in zip(windows, extras, strict=True))
            message = (
                "with a kernel shorter than the stride, onnxruntime gives less than the specified size times stride"
            )
            need.prefer(agrees, "runtime-disagrees", message, option="padding")
        return self.shaped(x[0], self.filters, (window.output for window in windows))

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        weight = self.kernel_shape(self.channels(inputs[0]), self.filters // self.groups)
        return self.with_bias({"weight": weight}, self.filters)

    def macs(self, output: Shape, *inputs: Shape) -> Size:
        return product((*inputs[0], *self.kernel, self.filters // self.groups))

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        self.refuse_other_channels(inputs[0])
        x, axes = self.to_channels_first(inputs[0]), self.sliding_axes()
        full = sliding.scatter(x, self.in_torch_order(weights["weight"]), axes, fixed(self.groups))
        extras = [fixed(extra) for extra in self.output_padding] if self.output_padding else [None] * self.rank
        cuts = map(self._cut, axes, x.shape[2:], full.shape[2:], extras)
        if full.shape[1] != self.filters:
            raise Refused(f"{self.filters} filters do not form {self.groups} groups")
        return self.finish(sliding.trimmed(full, list(cuts)), weights)

    def _cut(self, axis: sliding.Axis, length: int, full: int, extra: int | None) -> tuple[int, int]:
        """What to cut off each end of a full result that is `full` long."""
        surplus = full - length * axis.stride
        if not self.pads_same:
            before, after = axis.amounts(length)
            fill = max(-surplus, 0) if self.dialect.transposed_fills_stride else 0
            return before, after - (fill if extra is None else extra)
        if extra is not None and self.padding == "same" and not self.dialect.same_is_upper:
            surplus, extra = axis.taps[-1] + axis.taps[-1] % 2 - extra, 0
        before, _ = axis.halves(max(surplus + (extra or 0), 0))
        return before, surplus - before
