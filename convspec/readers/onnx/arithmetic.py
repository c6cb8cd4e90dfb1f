"""ONNX operators that work value by value, and reductions."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from convspec.dims import fixed
from convspec.graph import Tensor
from convspec.readers.importing.idioms import by_number, by_stored, clipping, softmax_over
from convspec.readers.importing.links import Link, link
from convspec.readers.onnx.call import Call, Value, translates
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.sizes import folded, reduced, wholes
from convspec.readers.unsupported import Unsupported

_BINARY = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Pow": "power",
    "Max": "maximum",
    "Min": "minimum",
}
_PLAIN = {
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "Softplus": "softplus",
    "Softsign": "softsign",
    "HardSwish": "hard_swish",
    "Mish": "mish",
}
_LARGEST_FLOAT = 3.4e38  # what exporters write for "no bound"


def with_constant(op: str, constant: Constant, rank: int, *, reverse: bool = False) -> Link:
    """Arithmetic between a tensor of `rank` axes and a constant."""
    if constant.size == 1 and len(constant.shape) <= rank and constant.is_loaded:
        (number,) = wholes(constant)
        return by_number(op, number if isinstance(number, float) else int(fixed(number)), reverse=reverse)
    if constant.is_symbolic:
        raise Unsupported("of a tensor and a list of free sizes")
    weight = constant.reshaped(*constant.shape or [1]).weight()
    return by_stored(op, weight, learned=constant.learned, reverse=reverse)


@translates(*_BINARY, "Sum", "Mean")
def _elementwise(call: Call) -> Value:
    type = call.operator if call.operator in _BINARY else "Add"
    op, values = _BINARY[type], call.every_value()
    if call.operator not in ("Max", "Min", "Sum", "Mean") and len(values) != 2:
        raise ValueError(f"it takes 2 inputs, but gets {len(values)}")
    if call.attributes.get("broadcast") and "axis" in call.attributes:  # before operator set 7
        values[1] = _aligned(call, values[1], call.attributes["axis"])
    constants = [value for value in values if isinstance(value, Constant)]
    if not call.tensors:
        result = reduce(partial(folded, type), constants)
        return result.mapped(lambda array: array / len(values)) if call.operator == "Mean" else result
    x, *others = (value for value in values if isinstance(value, Tensor))
    if others and op == "power":
        raise Unsupported("with an exponent computed at run time")
    rank = max(len(call.shape(tensor)) for tensor in (x, *others))
    links = [link(op, *others)] if others else []
    links += (with_constant(op, constant, rank, reverse=constant is values[0]) for constant in constants)
    return call.add(x, *links, *([by_number("divide", len(values))] if call.operator == "Mean" else []))


def _aligned(call: Call, value: Value, axis: int) -> Value:
    shape = call.shape_of(value)
    missing = len(call.x_shape) - call.axis(axis, len(call.x_shape)) - len(shape)
    if isinstance(value, Constant):
        return value.reshaped(*value.shape, *[1] * missing)
    return call.aside(value, link("unsqueeze", axes=list(range(-missing, 0)))) if missing > 0 else value


@translates("Neg")
def _negative(call: Call) -> Value:
    x = call.value()
    return (
        folded("Mul", x, Constant.of(np.int8(-1)))
        if isinstance(x, Constant)
        else call.add(x, by_number("multiply", -1))
    )


@translates("Reciprocal")
def _reciprocal(call: Call) -> Value:
    if isinstance(x := call.value(), Constant):
        return folded("Div", Constant.of(np.float32(1)), x)
    return call.add(x, by_number("divide", 1, reverse=True))


@translates("Abs", "Sqrt", "Exp", "Log", "Erf", "Sin", "Cos")
def _function(call: Call) -> Value:
    x, name = call.value(), call.operator.lower()
    if isinstance(x, Constant) and not x.is_symbolic and name != "erf":
        return x.mapped(getattr(np, name))
    return call.add(call.x, link("math", op=name))


@translates("Identity")
def _identity(call: Call) -> Value:
    # PyTorch stores equal weights once, and copies them with this. They are still separate parameters.
    x = call.value()
    return x.mapped(lambda array: array) if isinstance(x, Constant) else call.add(x)


@translates("Dropout")
def _dropout(call: Call) -> Value:
    if call.number(2, "training_mode"):
        raise Unsupported("in training mode", call.x_shape)
    return call.add(call.x, link("dropout", rate=call.number(1, "ratio")))


@translates(*_PLAIN)
def _activation(call: Call) -> Value:
    return call.add(call.x, link(_PLAIN[call.operator]))


@translates("LeakyRelu")
def _leaky_relu(call: Call) -> Value:
    return call.add(call.x, link("leaky_relu", slope=call.attributes.get("alpha")))


@translates("Elu")
def _elu(call: Call) -> Value:
    return call.add(call.x, link("elu", alpha=call.attributes.get("alpha")))


@translates("Selu")
def _selu(call: Call) -> Value:
    usual = {"alpha": 1.6732632, "gamma": 1.050701}
    alpha, gamma = (call.attributes.get(name, value) for name, value in usual.items())
    if all(math.isclose(a, b, rel_tol=1e-6) for a, b in zip((alpha, gamma), usual.values(), strict=True)):
        return call.add(call.x, link("selu"))
    return call.add(call.x, link("elu", alpha=alpha), by_number("multiply", gamma))


@translates("Gelu")
def _gelu(call: Call) -> Value:
    return call.add(call.x, link("gelu", approximate=call.attributes.get("approximate")))


@translates("Swish")
def _swish(call: Call) -> Value:
    if (alpha := call.attributes.get("alpha", 1)) == 1:
        return call.add(call.x, link("silu"))
    return call.add(call.x, by_number("multiply", alpha), link("sigmoid"), link("multiply", call.x))


@translates("HardSigmoid")
def _hard_sigmoid(call: Call) -> Value:
    alpha, beta = call.attributes.get("alpha", 0.2), call.attributes.get("beta", 0.5)
    if beta == 0.5:
        return call.add(call.x, link("hard_sigmoid", slope=alpha))
    return call.add(call.x, by_number("multiply", alpha), by_number("add", beta), clipping(0, 1))


@translates("Clip")
def _clip(call: Call) -> Value:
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
def _softmax(call: Call) -> Value:
    type = "softmax" if call.operator == "Softmax" else "log_softmax"
    if call.opset >= 13:
        return call.add(call.x, link(type, axis=call.attributes.get("axis")))
    first = call.axis(call.attributes.get("axis", 1), len(call.x_shape))
    return call.add(call.x, *softmax_over(type, first, call.x_shape))


@translates("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL2", "ReduceSumSquare")
def _reduce(call: Call) -> Value:
    x, op, rank = call.value(), call.operator.removeprefix("Reduce").lower(), len(call.x_shape)
    axes = call.axes(1, rank) or ([] if call.attributes.get("noop_with_empty_axes") else list(range(rank)))
    keepdims, squares = bool(call.attributes.get("keepdims", 1)), op in ("l2", "sumsquare")
    if isinstance(x, Constant) and not squares:
        return reduced(op, x, tuple(axes), keepdims)
    if op == "prod":
        raise Unsupported
    links = [link("reduce", op="sum" if squares else op, axes=axes, keepdims=keepdims or None)] if axes else []
    if op == "mean" and rank > 2 and sorted(axes) == list(range(2, rank)):
        links = [link("global_avg_pool", keepdims=keepdims or None)]
    if squares:
        links = [by_number("power", 2), *links, *([link("math", op="sqrt")] if op == "l2" else [])]
    return call.add(call.x, *links)
