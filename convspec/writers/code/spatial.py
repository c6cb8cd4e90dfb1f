"""Padding, cropping, windows and resizing, spelled out for where a framework's own layers cannot express them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from convspec.dims import Shape, Size, any_of, at_least, ceil_div, fixed
from convspec.dims.size import EXACT_DENOMINATOR
from convspec.layers import border, conv, pool, resize
from convspec.layers.window import Window, slide, span_of
from convspec.layers.windowed import Windowed
from convspec.layers.writing import Order, Value
from convspec.writers.code.step import CodeStep
from convspec.writers.code.syntax import call, literal, slice_text

Pairs = Sequence[tuple[Size, Size]]
Convolution = conv.Conv | conv.DepthwiseConv | conv.ConvTranspose
Pool = pool.MaxPool | pool.AvgPool
Crops = Sequence[tuple[int, int]]
_LOWEST_FLOAT = -3.4028234663852886e38
REDUCTIONS = {"avg": "mean", "max": "max"}


# Padding and cropping


def are_numbers(*sizes: Size) -> bool:
    return all(isinstance(size, int) for size in sizes)


def are_fixed(pairs: Pairs) -> bool:
    return all(are_numbers(*pair) for pair in pairs)


def padded_shape(step: CodeStep, x: Value, pairs: Pairs) -> Shape:
    """The shape of a native `x` with this much more around its spatial axes."""
    added = {x.order[axis]: before + after for axis, (before, after) in zip(step.space_axes(x), pairs, strict=True)}
    return tuple(size + added.get(axis, 0) for axis, size in enumerate(x.shape))


def explicit_pad(step: CodeStep, x: Value, pairs: Pairs, mode: str = "zeros", value: float = 0) -> Value:
    amounts = [(step.size(before, x), step.size(after, x)) for before, after in pairs]
    return step.padded(x, amounts, padded_shape(step, x, pairs), mode, value) if any(map(any, amounts)) else x


def pad(step: CodeStep, layer: border.Pad) -> Value:
    x = step.native(step.input)
    pairs = [(window.before, window.after) for window in layer.windows(x.shape)]
    if layer.padding or are_fixed(pairs):
        return explicit_pad(step, x, pairs, layer.mode, layer.value)
    multiples = zip(step.space_axes(x), step.each_fixed(layer.to_multiple_of, "`to_multiple_of`"), strict=True)
    amounts = [(0, f"-{step.length(x, axis)} % {multiple}") for axis, multiple in multiples]
    return step.padded(x, amounts, step.shape, layer.mode, layer.value)


def cropped(step: CodeStep, x: Value, pairs: Pairs) -> Value:
    picks = {}
    for axis, (before, after) in zip(step.space_axes(x), pairs, strict=True):
        stop = -after if isinstance(after, int) else step.size(x.real_shape[axis] - after, x)
        picks[axis] = slice_text(step.size(before, x) or None, stop or None)
    return step.picked(x, picks, padded_shape(step, x, [(-before, -after) for before, after in pairs]))


def crop_amounts(step: CodeStep, layer: border.Crop) -> Pairs:
    return [(-window.before, -window.after) for window in layer.windows(*step.node.input_shapes)]


def crop(step: CodeStep, layer: border.Crop) -> Value:
    x, pairs = step.native(step.input), crop_amounts(step, layer)
    if layer.like and not are_fixed(pairs):
        return step.emit(call("crop_like", x.code, step.native(step.inputs[1]).code), x, step.shape)
    return cropped(step, x, pairs)


# Convolutions and pooling


class WindowGeometry(NamedTuple):
    """A layer's windows, with what must be known when it is built as numbers."""

    kernel: Order
    stride: Order
    dilation: Order
    windows: tuple[Window, ...]
    word: str | None
    """The `same` word that the padding was written as."""

    @property
    def pairs(self) -> Pairs:
        return [(window.before, window.after) for window in self.windows]

    @property
    def spans(self) -> Order:
        return tuple(map(fixed, map(span_of, self.kernel, self.dilation)))

    @property
    def strided(self) -> bool:
        return set(self.stride) != {1}

    @property
    def dilated(self) -> bool:
        return set(self.dilation) != {1}

    @property
    def unpadded(self) -> bool:
        return all(pair == (0, 0) for pair in self.pairs)

    @property
    def even_padding(self) -> Order | None:
        """The padding of each axis, if that is a number and the same on both sides."""
        amounts = tuple(before for before, after in self.pairs if isinstance(before, int) and before == after)
        return amounts if len(amounts) == len(self.windows) else None

    @property
    def keras_padding(self) -> str | None:
        """The word for this padding, if Keras has one."""
        if self.unpadded and not self.word:
            return "valid"
        same = [slide(w.size, w.kernel, w.stride, w.dilation, "same") for w in self.windows]
        meant = self.word or not self.strided  # not by luck of the size
        return "same" if meant and self.pairs == [(w.before, w.after) for w in same] else None


