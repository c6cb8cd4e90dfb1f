"""What a formula can hold besides floor division: maxima, minima, piecewise sizes, square roots and float scales."""

from __future__ import annotations

import math

from convspec.dims.condition import Condition, Junction, compare
from convspec.dims.formula import Formula, Operation, factors
from convspec.dims.size import Size, Undecided, maximum, minimum, product, scaled


class Selection(Operation):
    """It equals one of its operands. `cases` says which, and when."""


class Greater(Selection):
    @staticmethod
    def apply(*operands: Size) -> Size:
        return maximum(*operands)


class Lesser(Selection):
    @staticmethod
    def apply(*operands: Size) -> Size:
        return minimum(*operands)


class Where(Selection):
    """One size if a comparison holds, and another if not: its value, its relation as a number, and the two sizes."""

    ZERO, NONNEGATIVE = 0, -1  # any other number is a modulus

    @staticmethod
    def apply(*operands: Size) -> Size:
        value, relation, if_so, if_not = operands
        return where(Where._compared(value, int(relation)), if_so, if_not)

    @staticmethod
    def _compared(value: Size, relation: int) -> Condition:
        if relation > 0:
            return compare(value, "multiple", relation)
        return compare(value, "zero" if relation == Where.ZERO else "nonnegative")

    @property
    def condition(self) -> Condition:
        return self._compared(self.operands[0], int(self.operands[1]))


class Isqrt(Operation):
    """The whole part of a square root, which is 0 for a negative size."""

    @staticmethod
    def apply(*operands: Size) -> Size:
        return isqrt(*operands)


class FloatProduct(Operation):
    """A size times a positive scale, in floating point: size, the scale as a fraction, and the float's bits.

    Every rounding keeps order, so the result never falls as the size rises.
    """

    @staticmethod
    def apply(*operands: Size) -> Size:
        size, numerator, denominator, bits = operands
        return scaled(size, int(numerator) / int(denominator), int(bits))

    @property
    def size(self) -> Formula:
        return self.formulas[0]

    @property
    def scale(self) -> float:
        return int(self.operands[1]) / int(self.operands[2])

    @property
    def bits(self) -> int:
        return int(self.operands[3])

    def at(self, size: int) -> int:
        return int(scaled(size, self.scale, self.bits))


def float_product(size: Formula, scale: float, bits: int) -> Formula:
    if scale < 0:
        raise Undecided(f"its scale, {scale}, is negative")
    return FloatProduct.of(size, *scale.as_integer_ratio(), bits)


def where(condition: Condition, if_so: Size, if_not: Size) -> Size:
    """A piecewise size."""
    if isinstance(condition, bool) or if_so == if_not:
        return if_not if condition is False else if_so
    if isinstance(condition, Junction):
        first, rest = condition.parts[0], where(condition.with_parts(condition.parts[1:]), if_so, if_not)
        return where(first, rest, if_not) if condition.every else where(first, if_so, rest)
    relation = {"zero": Where.ZERO, "nonnegative": Where.NONNEGATIVE}.get(condition.relation, condition.modulus)
    return Where.of(condition.value, relation, *((if_so, if_not) if condition.affirmed else (if_not, if_so)))


def isqrt(size: Size) -> Size:
    if isinstance(size, int):
        return math.isqrt(max(size, 0))
    number, found = factors(size)
    if number > 0 and math.isqrt(number) ** 2 == number and found[::2] == found[1::2]:
        root = product(found[::2]) * math.isqrt(number)
        return maximum(root, -root)
    return Isqrt.of(size)
