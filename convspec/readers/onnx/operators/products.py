"""ONNX's matrix products, norms and other operators with weights, apart from convolutions."""

from __future__ import annotations

import numpy as np

from convspec.graph import Tensor
from convspec.readers.importing.idioms import by_number, swapping
from convspec.readers.importing.links import LayerSpec, link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.onnx.call import NodeCall, Value, translates
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.operators.arithmetic import with_constant


def _dense(call: NodeCall, weight: Constant, bias: Constant | None) -> LayerSpec:
    features, units = weight.shape
    options = {"units": units, "in_features": features, "bias": None if bias else False}
    return call.learned("dense", options, weight=weight, bias=bias)


def _times(constant: Constant, factor: float) -> Constant:
    return constant if factor == 1 else constant.mapped(lambda array: array * factor)


@translates("Gemm")
def _gemm(call: NodeCall) -> Value:
    alpha, beta = call.attributes.get("alpha", 1), call.attributes.get("beta", 1)
    b, c = call.value(1), call.optional(2) if beta else None
    rank = len(call.x_shape)
    if call.opset < 7 and rank > 2:  # as Caffe2 wrote it, to flatten by itself
        links = [link("flatten")]
    else:
        if call.opset < 29:
            call.require_rank(call.x, 2)
        links = [swapping(rank, -2, -1)] if call.attributes.get("transA") and rank > 1 else []
    if isinstance(b, Constant):
        weight = _times(Constant.rearranged(np.transpose, b) if call.attributes.get("transB") else b, alpha)
        bias = None
        if isinstance(c, Constant) and c.shape in (weight.shape[1:], (1, *weight.shape[1:])):
            bias, c = _times(c.reshaped(c.size), beta), None
        links.append(_dense(call, weight, bias))
    else:
        call.require_rank(b, 2)
        links += _product(call, call.add_intermediate(b, swapping(2, 0, 1)) if call.attributes.get("transB") else b)
        links += [] if alpha == 1 else [by_number("multiply", alpha)]
    if c is None:
        return call.add(call.x, *links)
    y = call.add_intermediate(call.x, *links)
    call.require_within("C", call.shape_of(c), call.shape(y))
    if isinstance(c, Constant):
        return call.add(y, with_constant("add", _times(c, beta), min(rank, 2)))
    return call.add(y, link("add", c if beta == 1 else call.add_intermediate(c, by_number("multiply", beta))))


@translates("MatMul")
def _matmul(call: NodeCall) -> Value:
    b = call.value(1)
    if not isinstance(b, Constant) or len(b.shape) != 2:
        return call.add(call.x, *_product(call, call.tensor(b)))
    if added := _added_bias(call, b.shape[1]):
        total, bias = added
        y = call.importer.merged[total] = call.add(call.x, _dense(call, b, bias))
        return y
    return call.add(call.x, _dense(call, b, None))


def _product(call: NodeCall, b: Tensor) -> list[LayerSpec]:
    """A vector is a matrix for the time being: a row on the left, and a column on the right."""
    before, added_axes = [], []
    if len(call.x_shape) == 1:
        before.append(link("unsqueeze", axes=[0]))
        added_axes.append(-2)
    if len(call.shape(b)) == 1:
        b = call.add_intermediate(b, link("unsqueeze", axes=[-1]))
        added_axes.append(-1)
    after = [link("squeeze", axes=added_axes)] if added_axes else []
    return [*before, link("matmul", b), *after]


def _added_bias(call: NodeCall, units: int) -> tuple[str, Constant] | None:
    """If the product goes only to an `Add` of a bias: the name of that sum, and the bias."""
    model, product = call.importer.model, call.node.outputs[0]
    readers = model.readers.get(product, ())
    if product in model.body.outputs or [each.type for each in readers] != ["Add"]:
        return None
    (add,) = readers
    if add.flaw or add.attributes:
        return None
    bias = call.importer.values.get(add.inputs[1 - add.inputs.index(product)])
    if isinstance(bias, Constant) and bias.shape == (units,) and not bias.is_symbolic:
        return add.outputs[0], bias
    return None


