"""The exact set of values at which a condition on one name holds.

With `n = p*k + r` for a prime p of the innermost divisor, that floor loses a factor p and each
residue r leaves a smaller question about k. Normal forms make most of those questions the same, so
twenty halvings take about twenty steps, not 2**20.
"""

from __future__ import annotations

import math
import time
from functools import reduce
from operator import and_, or_

import sympy

from convspec import limits
from convspec.dims.cases import Case, quotient_cases, selection_cases
from convspec.dims.comparison import Comparison
from convspec.dims.condition import Condition, Junction, Open, all_of, given, holds
from convspec.dims.domains import within
from convspec.dims.formula import FloorDiv, Operation, symbol
from convspec.dims.functions import at_least
from convspec.dims.intset import EVERYTHING, NOTHING, POSITIVE, IntSet, check_period, least_prime
from convspec.dims.operations import FloatProduct, Isqrt, Selection
from convspec.dims.size import Undecided, memoized

_MOST_TRIES = 5 * limits.ENUMERATION
_TRIES_PER_LOOK = 256


class OneNameSolver:
    """Remembers its answers and counts its work, so use one for each network."""

    def __init__(self, most_steps: int = limits.DECISION_STEPS, seconds: float = math.inf) -> None:
        self._most_steps = most_steps
        self._seconds_left = seconds
        """For all its questions together. Steps bound each one, but a step on a model's formulas may take long."""
        self._known: dict[Comparison, IntSet | str] = {}
        """Each answer, or why there is none."""
        self.restart()

    def restart(self) -> None:
        """Begin a new question, with a full allowance of work."""
        self._steps = 0
        self._tries = 0
        self._clock = self._now()

    def _now(self) -> float:
        return time.thread_time() if self._seconds_left < math.inf else 0

    def among(self, condition: Condition, domain: IntSet) -> IntSet:
        """The members of `domain` at which `condition` holds."""
        if isinstance(condition, bool):
            return domain if condition else NOTHING
        try:
            return domain & self._where(condition)
        except Undecided:
            if domain.count() > limits.ENUMERATION:
                raise
        return self._one_by_one(condition, domain)

    def _step(self, count: float = 1) -> None:
        self._steps += int(count)
        self._count_time()
        if self._steps > self._most_steps:
            raise Undecided(f"deciding it takes more than {self._most_steps:,} steps")

    def _count_time(self) -> None:
        self._seconds_left += self._clock - (now := self._now())
        self._clock = now
        if self._seconds_left < 0:
            raise Undecided("deciding it takes more than the time limit")

    def _try(self, count: float) -> None:
        """Count values that are about to be tried one by one, where reasoning has failed."""
        self._tries += int(count)
        if self._tries > _MOST_TRIES:
            raise Undecided("it has too many values to try one by one")

    def _one_by_one(self, condition: Open, domain: IntSet) -> IntSet:
        self._try(domain.count())
        (name,) = condition.names
        found = []
        for count, n in enumerate(domain):
            if count % _TRIES_PER_LOOK == 0:
                self._count_time()
            if holds(condition, {name: n}):
                found.append(n)
        return IntSet.of(found)

    def _where(self, condition: Condition) -> IntSet:
        if isinstance(condition, bool):
            return EVERYTHING if condition else NOTHING
        if isinstance(condition, Junction):
            return reduce(and_ if condition.every else or_, map(self._where, condition.parts))
        if not condition.affirmed:
            return ~self._where(condition._replace(affirmed=True))
        if condition not in self._known:
            had_every_step = self._steps == 0
            try:
                self._known[condition] = self._solve(condition)
            except Undecided as error:
                if not had_every_step:
                    raise
                self._known[condition] = str(error)
        if isinstance(found := self._known[condition], str):
            raise Undecided(found)
        return found

    def _solve(self, comparison: Comparison) -> IntSet:
        value = comparison.value
        operations = list(value.operations())
        if not operations and comparison.relation == "multiple":
            return self._by_residue(comparison, comparison.modulus)
        if not operations:
            return _by_roots(comparison)
        if comparison.relation == "zero" and len(value.terms) == 1 and value.terms[0].operation is not None:
            # Both sides lose their rounding at once, however large its divisor is.
            return self._where(all_of([at_least(value, 0), at_least(0, value)]))
        if any(isinstance(operation, FloatProduct | Isqrt) for operation in operations):
            return self._without_period(comparison, operations)
        innermost = operations[0]
        if isinstance(innermost, Selection):
            return self._by_cases(comparison, innermost, selection_cases(innermost))
        assert isinstance(innermost, FloorDiv)
        if isinstance(innermost.divisor, int):
            return self._by_residue(comparison, check_period(innermost.divisor))
        return self._by_cases(comparison, innermost, quotient_cases(innermost))

    def _by_residue(self, comparison: Comparison, divisor: int) -> IntSet:
        (name,) = comparison.names
        prime = least_prime(divisor)
        self._step(prime)
        classes = [given(comparison, {name: symbol(name) * prime + residue}) for residue in range(prime)]
        return IntSet.interleaved([self._where(condition) for condition in classes])

    def _by_cases(self, comparison: Comparison, operation: Operation, cases: list[Case]) -> IntSet:
        """`cases` may leave out finitely many values."""
        result, left_out = NOTHING, EVERYTHING
        for when, size in cases:
            if region := self._where(when):
                result |= self.among(comparison.with_value(comparison.value.replace(operation, size)), region)
                left_out -= region
        self._step(1 + left_out.count())
        return result | self._one_by_one(comparison, left_out)

    def _without_period(self, comparison: Comparison, operations: list[Operation]) -> IntSet:
        """Floats and square roots round with no period. But bounds may settle every large value, leaving few to try."""
        (name,) = comparison.names
        for start in (2**power for power in range(limits.DECISION_STEPS.bit_length())):
            if isinstance(verdict := within(comparison, {name: (start, math.inf)}), bool):
                small = IntSet.between(0, start - 1)
                return self._one_by_one(comparison, small) | (~small if verdict else NOTHING)
        for operation in operations:
            if isinstance(operation, Selection):
                return self._by_cases(comparison, operation, selection_cases(operation))
        raise no_period(next(each for each in operations if isinstance(each, FloatProduct | Isqrt)))


def no_period(operation: Operation) -> Undecided:
    how = "a square root rounds" if isinstance(operation, Isqrt) else "a scale rounds in floating point"
    return Undecided(f"it depends on how {how}")


def _by_roots(comparison: Comparison) -> IntSet:
    """A polynomial keeps its sign between its roots, so test once in each stretch."""
    value = comparison.value
    (name,) = value.names
    if value.is_linear:
        roots = [(-value.constant // value.terms[0].coefficient,) * 2]
    else:
        isolated = sympy.Poly(value.expr).sqf_part().intervals(eps=sympy.S.Half)
        roots = [(int(sympy.floor(low)), int(sympy.floor(high))) for (low, high), _ in isolated]
    starts = sorted({0, *(n for low, high in roots for n in range(low, high + 2) if n > 0)})
    return IntSet((n, bytes([holds(comparison, {name: n})])) for n in starts)


@memoized
def possible(condition: Condition) -> bool:
    """False only if `condition` is, or has one name and fails for every positive value of it."""
    if isinstance(condition, bool):
        return condition
    try:
        return len(condition.names) > 1 or bool(OneNameSolver().among(condition, POSITIVE))
    except Undecided:
        return True