def geometry_of(step: CodeStep, layer: Windowed) -> WindowGeometry:
    kernel, stride, dilation = (step.each_fixed(layer.option(n), f"`{n}`") for n in ("kernel", "stride", "dilation"))
    word = str(layer.padding) if layer.pads_same else None
    return WindowGeometry(kernel, stride, dilation, layer.windows(step.input.shape), word)


def with_window_padding(
    step: CodeStep, x: Value, geometry: WindowGeometry, mode: str = "zeros", value: float = 0
) -> Value:
    """`x` with the padding of a layer's windows."""
    if not geometry.word or are_fixed(geometry.pairs):
        return explicit_pad(step, x, geometry.pairs, mode, value)
    odd_first = geometry.word == "same_lower"
    amounts = call("same_padding", x.code, geometry.spans, geometry.stride, odd_first=odd_first or None)
    return step.padded(x, amounts, padded_shape(step, x, geometry.pairs), mode, value)


def channels_in(step: CodeStep, layer: Convolution) -> int:
    return step.fixed(layer.channels(step.input.shape), "the number of input channels")


def transposed_crops(step: CodeStep, geometry: WindowGeometry) -> Crops:
    """What a transposed convolution cuts off its full result. A negative amount adds zeros, before the bias."""
    return [(step.fixed(before, "its padding"), step.fixed(after, "its padding")) for before, after in geometry.pairs]


def padded_before_crop(step: CodeStep, x: Value, crops: Crops, stride: Order) -> tuple[Value, Crops]:
    """Pad the end of a transposed convolution's input with zeros, so that none of its crops is negative."""
    extra = [max(fixed(ceil_div(-after, s)), 0) for (_, after), s in zip(crops, stride, strict=True)]
    longer = [(before, after + n * s) for (before, after), n, s in zip(crops, extra, stride, strict=True)]
    return explicit_pad(step, x, [(0, n) for n in extra]), longer


def is_global(step: CodeStep, layer: Pool) -> bool:
    """Whether the kernel is the whole of an input whose size is free."""
    windows = layer.windows(step.input.shape)
    whole = all(w.kernel == w.size and w.dilation == 1 and w.before == w.after == 0 for w in windows)
    return whole and not are_numbers(*layer.kernel)


def ceil_mode_padding(layer: Pool, geometry: WindowGeometry) -> list[Size]:
    """The extra padding at the end of each axis that makes a pool without `ceil_mode` act like one with it."""
    if not layer.ceil_mode or geometry.word:
        return [0] * layer.rank
    found: list[Size] = []
    for w, span, stride in zip(geometry.windows, geometry.spans, geometry.stride, strict=True):
        after = fixed(w.after)
        needed = (w.output - 1) * stride + span - w.size - w.before - after
        if isinstance(needed, int) and (needed >= 0 or after < span):
            found.append(max(needed, 0))
        else:  # a last window that would start in the padding is dropped
            found.append(max(-1, min(stride - 1, span - 1 - after)))
    return found


def may_see_only_padding(step: CodeStep, geometry: WindowGeometry) -> bool:
    if geometry.dilated:
        return not geometry.unpadded
    sides = ((side, kernel) for pair, kernel in zip(geometry.pairs, geometry.kernel, strict=True) for side in pair)
    return not geometry.word and step.can(any_of(at_least(side, kernel) for side, kernel in sides))


def pool_by_padding(step: CodeStep, layer: Pool, geometry: WindowGeometry) -> Value:
    """Any pool, as an explicit pad and then a pool with no padding."""
    x, extra = step.native(step.input), ceil_mode_padding(layer, geometry)
    longer = tuple(w._replace(after=w.after + n) for w, n in zip(geometry.windows, extra, strict=True))
    whole = geometry._replace(windows=longer)
    if isinstance(layer, pool.MaxPool):
        finite = layer.dialect.empty_max_is_finite and may_see_only_padding(step, whole)
        return _padded_and_pooled(step, x, whole, "max", _LOWEST_FLOAT if finite else -math.inf)
    uncounted = [max(fixed(n), 0) for n in extra]
    if whole.unpadded or (layer.count_include_pad and not any(uncounted)):
        return _padded_and_pooled(step, x, whole, "avg")
    if layer.count_include_pad:  # the padding counts, so it becomes part of the input; the overhang does not
        x = explicit_pad(step, x, [(a, b - n) for (a, b), n in zip(whole.pairs, uncounted, strict=True)])
        whole = whole._replace(windows=tuple(Window(0, 0, after=n) for n in uncounted))
    return _mean_without_padding(step, x, whole)


