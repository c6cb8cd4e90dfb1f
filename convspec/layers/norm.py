"""Normalisation and dropout, as at inference time."""

from __future__ import annotations

from typing import Any

from convspec.dims import Shape, Size, all_of, equal, fixed, product, unequal
from convspec.layers.activations import Unary
from convspec.layers.arrays import Array, Refused, Weights, np, real_axes
from convspec.layers.axes import UNKNOWN, AxisMap, Edge
from convspec.layers.base import STATISTICS, Alias, Channelled, Layer, Pointwise
from convspec.layers.dialects import Refusal
from convspec.layers.needs import DeclaredSize, Needs
from convspec.layers.options import Flag, Integer, IntegerOr, ListOf, Number, OptionError, option
from convspec.layers.window import Window
from convspec.layers.writing import KerasWriteStep, TorchWriteStep, Value


class _Norm(Layer):
    eps: float = option(Number(), "Added to the variance: 1e-5, or 1e-3 in Keras.", None, "epsilon")
    affine: bool = option(Flag(), "Whether a learned factor and offset follow.", True, "elementwise_affine")
    scale: bool = option(Flag(), "Whether there is a learned factor. The default is `affine`.", None)
    center: bool = option(Flag(), "Whether there is a learned offset. The default is `affine`.", None, "centre")
    bias: bool = option(Flag(), "False leaves the offset out, as in PyTorch.", True)

    def prepare(self) -> None:
        if self.eps is None:
            self.eps = self.dialect.eps
        self.scale, self.center = (self.affine if flag is None else flag for flag in (self.scale, self.center))
        self.center = self.center and self.bias
        self.affine = self.scale or self.center

    def learned(self) -> list[str]:
        return [name for name, present in (("weight", self.scale), ("bias", self.center)) if present]

    def standardised(self, x: Array, axes: tuple[int, ...]) -> Array:
        return np.asarray((x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + self.eps))


class _PerChannel(Channelled):
    in_channels: Size | None = option(
        Integer(), "The number of channels, checked if given.", None, "num_features num_channels"
    )
    axis: Size | None = option(Integer(None), "The channel axis, checked if given.", None)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        need(len(x) > 1, "shape-mismatch", "{x} has no channel axis", x=x)
        self.check_in_channels(need, x)
        if self.axis is not None and self.axis_in(need, self.axis, len(x)) != self.channel_axis % len(x):
            message = "`axis` is {given}, but the channels are axis {channels}"
            hint = "set `layout` for the whole network, or move the axis with `permute`"
            channels = self.channel_axis % len(x)
            need(False, "shape-mismatch", message, option="axis", help=hint, given=self.axis, channels=channels)
        return x

    def learned(self) -> list[str]:
        return ["weight", "bias"]

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        return dict.fromkeys(self.learned(), (self.channels(inputs[0]),))

    def scale_and_shift(self, x: Array, factor: Any, offset: Any, out: Array | None = None) -> Array:
        self.refuse_other_channels(x)
        shape = (-1,) if self.dialect.channels_last else (-1, *[1] * (x.ndim - 2))
        y: Array = np.multiply(x, np.asarray(factor, x.dtype).reshape(shape), out=out)
        y += np.asarray(offset, x.dtype).reshape(shape)
        return y


class Scale(_PerChannel, Pointwise):
    """A learned factor and offset for each channel."""

    name = "scale"
    per_value = True

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return self.scale_and_shift(inputs[0], weights["weight"], weights["bias"])


class BatchNorm(_Norm, _PerChannel, Pointwise):
    """Normalises each channel by its running mean and variance."""

    name = "batch_norm"
    per_value = True
    aliases = (
        Alias("batch_norm1d", ranks=(0, 1)),
        Alias("batch_norm2d", ranks=(2,)),
        Alias("batch_norm3d", ranks=(3,)),
        Alias("batch_normalization", {"axis": -1}, under="keras"),
    )
    only_as = {"track_running_stats": True}

    def check(self, need: Needs) -> None:
        what, instead = "a negative `eps` in a batch norm", "use a small positive number"
        self.unless_refused(need, Refusal.NEGATIVE_BATCH_NORM_EPS, self.eps >= 0, what, instead, "eps")

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        return super().weights(*inputs) | dict.fromkeys(STATISTICS, (self.channels(inputs[0]),))

    def forward(self, weights: Weights, *inputs: Array, out: Array | None = None) -> Array:
        factor = weights.get("weight", 1) / np.sqrt(weights["running_var"] + self.eps)
        return self.scale_and_shift(inputs[0], factor, weights.get("bias", 0) - weights["running_mean"] * factor, out)

    def forward_in_place(self, weights: Weights, *inputs: Array) -> Array:
        return self.forward(weights, *inputs, out=inputs[0])


