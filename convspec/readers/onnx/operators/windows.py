"""ONNX's convolutions, pooling, padding and resizing."""

from __future__ import annotations

from typing import Any

import numpy as np

from convspec.dims import Size, fixed, maximum, scaled
from convspec.layers.window import span_of, split
from convspec.readers.importing.idioms import padding, spare_axis, with_channels_at
from convspec.readers.importing.links import LayerSpec, link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.onnx.call import NodeCall, Value, translates
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.folding import whole

_AUTO_PAD = {"NOTSET": None, "": None, "VALID": "valid", "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}
_PAD_MODES = {"constant": "zeros", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
_NEAREST = {
    ("asymmetric", "floor"): "floor",
    ("half_pixel", "round_prefer_floor"): "round",
    ("half_pixel", "round_prefer_ceil"): "centre",
    ("tf_half_pixel_for_nn", "floor"): "centre",
    ("align_corners", "round_prefer_floor"): "round",
}


def _pairs(pads: list[Any], count: int) -> list[tuple[Any, Any]]:
    """ONNX lists all the amounts before, then all those after."""
    if len(pads) != 2 * count:
        raise ValueError(f"`pads` has {len(pads)} entries, but needs {2 * count}")
    return list(zip(pads[:count], pads[count:], strict=True))


def _window(call: NodeCall, kernel: Any) -> dict[str, Any]:
    given, rank = call.attributes, len(kernel)
    if rank not in _LINEAR:
        raise Unsupported(f"with a kernel of {rank} axes")
    pads = call.choice("auto_pad", "NOTSET", _AUTO_PAD)
    if pads is None and "pads" in given:
        pairs = _pairs(given["pads"], rank)
        pads = pairs if any(given["pads"]) else None
    return {"kernel": kernel, "stride": given.get("strides"), "padding": pads, "dilation": given.get("dilations")}


def _filters(call: NodeCall) -> tuple[Constant, Constant | None, dict[str, Any]]:
    weight, bias = call.constant(1, "W"), call.optional_constant(2, "B")
    options = _window(call, call.attributes.get("kernel_shape") or weight.shape[2:])
    call.require_rank(call.x, len(options["kernel"]) + 2)
    return weight, bias, options | {"groups": call.attributes.get("group", 1), "bias": None if bias else False}


@translates("Conv")
def _conv(call: NodeCall) -> Value:
    weight, bias, options = _filters(call)
    filters, channels = weight.shape[:2]
    options |= {"filters": filters, "in_channels": call.checked(channels * options["groups"], call.x_shape[1])}
    return call.add(call.x, call.learned(f"conv{len(call.x_shape) - 2}d", options, weight=weight, bias=bias))


@translates("ConvTranspose")
def _conv_transpose(call: NodeCall) -> Value:
    weight, bias, options = _filters(call)
    rank = len(call.x_shape) - 2
    channels, filters = weight.shape[:2]
    options |= {
        "filters": filters * options["groups"],
        "in_channels": call.checked(channels, call.x_shape[1]),
        "output_padding": call.attributes.get("output_padding"),
    }
    if target := call.attributes.get("output_shape"):
        options |= _cropping_to(call, target[-rank:], options)
    return call.add(call.x, call.learned(f"conv_transpose{rank}d", options, weight=weight, bias=bias))


def _cropping_to(call: NodeCall, target: list[int], options: dict[str, Any]) -> dict[str, Any]:
    """The `padding` and `output_padding` that give an `output_shape`. A short result is filled out at its end."""
    rank = len(call.x_shape) - 2
    strides, dilations = (options[name] or [1] * rank for name in ("stride", "dilation"))
    extras = options["output_padding"] or [0] * rank
    axes = zip(call.x_shape[2:], target, options["kernel"], strides, dilations, extras, strict=True)
    surplus = [(n - 1) * stride + span_of(k, d) + extra - size for n, size, k, stride, d, extra in axes]
    word = "same_upper" if options["padding"] == "same_upper" else "same_lower"
    return {
        "padding": [split(maximum(amount, 0), word) for amount in surplus],
        "output_padding": [extra + maximum(-amount, 0) for extra, amount in zip(extras, surplus, strict=True)],
    }


@translates("MaxPool", "AveragePool")
def _pool(call: NodeCall) -> Value:
    given = call.attributes
    options = _window(call, given["kernel_shape"])
    options["ceil_mode"] = given.get("ceil_mode") or None
    if call.operator == "MaxPool":
        return call.add(call.x, LayerSpec(f"max_pool{len(options['kernel'])}d", options))
    options["count_include_pad"] = given.get("count_include_pad") or None
    pool = LayerSpec(f"avg_pool{len(options['kernel'])}d", options)
    if given.get("count_include_pad") and given.get("ceil_mode") and max(given.get("dilations", [1])) > 1:
        # ONNX's own test counts the taps that hang over the end, and onnxruntime does not.
        call.refuse_values("with `dilations`, `ceil_mode` and `count_include_pad` together", call.x, pool)
    return call.add(call.x, pool)


@translates("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(call: NodeCall) -> Value:
    return call.add(call.x, link("global_max_pool" if "Max" in call.operator else "global_avg_pool", keepdims=True))


@translates("DepthToSpace", "SpaceToDepth")
def _shuffle(call: NodeCall) -> Value:
    type = "pixel_shuffle" if call.operator == "DepthToSpace" else "pixel_unshuffle"
    order = call.choice("mode", "DCR", {"DCR": None, "CRD": "crd"})
    return call.add(call.x, link(type, factor=call.attributes["blocksize"], order=order))


@translates("Pad")
def _pad(call: NodeCall) -> Value:
    x, rank = call.value(), len(call.x_shape)
    axes = call.axes(3, rank) or range(rank)
    given = dict(zip(axes, _pairs(call.attributes.get("paddings") or call.needed(1, "pads"), len(axes)), strict=True))
    pairs = [given.get(axis, (0, 0)) for axis in range(rank)]
    mode, value = call.choice("mode", "constant", _PAD_MODES), call.number(2, "value") or 0
    crops = any(isinstance(amount, int) and amount < 0 for pair in pairs for amount in pair)
    if isinstance(x, Constant) and mode == "zeros" and not crops:
        shape = tuple(fixed(n + before + after) for n, (before, after) in zip(x.shape, pairs, strict=True))
        return Constant.derived(shape, lambda array: np.pad(array, pairs, constant_values=value), x)
    return call.add(call.x, *padding(pairs, call.dialect, mode, value))


@translates("Resize", "Upsample")
def _resize(call: NodeCall) -> Value:
    shape, rank = call.x_shape, len(call.x_shape)
    option, entries = _target(call)
    axes = call.distinct_axes(call.attributes.get("axes", range(rank)), rank)
    if len(entries) != len(axes):
        raise ValueError(f"it has {len(entries)} {option}s for {len(axes)} axes")
    given = dict(zip(axes, entries, strict=True))
    same = shape if option == "size" else (1,) * rank
    target = [given.get(axis, same[axis]) for axis in range(rank)]
    if call.attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unsupported("with `keep_aspect_ratio_policy`")
    if call.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unsupported("with `coordinate_transformation_mode` tf_crop_and_resize")
    result = tuple(target if option == "size" else map(scaled, shape, target, [call.dialect.scale_bits] * rank))
    channels = spare_axis([a == b for a, b in zip(target, same, strict=True)], call.dialect)
    if channels is None:
        raise Unsupported("of the batch or the channels", result)
    space = [axis for axis in range(1, rank) if axis != channels]
    # Before operator set 11, onnxruntime rounds a source position up when it shrinks an axis.
    if call.opset < 11 and any(scale < 1 and not (1 / scale).is_integer() for scale in target):
        raise Unsupported("with a scale below 1 that is not 1/n, before operator set 11", result)
    options = _interpolation(call, [(shape[axis], result[axis]) for axis in space], result)
    resize = LayerSpec("upsample", {option: [target[axis] for axis in space], **options})
    return call.add(call.x, *with_channels_at(channels, rank, call.dialect, resize))


def _target(call: NodeCall) -> tuple[str, list[Any]]:
    if "height_scale" in call.attributes:
        return "scale", [1, 1, call.attributes["height_scale"], call.attributes["width_scale"]]
    if sizes := call.sizes(3, "sizes"):
        return "size", sizes
    scales = [whole(scale) for scale in call.needed(1 if len(call.values) < 3 else 2, "scales")]
    return "scale", [int(scale) if float(scale).is_integer() else scale for scale in scales]


def _interpolation(call: NodeCall, lengths: list[tuple[Size, Size]], result: tuple[Size, ...]) -> dict[str, Any]:
    """The options that give the same values. `lengths` holds each axis before and after."""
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
        form = "`antialias`"
    elif mode == "nearest":
        if (grid, rounding) in _NEAREST:
            return {"nearest": _NEAREST[grid, rounding], **corners}
        form = f"`nearest_mode` {rounding} on {grid} coordinates"
    elif mode in ("linear", "bilinear") and len(lengths) in _LINEAR:
        if grid in ("half_pixel", "align_corners", "asymmetric"):
            return {"mode": _LINEAR[len(lengths)], "half_pixel": False if grid == "asymmetric" else None, **corners}
        form = f"`mode` linear on {grid} coordinates"
    else:
        form = f"`mode` {mode}"
    raise Unsupported(f"with {form}", result)
