"""Convolutions in Keras."""

from __future__ import annotations

from convspec.layers import conv
from convspec.layers.dialects import KERAS
from convspec.layers.window import spread
from convspec.writers.code.program import Translations
from convspec.writers.code.syntax import CallCode, one_or_each, slice_text
from convspec.writers.code.value import Order, Value
from convspec.writers.code.windows import (
    Convolution,
    Crops,
    Geometry,
    channels_in,
    geometry_of,
    padded_for,
    transposed_crops,
    with_room,
)
from convspec.writers.keras.step import KerasStep


def _kernel_first(layer: Convolution) -> Order | None:
    """The axes that bring a kernel into Keras's order."""
    return None if layer.dialect.kernel_first else (*range(2, layer.rank + 2), 1, 0)


def _input(step: KerasStep, layer: Convolution) -> Value:
    return step.known(step.native(step.input), [layer.channel_axis], "the number of input channels")


def _padded(
    step: KerasStep, layer: conv.Conv | conv.DepthwiseConv, geometry: Geometry, keeps_stride: bool
) -> tuple[Value, str]:
    """The input with any padding that the layer cannot do, and the word for the rest."""
    x, word = _input(step, layer), geometry.keras_padding
    if word == "valid" or (word and keeps_stride and layer.padding_mode == "zeros"):
        return x, word
    if isinstance(layer, conv.Conv) and layer.rank == 1 and (layer.padding, layer.padding_mode) == ("causal", "zeros"):
        return x, "causal"
    return padded_for(step, x, geometry, layer.padding_mode), "valid"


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
        x, crops = with_room(step, x, crops, geometry.stride)
        options = {"kernel_size": geometry.kernel, "strides": geometry.stride, "dilation_rate": geometry.dilation}
        built = step.construct("ConvTranspose", {"filters": filters}, **options, groups=groups, use_bias=layer.bias)
    elif word := _transposed_word(geometry):
        built, crops = _own_transposed(step, layer, geometry, word, None), []
    else:
        if any(-after >= stride for (_, after), stride in zip(crops, geometry.stride, strict=True)):
            x, crops = with_room(step, x, crops, geometry.stride)
        built = _own_transposed(step, layer, geometry, "valid", _output_padding(geometry, crops))
        crops = [(before, max(after, 0)) for before, after in crops]
    y = step.apply(built, x, step.shape)
    step.keep("weight", axes=_kernel_first(layer))
    step.keep("bias")
    return step.activated(layer, step.cropped(y, crops, "crop"))


def _own_transposed(
    step: KerasStep, layer: conv.ConvTranspose, geometry: Geometry, padding: str, extra: Order | None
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


def _output_padding(geometry: Geometry, crops: Crops) -> Order | None:
    """The zeros that negative crops add. Given None, Keras fills a short kernel out to its stride."""
    extra = tuple(max(-after, 0) for _, after in crops)
    filled = tuple(max(stride - span, 0) for stride, span in zip(geometry.stride, geometry.spans, strict=True))
    return None if extra == filled else extra


def _transposed_word(geometry: Geometry) -> str | None:
    for word in ("same", "valid") if geometry.word else ("valid", "same"):
        windows = (spread(w.size, w.kernel, w.stride, w.dilation, word, None, KERAS) for w in geometry.windows)
        if geometry.pairs == [(w.before, w.after) for w in windows]:
            return word
    return None


TRANSLATIONS: Translations = {
    conv.Conv: convolution,
    conv.DepthwiseConv: depthwise,
    conv.SeparableConv: depthwise,
    conv.ConvTranspose: transposed,
}
