"""An operation that residues cannot remove, taken apart into cases that do without it."""

from __future__ import annotations

from typing import NamedTuple

import sympy

from convspec.dims.condition import Condition, all_of, at_least, at_most, negated
from convspec.dims.formula import FloorDiv, from_expr, symbol, to_expr
from convspec.dims.operations import Greater, Selection, Where
from convspec.dims.size import Size, names_in


class Case(NamedTuple):
    """Wherever `when` holds, the operation equals `size`. Two cases may overlap."""

    when: Condition
    size: Size


def selection_cases(selection: Selection) -> list[Case]:
    *_, a, b = selection.operands
    if isinstance(selection, Where):
        return [Case(selection.condition, a), Case(negated(selection.condition), b)]
    if_a_leads, if_b_leads = (a, b) if isinstance(selection, Greater) else (b, a)
    return [Case(at_least(a, b), if_a_leads), Case(at_least(b, a), if_b_leads)]


def quotient_cases(floor: FloorDiv) -> list[Case]:
    """For `a // b` of two polynomials in one name. The cases cover all but finitely many values.

    Long division gives `m*a == q*b + r` with m > 0, so `a // b == (q + r // b) // m` wherever b is not 0.
    The degree of r is lower than b's, so in the end `|r| < |b|`, and then `r // b` is 0 or -1.
    """
    a, b = floor.operands
    (name,) = names_in(a, b)
    quotient, _ = sympy.div(to_expr(a), to_expr(b), symbol(name).body, domain=sympy.QQ, polys=True)
    denominator, whole = quotient.clear_denoms()
    m, q = int(denominator), from_expr(whole.as_expr())
    r = a * m - q * b
    small = at_most(r * r, b * b - 1)
    return [
        Case(all_of([small, at_least(r * b, 0)]), q // m),
        Case(all_of([small, at_most(r * b, -1)]), (q - 1) // m),
    ]
