"""Borders, resizing and pixel shuffles in Keras."""

from __future__ import annotations

from convspec.dims import fixed
from convspec.layers import border, resize
from convspec.writers.code import borders
from convspec.writers.code.borders import are_fixed, are_numbers
from convspec.writers.code.program import Translations
from convspec.writers.code.resizing import output_space, resampled, shuffle_by_reshaping
from convspec.writers.code.syntax import call, literal, one_or_each
from convspec.writers.code.value import Value
from convspec.writers.keras.step import KerasStep


def crop(step: KerasStep, layer: border.Crop) -> Value:
    pairs = borders.crop_amounts(step, layer)
    if layer.rank > 3 or not are_fixed(pairs):
        return borders.crop(step, layer)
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


TRANSLATIONS: Translations = {
    border.Pad: borders.pad,
    border.Crop: crop,
    resize.Upsample: upsample,
    resize.PixelShuffle: pixel_shuffle,
    resize.PixelUnshuffle: pixel_shuffle,
}
