"""Convolutions in PyTorch."""

from __future__ import annotations

from convspec.dims import any_of, at_most
from convspec.layers import conv
from convspec.writers.code.borders import cropped
from convspec.writers.code.program import Translations
from convspec.writers.code.syntax import CallCode, call, one_or_each
from convspec.writers.code.value import Order, Value
from convspec.writers.code.windows import (
    Convolution,
    channels_in,
    geometry_of,
    padded_for,
    transposed_crops,
    with_room,
)
from convspec.writers.pytorch.step import TorchStep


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
        x, padding, mode = padded_for(step, x, geometry, mode), (0,), "zeros"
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
        x, crops = with_room(step, x, crops, geometry.stride)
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


TRANSLATIONS: Translations = {
    conv.Conv: convolution,
    conv.DepthwiseConv: depthwise,
    conv.SeparableConv: depthwise,
    conv.ConvTranspose: transposed,
}
