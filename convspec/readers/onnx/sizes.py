"""Arithmetic on shapes. It is done on formulas, so that Shape-Gather-Concat-Reshape holds for every size."""

from __future__ import annotations

import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from convspec.dims import (
    Condition,
    NotFixed,
    Size,
    at_least,
    at_most,
    ceil_div,
    equal,
    fixed,
    maximum,
    minimum,
    negated,
    product,
)
from convspec.dims.size import EXACT_DENOMINATOR
from convspec.graph import Tensor
from convspec.layers import Array, Needs
from convspec.readers.importing.links import link
from convspec.readers.onnx.call import Call, Value, translates
from convspec.readers.onnx.constants import Constant, check_short
from convspec.readers.unsupported import Unsupported


class Real:
    """A float that depends on free sizes: a formula over a positive number."""

    def __init__(self, numerator: Size, denominator: int = 1) -> None:
        self.numerator = numerator
        self.denominator = denominator


def whole(value: Any) -> Any:
    """A size, from a value that must be one."""
    if not isinstance(value, Real):
        return value
    return value.numerator if value.denominator == 1 else fixed(value.numerator) / value.denominator


def wholes(constant: Constant) -> list[Any]:
    return [whole(item) for item in constant.items()]


def _exact(value: Any, beside: Any) -> Real:
    """`value` as a fraction. A float that would round makes the result wait for the sizes in `beside`."""
    if not isinstance(value, float):
        return value if isinstance(value, Real) else Real(value)
    fraction = Fraction(value)
    if fraction.denominator > EXACT_DENOMINATOR:
        raise NotFixed(getattr(beside, "numerator", beside))
    return Real(fraction.numerator, fraction.denominator)


def _decided(condition: Condition, size: Size) -> bool:
    if not Needs().possible(condition):
        return False
    if Needs().possible(negated(condition)):
        fixed(size)
    return True


def _truncated(dividend: Size, divisor: Size) -> Size:
    """ONNX divides integers towards zero."""
    if _decided(at_most(divisor, -1), divisor):
        dividend, divisor = -dividend, -divisor
    if not Needs().possible(at_most(dividend, -1)):
        return dividend // divisor
    return maximum(dividend, 0) // divisor - maximum(-dividend, 0) // divisor


