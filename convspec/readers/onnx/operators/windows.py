"""ONNX's convolutions and pooling."""

from __future__ import annotations

from typing import Any

from convspec.dims import Shape, at_least, maximum, product
from convspec.layers.window import span_of, split
from convspec.readers.importing.idioms import replaced
from convspec.readers.importing.layer_spec import LayerSpec, builtin
from convspec.readers.onnx.call import NodeCall, Value, translates

_AUTO_PAD = {"NOTSET": None, "": None, "VALID": "valid", "SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}
_LAYER_AXES = 3  # the built-in layers have up to so many spatial axes. Beyond that, only the shape is known.


def pad_pairs(pads: list[Any], count: int) -> list[tuple[Any, Any]]:
    """ONNX lists all the amounts before, then all those after."""
    if len(pads) != 2 * count:
        raise ValueError(f"`pads` has {len(pads)} entries, but needs {2 * count}")
    return list(zip(pads[:count], pads[count:], strict=True))


def _window(call: NodeCall, kernel: Any) -> dict[str, Any]:
    given = call.attributes
    pads = call.choice("auto_pad", "NOTSET", _AUTO_PAD)
    if pads is None and "pads" in given:
        pairs = pad_pairs(given["pads"], len(kernel))
        pads = pairs if any(given["pads"]) else None
    return {"kernel": kernel, "stride": given.get("strides"), "padding": pads, "dilation": given.get("dilations")}


def _type(name: str, options: dict[str, Any]) -> str:
    return f"{name}{min(len(options['kernel']), _LAYER_AXES)}d"


@translates("Conv", "ConvTranspose")
def _conv(call: NodeCall) -> Any:
    name, options = _filters(call)
    if len(options["kernel"]) > _LAYER_AXES or call.is_computed(1, 2):
        return call.result(_shape_after(call, name, options, bias=2), form="with weights computed at run time")
    layer = call.with_weights(_type(name, options), options, weight=call.stored(1), bias=call.stored(2))
    return call.add(call.x, layer)


def _filters(call: NodeCall) -> tuple[str, dict[str, Any]]:
    """The layer and its options, for a node whose weight is its second input."""
    given, (first, second, *kernel) = call.attributes, call.at_least_rank(3, 1)
    if "pads" in given and given.get("auto_pad", "NOTSET") not in ("", "NOTSET"):
        raise ValueError("it has both `auto_pad` and `pads`")
    options, groups = _window(call, given.get("kernel_shape") or kernel), given.get("group", 1)
    rank = len(options["kernel"])
    call.require_rank(call.x, rank + 2)
    options |= {"groups": groups, "bias": None if call.optional(2) else False}
    if call.operator != "ConvTranspose":
        return "conv", options | {"filters": first, "in_channels": call.checked(second * groups, call.x_shape[1])}
    options |= {
        "filters": second * groups,
        "in_channels": call.checked(first, call.x_shape[1]),
        "output_padding": given.get("output_padding"),
    }
    if target := given.get("output_shape"):
        if len(target) not in (rank, rank + 2):
            raise ValueError(f"`output_shape` has {len(target)} entries, but needs {rank}")
        options |= _cropping_to(call, target[-rank:], options)
    return "conv_transpose", options


def _shape_after(call: NodeCall, name: str, options: dict[str, Any], *, bias: int) -> Shape:
    """For a convolution whose weights are not constants. `bias` is that input's place."""
    call.require_shape(1, None, None, *options["kernel"])
    call.require_shape(bias, options["filters"])
    some = {
        "filters": options["groups"] if options["filters"] == 0 else options["filters"]
    }  # a built-in layer cannot be without
    return replaced(
        call.shape_after(LayerSpec(_type(name, options), options | some), call.x_shape), 1, options["filters"]
    )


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


@translates("DeformConv")
def _deformable(call: NodeCall) -> Any:
    name, options = _filters(call)
    batch, _, *space = shape = _shape_after(call, name, options, bias=3)
    groups = call.attributes.get("offset_group", 1)
    call.require_filled((call.x_shape[1], options["filters"]), "channels and filters")
    call.quotient(call.x_shape[1], groups, "channels", "{divisor} offset groups")
    taps = groups * product(options["kernel"])
    call.require_shape(2, batch, taps * len(space), *space)
    call.require_shape(4, batch, taps, *space)
    return call.result(shape)


@translates("MaxPool", "AveragePool", "LpPool")
def _pool(call: NodeCall) -> Any:
    given = call.attributes
    options: dict[str, Any] = _window(call, given["kernel_shape"]) | {"ceil_mode": bool(given.get("ceil_mode")) or None}
    if call.operator == "AveragePool":
        options["count_include_pad"] = bool(given.get("count_include_pad")) or None
    layer = LayerSpec(_type("max_pool" if call.operator == "MaxPool" else "avg_pool", options), options)
    if len(options["kernel"]) > _LAYER_AXES:
        call.require_rank(call.x, len(options["kernel"]) + 2)
        return call.result(*[call.shape_after(layer, call.x_shape)] * 2, form=f"on more than {_LAYER_AXES} axes")
    y = call.add(call.x, layer)
    if call.operator == "LpPool":
        call.without_values(y)
    elif given.get("count_include_pad") and given.get("ceil_mode") and max(given.get("dilations", [1])) > 1:
        # ONNX's own test counts the taps that hang over the end, and onnxruntime does not.
        call.without_values(y, "with `dilations`, `ceil_mode` and `count_include_pad` together")
    return call.with_other_outputs(y, call.shape(y)) if y.shape else y


@translates("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(call: NodeCall) -> Value:
    y = call.add(call.x, builtin("global_max_pool" if "Max" in call.operator else "global_avg_pool", keepdims=True))
    return call.without_values(y) if call.operator == "GlobalLpPool" else y


@translates("MaxUnpool")
def _unpool(call: NodeCall) -> Any:
    kernel = call.attributes["kernel_shape"]
    shape = call.shape_at(0, len(kernel) + 2)
    call.require_shape(1, *shape)
    call.require_shape(2, len(shape))
    options = _window(call, kernel) | {"filters": 1}
    least = replaced(call.shape_after(LayerSpec(_type("conv_transpose", options), options), shape), 1, shape[1])
    target = tuple(call.sizes(2, "output_shape") or least)
    message = "its `output_shape` is {target}, smaller than the {least} that its windows cover"
    for a, b in zip(target[:2], shape, strict=False):
        call.same(a, b, "input's and output's batch or channels")
    call.require(at_least(product(target), product(least)), message, target=target, least=least)
    call.require_indices(1, product(target), least=0)
    return call.result(target)


@translates("Col2Im")
def _col2im(call: NodeCall) -> Any:
    batch, rows, count = call.shape_at(0, 3)
    image, block = call.required_sizes(1, "image_shape"), call.required_sizes(2, "block_shape")
    call.require_shape(2, len(image))
    options = _window(call, block) | {"filters": 1}
    positions = call.shape_after(LayerSpec(_type("conv", options), options), (1, 1, *image))
    call.same(count, product(positions), "numbers of blocks")
    return call.result((batch, call.quotient(rows, product(block), "rows", "blocks of {divisor}"), *image))
