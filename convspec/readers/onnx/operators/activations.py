"""ONNX's activations, and dropout."""

from __future__ import annotations

import math
from typing import Any

from convspec.graph import Tensor
from convspec.readers.importing.idioms import by_number, clipping, softmax_over
from convspec.readers.importing.links import link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.onnx.call import NodeCall, Value, translates
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.folding import folded

_PLAIN = {
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "Softplus": "softplus",
    "Softsign": "softsign",
    "HardSwish": "hard_swish",
    "Mish": "mish",
}
_SELU_ALPHA, _SELU_GAMMA = 1.6732632, 1.050701
_LARGEST_FLOAT = 3.4e38  # what exporters write for "no bound"


@translates("Dropout")
def _dropout(call: NodeCall) -> Value:
    if call.number(2, "training_mode"):
        raise Unsupported("in training mode", call.x_shape)
    return call.add(call.x, link("dropout", rate=call.number(1, "ratio")))


@translates(*_PLAIN)
def _activation(call: NodeCall) -> Value:
    return call.add(call.x, link(_PLAIN[call.operator]))


@translates("LeakyRelu")
def _leaky_relu(call: NodeCall) -> Value:
    return call.add(call.x, link("leaky_relu", slope=call.attributes.get("alpha")))


@translates("Elu")
def _elu(call: NodeCall) -> Value:
    return call.add(call.x, link("elu", alpha=call.attributes.get("alpha")))


@translates("Selu")
def _selu(call: NodeCall) -> Value:
    alpha, gamma = call.attributes.get("alpha", _SELU_ALPHA), call.attributes.get("gamma", _SELU_GAMMA)
    if math.isclose(alpha, _SELU_ALPHA, rel_tol=1e-6) and math.isclose(gamma, _SELU_GAMMA, rel_tol=1e-6):
        return call.add(call.x, link("selu"))
    return call.add(call.x, link("elu", alpha=alpha), by_number("multiply", gamma))


@translates("Gelu")
def _gelu(call: NodeCall) -> Value:
    return call.add(call.x, link("gelu", approximate=call.attributes.get("approximate")))


@translates("Swish")
def _swish(call: NodeCall) -> Value:
    if (alpha := call.attributes.get("alpha", 1)) == 1:
        return call.add(call.x, link("silu"))
    return call.add(call.x, by_number("multiply", alpha), link("sigmoid"), link("multiply", call.x))


@translates("HardSigmoid")
def _hard_sigmoid(call: NodeCall) -> Value:
    alpha, beta = call.attributes.get("alpha", 0.2), call.attributes.get("beta", 0.5)
    if beta == 0.5:
        return call.add(call.x, link("hard_sigmoid", slope=alpha))
    return call.add(call.x, by_number("multiply", alpha), by_number("add", beta), clipping(0, 1))


@translates("Clip")
def _clip(call: NodeCall) -> Value:
    def bound(index: int, name: str) -> Any:
        number = call.number(index, name)
        return None if isinstance(number, float) and abs(number) > _LARGEST_FLOAT else number

    x, low, high = call.value(), bound(1, "min"), bound(2, "max")
    if isinstance(x, Tensor):
        return call.add(x, clipping(low, high))
    for type, number in (("Max", low), ("Min", high)):
        x = x if number is None else folded(type, x, Constant.of(number))
    return x


@translates("Softmax", "LogSoftmax")
def _softmax(call: NodeCall) -> Value:
    type = "softmax" if call.operator == "Softmax" else "log_softmax"
    if call.opset >= 13:
        return call.add(call.x, link(type, axis=call.attributes.get("axis")))
    first = call.axis(call.attributes.get("axis", 1), len(call.x_shape))
    return call.add(call.x, *softmax_over(type, first, call.x_shape))
