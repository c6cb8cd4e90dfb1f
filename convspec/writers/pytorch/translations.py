"""The PyTorch code of convolutions, pooling, resizing and norms. The other layers write their own."""

from __future__ import annotations

from convspec.dims import any_of, at_most, equal, product
from convspec.layers import border, conv, norm, pool, resize
from convspec.layers.writing import Order, Value
from convspec.writers.code import spatial
from convspec.writers.code.program import Translations
from convspec.writers.code.spatial import (
    REDUCTIONS,
    Convolution,
    Pool,
    channels_in,
    cropped,
    geometry_of,
    is_global,
    may_see_only_padding,
    output_space,
    padded_before_crop,
    pool_by_padding,
    resampled,
    shuffle_by_reshaping,
    transposed_crops,
    with_window_padding,
)
from convspec.writers.code.syntax import CallCode, call, literal, one_or_each
from convspec.writers.pytorch.step import TorchStep

_Norm = norm.BatchNorm | norm.InstanceNorm | norm.GroupNorm | norm.LayerNorm


# Convolutions


def _channels_first(layer: Convolution) -> Order | None:
    """The axes that bring a kernel into PyTorch's order."""
    return (layer.rank + 1, layer.rank, *range(layer.rank)) if layer.dialect.kernel_first else None


def _convolution(
    step: TorchStep, layer: conv.Conv | conv.DepthwiseConv, filters: int, groups: int, bias: bool
) -> tuple[CallCode, Value]:
    """The module, and its input with any padding that the module cannot do itself."""
    x, geometry, mode = step.native(step.input), geometry_of(step, layer), layer.padding_mode
    padding = geometry.even_padding
    wraps_twice = mode == "circular" and step.can(any_of(at_most(w.size, w.before - 1) for w in geometry.windows))
    if padding is None or wraps_twice:
        x, padding, mode = with_window_padding(step, x, geometry, mode), (0,), "zeros"
    channels = {"in_channels": channels_in(step, layer), "out_channels": filters}
    module = step.construct(
        f"nn.Conv{layer.rank}d",
        channels | {"kernel_size": one_or_each(geometry.kernel)},
        stride=one_or_each(geometry.stride),
        padding=one_or_each(padding),
        dilation=one_or_each(geometry.dilation),
        groups=groups,
        bias=bias,
        padding_mode=mode,
    )
    return module, x


def convolution(step: TorchStep, layer: conv.Conv) -> Value:
    filters, groups = step.fixed(layer.filters, "`filters`"), step.fixed(layer.groups, "`groups`")
    y = step.apply(*_convolution(step, layer, filters, groups, layer.bias), step.shape)
    step.keep("weight", axes=_channels_first(layer))
    step.keep("bias")
    return step.activated(layer, y)


def depthwise(step: TorchStep, layer: conv.DepthwiseConv) -> Value:
    channels, rank, separable = channels_in(step, layer), layer.rank, isinstance(layer, conv.SeparableConv)
    inner = channels * step.fixed(layer.multiplier, "`multiplier`")
    module, x = _convolution(step, layer, inner, channels, layer.bias and not separable)
    if separable:
        sizes = {"in_channels": inner, "out_channels": step.fixed(layer.filters, "`filters`"), "kernel_size": 1}
        pointwise = step.construct(f"nn.Conv{rank}d", sizes, bias=False)
        module = call("SeparableConv", module, pointwise, bias=None if layer.bias else False)
    y = step.apply(module, x, step.shape)
    order = (rank, rank + 1, *range(rank)) if layer.dialect.kernel_first else None
    step.keep("weight", "depthwise.weight", axes=order, shape=(inner, 1, *geometry_of(step, layer).kernel))
    step.keep("pointwise.weight", axes=_channels_first(layer))
    step.keep("bias")
    return step.activated(layer, y)


