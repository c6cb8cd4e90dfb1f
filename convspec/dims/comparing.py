"""The normal form of a comparison, which makes equivalent ones equal and settles the obvious ones."""

from __future__ import annotations

import math
from bisect import bisect_left

from convspec import limits
from convspec.dims.bounds import bounds
from convspec.dims.condition import Comparison, Condition, Relation, all_of, any_of, at_least, at_most, compare, equal
from convspec.dims.formula import FloorDiv, Formula, Operation, Term, from_terms, memoized
from convspec.dims.operations import FloatProduct, Greater, Isqrt, Lesser
from convspec.dims.printing import grouped
from convspec.dims.products import as_product


@memoized
def normal_form(value: Formula, relation: Relation, modulus: int) -> Condition:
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
        return at_least(value // content, 0)
    if len(value.terms) == 1 and (operation := value.terms[0].operation) is not None:
        # For f that never falls, f(x) >= c exactly when x >= first(c), and f(x) <= c exactly when x < first(c + 1).
        x, rising = operation.operands[0], value.terms[0].coefficient > 0
        if isinstance(operation, Greater | Lesser) and len(value.names) > 1:  # it is a question about each operand
            parts = (at_least(value.replace(operation, operand), 0) for operand in operation.operands)
            return all_of(parts) if rising == isinstance(operation, Lesser) else any_of(parts)
        first = _first_to_reach(operation, -value.constant if rising else value.constant + 1)
        if first is not None:
            return at_least(x, first) if rising else at_most(x, first - 1)
    return Comparison(value, "nonnegative")


def _first_to_reach(operation: Operation, target: int) -> int | None:
    """The least first operand at which `operation` is at least `target`; None unless it is known never to fall."""
    if isinstance(operation, FloorDiv) and isinstance(operation.divisor, int):
        return target * operation.divisor
    if isinstance(operation, Isqrt) and target > 0:
        return target * target
    if isinstance(operation, FloatProduct):
        sizes = range(-limits.INTEGER // 4, limits.INTEGER // 4)  # a range's length must fit a machine word
        index = bisect_left(sizes, target, key=operation.at)
        return sizes[index] if 0 < index < len(sizes) else None
    return None


def _zero(value: Formula) -> Condition:
    low, high = bounds(value)
    content = _content(value)
    if low > 0 or high < 0 or value.constant % content:
        return False
    if low == high:
        return True
    if content > 1:
        return equal(value // content, 0)
    first, *others = value.terms
    if not value.constant and (others or len(first.atoms) > 1):
        for atom in first.atoms:
            if all(atom in term.atoms for term in others):  # a*b == 0, as when the batch is on both sides
                rest = from_terms(Term(term.coefficient, term.without(atom)) for term in value.terms)
                return any_of([equal(Formula(atom), 0), equal(rest, 0)])
    for term in value.terms:
        floor = term.operation
        if isinstance(floor, FloorDiv) and isinstance(d := floor.divisor, int) and abs(term.coefficient) == d:
            # x - d*(x // d) == r says that x is r modulo d.
            sign = -term.coefficient // d
            rest = value * sign - (floor.dividend - Formula(floor) * d)
            if isinstance(rest, int):
                return 0 <= -rest < d and compare(floor.dividend + rest, "multiple", d)
    return Comparison(value, "zero") if first.coefficient > 0 else equal(-value, 0)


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


def comparison_text(comparison: Comparison) -> str:
    value, relation, modulus, affirmed = comparison
    sign = "==" if affirmed else "!="
    if relation == "nonnegative":
        sign = ">="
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
