"""Makes formulas and conditions. Each function settles integers by itself, so fixed sizes never import SymPy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from convspec.dims.condition import Condition, Relation, all_of, is_related, negated
from convspec.dims.size import EXACT_DENOMINATOR, Size, float_floor

if TYPE_CHECKING:
    from convspec.dims.formula import Formula


def symbol(name: str) -> Formula:
    from convspec.dims import formula

    return formula.symbol(name)


def maximum(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return max(a, b)
    from convspec.dims.operations import Greater

    return Greater.apply(a, b)


def minimum(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    from convspec.dims.operations import Lesser

    return Lesser.apply(a, b)


def scaled(size: Size, scale: Size | float, bits: int = 64) -> Size:
    """`floor(size * scale)` as a framework computes it, in floats of that many bits."""
    if not isinstance(scale, float):
        return size * scale
    numerator, denominator = scale.as_integer_ratio()
    if denominator <= EXACT_DENOMINATOR:
        return size * numerator // denominator
    if isinstance(size, int):
        return float_floor(size, scale, bits)
    from convspec.dims.operations import FloatProduct

    return FloatProduct.apply(size, numerator, denominator, bits)


def _compare(value: Size, relation: Relation, modulus: int = 0) -> Condition:
    if isinstance(value, int):
        return is_related(value, relation, modulus)
    from convspec.dims.comparison import compare

    return compare(value, relation, modulus)


def equal(a: Size, b: Size) -> Condition:
    return a == b or _compare(a - b, "zero")


def unequal(a: Size, b: Size) -> Condition:
    return negated(equal(a, b))


def at_least(a: Size, b: Size) -> Condition:
    return _compare(a - b, "nonnegative")


def at_most(a: Size, b: Size) -> Condition:
    return _compare(b - a, "nonnegative")


def divisible(a: Size, divisor: Size) -> Condition:
    if not isinstance(divisor, int):
        return all_of([unequal(divisor, 0), equal(a % divisor, 0)])
    return divisor != 0 and _compare(a, "multiple", abs(divisor))