def transposed(step: TorchStep, layer: conv.ConvTranspose) -> Value:
    x, geometry = step.native(step.input), geometry_of(step, layer)
    crops = transposed_crops(step, geometry)
    limits = list(map(max, geometry.stride, geometry.dilation))
    if any(-after >= limit for (_, after), limit in zip(crops, limits, strict=True)):
        x, crops = padded_before_crop(step, x, crops, geometry.stride)
    # The module cuts `padding` off both ends and gives `output_padding` back. Slicing does the rest.
    padding = [a if 0 <= a - b < limit else max(min(a, b), 0) for (a, b), limit in zip(crops, limits, strict=True)]
    extra = [max(p - after, 0) for p, (_, after) in zip(padding, crops, strict=True)]
    channels = {"in_channels": channels_in(step, layer), "out_channels": step.fixed(layer.filters, "`filters`")}
    module = step.construct(
        f"nn.ConvTranspose{layer.rank}d",
        channels | {"kernel_size": one_or_each(geometry.kernel)},
        stride=one_or_each(geometry.stride),
        padding=one_or_each(padding),
        output_padding=one_or_each(extra),
        groups=step.fixed(layer.groups, "`groups`"),
        bias=layer.bias,
        dilation=one_or_each(geometry.dilation),
    )
    y = step.apply(module, x, step.shape)
    step.keep("weight", axes=_channels_first(layer))
    step.keep("bias")
    rest = [(before - p, after - p + q) for (before, after), p, q in zip(crops, padding, extra, strict=True)]
    return step.activated(layer, cropped(step, y, rest))


# Pooling


