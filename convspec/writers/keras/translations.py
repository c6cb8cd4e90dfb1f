"""The Keras code of convolutions, pooling, resizing and norms. The other layers write their own."""

from __future__ import annotations

import operator

from convspec.dims import fixed
from convspec.layers import border, conv, norm, pool, resize
from convspec.layers.dialects import KERAS
from convspec.layers.window import spread
from convspec.layers.writing import Order, Value
from convspec.writers.code import spatial
from convspec.writers.code.program import Translations
from convspec.writers.code.spatial import (
    REDUCTIONS,
    Convolution,
    Crops,
    Pool,
    WindowGeometry,
    are_fixed,
    are_numbers,
    ceil_mode_padding,
    channels_in,
    geometry_of,
    is_global,
    output_space,
    padded_before_crop,
    pool_by_padding,
    resampled,
    shuffle_by_reshaping,
    transposed_crops,
    with_window_padding,
)
from convspec.writers.code.syntax import CallCode, call, literal, one_or_each, slice_text
from convspec.writers.keras.step import POOLS, KerasStep

_Norm = norm.BatchNorm | norm.InstanceNorm | norm.GroupNorm | norm.LayerNorm


# Convolutions


def _kernel_first(layer: Convolution) -> Order | None:
    """The axes that bring a kernel into Keras's order."""
    return None if layer.dialect.kernel_first else (*range(2, layer.rank + 2), 1, 0)


def _input(step: KerasStep, layer: Convolution) -> Value:
    return step.known(step.native(step.input), [layer.channel_axis], "the number of input channels")


def _padded(
    step: KerasStep, layer: conv.Conv | conv.DepthwiseConv, geometry: WindowGeometry, keeps_stride: bool
) -> tuple[Value, str]:
    """The input with any padding that the layer cannot do, and the word for the rest."""
    x, word = _input(step, layer), geometry.keras_padding
    if word == "valid" or (word and keeps_stride and layer.padding_mode == "zeros"):
        return x, word
    if isinstance(layer, conv.Conv) and layer.rank == 1 and (layer.padding, layer.padding_mode) == ("causal", "zeros"):
        return x, "causal"
    return with_window_padding(step, x, geometry, layer.padding_mode), "valid"


def _convolved(
    step: KerasStep,
    layer: conv.Conv | conv.DepthwiseConv,
    filters: int,
    groups: int,
    suffix: str = "",
    **options: object,
) -> Value:
    geometry = geometry_of(step, layer)
    # Keras refuses a stride together with a dilation, so compute every position and keep some.
    keeps_stride = not (geometry.strided and geometry.dilated)
    x, padding = _padded(step, layer, geometry, keeps_stride)
    built = step.construct(
        f"layers.Conv{layer.rank}D",
        {"filters": filters, "kernel_size": one_or_each(geometry.kernel)},
        strides=one_or_each(geometry.stride) if keeps_stride else 1,
        padding=padding,
        dilation_rate=one_or_each(geometry.dilation),
        groups=groups,
        **options,
    )
    result = layer.shaped(x.shape[0], filters, layer.space(step.shape))
    if keeps_stride:
        return step.apply(built, x, result, suffix)
    every = layer.shaped(x.shape[0], filters, (w.size + w.before + w.after - w.span + 1 for w in geometry.windows))
    picks = {axis: slice_text(step=stride) for axis, stride in enumerate(geometry.stride, start=1)}
    return step.picked(step.apply(built, x, every, suffix), picks, result)


def convolution(step: KerasStep, layer: conv.Conv) -> Value:
    filters, groups = step.fixed(layer.filters, "`filters`"), step.fixed(layer.groups, "`groups`")
    y = _convolved(step, layer, filters, groups, use_bias=layer.bias, activation=None)
    step.keep("weight", axes=_kernel_first(layer))
    step.keep("bias")
    return step.activated(layer, y)


