"""ONNX operators that make constants, or that convspec reads only on constants and shapes."""

from __future__ import annotations

import operator

import numpy as np

from convspec.dims import (
    ceil_div,
    product,
)
from convspec.graph import Tensor
from convspec.readers.importing.idioms import by_number
from convspec.readers.importing.links import link
from convspec.readers.importing.unsupported import Unsupported
from convspec.readers.onnx.call import NodeCall, Value, translates
from convspec.readers.onnx.constants import Constant
from convspec.readers.onnx.folding import as_floats, folded, rounded, truncated, wholes


def _constants(call: NodeCall) -> list[Constant]:
    if call.tensors:
        raise Unsupported
    return [call.constant(index, "input") for index in range(len(call.values))]


@translates("Mod", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or")
def _only_on_constants(call: NodeCall) -> Value:
    a, b = _constants(call)
    if call.attributes.get("fmod"):
        return folded("Sub", a, folded("Mul", b, rounded(folded("Div", a, b), truncated)))
    return folded(call.operator, a, b)


@translates("Not")
def _not(call: NodeCall) -> Value:
    return _constants(call)[0].mapped(np.logical_not)


@translates("Where")
def _where(call: NodeCall) -> Value:
    condition, a, b = _constants(call)
    return Constant.derived(np.broadcast_shapes(condition.shape, a.shape, b.shape), np.where, condition, a, b)


@translates("Floor", "Ceil")
def _round(call: NodeCall) -> Value:
    down, x = call.operator == "Floor", call.value()
    if isinstance(x, Tensor):
        negate = [] if down else [by_number("multiply", -1)]
        return call.add(x, *negate, link("math", op="floor"), *negate)
    if x.is_symbolic:
        return as_floats(rounded(x, operator.floordiv if down else ceil_div))
    return x.mapped(np.floor if down else np.ceil)


_FLOAT_TYPES = (1, 10, 11, 16, "FLOAT", "FLOAT16", "DOUBLE")  # names before operator set 6, then numbers
_INTEGER_TYPES = (6, 7, "INT32", "INT64")
_BOOL_TYPES = (9, "BOOL")


@translates("Cast")
def _cast(call: NodeCall) -> Value:
    x, to = call.value(), call.attributes["to"]
    if to in _FLOAT_TYPES:  # the executor has one precision for the whole network
        return call.add(x) if isinstance(x, Tensor) else as_floats(x)
    if isinstance(x, Constant) and to in _INTEGER_TYPES:
        return rounded(x, truncated) if x.is_symbolic else x.mapped(lambda array: array.astype(np.int64))
    if isinstance(x, Constant) and to in _BOOL_TYPES:
        return x.mapped(lambda array: array.astype(bool))
    raise Unsupported("to a type that is not a float", call.x_shape)


@translates("CastLike")
def _cast_like(call: NodeCall) -> Value:
    x, like = call.value(), call.value(1)
    if isinstance(like, Constant) and like.is_loaded and like.array.dtype.kind != "f":
        raise Unsupported("to a type that is not a float", call.x_shape)
    return call.add(x) if isinstance(x, Tensor) else as_floats(x)


@translates("Constant")
def _constant(call: NodeCall) -> Value:
    ((name, value),) = call.attributes.items()
    if isinstance(value, Constant):
        return value
    if name not in ("value_int", "value_ints", "value_float", "value_floats"):
        raise Unsupported(f"with `{name}`")
    return Constant.of(np.array(value, np.int64 if "int" in name else np.float32))


@translates("ConstantOfShape")
def _filled(call: NodeCall) -> Value:
    given, shape = call.constant(0, "shape"), tuple(call.needed(0, "shape"))
    fill = call.attributes.get("value", Constant.of(np.float32(0))).reshaped()
    if given.is_symbolic:
        return call.add(call.tensor(fill.reshaped(1)), link("expand", shape=shape))
    filled = Constant.derived(shape, lambda value: np.broadcast_to(value, shape), fill)
    filled.learned = given.learned  # which is how ONNX's own test models leave out their weights
    return filled


@translates("Shape")
def _shape(call: NodeCall) -> Value:
    return Constant.of(np.array(call.x_shape[call.attributes.get("start") : call.attributes.get("end")], object))


@translates("Size")
def _size(call: NodeCall) -> Value:
    return Constant.of(product(call.x_shape))


@translates("Range")
def _range(call: NodeCall) -> Value:
    bounds = _constants(call)
    start, limit, step = (wholes(each)[0] for each in bounds)
    count = max(-int((start - limit) // step), 0)
    return Constant.derived((count,), lambda a, _, d: (a + d * np.arange(count)).astype(a.dtype), *bounds)
