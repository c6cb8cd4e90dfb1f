"""Arithmetic on constants. It is done on formulas too, so that Shape-Gather-Concat-Reshape holds for every size.

A constant that is computed from free sizes holds Python objects: a formula for an integer, a `Ratio` or an
`InexactFloat` for a float, and a `SymbolicBool` for a boolean. Wherever these cannot follow real floats exactly,
arithmetic raises `NotFixed`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from convspec import limits
from convspec.dims import (
    Condition,
    NotFixed,
    Size,
    all_of,
    any_of,
    at_least,
    at_most,
    divisible,
    equal,
    fixed,
    maximum,
    minimum,
    names_in,
    negated,
    product,
    scaled,
    unequal,
)
from convspec.dims.cases import where
from convspec.dims.operations import isqrt
from convspec.dims.size import EXACT_DENOMINATOR
from convspec.layers import Array, Needs
from convspec.readers.importing.errors import Unsupported
from convspec.readers.onnx.constants import ConstTensor, check_short


class SymbolicBool:
    """A boolean that depends on free sizes. It is no tuple, which NumPy would take for an axis."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition
        self.names = frozenset() if isinstance(condition, bool) else condition.names


class Ratio:
    """A float such as `H / 2`, as a formula over a positive integer. Like `SymbolicBool`, it must not be a tuple."""

    __slots__ = ("denominator", "numerator")

    def __init__(self, numerator: Size, denominator: int = 1) -> None:
        self.numerator = numerator
        self.denominator = denominator

    def __repr__(self) -> str:
        return str(self.numerator) if self.denominator == 1 else f"({self.numerator})/{self.denominator}"

    @property
    def names(self) -> frozenset[str]:
        return names_in(self.numerator)

    @property
    def rounded_by(self) -> int:
        """The odd part of the denominator. Unless that is 1, a float only comes near this value."""
        return self.denominator // (self.denominator & -self.denominator)


class InexactFloat:
    """A float, not below 0, of which only the whole part is known: a root, or a size times 0.1."""

    def __init__(self, floor: Size) -> None:
        self.floor = floor
        self.names = names_in(floor)


def plain(value: Any) -> Any:
    """A size or a plain number, from a value that must be one."""
    if isinstance(value, SymbolicBool):
        return where(value.condition, 1, 0)
    if isinstance(value, InexactFloat):
        raise _not_fixed(value.floor)
    if not isinstance(value, Ratio):
        return value
    return value.numerator if value.denominator == 1 else fixed(value.numerator) / value.denominator


def plain_items(constant: ConstTensor) -> list[Any]:
    return [plain(item) for item in constant.items()]


def condition_of(value: Any) -> Condition:
    """That a value is true, or is not 0."""
    if isinstance(value, SymbolicBool):
        return value.condition
    return bool(value) if isinstance(value, int | float) else unequal(plain(value), 0)


def truth(condition: Condition, need: Needs) -> SymbolicBool | bool:
    """A condition as a value: a plain boolean if the sizes that work all settle it alike."""
    return need.possible(condition) and (SymbolicBool(condition) if need.possible(negated(condition)) else True)


def truncated(dividend: Size, divisor: Size, need: Needs) -> Size:
    """Integer division towards zero, as ONNX has it."""
    if need.possible(at_most(divisor, -1)):
        return -truncated(dividend, -fixed(divisor), need)
    if not need.possible(at_most(dividend, -1)):
        return dividend // divisor
    return maximum(dividend, 0) // divisor - maximum(-dividend, 0) // divisor


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


