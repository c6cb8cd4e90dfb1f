"""Sound bounds on a formula: its value always lies between them, though it may not reach them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from convspec import limits
from convspec.dims.formula import Expr, FloorDiv, Formula, Operation, Term, memoized
from convspec.dims.operations import FloatProduct, Greater, Isqrt, Lesser, Where
from convspec.dims.size import Size

Interval: TypeAlias = tuple[float, float]
"""Both ends are exact integers, or infinite."""

_ANY_NAME: Interval = (0, math.inf)
_FLOAT_ERROR = {32: Fraction(1, 2**22), 64: Fraction(1, 2**51)}
"""Above the relative error of three roundings: of a size, of a scale and of their product."""


def bounds(size: Size, ranges: Mapping[str, Interval] | None = None) -> Interval:
    """Where `size` lies while each name stays in its range. A name left out is anything from 0 up."""
    if isinstance(size, int):
        return size, size
    own = tuple((name, ranges[name]) for name in size.names if name in ranges) if ranges else ()
    low, high = _bounds(size.body, own)
    return _plus(low, size.constant), _plus(high, size.constant)


def greater(a: Size, b: Size) -> Size:
    low, high = bounds(a - b)
    if low >= 0:
        return a
    return b if high <= 0 else Greater.of(*_ordered(a, b))


def lesser(a: Size, b: Size) -> Size:
    low, high = bounds(a - b)
    if low >= 0:
        return b
    return a if high <= 0 else Lesser.of(*_ordered(a, b))


def _ordered(a: Size, b: Size) -> list[Size]:
    return sorted((a, b), key=lambda size: (isinstance(size, int), str(size)))


@memoized
def _bounds(body: Expr, own: tuple[tuple[str, Interval], ...]) -> Interval:
    ranges = dict(own)
    terms = Formula(body).terms
    low, high = _sum_bounds(terms, ranges)
    # Adding intervals forgets that H and H // 2 move together; a sum without the rounding remembers.
    if len(terms) > 1 and any(term.operation is not None and _lines_around(term.operation) for term in terms):
        low = max(low, _unrounded(body, 1).least(ranges))
        high = min(high, -_unrounded(body, -1).least(ranges))
    return low, high


def _sum_bounds(terms: Iterable[Term], ranges: Mapping[str, Interval]) -> Interval:
    low: float = 0
    high: float = 0
    for coefficient, atoms in terms:
        term: Interval = (coefficient, coefficient)
        for atom in atoms:
            corners = [_times(x, y) for x in _atom_bounds(atom, ranges) for y in term]
            term = min(corners), max(corners)
        low, high = _plus(low, term[0]), _plus(high, term[1])
    return low, high


def _atom_bounds(atom: Expr, ranges: Mapping[str, Interval]) -> Interval:
    if not isinstance(atom, Operation):
        return ranges.get(atom.name, _ANY_NAME)
    if isinstance(atom, Where):
        lows, highs = zip(*(bounds(size, ranges) for size in atom.operands[2:]), strict=True)
        return min(lows), max(highs)
    a, b = bounds(atom.operands[0], ranges)
    if isinstance(atom, Isqrt):
        return math.isqrt(int(max(a, 0))), b if b == math.inf else math.isqrt(int(max(b, 0)))
    if isinstance(atom, FloatProduct):  # it never falls as its size rises
        low = -math.inf if a < -limits.INTEGER else atom.at(int(min(a, limits.INTEGER)))
        return low, math.inf if b > limits.INTEGER else atom.at(int(max(b, -limits.INTEGER)))
    c, d = bounds(atom.operands[1], ranges)
    if isinstance(atom, Greater):
        return max(a, c), max(b, d)
    if isinstance(atom, Lesser):
        return min(a, c), min(b, d)
    if c >= 1:
        return _floor(a, d if a >= 0 else c), _floor(b, c if b >= 0 else d)
    return (0 if a >= 0 and c >= 0 else -math.inf), math.inf


# Arithmetic on the ends of intervals. Python's own would turn a long integer into a float, and overflow.


def _plus(x: float, y: float) -> float:
    if isinstance(x, float):
        return x
    return y if isinstance(y, float) else x + y


def _times(x: float, y: float) -> float:
    if isinstance(x, int) and isinstance(y, int):
        return x * y
    if not x or not y:
        return 0
    return math.inf if (x > 0) == (y > 0) else -math.inf


def _floor(x: float, divisor: float) -> float:
    """For a positive divisor."""
    if isinstance(x, float):
        return x
    if isinstance(divisor, float):
        return -1 if x < 0 else 0
    return x // divisor


class _Unrounded(NamedTuple):
    """The sum of `terms`, divided exactly by `denominator`."""

    terms: tuple[Term, ...]
    denominator: int

    def least(self, ranges: Mapping[str, Interval]) -> float:
        """The least integer that can be at or above it."""
        low, _ = _sum_bounds(self.terms, ranges)
        return low if isinstance(low, float) else -(-low // self.denominator)


@memoized
def _unrounded(body: Expr, sign: int) -> _Unrounded:
    """A sum that is never above `sign * body`. Roundings go from the outside in, so that like terms cancel first."""
    weights: dict[tuple[Expr, ...], Fraction] = defaultdict(Fraction)
    pending: list[Operation] = []

    def add(formula: Formula, weight: Fraction) -> None:
        weights[()] += weight * formula.constant
        for term in formula.terms:
            if term.operation is not None and term.atoms not in weights:
                pending.append(term.operation)
            weights[term.atoms] += weight * term.coefficient

    add(Formula(body), Fraction(sign))
    while pending:
        pending.sort(key=lambda operation: operation.depth)
        operation = pending.pop()
        if lines := _lines_around(operation):
            weight = weights.pop((operation,))
            slope, offset = lines[0] if weight > 0 else lines[1]
            add(operation.formulas[0], weight * slope)
            weights[()] += weight * offset
    denominator = math.lcm(*(weight.denominator for weight in weights.values()))
    terms = (Term(int(weight * denominator), atoms) for atoms, weight in weights.items() if weight)
    return _Unrounded(tuple(terms), denominator)


@memoized
def _lines_around(operation: Operation) -> list[tuple[Fraction, Fraction]]:
    """The slope and offset, in its first operand x, of a line below `operation` and of one above; or none."""
    if isinstance(operation, FloorDiv) and isinstance(d := operation.divisor, int):
        # (x - d + 1) / d <= x // d <= x / d, as d > 0
        return [(Fraction(1, d), Fraction(1 - d, d)), (Fraction(1, d), Fraction(0))]
    if isinstance(operation, FloatProduct) and isinstance(least := bounds(operation.size)[0], int):
        # The product is off by at most error*|x|, where |x| <= x + 2*max(-least, 0). Flooring takes off less than 1.
        scale = Fraction(operation.scale)
        error = scale * _FLOAT_ERROR[operation.bits]
        slack = error * 2 * max(-least, 0)
        return [(scale - error, -slack - 1), (scale + error, slack)]
    return []