def pooling(step: TorchStep, layer: Pool) -> Value:
    if is_global(step, layer):
        space = [layer.space_axis(index) for index in range(layer.rank)]
        return step.reduced(step.input, REDUCTIONS[layer.kind], space, keepdims=True)
    geometry = geometry_of(step, layer)
    padding = geometry.even_padding
    if padding is None or any(p > k // 2 for p, k in zip(padding, geometry.kernel, strict=True)):
        return pool_by_padding(step, layer, geometry)
    options: dict[str, object] = {"padding": one_or_each(padding), "ceil_mode": layer.ceil_mode and not geometry.word}
    if isinstance(layer, pool.AvgPool):
        too_small = layer.rank == 3 and step.can(any_of(at_most(w.size, w.kernel - 1) for w in geometry.windows))
        if too_small or geometry.dilated:
            return pool_by_padding(step, layer, geometry)
        options["count_include_pad"] = layer.count_include_pad or geometry.unpadded
    elif layer.dialect.empty_max_is_finite and may_see_only_padding(step, geometry):
        return pool_by_padding(step, layer, geometry)
    else:
        options["dilation"] = one_or_each(geometry.dilation)
    arguments = {"kernel_size": one_or_each(geometry.kernel), "stride": one_or_each(geometry.stride)}
    module = step.construct(f"nn.{layer.kind.title()}Pool{layer.rank}d", arguments, **options)
    return step.apply(module, step.native(step.input))


def adaptive_pooling(step: TorchStep, layer: pool.AdaptiveAvgPool | pool.AdaptiveMaxPool) -> Value:
    x = step.native(step.input)
    if all(size is None for size in layer.size):
        return x
    if all(size is None or isinstance(size, int) for size in layer.size):
        arguments = {"output_size": one_or_each(layer.size)}
        return step.apply(step.construct(f"nn.Adaptive{layer.kind.title()}Pool{layer.rank}d", arguments), x)
    sizes = [step.size(size, x) for size in layer.space(step.shape)]
    return step.emit(call(f"F.adaptive_{layer.kind}_pool{layer.rank}d", x.code, sizes), x)


def global_pooling(step: TorchStep, layer: pool.GlobalAvgPool | pool.GlobalMaxPool) -> Value:
    return step.reduced(step.input, REDUCTIONS[layer.kind], layer.pooled_axes, layer.keepdims)


# Cropping and resizing


def _interpolation(layer: resize.Upsample) -> str | None:
    """The mode in which `F.interpolate` gives the same values."""
    if layer.rank > 3 or not layer.half_pixel or (layer.fractional and layer.dialect.scale_bits != 64):
        return None
    if layer.mode != "nearest":
        return resize.LINEAR_MODES[layer.rank]
    if layer.align_corners:
        return None
    if layer.nearest == "floor" or (layer.scale and not layer.fractional):
        return "nearest"
    return "nearest-exact" if layer.nearest == "centre" and not layer.fractional else None


def upsample(step: TorchStep, layer: resize.Upsample) -> Value:
    if (mode := _interpolation(layer)) is None:
        return resampled(step, layer)
    x, corners = step.native(step.input), layer.align_corners or None
    if layer.scale and all(isinstance(scale, int | float) for scale in layer.scale):
        module = step.construct("nn.Upsample", scale_factor=one_or_each(layer.scale), mode=mode, align_corners=corners)
        return step.apply(module, x)
    size: object = output_space(step, layer, x)
    if layer.like and step.inputs[1].order == x.order:
        size = f"{step.inputs[1].code}.shape[2:]"
    return step.emit(call("F.interpolate", x.code, size=size, mode=literal(mode), align_corners=corners), x)


def pixel_shuffle(step: TorchStep, layer: resize.PixelShuffle | resize.PixelUnshuffle) -> Value:
    if layer.rank != 2:
        return shuffle_by_reshaping(step, layer)
    x, factor = step.native(step.input), step.fixed(layer.factor, "`factor`")
    if isinstance(layer, resize.PixelShuffle):
        x = step.shuffled(x, factor**2) if layer.order == "dcr" else x
        return step.apply(step.construct("nn.PixelShuffle", {"factor": factor}), x)
    y = step.apply(step.construct("nn.PixelUnshuffle", {"factor": factor}), x)
    return step.shuffled(y, step.fixed(layer.channels(x.shape), "its channels")) if layer.order == "dcr" else y


# Norms


def _normalised(step: TorchStep, layer: _Norm, module: CallCode, x: Value) -> Value:
    if layer.scale != layer.center:
        module = call("without", literal("bias" if layer.scale else "weight"), module)
    y = step.apply(module, x)
    step.keep("weight", "bias", "running_mean", "running_var")
    return y


def _channels(step: TorchStep, layer: _Norm | norm.Scale) -> dict[str, int]:
    return {"channels": step.fixed(layer.channels(step.input.shape), "the number of channels")}


def channel_norm(step: TorchStep, layer: norm.BatchNorm | norm.InstanceNorm) -> Value:
    x, per_batch = step.native(step.input), isinstance(layer, norm.BatchNorm)
    if x.rank > 5:
        raise step.refuse("it has this norm for at most three spatial axes")
    if not per_batch and product(layer.space(x.shape)) == 1:
        raise step.refuse("it refuses to normalise a single position")
    kind = f"nn.{'Batch' if per_batch else 'Instance'}Norm{max(x.rank - 2, 1)}d"
    module = step.construct(kind, _channels(step, layer), eps=layer.eps, affine=layer.affine)
    return _normalised(step, layer, module, x)


def group_norm(step: TorchStep, layer: norm.GroupNorm) -> Value:
    groups = layer.groups_for(step.shape)
    if equal(product(step.shape), groups) is True:
        raise step.refuse("it refuses to normalise a single value for each group")
    arguments = {"groups": step.fixed(groups, "`groups`")} | _channels(step, layer)
    module = step.construct("nn.GroupNorm", arguments, eps=layer.eps, affine=layer.affine)
    return _normalised(step, layer, module, step.native(step.input))


def layer_norm(step: TorchStep, layer: norm.LayerNorm) -> Value:
    over = layer.sorted_axes(step.input.rank)
    x = step.arranged(step.input, (*(axis for axis in step.input.order if axis not in over), *over))
    if not layer.affine and not all(isinstance(x.shape[axis], int) for axis in over):
        return step.emit(call("F.layer_norm", x.code, f"{x.code}.shape[-{len(over)}:]", eps=layer.eps), x)
    shape = step.each_fixed([x.shape[axis] for axis in over], "the shape of its weights")
    arguments = {"features": shape if len(shape) > 1 else shape[0]}
    module = step.construct("nn.LayerNorm", arguments, eps=layer.eps, elementwise_affine=layer.affine)
    return _normalised(step, layer, module, x)


def scale(step: TorchStep, layer: norm.Scale) -> Value:
    y = step.apply(step.construct("Scale", _channels(step, layer)), step.native(step.input))
    step.keep("weight", "bias")
    return y


def response_norm(step: TorchStep, layer: norm.LocalResponseNorm) -> Value:
    x, size = step.native(step.input), {"size": step.fixed(layer.size, "`size`")}
    if x.rank > 4:  # PyTorch takes a view of it
        x = step.emit(call(f"{x.code}.contiguous"), x)
    module = step.construct("nn.LocalResponseNorm", size, alpha=layer.alpha, beta=layer.beta, k=layer.k)
    return step.apply(module, x)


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
    border.Crop: spatial.crop,
    resize.Upsample: upsample,
    resize.PixelShuffle: pixel_shuffle,
    resize.PixelUnshuffle: pixel_shuffle,
    norm.BatchNorm: channel_norm,
    norm.InstanceNorm: channel_norm,
    norm.GroupNorm: group_norm,
    norm.LayerNorm: layer_norm,
    norm.Scale: scale,
    norm.LocalResponseNorm: response_norm,
}