_ON_SIZES: dict[str, Callable[[Size, Size], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _truncated,
    "Mod": operator.mod,
    "Max": maximum,
    "Min": minimum,
    "Equal": lambda a, b: _decided(equal(a, b), a - b),
    "Less": lambda a, b: _decided(at_most(a, b - 1), a - b),
    "LessOrEqual": lambda a, b: _decided(at_most(a, b), a - b),
    "Greater": lambda a, b: _decided(at_least(a, b + 1), a - b),
    "GreaterOrEqual": lambda a, b: _decided(at_least(a, b), a - b),
}
_ON_ARRAYS: dict[str, Callable[[Array, Array], Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b,
    "Mod": np.mod,
    "Max": np.maximum,
    "Min": np.minimum,
    "Pow": lambda a, b: np.power(a, b).astype(a.dtype),
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
}


def _combined(type: str, a: Any, b: Any) -> Any:
    """One operator on two values, either of which may be a formula."""
    if type not in _ON_SIZES or all(isinstance(each, int | float) for each in (a, b)):
        numbers = (each if isinstance(each, float) else fixed(whole(each)) for each in (a, b))
        return _ON_ARRAYS[type](*map(np.asarray, numbers)).item()
    if not isinstance(a, float | Real) and not isinstance(b, float | Real):
        return _ON_SIZES[type](a, b)
    a, b = _exact(a, b), _exact(b, a)
    if type == "Mul":
        return _real(a.numerator * b.numerator, a.denominator * b.denominator)
    if type == "Div":
        if (a.numerator, a.denominator) == (b.numerator, b.denominator):
            return 1.0
        sign = -1 if b.numerator < 0 else 1
        return _real(sign * a.numerator * b.denominator, sign * b.numerator * a.denominator)
    result = _ON_SIZES[type](a.numerator * b.denominator, b.numerator * a.denominator)
    return result if isinstance(result, bool) else _real(result, a.denominator * b.denominator)


def _real(numerator: Size, denominator: int) -> Real | float:
    return numerator / denominator if isinstance(numerator, int) else Real(numerator, denominator)


def _each(function: Callable[..., Any], *constants: Constant) -> Constant:
    """`function` on each value of constants that hold formulas."""
    check_short(np.broadcast_shapes(*(constant.shape for constant in constants)))
    arrays = [constant.array.astype(object) for constant in constants]
    return Constant.of(np.frompyfunc(function, len(arrays), 1)(*arrays))


def folded(type: str, a: Constant, b: Constant) -> Constant:
    if a.is_symbolic or b.is_symbolic:
        return _each(lambda x, y: _combined(type, x, y), a, b)
    return Constant.derived(np.broadcast_shapes(a.shape, b.shape), _ON_ARRAYS[type], a, b)


def _constants(call: Call) -> list[Constant]:
    if call.tensors:
        raise Unsupported
    return [call.constant(index, "input") for index in range(len(call.values) or 1)]


@translates("Mod", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or")
def _only_on_constants(call: Call) -> Value:
    a, b = _constants(call)
    if call.attributes.get("fmod"):
        return folded("Sub", a, folded("Mul", b, _rounded(folded("Div", a, b), _truncated)))
    return folded(call.operator, a, b)


@translates("Not")
def _not(call: Call) -> Value:
    return _constants(call)[0].mapped(np.logical_not)


@translates("Where")
def _where(call: Call) -> Value:
    condition, a, b = _constants(call)
    return Constant.derived(np.broadcast_shapes(condition.shape, a.shape, b.shape), np.where, condition, a, b)


def _rounded(constant: Constant, divide: Callable[[Size, Size], Size]) -> Constant:
    def one(value: Any) -> Any:
        if isinstance(value, float):
            return divide(*value.as_integer_ratio())
        return divide(value.numerator, value.denominator) if isinstance(value, Real) else value

    return _each(one, constant)


def _as_floats(constant: Constant) -> Constant:
    if not constant.is_symbolic:
        return constant.mapped(lambda array: array.astype(np.float32, copy=False))
    return _each(lambda value: value if isinstance(value, float | Real) else _real(value, 1), constant)


@translates("Floor", "Ceil")
def _round(call: Call) -> Value:
    down, x = call.operator == "Floor", call.value()
    if isinstance(x, Tensor):
        negate = [] if down else [link("arithmetic", op="multiply", value=-1)]
        return call.add(x, *negate, link("math", op="floor"), *negate)
    if x.is_symbolic:
        return _as_floats(_rounded(x, operator.floordiv if down else ceil_div))
    return x.mapped(np.floor if down else np.ceil)


_FLOAT_TYPES = (1, 10, 11, 16, "FLOAT", "FLOAT16", "DOUBLE")  # names before operator set 6, then numbers
_INTEGER_TYPES = (6, 7, "INT32", "INT64")
_BOOL_TYPES = (9, "BOOL")


@translates("Cast")
def _cast(call: Call) -> Value:
    x, to = call.value(), call.attributes["to"]
    if to in _FLOAT_TYPES:  # the executor has one precision for the whole network
        return call.add(x) if isinstance(x, Tensor) else _as_floats(x)
    if isinstance(x, Constant) and to in _INTEGER_TYPES:
        return _rounded(x, _truncated) if x.is_symbolic else x.mapped(lambda array: array.astype(np.int64))
    if isinstance(x, Constant) and to in _BOOL_TYPES:
        return x.mapped(lambda array: array.astype(bool))
    raise Unsupported("to a type that is not a float", call.x_shape)


@translates("CastLike")
def _cast_like(call: Call) -> Value:
    x, like = call.value(), call.value(1)
    if isinstance(like, Constant) and like.is_loaded and like.array.dtype.kind != "f":
        raise Unsupported("to a type that is not a float", call.x_shape)
    return call.add(x) if isinstance(x, Tensor) else _as_floats(x)


@translates("Constant")
def _constant(call: Call) -> Value:
    ((name, value),) = call.attributes.items()
    if isinstance(value, Constant):
        return value
    if name not in ("value_int", "value_ints", "value_float", "value_floats"):
        raise Unsupported(f"with `{name}`")
    return Constant.of(np.array(value, np.int64 if "int" in name else np.float32))


@translates("ConstantOfShape")
def _filled(call: Call) -> Value:
    given = call.constant(0, "shape")
    shape, fill = tuple(given.items()), call.attributes.get("value", Constant.of(np.float32(0))).reshaped()
    if given.is_symbolic:
        return call.add(call.tensor(fill), link("expand", shape=shape))
    filled = Constant.derived(shape, lambda value: np.broadcast_to(value, shape), fill)
    filled.learned = given.learned  # which is how ONNX's own test models leave out their weights
    return filled


@translates("Shape")
def _shape(call: Call) -> Value:
    return Constant.of(np.array(call.x_shape[call.attributes.get("start") : call.attributes.get("end")], object))


@translates("Size")
def _size(call: Call) -> Value:
    return Constant.of(product(call.x_shape))


@translates("Range")
def _range(call: Call) -> Value:
    bounds = _constants(call)
    start, limit, step = (wholes(each)[0] for each in bounds)
    count = max(-int((start - limit) // step), 0)
    return Constant.derived((count,), lambda a, _, d: (a + d * np.arange(count)).astype(a.dtype), *bounds)


def reduced(type: str, x: Constant, axes: tuple[int, ...], keepdims: bool) -> Constant:
    """One of the Reduce operators, on a constant."""
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape) if keepdims or axis not in axes)
    if x.is_symbolic and len(axes) == len(x.shape) and type != "mean":
        binary = {"prod": "Mul", "sum": "Add", "max": "Max", "min": "Min"}[type]
        return Constant.of(reduce(lambda a, b: _combined(binary, a, b), x.items())).reshaped(*shape)
    return Constant.derived(shape, lambda array: getattr(np, type)(array, axes, keepdims=keepdims), x)
