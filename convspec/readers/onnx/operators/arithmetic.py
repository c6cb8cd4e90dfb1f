"""ONNX's element-wise operators, and casts."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from convspec.dims import NotFixed, negated
from convspec.graph import Tensor
from convspec.layers import Needs
from convspec.readers.importing.errors import Unsupported
from convspec.readers.importing.idioms import FUNCTIONS, by_number, by_stored, raising_rank
from convspec.readers.importing.layer_spec import LayerSpec, builtin
from convspec.readers.onnx import folding
from convspec.readers.onnx.call import NodeCall, Value, is_integer, translates
from convspec.readers.onnx.constants import ConstTensor
from convspec.readers.onnx.folding import as_float, combined, condition_of, elementwise, folded, rounded
from convspec.readers.onnx.tensors import cast

_LAYERS = {
    "Add": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Pow": "power",
    "Max": "maximum",
    "Min": "minimum",
}
_WITHOUT_LAYERS = (
    *("Mod", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor"),
    *("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat"),
)
_KEEP_THEIR_SHAPE = (
    *("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh", "Tan", "Expm1", "Log1p"),
    *("IsInf", "IsNaN", "BitwiseNot", "BitCast", "RegexFullMatch", "Celu", "Shrink", "ThresholdedRelu"),
    *("Bernoulli", "RandomNormalLike", "RandomUniformLike"),
)
_HOLD_EVERY_SIZE = ("int32", "int64", "uint32", "uint64", "float32", "float64")


def with_constant(op: str, constant: ConstTensor, rank: int, *, reverse: bool = False) -> LayerSpec:
    """Arithmetic between a tensor of `rank` axes and a constant of plain numbers."""
    if constant.size == 1 and len(constant.shape) <= rank and constant.is_loaded:
        (number,) = constant.items()
        return by_number(op, number if isinstance(number, float) else int(number), reverse=reverse)
    weight = constant.reshaped(*constant.shape or [1]).weight()
    return by_stored(op, weight, learned=constant.learned, reverse=reverse)


def on_constants(call: NodeCall, fold: Callable[..., ConstTensor]) -> ConstTensor | None:
    """What `fold` makes of the inputs, if they are constants and formulas can follow it."""
    with suppress(NotFixed, Unsupported):
        return None if call.tensors else fold(*call.values)
    return None


@translates(*_LAYERS, "Sum", "Mean", *_WITHOUT_LAYERS)
def _elementwise(call: NodeCall) -> Any:
    type = "Add" if call.operator in ("Sum", "Mean") else "Fmod" if call.attributes.get("fmod") else call.operator
    values, need = call.every_value(), call.builder.needs()
    if call.attributes.get("broadcast") and "axis" in call.attributes:  # before operator set 7
        call.values[1] = values[1] = _aligned(call, values[1], call.attributes["axis"])
    if type in ("Div", "Mod", "Fmod") and is_integer(values[-1]):
        call.importer.indices.require_nonzero(call, values[-1])
    elif type == "Mod" and call.opset < 28:
        raise ValueError("`fmod` must be 1 for floats")
    if not call.tensors:
        call.broadcast(*map(call.shape_of, values))
    is_folded = type in folding.ON_ARRAYS and call.operator != "Mean"
    if is_folded and (constant := on_constants(call, lambda *given: reduce(partial(folded, type, need=need), given))):
        return constant
    tensors = [value for value in values if isinstance(value, Tensor)]
    constants = [value for value in values if isinstance(value, ConstTensor)]
    has_layers = type in _LAYERS and tensors and all(one.size and not one.is_symbolic for one in constants)
    if not has_layers or (type == "Pow" and len(tensors) > 1):
        form = "of values computed at run time" if type in _LAYERS else ""
        return call.result(call.broadcast(*map(call.shape_of, values)), form=form, pointwise=len(tensors) == 1)
    op, rank = _LAYERS[type], max(len(call.shape(tensor)) for tensor in tensors)
    for index, x in enumerate(tensors):  # so that it is not taken for a batch that has landed on another axis
        if x in call.importer.batchless and call.shape(x):
            tensors[index] = call.add_intermediate(x, *raising_rank(len(call.shape(x)), rank))
    chain = [builtin(op, *tensors[1:])] if tensors[1:] else []
    chain += (with_constant(op, constant, rank, reverse=constant is values[0]) for constant in constants)
    if call.operator == "Mean":
        chain.append(by_number("divide", len(values)))
    y = call.add(tensors[0], *chain)
    return call.without_values(y, "of integers") if type == "Div" and is_integer(values[0]) else y


def _aligned(call: NodeCall, value: Value, axis: int) -> Value:
    """The second operand, with its axes at those of the first from `axis` on."""
    rank, first = len(call.x_shape), call.axis(axis, len(call.x_shape))
    end = first + len(call.shape_of(value))
    if isinstance(value, ConstTensor):
        return value.reshaped(*value.shape, *[1] * (rank - end))
    axes = [*range(first), *range(end, rank)]
    return call.add_intermediate(value, builtin("unsqueeze", axes=axes)) if axes and end <= rank else value


@translates("Where")
def _where(call: NodeCall) -> Any:
    shape = call.broadcast(*map(call.shape_of, call.every_value()))

    def fold(*constants: ConstTensor) -> ConstTensor:
        if any(constant.is_symbolic for constant in constants):
            return elementwise(folding.selected, *constants)
        return ConstTensor.derived(shape, np.where, *constants)

    return on_constants(call, fold) or call.result(shape)


@translates(*_KEEP_THEIR_SHAPE)
def _keeps_its_shape(call: NodeCall) -> Any:
    return call.like_input()


class _Unary(NamedTuple):
    """What an operator does to each value of a constant's array, of a constant's formulas, and of a tensor."""

    on_arrays: Callable[[Any], Any] | None
    on_formulas: Callable[[Any, Needs], Any] | None = None
    layers: tuple[LayerSpec, ...] = ()


_NEGATE, _FLOOR = FUNCTIONS["negative"], FUNCTIONS["floor"]
_UNARY = {
    **{
        name: _Unary(getattr(np, name.lower()), None, (FUNCTIONS[name.lower()],))
        for name in ("Exp", "Log", "Sin", "Cos", "Reciprocal")
    },
    "Erf": _Unary(None, None, (FUNCTIONS["erf"],)),
    "Neg": _Unary(np.negative, lambda a, need: combined("Mul", a, -1, need), (_NEGATE,)),
    "Relu": _Unary(lambda a: np.maximum(a, 0), lambda a, need: combined("Max", a, 0, need), (builtin("relu"),)),
    "Abs": _Unary(np.abs, folding.absolute, (FUNCTIONS["abs"],)),
    "Sqrt": _Unary(np.sqrt, lambda a, need: combined("Pow", a, 0.5, need), (FUNCTIONS["sqrt"],)),
    "Floor": _Unary(np.floor, lambda a, need: as_float(rounded(a, "Floor", need)), (_FLOOR,)),
    "Ceil": _Unary(np.ceil, lambda a, need: as_float(rounded(a, "Ceil", need)), (_NEGATE, _FLOOR, _NEGATE)),
    "Round": _Unary(np.round, lambda a, _: as_float(folding.nearest(a))),
    "Sign": _Unary(np.sign, folding.sign),
    "Not": _Unary(np.logical_not, lambda a, need: folding.truth(negated(condition_of(a)), need)),
}


@translates(*_UNARY)
def _unary(call: NodeCall) -> Any:
    return _apply_unary(call, _UNARY[call.operator])


def _apply_unary(call: NodeCall, rule: _Unary) -> Any:
    x, (on_arrays, on_formulas, layers) = call.value(), rule
    if isinstance(x, ConstTensor) and x.is_symbolic:
        need = call.builder.needs()
        constant = on_formulas and on_constants(call, lambda *_: elementwise(lambda a: on_formulas(a, need), x))
        return constant or call.like_input("of sizes")
    if isinstance(x, ConstTensor) and on_arrays:
        return x.mapped(on_arrays)
    return call.add(call.x, *layers) if layers and (isinstance(x, Tensor) or x.size) else call.like_input()


@translates("Identity")
def _identity(call: NodeCall) -> Any:
    # PyTorch stores equal weights once, and copies them with this. They are still separate parameters.
    x = call.values[0]
    return x.mapped(lambda array: array) if isinstance(x, ConstTensor) else call.add(x) if isinstance(x, Tensor) else x


@translates("Cast", "CastLike")
def _cast(call: NodeCall) -> Any:
    x, to = call.value(), call.types[0]
    if to is None or "string" in (to, x.dtype):
        return call.like_input()
    if isinstance(x, ConstTensor):
        call = call.with_inputs([x])  # `CastLike` reads only the type of its second input

        def on_formulas(value: Any, need: Needs) -> Any:
            if to == "bool":
                return folding.truth(condition_of(value), need)
            if to not in _HOLD_EVERY_SIZE:
                raise Unsupported
            return as_float(value) if "float" in to else rounded(value, "Cast", need)

        return _apply_unary(call, _Unary(lambda array: cast(array, to), on_formulas))
    # The executor has one float type for the whole network, which holds the values of booleans and integers too.
    is_float = to in ("float32", "float64", "float16", "bfloat16")
    keeps_values = is_float or x.dtype in (to, "bool") or (is_integer(x) and to == "int64")
    return call.add(x) if keeps_values else call.like_input(f"to {to}")
