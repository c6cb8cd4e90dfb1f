"""Arithmetic on constants. It is done on formulas too, so that Shape-Gather-Concat-Reshape holds for every size."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from convspec.dims import (
    Condition,
    Size,
    at_least,
    at_most,
    equal,
    fixed,
    maximum,
    minimum,
    negated,
)
from convspec.layers import Array, Needs
from convspec.readers.importing.ratios import Ratio, aligned, over, times
from convspec.readers.onnx.constants import Constant, check_short


def whole(value: Any) -> Any:
    """A size, from a value that must be one."""
    if not isinstance(value, Ratio):
        return value
    return value.numerator if value.denominator == 1 else fixed(value.numerator) / value.denominator


def wholes(constant: Constant) -> list[Any]:
    return [whole(item) for item in constant.items()]


def _decided(condition: Condition, size: Size) -> bool:
    """The one answer that a test of `size` has. If it has both, the size must be fixed first."""
    if not Needs().possible(condition):
        return False
    if Needs().possible(negated(condition)):
        fixed(size)
    return True


def truncated(dividend: Size, divisor: Size) -> Size:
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
    "Div": truncated,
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
    if not isinstance(a, float | Ratio) and not isinstance(b, float | Ratio):
        return _ON_SIZES[type](a, b)
    if type in ("Mul", "Div"):
        return _float(times(a, b) if type == "Mul" else over(a, b))
    first, second, below = aligned(a, b)
    result = _ON_SIZES[type](first, second)
    return result if isinstance(result, bool) else _float(Ratio(result, below))


def _float(ratio: Ratio) -> Ratio | float:
    return ratio.numerator / ratio.denominator if isinstance(ratio.numerator, int) else ratio


def _each(function: Callable[..., Any], *constants: Constant) -> Constant:
    """`function` on each value of constants that hold formulas."""
    check_short(np.broadcast_shapes(*(constant.shape for constant in constants)), *(each.largest for each in constants))
    arrays = [constant.array.astype(object) for constant in constants]
    return Constant.of(np.frompyfunc(function, len(arrays), 1)(*arrays))


def folded(type: str, a: Constant, b: Constant) -> Constant:
    if a.is_symbolic or b.is_symbolic:
        return _each(lambda x, y: _combined(type, x, y), a, b)
    return Constant.derived(np.broadcast_shapes(a.shape, b.shape), _ON_ARRAYS[type], a, b)


def rounded(constant: Constant, divide: Callable[[Size, Size], Size]) -> Constant:
    """Whole numbers, rounded as `divide` rounds."""

    def one(value: Any) -> Any:
        if isinstance(value, float):
            return divide(*value.as_integer_ratio())
        return divide(value.numerator, value.denominator) if isinstance(value, Ratio) else value

    return _each(one, constant)


def as_floats(constant: Constant) -> Constant:
    if not constant.is_symbolic:
        return constant.mapped(lambda array: array.astype(np.float32, copy=False))
    return _each(lambda value: value if isinstance(value, float | Ratio) else _float(Ratio(value)), constant)


def reduced(type: str, x: Constant, axes: tuple[int, ...], keepdims: bool) -> Constant:
    """One of the Reduce operators, on a constant."""
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape) if keepdims or axis not in axes)
    if x.is_symbolic and len(axes) == len(x.shape) and type != "mean":
        binary = {"prod": "Mul", "sum": "Add", "max": "Max", "min": "Min"}[type]
        return Constant.of(reduce(lambda a, b: _combined(binary, a, b), x.items())).reshaped(*shape)
    return Constant.derived(shape, lambda array: getattr(np, type)(array, axes, keepdims=keepdims), x)
