"""Sound bounds on a formula: its value always lies between them, though it may not reach them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from convspec.dims.formula import Expr, Formula, Interval, Operation, Term
from convspec.dims.size import Size, memoized

_ANY_NAME: Interval = (0, math.inf)


def bounds(size: Size, ranges: Mapping[str, Interval] | None = None) -> Interval:
    """Where `size` lies while each name stays in its range. A name left out is anything from 0 up."""
    if isinstance(size, int):
        return size, size
    own = tuple((name, ranges[name]) for name in size.names if name in ranges) if ranges else ()
    low, high = _bounds(size.body, own)
    return _plus(low, size.constant), _plus(high, size.constant)


@memoized
def _bounds(body: Expr, own: tuple[tuple[str, Interval], ...]) -> Interval:
    ranges = dict(own)
    terms = Formula(body).terms
    low, high = _sum_bounds(terms, ranges)
    # Adding intervals forgets that H and H // 2 move together; a sum without the rounding remembers.
    if len(terms) > 1 and any(term.operation is not None and term.operation.lines_around() for term in terms):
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
    if isinstance(atom, Operation):
        return atom.bounds(lambda operand: bounds(operand, ranges))
    return ranges.get(atom.name, _ANY_NAME)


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
        if lines := operation.lines_around():
            weight = weights.pop((operation,))
            slope, offset = lines[0] if weight > 0 else lines[1]
            add(operation.formulas[0], weight * slope)
            weights[()] += weight * offset
    denominator = math.lcm(*(weight.denominator for weight in weights.values()))
    terms = (Term(int(weight * denominator), atoms) for atoms, weight in weights.items() if weight)
    return _Unrounded(tuple(terms), denominator)
