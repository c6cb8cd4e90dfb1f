"""Floats that a model computes from free sizes, such as `h / 2` on its way to `ceil`.

They are kept as fractions. Wherever floats would give another answer than fractions do, `NotFixed` is raised.
"""

from __future__ import annotations

import math
from typing import TypeAlias

from convspec.dims import NotFixed, Size, names_in
from convspec.dims.size import EXACT_DENOMINATOR


class Ratio:
    """A formula over a positive number. It is no tuple, which NumPy would take for an axis."""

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


Operand: TypeAlias = "Ratio | Size | float"


def times(first: Operand, second: Operand) -> Ratio:
    a, b = _as_ratios(first, second)
    if _cancels(a, b) or _cancels(b, a):  # in floats, `1 / 49 * 49` is less than 1
        raise not_fixed(a, b)
    return Ratio(a.numerator * b.numerator, a.denominator * b.denominator)


def over(first: Operand, second: Operand) -> Ratio:
    a, b = _as_ratios(first, second)
    if (a.numerator, a.denominator) == (b.numerator, b.denominator):
        return Ratio(1)
    if not isinstance(b.numerator, int) or b.numerator == 0:
        raise not_fixed(b, a)
    sign = -1 if b.numerator < 0 else 1
    return Ratio(sign * a.numerator * b.denominator, sign * b.numerator * a.denominator)


def aligned(first: Operand, second: Operand) -> tuple[Size, Size, int]:
    """Both numerators and their common denominator: for sums, remainders and comparisons."""
    a, b = _as_ratios(first, second)
    if math.gcd(a.rounded_by, b.rounded_by) > 1:  # two rounded thirds need not make a whole
        raise not_fixed(a, b)
    return a.numerator * b.denominator, b.numerator * a.denominator, a.denominator * b.denominator


def _cancels(ratio: Ratio, factor: Ratio) -> bool:
    """Whether `factor` may make a whole number of a value that was rounded."""
    if isinstance(factor.numerator, int):
        return math.gcd(factor.numerator, ratio.rounded_by) > 1
    return ratio.rounded_by > 1


def _as_ratios(first: Operand, second: Operand) -> tuple[Ratio, Ratio]:
    def converted(value: Operand) -> Ratio:
        if not isinstance(value, float):
            return value if isinstance(value, Ratio) else Ratio(value)
        if not (value * EXACT_DENOMINATOR).is_integer():
            raise not_fixed(first, second)
        return Ratio(*value.as_integer_ratio())

    return converted(first), converted(second)


def not_fixed(*operands: Operand) -> NotFixed:
    """The error that names the first formula among them."""
    values = (each.numerator if isinstance(each, Ratio) else each for each in operands)
    return NotFixed(next(value for value in values if not isinstance(value, int | float)))
