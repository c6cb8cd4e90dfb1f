"""Resampling and pixel shuffles spelled out, for what a target's own layers cannot say."""

from __future__ import annotations

from convspec.dims import Size
from convspec.dims.size import EXACT_DENOMINATOR
from convspec.layers import resize
from convspec.writers.code.borders import are_numbers
from convspec.writers.code.step import Step
from convspec.writers.code.syntax import call, literal
from convspec.writers.code.value import Value


def output_space(step: Step, layer: resize.Upsample, x: Value) -> list[int | str]:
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


def resampled(step: Step, layer: resize.Upsample) -> Value:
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


def shuffle_by_reshaping(step: Step, layer: resize.PixelShuffle | resize.PixelUnshuffle) -> Value:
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