class _Grouped(_Norm, _PerChannel):
    def check(self, need: Needs) -> None:
        what, instead = f"an `eps` of {self.eps} in `{self.type}`", "use a small positive number"
        self.unless_refused(need, Refusal.GROUP_NORM_WITHOUT_EPS, self.eps > 0, what, instead, "eps")

    def normalised_axes(self, rank: int) -> tuple[int, ...]:
        return tuple(map(self.space_axis, range(rank - 2)))

    def normalise(self, weights: Weights, x: Array, groups: int) -> Array:
        self.refuse_other_channels(x)
        x = self.to_channels_first(x)
        grouped = x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:])
        y = self.to_layout(self.standardised(grouped, tuple(range(2, grouped.ndim))).reshape(x.shape))
        return self.scale_and_shift(y, weights.get("weight", 1), weights.get("bias", 0))


class InstanceNorm(_Grouped):
    """Normalises each channel of each sample over its spatial axes."""

    name = "instance_norm"
    aliases = ("instance_norm{n}d", Alias("instance_normalization", {"affine": True}))
    only_as = {"track_running_stats": False}
    spatial = True
    affine: bool = option(Flag(), "Whether a learned factor and offset follow: false in PyTorch.", None)

    def prepare(self) -> None:
        if self.affine is None:
            self.affine = self.dialect.instance_norm_affine
        super().prepare()

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        if self.dialect.refuses(Refusal.NORM_OF_ONE_VALUE):
            message = "PyTorch refuses to normalise a single position, as in {x}"
            positions = product(self.space(inputs[0]))
            need(unequal(positions, 1), "input-too-small", message, axis=self.space_axis(0), x=inputs[0])
        return super().shape(need, *inputs)

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return AxisMap(axis)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        if self.dialect.refuses(Refusal.NORM_OF_ONE_VALUE) and self.to_channels_first(x)[0, 0].size == 1:
            raise Refused("there is only one position")
        return self.normalise(weights, x, x.shape[self.channel_axis])


class GroupNorm(_Grouped):
    """Normalises each group of channels of each sample."""

    name = "group_norm"
    aliases = (Alias("group_normalization", {"axis": -1}, under="keras"),)
    groups: Size = option(
        IntegerOr(-1),
        "The number of groups. Required, except in Keras, where it is 32, and -1 is one for each channel.",
        None,
        "num_groups",
    )

    def prepare(self) -> None:
        super().prepare()
        if self.groups is None:
            if self.dialect.norm_groups is None:
                raise OptionError("`group_norm` needs `groups`")
            self.groups = self.dialect.norm_groups

    def check(self, need: Needs) -> None:
        super().check(need)
        what, instead = "`groups: -1`, which is Keras's", "use `groups: channels`"
        self.unless_refused(need, Refusal.GROUP_FOR_EACH_CHANNEL, self.groups != -1, what, instead, "groups")

    def groups_for(self, x: Shape) -> Size:
        return self.channels(x) if self.groups == -1 else self.groups

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        x = super().shape(need, *inputs)
        need.in_groups(self.channels(x), "channels", self.groups_for(x))
        if self.dialect.refuses(Refusal.NORM_OF_ONE_VALUE):
            message = "PyTorch refuses to normalise a single value for each group, as in {x}"
            need(unequal(product(x), self.groups_for(x)), "input-too-small", message, x=x)
        return x

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return UNKNOWN if axis == self.channel_axis % len(edge.x) else AxisMap(axis)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        groups = fixed(self.groups_for(x.shape))
        if self.dialect.refuses(Refusal.NORM_OF_ONE_VALUE) and x.size == groups:
            raise Refused("there is only one value in each group")
        return self.normalise(weights, x, groups)


