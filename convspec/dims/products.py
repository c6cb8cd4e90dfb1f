"""Recognise `f(H) * g(W) * ... - c`, the tie that a flatten into a dense layer makes."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from convspec.dims.formula import Formula, factors, memoized
from convspec.dims.size import Size, product


class Product(NamedTuple):
    """`number * parts[0] * parts[1] * ... - target`, where each part has one name of its own."""

    number: int
    parts: tuple[Size, ...]
    target: int


@memoized
def as_product(value: Formula) -> Product | None:
    first, *others = sorted(value.names)
    if not others or value.is_linear:
        return None
    target = _target(value, first)
    if target is None or not isinstance(whole := value + target, Formula):
        return None
    number, found = factors(whole)
    if any(len(factor.names) > 1 for factor in found):
        return None
    parts = tuple(product(factor for factor in found if name in factor.names) for name in sorted(value.names))
    return Product(number, parts, target)


def _target(value: Formula, name: str) -> int | None:
    """The only c for which `value + c` could split into a factor with `name` and one without.

    Multiplied out, (f + a)*(g + b) has the terms f*g, b*f, a*g and a*b, so three of them give the fourth.
    """
    coefficients = {tuple(sorted(atoms, key=hash)): k for k, atoms in value.terms}
    top = max(coefficients, key=len)
    f = tuple(atom for atom in top if name in Formula(atom).names)
    g = tuple(atom for atom in top if name not in Formula(atom).names)
    if not f or not g:
        return None
    constant = Fraction(coefficients.get(f, 0) * coefficients.get(g, 0), coefficients[top])
    return constant.numerator - value.constant if constant.denominator == 1 else None