def depthwise(step: KerasStep, layer: conv.DepthwiseConv) -> Value:
    geometry, rank, order = geometry_of(step, layer), layer.rank, _kernel_first(layer)
    channels, multiplier = channels_in(step, layer), step.fixed(layer.multiplier, "`multiplier`")
    filters = {"filters": step.fixed(layer.filters, "`filters`")} if isinstance(layer, conv.SeparableConv) else {}
    last = {"use_bias": layer.bias, "activation": None}
    if rank < 3 and len(set(geometry.stride)) == 1:
        x, padding = _padded(step, layer, geometry, keeps_stride=True)
        built = step.construct(
            f"layers.{'Separable' if filters else 'Depthwise'}Conv{rank}D",
            filters | {"kernel_size": one_or_each(geometry.kernel)},
            strides=geometry.stride[0],
            padding=padding,
            dilation_rate=one_or_each(geometry.dilation),
            depth_multiplier=multiplier,
            **last,
        )
        y = step.apply(built, x, step.shape)
        step.keep("weight", "depthwise.weight", axes=order, shape=(*geometry.kernel, channels, multiplier))
    else:  # Keras's depthwise layers have no third axis, and need the same stride on each
        first = {"suffix": "depthwise", "use_bias": False} if filters else last
        y = _convolved(step, layer, channels * multiplier, channels, **first)
        step.keep("weight", "depthwise.weight", axes=order, shape=(*geometry.kernel, 1, channels * multiplier))
        if filters:
            y = step.apply(step.construct(f"layers.Conv{rank}D", filters | {"kernel_size": 1}, **last), y)
    step.keep("pointwise.weight", axes=order)
    step.keep("bias")
    return step.activated(layer, y)


def transposed(step: KerasStep, layer: conv.ConvTranspose) -> Value:
    x, geometry = _input(step, layer), geometry_of(step, layer)
    crops = transposed_crops(step, geometry)
    filters, groups = step.fixed(layer.filters, "`filters`"), step.fixed(layer.groups, "`groups`")
    if groups > 1 or (geometry.strided and geometry.dilated):  # Keras's own layer refuses these
        x, crops = padded_before_crop(step, x, crops, geometry.stride)
        options = {"kernel_size": geometry.kernel, "strides": geometry.stride, "dilation_rate": geometry.dilation}
        built = step.construct("ConvTranspose", {"filters": filters}, **options, groups=groups, use_bias=layer.bias)
    elif word := _transposed_word(geometry):
        built, crops = _own_transposed(step, layer, geometry, word, None), []
    else:
        if any(-after >= stride for (_, after), stride in zip(crops, geometry.stride, strict=True)):
            x, crops = padded_before_crop(step, x, crops, geometry.stride)
        built = _own_transposed(step, layer, geometry, "valid", _output_padding(geometry, crops))
        crops = [(before, max(after, 0)) for before, after in crops]
    y = step.apply(built, x, step.shape)
    step.keep("weight", axes=_kernel_first(layer))
    step.keep("bias")
    return step.activated(layer, step.cropped(y, crops, "crop"))


def _own_transposed(
    step: KerasStep, layer: conv.ConvTranspose, geometry: WindowGeometry, padding: str, extra: Order | None
) -> CallCode:
    return step.construct(
        f"layers.Conv{layer.rank}DTranspose",
        {"filters": step.fixed(layer.filters, "`filters`"), "kernel_size": one_or_each(geometry.kernel)},
        strides=one_or_each(geometry.stride),
        padding=padding,
        output_padding=extra,
        dilation_rate=one_or_each(geometry.dilation),
        use_bias=layer.bias,
        activation=None,
    )


def _output_padding(geometry: WindowGeometry, crops: Crops) -> Order | None:
    """The zeros that negative crops add. Given None, Keras fills a short kernel out to its stride."""
    extra = tuple(max(-after, 0) for _, after in crops)
    filled = tuple(max(stride - span, 0) for stride, span in zip(geometry.stride, geometry.spans, strict=True))
    return None if extra == filled else extra