class LayerNorm(_Norm):
    """Normalises each sample over some of its axes."""

    name = "layer_norm"
    aliases = ("layer_normalization",)
    axes: tuple[Size, ...] = option(
        ListOf(Integer(None)), "The axes to normalise over. The default is the last.", None, "axis"
    )
    normalized_shape: tuple[Size, ...] | None = option(
        ListOf(Integer()), "The sizes of those axes, checked if given.", None
    )

    def prepare(self) -> None:
        super().prepare()
        self.axes = self.axes or tuple(range(-len(self.normalized_shape or [1]), 0))

    def sorted_axes(self, rank: int) -> tuple[int, ...]:
        return tuple(sorted({range(rank)[fixed(axis)] for axis in self.axes}))

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        axes = sorted(self.axes_in(need, self.axes, len(x)))
        what, instead = "a layer norm over axes that are not the last ones", "move them to the end with `permute`"
        self.unless_refused(
            need, Refusal.LAYER_NORM_OF_INNER_AXES, axes[0] == len(x) - len(axes), what, instead, "axes"
        )
        if declared := self.normalized_shape:
            actual = tuple(x[axis] for axis in axes)
            matches = len(actual) == len(declared) and all_of(map(equal, actual, declared))
            key, message = "normalized_shape", "`normalized_shape` is {declared}, but those axes are {actual}"
            need(matches, "shape-mismatch", message, option=key, stops=False, about=DeclaredSize(actual, declared))
        return x

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        shape = self.normalized_shape or tuple(inputs[0][axis] for axis in self.sorted_axes(len(inputs[0])))
        return dict.fromkeys(self.learned(), shape)

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        (x,) = inputs
        return self.unmoved(x) if self.sorted_axes(len(x)) == (self.channel_axis % len(x),) else None

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return AxisMap(axis)

    def normalised_axes(self, rank: int) -> tuple[int, ...]:
        return self.sorted_axes(rank)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        axes = tuple(sorted(real_axes(x, self.axes)))
        if self.normalized_shape and self.normalized_shape != tuple(x.shape[axis] for axis in axes):
            raise Refused("the axes have other sizes")
        y, others = self.standardised(x, axes), [axis for axis in range(x.ndim) if axis not in axes]
        if self.scale:
            y *= np.expand_dims(weights["weight"], others)
        if self.center:
            y += np.expand_dims(weights["bias"], others)
        return y


class LocalResponseNorm(Pointwise):
    """Divides each value by a power of the mean square of its neighbouring channels."""

    name = "local_response_norm"
    aliases = ("lrn",)
    spatial = per_sample = True
    size: Size = option(Integer(), "The number of channels in a neighbourhood.")
    alpha: float = option(Number(), "The factor on the mean square.", 1e-4)
    beta: float = option(Number(), "The exponent.", 0.75)
    k: float = option(Number(), "Added before the power is taken.", 1, "bias")

    def check(self, need: Needs) -> None:
        self.unless_refused(
            need, Refusal.RESPONSE_NORM, False, "local response norm, which it lacks", "use `batch_norm`", "size"
        )
        usual = self.rank == 2 and equal(self.size % 2, 1)
        what, instead = "local response norm of an even size or outside 2-D (in onnxruntime)", "use an odd size in 2-D"
        self.unless_refused(need, Refusal.RESPONSE_NORM_EVEN_OR_OUTSIDE_2D, usual, what, instead, "size")
        for key in ("alpha", "beta"):
            what, positive = f"`{key}: {self.option(key)}` (in onnxruntime)", self.option(key) > 0
            self.unless_refused(need, Refusal.RESPONSE_NORM_NOT_POSITIVE, positive, what, "use a positive number", key)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        x, size = np.moveaxis(inputs[0], self.channel_axis, -1), fixed(self.size)
        before, after = (min(reach, x.shape[-1]) for reach in (size // 2, (size - 1) // 2))
        squares = np.pad(x * x, [*[(0, 0)] * (x.ndim - 1), (before, after)])
        mean = np.lib.stride_tricks.sliding_window_view(squares, before + 1 + after, axis=-1).sum(-1) / size
        y: Array = x / (self.k + self.alpha * mean) ** self.beta
        return np.moveaxis(y, -1, self.channel_axis)


class Dropout(Unary):
    """Passes its input on, as at inference time."""

    name = "dropout"
    aliases = (
        *(Alias("dropout1d", ranks=(0, 1)), "dropout2d", "dropout3d"),
        *(Alias(f"spatial_dropout{n}d", ranks=(n,)) for n in (1, 2, 3)),
    )
    rate: float = option(Number(), "The share of values dropped in training.", 0.5, "p")

    def check(self, need: Needs) -> None:
        what, instead = f"a dropout rate of {self.rate}", "use a share from 0 to below 1"
        self.unless_refused(need, Refusal.DROPOUT_OUTSIDE_0_TO_1, 0 <= self.rate <= 1, what, instead, "rate")
        self.unless_refused(need, Refusal.DROPOUT_OF_EVERYTHING, self.rate != 1, what, instead, "rate")

    def apply(self, x: Array) -> Array:
        return x

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        if not 0 <= self.rate <= 1:
            raise step.refuse("its `rate` must be from 0 to 1")
        return step.apply(step.construct("nn.Dropout", {"p": self.rate}), step.input)

    def write_keras(self, step: KerasWriteStep) -> Value:
        if not 0 <= self.rate < 1:
            raise step.refuse("its `rate` must be from 0 to below 1")
        return step.apply(step.construct("layers.Dropout", {"rate": float(self.rate)}), step.input)
