"""Piecewise sizes, and the cases into which the solver splits an operation that residues cannot remove."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import sympy

from convspec.dims.comparison import compare
from convspec.dims.condition import Condition, Junction, all_of, negated
from convspec.dims.formula import FloorDiv, Formula, Interval, from_expr, symbol, to_expr
from convspec.dims.functions import at_least, at_most
from convspec.dims.operations import Greater, Selection
from convspec.dims.products import separated
from convspec.dims.size import Size, names_in, product


class Where(Selection):
    """One size if a comparison holds, and another if not: its value, its relation as a number, and the two sizes."""

    ZERO, NONNEGATIVE = 0, -1  # any other number is a modulus

    @classmethod
    def apply(cls, *operands: Size) -> Size:
        value, relation, if_so, if_not = operands
        return where(cls._compared(value, int(relation)), if_so, if_not)

    @staticmethod
    def _compared(value: Size, relation: int) -> Condition:
        if relation > 0:
            return compare(value, "multiple", relation)
        return compare(value, "zero" if relation == Where.ZERO else "nonnegative")

    @property
    def condition(self) -> Condition:
        return self._compared(self.operands[0], int(self.operands[1]))

    def text(self) -> str:
        return f"({self.operands[2]} if {self.condition} else {self.operands[3]})"

    def bounds(self, of: Callable[[Size], Interval]) -> Interval:
        (a, b), (c, d) = map(of, self.operands[2:])
        return min(a, c), max(b, d)


def where(condition: Condition, if_so: Size, if_not: Size) -> Size:
    """A piecewise size."""
    if isinstance(condition, bool) or if_so == if_not:
        return if_not if condition is False else if_so
    if isinstance(condition, Junction):
        first, rest = condition.parts[0], where(condition.with_parts(condition.parts[1:]), if_so, if_not)
        return where(first, rest, if_not) if condition.every else where(first, if_so, rest)
    relation = {"zero": Where.ZERO, "nonnegative": Where.NONNEGATIVE}.get(condition.relation, condition.modulus)
    return Where.of(condition.value, relation, *((if_so, if_not) if condition.affirmed else (if_not, if_so)))


def piecewise(condition: Condition, a: Size, b: Size) -> Size:
    """`where`, with the factors that both sides share left outside."""
    left, right = (separated(size) if isinstance(size, Formula) else None for size in (a, b))
    if not left or not right:
        return where(condition, a, b)
    shared = product(part for name, part in left.parts.items() if right.parts.get(name) == part)
    shared *= math.gcd(left.number, right.number)
    return where(condition, a // shared, b // shared) * shared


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
