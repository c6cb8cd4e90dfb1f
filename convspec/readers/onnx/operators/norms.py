"""ONNX's normalizations."""

from __future__ import annotations

from typing import Any

from convspec.dims import Size, at_least, fixed, product
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.onnx.call import NodeCall, translates
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.operators.arithmetic import with_constant

_COMPUTED = "with weights computed at run time"


@translates("BatchNormalization")
def _batch_norm(call: NodeCall) -> Any:
    shape, names = call.at_least_rank(1), ("weight", "bias", "running_mean", "running_var")
    per_value = call.attributes.get("spatial", 1) != 1 and len(call.shape_at(1)) > 1
    statistics = shape[1:] if per_value else shape[1:2] or (1,)
    if per_value or len(shape) == 1 or call.is_computed(1, 2, 3, 4):
        for index in range(1, 5):
            call.require_shape(index, *statistics)
        return call.result(shape, *[statistics] * 4, form="in this form", pointwise=True)
    weights = {name: call.stored(index) for index, name in enumerate(names, start=1)}
    y = call.add(call.x, call.with_weights("batch_norm", {"eps": call.attributes.get("epsilon")}, **weights))
    if call.attributes.get("training_mode") or call.wanted > 1:
        call.without_values(y, "in training mode")
    return call.with_other_outputs(y, *[statistics] * 4)


@translates("InstanceNormalization", "GroupNormalization")
def _grouped_norm(call: NodeCall) -> Any:
    channels, groups = call.at_least_rank(2)[1], call.attributes.get("num_groups")
    type = "instance_norm" if groups is None else "group_norm"
    options = {"eps": call.attributes.get("epsilon")} | ({} if groups is None else {"groups": groups})
    factors: Size = groups if groups and call.opset < 21 else channels  # it had one factor for each group
    weight, bias = call.stored(1), call.stored(2)
    if not weight or not bias:
        for index in (1, 2):
            call.require_shape(index, factors)
        return call.without_values(call.add(call.x, builtin(type, affine=False, **options)), _COMPUTED)
    if factors != channels:
        width = max(fixed(channels // factors), 1)
        weight, bias = (ConstTensor.rearranged(lambda array: array.repeat(width), each) for each in (weight, bias))
    return call.add(call.x, call.with_weights(type, options, weight=weight, bias=bias))


@translates("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def _layer_norm(call: NodeCall) -> Any:
    shape, first = call.x_shape, call.axis_attribute(-1)
    count, statistics = len(shape) - first, (*shape[:first], *[1] * (len(shape) - first))
    call.require(at_least(product(shape[first:]), 1), "it normalizes no values in {shape}", shape=shape)
    scale, bias = call.stored(1), call.stored(2)
    options = {"eps": call.attributes.get("epsilon"), "axes": list(range(-count, 0)) if count > 1 else None}
    is_computed = scale is None or call.is_computed(2)
    fills_axes = all(len(each.shape) == count and 1 not in each.shape for each in (scale, bias) if each)
    if fills_axes and not is_computed:
        options["center"] = None if bias else False
        y = call.add(call.x, call.with_weights("layer_norm", options, weight=scale, bias=bias))
    else:
        for index in (1, 2):
            call.require_within(index, shape)
        after = (with_constant(op, each, len(shape)) for op, each in (("multiply", scale), ("add", bias)) if each)
        y = call.add(call.x, builtin("layer_norm", affine=False, **options), *after)
    if is_computed or call.operator != "LayerNormalization":
        call.without_values(y, _COMPUTED if is_computed else "")
    return call.with_other_outputs(y, statistics, statistics)


@translates("MeanVarianceNormalization")
def _mean_variance_norm(call: NodeCall) -> Any:
    call.distinct_axes(call.attributes.get("axes", ()), len(call.x_shape))
    return call.result(call.x_shape)