def _mean_without_padding(step: CodeStep, x: Value, geometry: WindowGeometry) -> Value:
    """The mean over the whole window, divided by the share of it that is inside `x`."""
    share = _padded_and_pooled(step, step.emit(step.function("ones_like", x.code), x), geometry, "avg")
    if may_see_only_padding(step, geometry):
        share = step.combined("maximum", [share, 0.5 / math.prod(geometry.kernel)])  # a window of padding gives 0
    step.name_result("share")
    return step.combined("divide", [_padded_and_pooled(step, x, geometry, "avg"), share])


def _padded_and_pooled(step: CodeStep, x: Value, geometry: WindowGeometry, kind: str, fill: float = 0) -> Value:
    x = with_window_padding(step, x, geometry, value=fill)
    if not geometry.dilated:
        return step.pooled(x, kind, geometry.kernel, geometry.stride).with_shape(step.shape)
    code = call(f"dilated_{kind}_pool", x.code, geometry.kernel, geometry.stride, geometry.dilation)
    return step.emit(code, x, step.shape)


# Resizing


def output_space(step: CodeStep, layer: resize.Upsample, x: Value) -> list[int | str]:
    """The sizes that a native `x` is resized to, as numbers or as code."""
    space = layer.space(step.shape)
    if layer.like and not are_numbers(*space):
        like = step.inputs[1]
        return [step.length(like, like.axis(layer.space_axis(index))) for index in range(layer.rank)]
    if not layer.scale:
        return [step.size(size, x) for size in space]
    found: list[int | str] = []
    for axis, size, scale in zip(step.space_axes(x), space, layer.scale, strict=True):
        length = step.length(x, axis)
        if isinstance(size, int) or not isinstance(scale, int | float):
            found.append(step.size(size, x))
        elif scale.as_integer_ratio()[1] <= EXACT_DENOMINATOR:
            times, over = scale.as_integer_ratio()
            found.append(length + (f" * {times}" if times > 1 else "") + (f" // {over}" if over > 1 else ""))
        else:
            found.append(f"scaled({length}, {literal(scale)}, {layer.dialect.scale_bits})")
    return found


def resampled(step: CodeStep, layer: resize.Upsample) -> Value:
    """Any `upsample`, by gathering along each axis in turn."""
    x, options = step.native(step.input), dict[str, object]()
    if layer.fractional:
        options["scale"] = [scale if isinstance(scale, float) else None for scale in layer.scale]
    if layer.align_corners or not layer.half_pixel:
        options["grid"] = literal("corners" if layer.align_corners else "origin")
    if layer.fractional and layer.dialect.resizes_kept_axes:
        options["copies"] = literal("all")
    code = call("resample", x.code, output_space(step, layer, x), literal(_rule(layer)), **options)
    return step.emit(code, x, step.shape)


def _rule(layer: resize.Upsample) -> str:
    """How the helper `resample` is to pick or blend pixels."""
    if layer.mode != "nearest":
        return "linear"
    if layer.align_corners:
        return "round"
    has_shortcut = layer.fractional and layer.rank == 2 and layer.dialect.scale_bits == 64
    return "pytorch" if layer.nearest == "floor" and has_shortcut else layer.nearest


def shuffle_by_reshaping(step: CodeStep, layer: resize.PixelShuffle | resize.PixelUnshuffle) -> Value:
    """A pixel shuffle or its inverse, in any number of dimensions."""
    inverse = isinstance(layer, resize.PixelUnshuffle)
    rank = step.input.rank
    channel_axis, space = layer.axes(rank)
    order = (*(axis for axis in range(rank) if axis != channel_axis and axis not in space), channel_axis, *space)
    x, result = step.arranged(step.input, order), Value("", step.shape, order)
    fine, coarse = (x, result) if inverse else (result, x)
    lead = rank - len(space) - 1
    rest, channels, offsets = fine.real_shape[:lead], fine.shape[channel_axis], [layer.factor] * len(space)
    grouped: list[Size] = [channels, *offsets] if layer.order == "crd" else [*offsets, channels]
    parts = (*rest, *grouped, *(coarse.shape[axis] for axis in space))
    axes = (*range(lead), *(axis + lead - 1 for axis in layer.fine_order()[1:]))
    if inverse:
        parts, axes = tuple(parts[axis] for axis in axes), tuple(map(axes.index, range(len(axes))))
    x = step.arranged(step.viewed(x, parts), axes)
    return result._replace(code=step.viewed(x, result.real_shape).code)