def _transposed_word(geometry: WindowGeometry) -> str | None:
    for word in ("same", "valid") if geometry.word else ("valid", "same"):
        windows = (spread(w.size, w.kernel, w.stride, w.dilation, word, None, KERAS) for w in geometry.windows)
        if geometry.pairs == [(w.before, w.after) for w in windows]:
            return word
    return None


# Pooling


def _globally(step: KerasStep, kind: str, keepdims: bool) -> Value:
    x = step.native(step.input)
    space = [x.order[axis] for axis in step.space_axes(x)]
    if len(space) > 3:
        return step.reduced(x, REDUCTIONS[kind], space, keepdims)
    built = step.construct(f"layers.Global{POOLS[kind]}{len(space)}D", keepdims=keepdims)
    return step.called(built, [x.code], x if keepdims else x.without(space))


def global_pooling(step: KerasStep, layer: pool.GlobalAvgPool | pool.GlobalMaxPool) -> Value:
    return _globally(step, layer.kind, layer.keepdims)


def pooling(step: KerasStep, layer: Pool) -> Value:
    if is_global(step, layer):
        return _globally(step, layer.kind, keepdims=True)
    geometry = geometry_of(step, layer)
    counts_padding = isinstance(layer, pool.AvgPool) and layer.count_include_pad and not geometry.unpadded
    # Without oneDNN, TensorFlow's 3-D `same` pooling starts inside the input when the stride leaves gaps.
    gaps = layer.rank == 3 and any(map(operator.gt, geometry.stride, geometry.kernel))
    plain = not geometry.dilated and set(ceil_mode_padding(layer, geometry)) == {0}
    if plain and geometry.keras_padding == "same" and not counts_padding and not gaps:
        return step.pooled(step.native(step.input), layer.kind, geometry.kernel, geometry.stride, "same")
    return pool_by_padding(step, layer, geometry)


