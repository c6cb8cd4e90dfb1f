"""A float that is computed from free sizes, as an exact fraction, and whether rounding can make the two differ."""

from __future__ import annotations

import math
import numbers
import operator
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from convspec.dims import Condition, Size, at_least, equal, negated
from convspec.dims.size import EXACT_DENOMINATOR

if TYPE_CHECKING:
    from convspec.dims.assumptions import Assumptions
    from convspec.readers.pytorch.branches import Branches

_FINEST_DECIMAL = 10**6


class Quotient(NamedTuple):
    """The value that a float would have if nothing were rounded. The denominator is positive."""

    numerator: Size
    denominator: Size = 1
    faithful: bool = True
    """The float is exact wherever it can be, so it lies on the same side of every integer as this does."""

    @property
    def is_exact(self) -> bool:
        return self.faithful and isinstance(self.denominator, int) and self.denominator.bit_count() == 1


def of_number(value: Any) -> Quotient | None:
    """`0.7` is taken for 7/10, which it only comes near."""
    if not math.isfinite(value):
        return None
    exact = Fraction(int(value) if isinstance(value, numbers.Integral) else float(value))
    if exact.denominator <= EXACT_DENOMINATOR:
        return Quotient(exact.numerator, exact.denominator)
    meant = exact.limit_denominator(_FINEST_DECIMAL)
    return Quotient(meant.numerator, meant.denominator, faithful=False) if float(meant) == value else None


def combined(builder: Branches, name: str, p: Quotient, q: Quotient) -> Quotient | None:
    """`p` and `q` under the function that Python's `operator` module calls `name`."""
    both, one_is_exact = p.faithful and q.faithful, p.is_exact or q.is_exact
    if name == "mul":  # in floats, `1 / 49 * 49` is less than 1
        doubles = any(each.is_exact and isinstance(n := each.numerator, int) and n.bit_count() == 1 for each in (p, q))
        found = Quotient(
            p.numerator * q.numerator, p.denominator * q.denominator, both and (doubles or (p.is_exact and q.is_exact))
        )
    elif name == "truediv" and p == q and p.is_exact:
        return Quotient(1)
    elif name == "truediv":
        sign = 1 if builder.decide(at_least(q.numerator, 0)) else -1
        found = Quotient(p.numerator * q.denominator * sign, q.numerator * p.denominator * sign, both and q.is_exact)
    elif name in ("add", "sub") or (both and q.is_exact):
        numerator = getattr(operator, name)(p.numerator * q.denominator, q.numerator * p.denominator)
        found = Quotient(numerator, 1 if name == "floordiv" else p.denominator * q.denominator, both and one_is_exact)
    else:
        return None
    return found._replace(numerator=builder.assumed.simplified(found.numerator))


def compared(assumed: Assumptions, name: str, p: Quotient, q: Quotient) -> Condition | None:
    """None where the two may be equal, and rounding would then decide."""
    left, right = p.numerator * q.denominator, q.numerator * p.denominator
    if not (p.faithful and q.faithful and (p.is_exact or q.is_exact)) and assumed.possible(equal(left, right)):
        return None
    if name in ("eq", "ne"):
        return assumed.equal(left, right) if name == "eq" else negated(assumed.equal(left, right))
    larger, smaller = (left, right) if name in ("gt", "ge") else (right, left)
    return at_least(larger, smaller + (name in ("gt", "lt")))