@translates("BatchNormalization")
def _batch_norm(call: NodeCall) -> Value:
    if call.attributes.get("training_mode"):
        raise Unsupported("in training mode", call.x_shape)
    if call.attributes.get("spatial", 1) != 1 and len(call.shape_of(call.value(1))) > 1:
        raise Unsupported("with `spatial` 0", call.x_shape)
    names = ("weight", "bias", "running_mean", "running_var")
    weights = {name: call.constant(index, name) for index, name in enumerate(names, start=1)}
    return call.add(call.x, call.learned("batch_norm", {"eps": call.attributes.get("epsilon")}, **weights))


@translates("InstanceNormalization", "GroupNormalization")
def _grouped_norm(call: NodeCall) -> Value:
    weights = {"weight": call.constant(1, "scale"), "bias": call.constant(2, "bias")}
    options = {"eps": call.attributes.get("epsilon")}
    if call.operator == "InstanceNormalization":
        return call.add(call.x, call.learned("instance_norm", options, **weights))
    groups = options["groups"] = call.attributes["num_groups"]
    if call.opset < 21:  # it had one factor for each group
        width = max(int(call.x_shape[1] // groups), 1)
        weights = {name: Constant.rearranged(lambda a: a.repeat(width), each) for name, each in weights.items()}
    return call.add(call.x, call.learned("group_norm", options, **weights))


@translates("LayerNormalization")
def _layer_norm(call: NodeCall) -> Value:
    rank = len(call.x_shape)
    count = rank - call.axis(call.attributes.get("axis", -1), rank)
    scale, bias = call.constant(1, "Scale"), call.optional_constant(2, "B")
    options = {"eps": call.attributes.get("epsilon"), "axes": list(range(-count, 0)) if count > 1 else None}
    if all(len(each.shape) == count and 1 not in each.shape for each in (scale, bias or scale)):
        options["center"] = None if bias else False
        return call.add(call.x, call.learned("layer_norm", options, weight=scale, bias=bias))
    call.require_within("Scale", scale.shape, call.x_shape)
    after = [with_constant("multiply", scale, rank)]
    if bias:
        call.require_within("B", bias.shape, call.x_shape)
        after.append(with_constant("add", bias, rank))
    return call.add(call.x, link("layer_norm", affine=False, **options), *after)


@translates("LRN")
def _response_norm(call: NodeCall) -> Value:
    given = call.attributes
    options = {"size": given["size"], "alpha": given.get("alpha"), "beta": given.get("beta"), "k": given.get("bias")}
    return call.add(call.x, LayerSpec("local_response_norm", options))


@translates("PRelu")
def _prelu(call: NodeCall) -> Value:
    slope, shape = call.value(1), call.x_shape
    if isinstance(slope, Constant) and len(slope.shape) <= len(shape):
        padded = (1,) * (len(shape) - len(slope.shape)) + slope.shape
        per_channel = padded[1:2] == (slope.size,) or (call.opset < 7 and len(slope.shape) == 1)
        if slope.size == 1 or per_channel:
            options = {"num_parameters": slope.size if slope.size > 1 else None}
            return call.add(call.x, call.learned("prelu", options, weight=slope.reshaped(slope.size)))
        if padded[0] == 1 and (shared := [axis for axis, size in enumerate(padded) if axis and size == 1]):
            return call.add(call.x, call.learned("prelu", {"shared_axes": shared}, weight=slope.reshaped(*padded[1:])))
    scaling = link("multiply", slope) if isinstance(slope, Tensor) else with_constant("multiply", slope, len(shape))
    return call.add(call.x, link("relu"), link("add", call.add_intermediate(call.x, link("clip", max=0), scaling)))