def adaptive_pooling(step: KerasStep, layer: pool.AdaptiveAvgPool | pool.AdaptiveMaxPool) -> Value:
    old, new = layer.space(step.input.shape), layer.space(step.shape)
    if set(new) == {1}:
        return _globally(step, layer.kind, keepdims=True)
    x = step.native(step.input)
    if are_numbers(*old, *new) and all(n % m == 0 for n, m in zip(old, new, strict=True)):
        kernel = tuple(fixed(n // m) for n, m in zip(old, new, strict=True))
        return step.pooled(x, layer.kind, kernel, kernel)
    sizes = [step.size(size, x) for size in new]
    return step.emit(call("adaptive_pool", x.code, sizes, literal(layer.kind)), x, step.shape)


# Cropping and resizing


def crop(step: KerasStep, layer: border.Crop) -> Value:
    pairs = spatial.crop_amounts(step, layer)
    if layer.rank > 3 or not are_fixed(pairs):
        return spatial.crop(step, layer)
    return step.cropped(step.native(step.input), [(fixed(before), fixed(after)) for before, after in pairs])


def upsample(step: KerasStep, layer: resize.Upsample) -> Value:
    linear, space = layer.mode != "nearest", layer.space(step.shape)
    if layer.align_corners or not layer.half_pixel or layer.rank > 3 or (linear and layer.rank != 2):
        return resampled(step, layer)
    mode = "bilinear" if linear else "nearest"
    if layer.scale and all(isinstance(scale, int) for scale in layer.scale):
        factor = {"size": one_or_each(layer.scale)}
        built = step.construct(f"layers.UpSampling{layer.rank}D", factor, interpolation=mode if linear else None)
        return step.apply(built, step.native(step.input))
    if layer.scale or layer.rank != 2 or not (linear or layer.nearest == "centre"):
        return resampled(step, layer)
    x = step.native(step.input)
    if are_numbers(*space):
        built = step.construct("layers.Resizing", {"height": space[0], "width": space[1]}, interpolation=mode)
        return step.apply(built, x)
    size = output_space(step, layer, x)
    return step.emit(call("ops.image.resize", x.code, size, interpolation=literal(mode)), x, step.shape)


def pixel_shuffle(step: KerasStep, layer: resize.PixelShuffle | resize.PixelUnshuffle) -> Value:
    if layer.factor == 1:
        return step.input
    if layer.rank != 2:
        return shuffle_by_reshaping(step, layer)
    factor = step.fixed(layer.factor, "`factor`")
    x = step.known(step.native(step.input), [layer.channel_axis], "the number of channels")
    if isinstance(layer, resize.PixelShuffle):
        x = step.shuffled(x, fixed(layer.channels(x.shape)) // factor**2) if layer.order == "crd" else x
        return step.emit(call("ops.depth_to_space", x.code, factor), x, step.shape)
    y = step.emit(call("ops.space_to_depth", x.code, factor), x, step.shape)
    return step.shuffled(y, factor**2) if layer.order == "crd" else y


# Norms


def _per_channel(step: KerasStep, layer: _Norm | norm.Scale) -> Value:
    return step.known(step.native(step.input), [layer.channel_axis], "the number of channels")


def _normalised(step: KerasStep, layer: _Norm, kind: str, x: Value, **options: object) -> Value:
    built = step.construct(
        f"layers.{kind}Normalization", **options, epsilon=layer.eps, center=layer.center, scale=layer.scale
    )
    y = step.apply(built, x)
    step.keep("weight", "bias", "running_mean", "running_var")
    return y


def batch_norm(step: KerasStep, layer: norm.BatchNorm) -> Value:
    return _normalised(step, layer, "Batch", _per_channel(step, layer))


def group_norm(step: KerasStep, layer: norm.GroupNorm | norm.InstanceNorm) -> Value:
    groups = step.fixed(layer.groups, "`groups`") if isinstance(layer, norm.GroupNorm) else -1
    return _normalised(step, layer, "Group", _per_channel(step, layer), groups=groups)


def layer_norm(step: KerasStep, layer: norm.LayerNorm) -> Value:
    x = step.input
    over = layer.sorted_axes(x.rank)
    if [axis for axis in x.order if axis in over] != list(over):
        x = step.as_written(x)
    x = step.known(x, over if layer.affine else (), "the shape of its weights")
    real = tuple(x.axis(axis) - x.rank for axis in over)
    return _normalised(step, layer, "Layer", x, axis=real if len(real) > 1 else real[0])


def scale(step: KerasStep, layer: norm.Scale) -> Value:
    y = step.apply(call("Scale"), _per_channel(step, layer))
    step.keep("weight", "bias")
    return y


def response_norm(step: KerasStep, layer: norm.LocalResponseNorm) -> Value:
    size = {"size": step.fixed(layer.size, "`size`")}
    built = step.construct("LocalResponseNorm", size, alpha=layer.alpha, beta=layer.beta, k=layer.k)
    return step.apply(built, step.native(step.input))


TRANSLATIONS: Translations = {
    conv.Conv: convolution,
    conv.DepthwiseConv: depthwise,
    conv.SeparableConv: depthwise,
    conv.ConvTranspose: transposed,
    pool.MaxPool: pooling,
    pool.AvgPool: pooling,
    pool.AdaptiveAvgPool: adaptive_pooling,
    pool.AdaptiveMaxPool: adaptive_pooling,
    pool.GlobalAvgPool: global_pooling,
    pool.GlobalMaxPool: global_pooling,
    border.Pad: spatial.pad,
    border.Crop: crop,
    resize.Upsample: upsample,
    resize.PixelShuffle: pixel_shuffle,
    resize.PixelUnshuffle: pixel_shuffle,
    norm.BatchNorm: batch_norm,
    norm.InstanceNorm: group_norm,
    norm.GroupNorm: group_norm,
    norm.LayerNorm: layer_norm,
    norm.Scale: scale,
    norm.LocalResponseNorm: response_norm,
}
