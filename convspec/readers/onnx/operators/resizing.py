"""ONNX's padding and resizing."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from convspec.dims import (
    Size,
    Undecided,
    all_of,
    any_of,
    at_least,
    at_most,
    equal,
    fixed,
    maximum,
    minimum,
    product,
    scaled,
)
from convspec.graph import Tensor
from convspec.readers.importing.idioms import padding, spare_axis, with_channels_at
from convspec.readers.importing.layer_spec import LayerSpec
from convspec.readers.onnx.call import NodeCall, translates
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.operators.windows import pad_pairs

_PAD_MODES = {"constant": "zeros", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
_NEAREST = {
    ("asymmetric", "floor"): "floor",
    ("half_pixel", "round_prefer_floor"): "round",
    ("half_pixel", "round_prefer_ceil"): "centre",
    ("tf_half_pixel_for_nn", "floor"): "centre",
    ("align_corners", "round_prefer_floor"): "round",
}
_UNSCALED: dict[str, dict[int, list[tuple[int, ...]]]] = {
    "linear": {2: [()], 3: [()], 4: [(0, 1), (0, 3)], 5: [(0, 1)]},
    "cubic": {2: [()], 4: [(0, 1), (0, 3)]},
}
"""For each mode and rank that onnxruntime takes: the sets of axes of which one must keep its size."""


@translates("Pad")
def _pad(call: NodeCall) -> Any:
    x, rank = call.value(), len(call.x_shape)
    axes = call.distinct_axes(call.sizes(3, "axes") or range(rank), rank)
    amounts = pad_pairs(call.attributes.get("paddings") or call.required_sizes(1, "pads"), len(axes))
    given = dict(zip(axes, amounts, strict=True))
    pairs = [given.get(axis, (0, 0)) for axis in range(rank)]
    shape = tuple(call.simplified(n + before + after) for n, (before, after) in zip(call.x_shape, pairs, strict=True))
    mode, is_computed = call.choice("mode", "constant", _PAD_MODES), call.is_unknown(2)
    if call.optional(2):
        call.require(equal(product(fill := call.shape_at(2)), 1), "it pads with one value, but gets {fill}", fill=fill)
    for axis, (n, pair) in enumerate(zip(call.x_shape, pairs, strict=True)) if mode != "zeros" else ():
        rest = n + minimum(pair[0], 0) + minimum(pair[1], 0)
        fits = rest == n or any_of([at_least(rest, 1), *(equal(size, 0) for size in call.x_shape)])
        call.require(fits, "it crops all of an axis of {size}, which only the mode `constant` may", axis=axis, size=n)
        fits = any_of([at_least(n, 1), mode != "circular" and at_most(shape[axis], 0)])
        call.require(fits, "it has nothing to copy from an empty axis", axis=axis)
    value = 0 if is_computed or x.dtype == "string" else call.number(2, "value") or 0
    only_adds = all(isinstance(amount, int) and amount >= 0 for pair in pairs for amount in pair)
    if isinstance(x, ConstTensor) and mode == "zeros" and only_adds and not is_computed:
        return ConstTensor.derived(shape, lambda a: np.pad(a, pairs, constant_values=value), x)
    # A constant border is added before any is cut, since more may be cut than the input has. Others come from the rest.
    order = (maximum, minimum) if mode == "zeros" else (minimum, maximum)
    steps = [[(call.simplified(limit(a, 0)), call.simplified(limit(b, 0))) for a, b in pairs] for limit in order]
    y = call.add(call.x, *(layer for step in steps for layer in padding(step, call.dialect, mode, float(value))))
    if y.shape is not None:
        y.shape = tuple(map(call.simplified, shape))  # the same sizes, without a case for each amount's sign
    return call.without_values(y, "with a value computed at run time") if is_computed else y


@translates("Resize", "Upsample")
def _resize(call: NodeCall) -> Any:
    shape, rank = call.x_shape, len(call.x_shape)
    axes = call.distinct_axes(call.attributes.get("axes", range(rank)), rank)
    option, entries = _target(call)
    if entries is None:
        call.same(product(call.shape_at(len(call.values[:3]) - 1)), len(axes), "numbers of scales and of axes")
        if all(map(call.importer.is_from_sizes, call.values[1:])):
            raise Undecided("no formula gives the floats in its `scales`")
        sizes = (call.value_size(f"size_{axis}") if axis in axes else n for axis, n in enumerate(shape))
        return call.result(tuple(sizes), form="with `scales` computed at run time")
    if len(entries) != len(axes):
        raise ValueError(f"it has {len(entries)} {option}s for {len(axes)} axes")
    policy = call.attributes.get("keep_aspect_ratio_policy", "stretch") if option == "size" else "stretch"
    if policy != "stretch":
        entries = _keeping_aspect([shape[axis] for axis in axes], entries, policy)
    given = dict(zip(axes, entries, strict=True))
    same = shape if option == "size" else (1,) * rank
    target = [given.get(axis, same[axis]) for axis in range(rank)]
    result = tuple(target if option == "size" else map(scaled, shape, target, [call.dialect.scale_bits] * rank))
    _require_supported_axes(
        call, [a == b or (option == "size" and equal(a, b)) for a, b in zip(target, same, strict=True)]
    )
    channels = spare_axis([a == b for a, b in zip(target, same, strict=True)], call.dialect)
    if policy != "stretch":
        form = "with `keep_aspect_ratio_policy`"
    elif channels is None or 0 in result:
        form = "of the batch or the channels"
    elif call.opset < 11 and any(isinstance(n, float) and n < 1 and not (1 / n).is_integer() for n in target):
        form = "with a scale below 1 that is not 1/n, before operator set 11"  # onnxruntime rounds positions up there
    else:
        space = [axis for axis in range(1, rank) if axis != channels]
        options, form = _interpolation(call, [(shape[axis], result[axis]) for axis in space])
        resize = LayerSpec("upsample", {option: [target[axis] for axis in space], **options})
        y = call.add(call.x, *with_channels_at(channels, rank, call.dialect, resize))
        return call.without_values(y, f"with {form}") if form else y
    for before, after in zip(shape, result, strict=True) if option == "size" else ():
        fits = any_of([equal(before, after), all_of([at_least(before, 1), at_least(after, 1)])])
        call.require(fits, "cannot resize {before} to {after}", before=before, after=after)
    return call.result(result, form=form)


def _target(call: NodeCall) -> tuple[str, list[Any] | None]:
    """`size` or `scale`, and their values, unless only a run can tell the scales."""
    if "height_scale" in call.attributes:
        return "scale", [1, 1, call.attributes["height_scale"], call.attributes["width_scale"]]
    index = 1 if len(call.values) < 3 and call.opset < 11 else 2
    has_scales = "scales" in call.attributes or (call.optional(index) is not None and 0 not in call.shape_at(index))
    if has_scales == bool(sizes := call.sizes(3, "sizes")):
        raise ValueError("it needs either `scales` or `sizes`, and not both")
    if sizes:
        return "size", sizes
    if isinstance(call.optional(index), Tensor):
        return "scale", None
    scales = call.required_sizes(index, "scales")
    if any(isinstance(scale, float) and not 0 < scale < math.inf for scale in scales):
        raise ValueError("`scales` must be positive")
    return "scale", [int(scale) if isinstance(scale, float) and scale.is_integer() else scale for scale in scales]


def _keeping_aspect(before: list[Size], box: list[Size], policy: str) -> list[int]:
    """The sizes at the one scale that fits the input inside the box, or around it."""
    scales = (Fraction(fixed(b), fixed(a)) for a, b in zip(before, box, strict=True))
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [math.floor(fixed(size) * scale + Fraction(1, 2)) for size in before]


def _require_supported_axes(call: NodeCall, kept: list[Any]) -> None:
    mode = call.attributes.get("mode", "nearest").replace("bilinear", "linear")
    if mode in _UNSCALED:
        choices = (all_of(kept[axis] for axis in axes) for axes in _UNSCALED[mode].get(len(kept), ()))
        message = f"onnxruntime's {mode} mode cannot resize these axes of {{shape}}"
        call.require(any_of([all_of(kept), *choices]), message, shape=call.x_shape)


def _interpolation(call: NodeCall, lengths: list[tuple[Size, Size]]) -> tuple[dict[str, Any], str]:
    """The options that give the same values, or else the form that none do. `lengths` are before and after."""
    given, old = call.attributes, call.operator == "Upsample" or call.opset < 11
    mode = given.get("mode", "nearest")
    grid = given.get("coordinate_transformation_mode", "asymmetric" if old else "half_pixel")
    rounding = given.get("nearest_mode", "floor" if old else "round_prefer_floor")
    if grid == "pytorch_half_pixel" and all(after != 1 or before == 1 for before, after in lengths):
        grid = "half_pixel"  # they differ only where an axis shrinks to 1
    if (grid, rounding) == ("asymmetric", "round_prefer_floor") and all(b in (a, 2 * a) for a, b in lengths):
        rounding = "floor"
    corners = {"align_corners": grid == "align_corners" or None}
    if given.get("antialias"):
        return {}, "`antialias`"
    if mode == "nearest":
        if (grid, rounding) in _NEAREST:
            return {"nearest": _NEAREST[grid, rounding], **corners}, ""
        return {}, f"`nearest_mode` {rounding} on {grid} coordinates"
    if mode not in ("linear", "bilinear") or len(lengths) not in _LINEAR:
        return {}, f"`mode` {mode}"
    if grid not in ("half_pixel", "align_corners", "asymmetric"):
        return {}, f"`mode` linear on {grid} coordinates"
    return {"mode": _LINEAR[len(lengths)], "half_pixel": False if grid == "asymmetric" else None, **corners}, ""
