"""ONNX's arithmetic and reductions."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from convspec.dims import fixed
from convspec.graph import Tensor
from convspec.readers.importing.idioms import by_number, by_stored
from convspec.readers.importing.links import LayerSpec, link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.onnx.call import NodeCall, Value, translates
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.folding import folded, reduced, wholes

_BINARY = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Pow": "power",
    "Max": "maximum",
    "Min": "minimum",
}


def with_constant(op: str, constant: Constant, rank: int, *, reverse: bool = False) -> LayerSpec:
    """Arithmetic between a tensor of `rank` axes and a constant."""
    if constant.size == 1 and len(constant.shape) <= rank and constant.is_loaded:
        (number,) = wholes(constant)
        return by_number(op, number if isinstance(number, float) else int(fixed(number)), reverse=reverse)
    if constant.is_symbolic:
        raise Unsupported("of a tensor and a list of free sizes")
    weight = constant.reshaped(*constant.shape or [1]).weight()
    return by_stored(op, weight, learned=constant.learned, reverse=reverse)


@translates(*_BINARY, "Sum", "Mean")
def _elementwise(call: NodeCall) -> Value:
    type = call.operator if call.operator in _BINARY else "Add"
    op, values = _BINARY[type], call.every_value()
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
    if call.operator == "Mean":
        links.append(by_number("divide", len(values)))
    return call.add(x, *links)


def _aligned(call: NodeCall, value: Value, axis: int) -> Value:
    shape = call.shape_of(value)
    missing = len(call.x_shape) - call.axis(axis, len(call.x_shape)) - len(shape)
    if isinstance(value, Constant):
        return value.reshaped(*value.shape, *[1] * missing)
    return call.add_intermediate(value, link("unsqueeze", axes=list(range(-missing, 0)))) if missing > 0 else value


@translates("Neg")
def _negative(call: NodeCall) -> Value:
    if isinstance(x := call.value(), Constant):
        return folded("Mul", x, Constant.of(np.int8(-1)))
    return call.add(x, by_number("multiply", -1))


@translates("Reciprocal")
def _reciprocal(call: NodeCall) -> Value:
    if isinstance(x := call.value(), Constant):
        return folded("Div", Constant.of(np.float32(1)), x)
    return call.add(x, by_number("divide", 1, reverse=True))


@translates("Abs", "Sqrt", "Exp", "Log", "Erf", "Sin", "Cos")
def _function(call: NodeCall) -> Value:
    x, name = call.value(), call.operator.lower()
    if isinstance(x, Constant) and not x.is_symbolic and name != "erf":
        return x.mapped(getattr(np, name))
    return call.add(call.x, link("math", op=name))


@translates("Identity")
def _identity(call: NodeCall) -> Value:
    # PyTorch stores equal weights once, and copies them with this. They are still separate parameters.
    x = call.value()
    return x.mapped(lambda array: array) if isinstance(x, Constant) else call.add(x)


@translates("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL2", "ReduceSumSquare")
def _reduce(call: NodeCall) -> Value:
    x, op, rank = call.value(), call.operator.removeprefix("Reduce").lower(), len(call.x_shape)
    axes = call.axes(1, rank) or []
    if not axes and not call.attributes.get("noop_with_empty_axes"):
        axes = list(range(rank))
    keepdims, squares = call.attributes.get("keepdims", 1) == 1, op in ("l2", "sumsquare")
    if isinstance(x, Constant) and not squares:
        return reduced(op, x, tuple(axes), keepdims)
    if op == "prod":
        raise Unsupported
    links = [by_number("power", 2)] if squares else []
    if op == "mean" and rank > 2 and sorted(axes) == list(range(2, rank)):
        links.append(link("global_avg_pool", keepdims=keepdims or None))
    elif axes:
        links.append(link("reduce", op="sum" if squares else op, axes=axes, keepdims=keepdims or None))
    if op == "l2":
        links.append(link("math", op="sqrt"))
    return call.add(call.x, *links)
