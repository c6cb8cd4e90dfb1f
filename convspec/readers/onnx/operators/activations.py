"""ONNX's activations, dropout and local response norm."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convspec.graph import Tensor
from convspec.readers.importing.idioms import by_number, clipping, softmax_over
from convspec.readers.importing.layer_spec import builtin
from convspec.readers.onnx.call import NodeCall, Value, translates
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.folding import folded
from convspec.readers.onnx.operators.arithmetic import on_constants, with_constant

_LAYERS: dict[str, tuple[str, dict[str, str]]] = {  # the layer, and the attribute that gives each of its options
    **{name: (name.lower(), {}) for name in ("Sigmoid", "Tanh", "Softplus", "Softsign", "Mish")},
    "HardSwish": ("hard_swish", {}),
    "LeakyRelu": ("leaky_relu", {"slope": "alpha"}),
    "Elu": ("elu", {"alpha": "alpha"}),
    "Gelu": ("gelu", {"approximate": "approximate"}),
    "com.microsoft.Gelu": ("gelu", {}),
    "LRN": ("local_response_norm", {"size": "size", "alpha": "alpha", "beta": "beta", "k": "bias"}),
}
_SELU_ALPHA, _SELU_GAMMA = 1.6732632, 1.050701
_LARGEST_FLOAT = 3.4e38  # what exporters write for "no bound"


@translates("Dropout")
def _dropout(call: NodeCall) -> Any:
    for index in (1, 2):
        call.require_shape(index)
    y = call.add(call.x, builtin("dropout", rate=None if call.is_unknown(1) else call.number(1, "ratio")))
    if call.is_unknown(2) or call.number(2, "training_mode"):
        call.without_values(y, "in training mode")
    return call.with_other_outputs(y, call.x_shape)


@translates(*_LAYERS)
def _activation(call: NodeCall) -> Value:
    type, attributes = _LAYERS[call.operator]
    return call.add(call.x, builtin(type, **{option: call.attributes.get(name) for option, name in attributes.items()}))


@translates("Selu")
def _selu(call: NodeCall) -> Value:
    alpha, gamma = call.attributes.get("alpha", _SELU_ALPHA), call.attributes.get("gamma", _SELU_GAMMA)
    if math.isclose(alpha, _SELU_ALPHA, rel_tol=1e-6) and math.isclose(gamma, _SELU_GAMMA, rel_tol=1e-6):
        return call.add(call.x, builtin("selu"))
    return call.add(call.x, builtin("elu", alpha=alpha), by_number("multiply", gamma))


@translates("Swish")
def _swish(call: NodeCall) -> Value:
    if (alpha := call.attributes.get("alpha", 1)) == 1:
        return call.add(call.x, builtin("silu"))
    return call.add(call.x, by_number("multiply", alpha), builtin("sigmoid"), builtin("multiply", call.x))


@translates("HardSigmoid")
def _hard_sigmoid(call: NodeCall) -> Value:
    alpha, beta = call.attributes.get("alpha", 0.2), call.attributes.get("beta", 0.5)
    if beta == 0.5:
        return call.add(call.x, builtin("hard_sigmoid", slope=alpha))
    return call.add(call.x, by_number("multiply", alpha), by_number("add", beta), clipping(0, 1))


@translates("Clip")
def _clip(call: NodeCall) -> Any:
    def bound(index: int, name: str) -> Any:
        number = call.number(index, name)
        return None if isinstance(number, float) and abs(number) > _LARGEST_FLOAT else number

    def fold(x: ConstTensor, *_: object) -> ConstTensor:
        for type, index, name in (("Max", 1, "min"), ("Min", 2, "max")):
            attribute = name in call.attributes and ConstTensor.of(np.float32(call.attributes[name]))
            limit = call.optional(index) or attribute
            x = folded(type, x, limit.reshaped(), call.builder.needs()) if isinstance(limit, ConstTensor) else x
        return x

    for index in (1, 2):
        call.require_within(index, (1,))
    if not isinstance(x := call.value(), Tensor) or call.is_unknown(1, 2):
        return on_constants(call, fold) or call.like_input("with bounds computed at run time")
    return call.add(x, clipping(bound(1, "min"), bound(2, "max")))


@translates("Softmax", "LogSoftmax")
def _softmax(call: NodeCall) -> Value:
    type = "softmax" if call.operator == "Softmax" else "log_softmax"
    if call.opset >= 13:
        return call.add(call.x, builtin(type, axis=call.attributes.get("axis")))
    first = call.axis(call.attributes.get("axis", 1), len(call.x_shape))
    return call.add(call.x, *softmax_over(type, first, call.x_shape))


@translates("PRelu")
def _prelu(call: NodeCall) -> Any:
    slope, shape = call.stored(1) or call.tensor(call.value(1)), call.x_shape
    if isinstance(slope, ConstTensor) and len(slope.shape) <= len(shape):
        padded = (1,) * (len(shape) - len(slope.shape)) + slope.shape
        per_channel = padded[1:2] == (slope.size,) or (call.opset < 7 and len(slope.shape) == 1)
        if slope.size == 1 or per_channel:
            options = {"num_parameters": slope.size if slope.size > 1 else None}
            return call.add(call.x, call.with_weights("prelu", options, weight=slope.reshaped(slope.size)))
        if padded[0] == 1 and (shared := [axis for axis, size in enumerate(padded) if axis and size == 1]):
            weight = slope.reshaped(*padded[1:])
            return call.add(call.x, call.with_weights("prelu", {"shared_axes": shared}, weight=weight))
    scaling = builtin("multiply", slope) if isinstance(slope, Tensor) else with_constant("multiply", slope, len(shape))
    below_zero = call.add_intermediate(call.x, builtin("clip", max=0), scaling)
    return call.add(call.x, builtin("relu"), builtin("add", below_zero))
