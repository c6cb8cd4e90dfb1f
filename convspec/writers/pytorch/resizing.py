"""Borders, resizing and pixel shuffles in PyTorch."""

from __future__ import annotations

from convspec.layers import border, resize
from convspec.writers.code import borders
from convspec.writers.code.program import Translations
from convspec.writers.code.resizing import output_space, resampled, shuffle_by_reshaping
from convspec.writers.code.syntax import call, literal, one_or_each
from convspec.writers.code.value import Value
from convspec.writers.pytorch.step import TorchStep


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


TRANSLATIONS: Translations = {
    border.Pad: borders.pad,
    border.Crop: borders.crop,
    resize.Upsample: upsample,
    resize.PixelShuffle: pixel_shuffle,
    resize.PixelUnshuffle: pixel_shuffle,
}
