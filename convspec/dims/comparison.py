"""A comparison of a formula, in a normal form that makes equivalent ones equal and settles the obvious ones."""

from __future__ import annotations

import math
from typing import NamedTuple

from convspec.dims.bounds import bounds
from convspec.dims.condition import Condition, Relation, all_of, any_of, is_related, negated
from convspec.dims.formula import Formula, Term, from_terms
from convspec.dims.operations import Greater, Lesser
from convspec.dims.printing import grouped
from convspec.dims.products import as_product
from convspec.dims.size import NotFixed, Size, memoized


class Comparison(NamedTuple):
    """`value` is zero, is at least zero, or is a multiple of `modulus`; or, if not `affirmed`, it is not."""

    value: Formula
    relation: Relation
    modulus: int = 0
    affirmed: bool = True

    @property
    def names(self) -> frozenset[str]:
        return self.value.names

    def negated(self) -> Condition:
        if self.relation == "nonnegative":
            return compare(-1 - self.value, "nonnegative")
        if self.modulus == 2 and self.affirmed:
            return compare(self.value + 1, "multiple", 2)
        return self._replace(affirmed=not self.affirmed)

    def with_value(self, value: Size) -> Condition:
        """The same comparison, made of another value."""
        condition = compare(value, self.relation, self.modulus)
        return condition if self.affirmed else negated(condition)

    def __bool__(self) -> bool:
        raise NotFixed(self.value)

    def __str__(self) -> str:
        value, relation, modulus, affirmed = self
        sign = ">=" if relation == "nonnegative" else "==" if affirmed else "!="
        if relation == "multiple" and _is_flattened(value):
            return f"{grouped(value)} % {modulus} {sign} 0"
        if relation == "multiple":
            return f"{grouped(value - value.constant)} % {modulus} {sign} {-value.constant % modulus}"
        if product := as_product(value):
            return f"{value + product.target} {sign} {product.target}"
        left = from_terms(term for term in value.terms if term.coefficient > 0)
        right = left - value
        if left == 0:
            return f"{right + value.constant} {sign.replace('>', '<')} {value.constant}"
        return f"{left} {sign} {right}"


def compare(value: Size, relation: Relation, modulus: int = 0) -> Condition:
    return is_related(value, relation, modulus) if isinstance(value, int) else _normal_form(value, relation, modulus)


@memoized
def _normal_form(value: Formula, relation: Relation, modulus: int) -> Condition:
    if relation == "multiple":
        return _multiple(value, modulus)
    return _zero(value) if relation == "zero" else _nonnegative(value)


def _content(value: Formula) -> int:
    return math.gcd(*(term.coefficient for term in value.terms))


def _nonnegative(value: Formula) -> Condition:
    low, high = bounds(value)
    if low >= 0 or high < 0:
        return low >= 0
    if (content := _content(value)) > 1:
        return compare(value // content, "nonnegative")
    if len(value.terms) == 1 and (operation := value.terms[0].operation) is not None:
        # For f that never falls, f(x) >= c exactly when x >= first(c), and f(x) <= c exactly when x < first(c + 1).
        x, rising = operation.operands[0], value.terms[0].coefficient > 0
        if isinstance(operation, Greater | Lesser) and len(value.names) > 1:  # it is a question about each operand
            parts = (compare(value.replace(operation, operand), "nonnegative") for operand in operation.operands)
            return all_of(parts) if rising == isinstance(operation, Lesser) else any_of(parts)
        first = operation.first_to_reach(-value.constant if rising else value.constant + 1)
        if first is not None:
            return compare(x - first if rising else first - 1 - x, "nonnegative")
    return Comparison(value, "nonnegative")


def _zero(value: Formula) -> Condition:
    low, high = bounds(value)
    content = _content(value)
    if low > 0 or high < 0 or value.constant % content:
        return False
    if low == high:
        return True
    if content > 1:
        return compare(value // content, "zero")
    first, *others = value.terms
    if not value.constant and (others or len(first.atoms) > 1):
        for atom in first.atoms:
            if all(atom in term.atoms for term in others):  # a*b == 0, as when the batch is on both sides
                rest = from_terms(Term(term.coefficient, term.without(atom)) for term in value.terms)
                return any_of([compare(Formula(atom), "zero"), compare(rest, "zero")])
    for term in value.terms:
        if (floor := term.floor) is not None and isinstance(d := floor.divisor, int) and abs(term.coefficient) == d:
            # x - d*(x // d) == r says that x is r modulo d.
            sign = -term.coefficient // d
            rest = value * sign - (floor.dividend - Formula(floor) * d)
            if isinstance(rest, int):
                return 0 <= -rest < d and compare(floor.dividend + rest, "multiple", d)
    return Comparison(value, "zero") if first.coefficient > 0 else compare(-value, "zero")


def _multiple(value: Formula, modulus: int) -> Condition:
    common = math.gcd(_content(value), modulus)
    if value.constant % common:
        return False
    modulus //= common
    if modulus == 1:
        return True
    terms = [Term(k // common, atoms) for k, atoms in value.terms if k // common % modulus]
    if _is_flattened(value):
        # Reducing the coefficients of a flattened size would hide its factors.
        return compare(value // common, "multiple", modulus) if common > 1 else Comparison(value, "multiple", modulus)
    # Multiplying by a number coprime to the modulus changes nothing, so make the first coefficient 1.
    first = terms[0].coefficient
    unit = pow(first, -1, modulus) if math.gcd(first, modulus) == 1 else 1
    body = from_terms(Term(k * unit % modulus, atoms) for k, atoms in terms)
    reduced = body + value.constant // common * unit % modulus
    return reduced == 0 if isinstance(reduced, int) else Comparison(reduced, "multiple", modulus)


def _is_flattened(value: Formula) -> bool:
    return not value.is_linear and next(value.operations(), None) is not None