ON_ARRAYS: dict[str, Callable[[Array, Array], Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "Mod": np.mod,
    "Fmod": np.fmod,
    "Max": np.maximum,
    "Min": np.minimum,
    "Pow": lambda a, b: np.power(a, b.astype(np.float32) if (b < 0).any() else b).astype(a.dtype),
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
}
_ON_SIZES: dict[str, Callable[[Size, Size], Size]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Mod": operator.mod,
    "Max": maximum,
    "Min": minimum,
}
_COMPARISONS: dict[str, Callable[[Size, Size], Condition]] = {
    "Equal": equal,
    "Less": lambda a, b: at_most(a, b - 1),
    "LessOrEqual": at_most,
    "Greater": lambda a, b: at_least(a, b + 1),
    "GreaterOrEqual": at_least,
}
_LOGIC: dict[str, Callable[[Condition, Condition], Condition]] = {
    "And": lambda p, q: all_of([p, q]),
    "Or": lambda p, q: any_of([p, q]),
    "Xor": lambda p, q: any_of([all_of([p, negated(q)]), all_of([q, negated(p)])]),
}


def combined(type: str, a: Any, b: Any, need: Needs) -> Any:
    """One operator on two values, either of which may depend on free sizes."""
    if isinstance(a, int | float) and isinstance(b, int | float):
        return ON_ARRAYS[type](np.asarray(a), np.asarray(b)).item()
    if type in _LOGIC:
        return truth(_LOGIC[type](condition_of(a), condition_of(b)), need)
    a, b = (plain(each) if isinstance(each, SymbolicBool | InexactFloat) else each for each in (a, b))
    if type == "Pow":
        return _power(a, b, need)
    is_float = isinstance(a, float | Ratio) or isinstance(b, float | Ratio)
    if is_float and type in ("Mul", "Div"):
        return _float_product(a, b, need) if type == "Mul" else _float_quotient(a, b)
    first, second, denominator = aligned(a, b) if is_float else (a, b, 1)
    if type in _COMPARISONS:
        return truth(_COMPARISONS[type](first, second), need)
    if type in ("Div", "Fmod"):
        quotient = truncated(first, second, need)
        result = quotient if type == "Div" else first - second * quotient
    else:
        result = _ON_SIZES[type](first, second)
    return _float(Ratio(result, denominator)) if is_float else result


def _float_product(a: Any, b: Any, need: Needs) -> Any:
    for size, scale in ((a, b), (b, a)):
        is_rounded = isinstance(scale, float) and 0 < scale < np.inf and not (scale * EXACT_DENOMINATOR).is_integer()
        if is_rounded and not need.possible(at_most(plain(size), -1)):
            return InexactFloat(scaled(plain(size), scale, 32 if float(np.float32(scale)) == scale else 64))
    p, q = _as_ratios(a, b)
    if _cancels(p, q) or _cancels(q, p):  # in floats, `1 / 49 * 49` is less than 1
        raise _not_fixed(p, q)
    return _float(Ratio(p.numerator * q.numerator, p.denominator * q.denominator))


def _float_quotient(a: Any, b: Any) -> Any:
    if isinstance(a, Ratio) and isinstance(b, Ratio) and a.denominator == b.denominator == 1:
        quotient = a.numerator // b.numerator
        if isinstance(quotient, int) and quotient * b.numerator == a.numerator:  # as in `2*H / H`
            return float(quotient)
    p, q = _as_ratios(a, b)
    if (p.numerator, p.denominator) == (q.numerator, q.denominator):
        return 1.0
    if not isinstance(q.numerator, int) or q.numerator == 0:
        raise _not_fixed(q, p)
    sign = -1 if q.numerator < 0 else 1
    return _float(Ratio(sign * p.numerator * q.denominator, sign * q.numerator * p.denominator))


def _power(base: Any, exponent: Any, need: Needs) -> Any:
    exponent = plain(exponent)
    if exponent == 0.5 and not need.possible(at_most(plain(base), -1)):
        root = isqrt(plain(base))
        if not isinstance(base, Ratio):
            return root
        return _float(Ratio(root)) if root * root == base.numerator else InexactFloat(root)
    if exponent not in range(limits.FORMULA_DEPTH):
        raise _not_fixed(base, exponent)
    power = product([plain(base)] * int(exponent))
    return _float(Ratio(power)) if isinstance(base, Ratio) else power


def aligned(first: Any, second: Any) -> tuple[Size, Size, int]:
    """Both numerators and their common denominator: for sums, remainders and comparisons."""
    a, b = _as_ratios(first, second)
    if math.gcd(a.rounded_by, b.rounded_by) > 1:  # two rounded thirds need not make a whole
        raise _not_fixed(a, b)
    return a.numerator * b.denominator, b.numerator * a.denominator, a.denominator * b.denominator


def _cancels(ratio: Ratio, factor: Ratio) -> bool:
    """Whether `factor` may make a whole number of a value that was rounded."""
    if isinstance(factor.numerator, int):
        return math.gcd(factor.numerator, ratio.rounded_by) > 1
    return ratio.rounded_by > 1


def _as_ratios(first: Any, second: Any) -> tuple[Ratio, Ratio]:
    def converted(value: Any) -> Ratio:
        if not isinstance(value, float):
            return value if isinstance(value, Ratio) else Ratio(value)
        if not (value * EXACT_DENOMINATOR).is_integer():
            raise _not_fixed(first, second)
        return Ratio(*value.as_integer_ratio())

    return converted(first), converted(second)


def _not_fixed(*operands: Any) -> NotFixed:
    """The error that names the first formula among them."""
    values = (each.numerator if isinstance(each, Ratio) else each for each in operands)
    return NotFixed(next(value for value in values if not isinstance(value, int | float)))


def _float(ratio: Ratio) -> Ratio | float:
    return ratio.numerator / ratio.denominator if isinstance(ratio.numerator, int) else ratio


def elementwise(function: Callable[..., Any], *constants: ConstTensor) -> ConstTensor:
    """`function` on each value of constants that hold formulas."""
    check_short(np.broadcast_shapes(*(one.shape for one in constants)), *(one.largest for one in constants))
    if not all(constant.is_readable for constant in constants):
        raise Unsupported("of sizes and weights")
    arrays = [constant.array.astype(object) for constant in constants]
    return ConstTensor.of(np.frompyfunc(function, len(arrays), 1)(*arrays))


def folded(type: str, a: ConstTensor, b: ConstTensor, need: Needs) -> ConstTensor:
    """A binary operator on two constants."""
    if a.is_symbolic or b.is_symbolic:
        return elementwise(lambda x, y: combined(type, x, y, need), a, b)
    return ConstTensor.derived(np.broadcast_shapes(a.shape, b.shape), ON_ARRAYS[type], a, b)


def selected(test: Any, a: Any, b: Any) -> Any:
    """`Where`, on single values."""
    if isinstance(condition := condition_of(test), bool):
        return a if condition else b
    if isinstance(a, bool | SymbolicBool):
        return SymbolicBool(
            any_of([all_of([condition, condition_of(a)]), all_of([negated(condition), condition_of(b)])])
        )
    if not isinstance(a, float | Ratio | InexactFloat):
        return where(condition, a, b)
    if isinstance(a, float) and isinstance(b, float) and not (a.is_integer() and b.is_integer()):
        raise _not_fixed(plain(test))
    first, second, denominator = aligned(*(plain(one) if isinstance(one, InexactFloat) else one for one in (a, b)))
    return _float(Ratio(where(condition, first, second), denominator))


def rounded(value: Any, how: str, need: Needs) -> Size:
    """A whole number, by `Floor`, by `Ceil`, or else towards zero."""
    if isinstance(value, InexactFloat) and how != "Ceil":
        return value.floor
    if not isinstance(value, float | Ratio):
        return plain(value)  # type: ignore[no-any-return]
    top, bottom = value.as_integer_ratio() if isinstance(value, float) else (value.numerator, value.denominator)
    if how in ("Floor", "Ceil"):
        return (top if how == "Floor" else top + bottom - 1) // bottom
    return truncated(top, bottom, need)


def sign(value: Any, need: Needs) -> Any:
    if isinstance(value, int | float):
        return np.sign(value).item()
    size = value.numerator if isinstance(value, Ratio) else plain(value)
    found = plain(truth(at_least(size, 1), need)) - plain(truth(at_most(size, -1), need))
    return as_float(found) if isinstance(value, Ratio) else found


def absolute(value: Any, need: Needs) -> Any:
    if isinstance(value, Ratio):
        return Ratio(absolute(value.numerator, need), value.denominator)
    if isinstance(value, int | float):
        return abs(value)
    return (
        maximum(value, -value) if not isinstance(value, InexactFloat) and need.possible(at_most(value, -1)) else value
    )


def nearest(value: Any) -> Size:
    """The nearest whole number, and of two the even one."""
    if not isinstance(value, Ratio):
        return round(value) if isinstance(value, float) else plain(value)
    doubled, unit = 2 * value.numerator + value.denominator, 2 * value.denominator
    return doubled // unit - where(divisible(doubled + unit, 2 * unit), 1, 0)


def as_float(value: Any) -> Any:
    return value if isinstance(value, float | Ratio | InexactFloat) else _float(Ratio(plain(value)))


def reduced(type: str, x: ConstTensor, axes: tuple[int, ...], keepdims: bool, need: Needs) -> ConstTensor:
    """A product, a sum, a maximum or a minimum over axes of a constant that holds formulas."""
    function = np.frompyfunc(lambda a, b: combined(type, a, b, need), 2, 1)
    array = reduce(lambda values, axis: function.reduce(values, axis, keepdims=True), axes, x.array)
    return ConstTensor.of(array if keepdims else array.squeeze(axes))
