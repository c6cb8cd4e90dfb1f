"""Padding and cropping spelled out, for what a target's own layers cannot say."""

from __future__ import annotations

from collections.abc import Sequence

from convspec.dims import Shape, Size
from convspec.layers import border
from convspec.writers.code.step import Step
from convspec.writers.code.syntax import call, slice_text
from convspec.writers.code.value import Value

Pairs = Sequence[tuple[Size, Size]]


def are_numbers(*sizes: Size) -> bool:
    return all(isinstance(size, int) for size in sizes)


def are_fixed(pairs: Pairs) -> bool:
    return all(are_numbers(*pair) for pair in pairs)


def grown(step: Step, x: Value, pairs: Pairs) -> Shape:
    """The shape of a native `x` with this much more around its spatial axes."""
    added = {x.order[axis]: before + after for axis, (before, after) in zip(step.space_axes(x), pairs, strict=True)}
    return tuple(size + added.get(axis, 0) for axis, size in enumerate(x.shape))


def bordered(step: Step, x: Value, pairs: Pairs, mode: str = "zeros", value: float = 0) -> Value:
    amounts = [(step.size(before, x), step.size(after, x)) for before, after in pairs]
    return step.padded(x, amounts, grown(step, x, pairs), mode, value) if any(map(any, amounts)) else x


def pad(step: Step, layer: border.Pad) -> Value:
    x = step.native(step.input)
    pairs = [(window.before, window.after) for window in layer.windows(x.shape)]
    if layer.padding or are_fixed(pairs):
        return bordered(step, x, pairs, layer.mode, layer.value)
    multiples = zip(step.space_axes(x), step.each_fixed(layer.to_multiple_of, "`to_multiple_of`"), strict=True)
    amounts = [(0, f"-{step.length(x, axis)} % {multiple}") for axis, multiple in multiples]
    return step.padded(x, amounts, step.shape, layer.mode, layer.value)


def cropped(step: Step, x: Value, pairs: Pairs) -> Value:
    picks = {}
    for axis, (before, after) in zip(step.space_axes(x), pairs, strict=True):
        stop = -after if isinstance(after, int) else step.size(x.real_shape[axis] - after, x)
        picks[axis] = slice_text(step.size(before, x) or None, stop or None)
    return step.picked(x, picks, grown(step, x, [(-before, -after) for before, after in pairs]))


def crop_amounts(step: Step, layer: border.Crop) -> Pairs:
    return [(-window.before, -window.after) for window in layer.windows(*step.node.input_shapes)]


def crop(step: Step, layer: border.Crop) -> Value:
    x, pairs = step.native(step.input), crop_amounts(step, layer)
    if layer.like and not are_fixed(pairs):
        return step.emit(call("crop_like", x.code, step.native(step.inputs[1]).code), x, step.shape)
    return cropped(step, x, pairs)
