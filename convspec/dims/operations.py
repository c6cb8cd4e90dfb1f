"""What a formula can hold besides floor division: maxima, minima, square roots and float scales."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction

from convspec import limits
from convspec.dims.bounds import bounds
from convspec.dims.formula import Formula, Interval, Operation
from convspec.dims.printing import grouped
from convspec.dims.size import Size, Undecided, float_floor, product

_FLOAT_ERROR = {32: Fraction(1, 2**22), 64: Fraction(1, 2**51)}
"""Above the relative error of three roundings: of a size, of a scale and of their product."""


class Selection(Operation):
    """It equals one of its operands. `cases.selection_cases` says which, and when."""


class _Extreme(Selection):
    pick: Callable[..., float]

    @classmethod
    def apply(cls, *operands: Size) -> Size:
        a, b = operands
        low, high = bounds(a - b)
        if low >= 0 or high <= 0:
            return a if (low >= 0) == (cls.pick is max) else b
        return cls.of(*sorted(operands, key=lambda size: (isinstance(size, int), str(size))))

    def text(self) -> str:
        return f"{self.pick.__name__}({self.operands[0]}, {self.operands[1]})"

    def bounds(self, of: Callable[[Size], Interval]) -> Interval:
        (a, b), (c, d) = map(of, self.operands)
        return self.pick(a, c), self.pick(b, d)


class Greater(_Extreme):
    pick = max


class Lesser(_Extreme):
    pick = min


class Isqrt(Operation):
    """The whole part of a square root, which is 0 for a negative size."""

    @classmethod
    def apply(cls, *operands: Size) -> Size:
        return isqrt(*operands)

    def text(self) -> str:
        return f"isqrt({self.operands[0]})"

    def bounds(self, of: Callable[[Size], Interval]) -> Interval:
        low, high = of(self.operands[0])
        return math.isqrt(int(max(low, 0))), high if high == math.inf else math.isqrt(int(max(high, 0)))

    def first_to_reach(self, target: int) -> int | None:
        return target * target if target > 0 else None


def isqrt(size: Size) -> Size:
    if isinstance(size, int):
        return math.isqrt(max(size, 0))
    number, found = size.factors()
    if number > 0 and math.isqrt(number) ** 2 == number and found[::2] == found[1::2]:
        root = product(found[::2]) * math.isqrt(number)
        return Greater.apply(root, -root)
    return Isqrt.of(size)


class FloatProduct(Operation):
    """A size times a positive scale, in floating point: size, the scale as a fraction, and the float's bits.

    Every rounding keeps order, so the result never falls as the size rises.
    """

    @classmethod
    def apply(cls, *operands: Size) -> Size:
        size, numerator, denominator, bits = operands
        scale = int(numerator) / int(denominator)
        if isinstance(size, int):
            return float_floor(size, scale, int(bits))
        if scale < 0:
            raise Undecided(f"its scale, {scale}, is negative")
        return cls.of(*operands)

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
        return float_floor(size, self.scale, self.bits)

    def text(self) -> str:
        return f"floor({grouped(self.size)}*{self.scale})"

    def bounds(self, of: Callable[[Size], Interval]) -> Interval:
        a, b = of(self.size)
        low = -math.inf if a < -limits.INTEGER else self.at(int(min(a, limits.INTEGER)))
        return low, math.inf if b > limits.INTEGER else self.at(int(max(b, -limits.INTEGER)))

    def lines_around(self) -> list[tuple[Fraction, Fraction]]:
        if not isinstance(least := bounds(self.size)[0], int):
            return []
        # The product is off by at most error*|x|, where |x| <= x + 2*max(-least, 0). Flooring takes off less than 1.
        scale = Fraction(self.scale)
        error = scale * _FLOAT_ERROR[self.bits]
        slack = error * 2 * max(-least, 0)
        return [(scale - error, -slack - 1), (scale + error, slack)]

    def first_to_reach(self, target: int) -> int | None:
        sizes = range(-limits.INTEGER // 4, limits.INTEGER // 4)  # a range's length must fit a machine word
        index = bisect_left(sizes, target, key=self.at)
        return sizes[index] if 0 < index < len(sizes) else None
