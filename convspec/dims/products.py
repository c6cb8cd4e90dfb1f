"""Products with a factor for each name, as flattening makes: `f(H) * g(W) - c` is the tie of a dense layer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from convspec.dims.formula import Expr, Formula, Term, from_terms
from convspec.dims.size import Size, memoized, product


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
    number, found = whole.factors()
    if any(len(factor.names) > 1 for factor in found):
        return None
    parts = tuple(product(factor for factor in found if name in factor.names) for name in sorted(value.names))
    return Product(number, parts, target)


class Separated(NamedTuple):
    """`number`, times one part for each name."""

    number: int
    parts: Mapping[str, Formula]


@memoized
def separated(value: Formula) -> Separated | None:
    """`value` as a product of formulas in one name each, if it is one. It is far quicker than factoring."""
    terms = [*value.terms, *([Term(value.constant, ())] if value.constant else [])]
    top = max(terms, key=lambda term: len(term.atoms))
    if any(len(Formula(atom).names) > 1 for term in terms for atom in term.atoms):
        return None
    parts = {}
    for name in sorted(value.names):
        # The terms that agree with one term on the other names add up to a multiple of this name's part.
        own = [
            Term(k, _atoms(atoms, name, True))
            for k, atoms in terms
            if _atoms(atoms, name, False) == _atoms(top.atoms, name, False)
        ]
        content = math.gcd(*(term.coefficient for term in own))
        if not isinstance(part := from_terms(Term(k // content, atoms) for k, atoms in own), Formula):
            return None
        parts[name] = part
    number = math.gcd(*(term.coefficient for term in terms))
    return Separated(number, parts) if product(parts.values()) * number == value else None


def _atoms(atoms: tuple[Expr, ...], name: str, has_it: bool) -> tuple[Expr, ...]:
    return tuple(atom for atom in atoms if (name in Formula(atom).names) == has_it)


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
