"""Conditions on several names: which values of one name can be part of a solution?

Conditions on one name narrow its domain. What remains are ties: conditions on several names. Each step below
removes a name from the ties or makes them simpler, and every step is exact; where none applies the answer is
`Undecided`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from operator import and_, or_
from typing import Literal, TypeVar

import sympy

from convspec import limits
from convspec.dims.bounds import bounds
from convspec.dims.cases import selection_cases
from convspec.dims.comparison import Comparison
from convspec.dims.condition import (
    Condition,
    Junction,
    Open,
    affirms,
    all_of,
    comparisons_in,
    conjuncts,
    given,
    holds,
    negated,
)
from convspec.dims.domains import Domains, along_progressions, capped, hulls, membership, within
from convspec.dims.formula import FloorDiv, Formula, Interval, Operation, symbol
from convspec.dims.functions import divisible, equal
from convspec.dims.intset import NOTHING, IntSet, check_period, least_prime
from convspec.dims.operations import Selection
from convspec.dims.products import as_product, separated
from convspec.dims.single import OneNameSolver, no_period
from convspec.dims.size import Size, Undecided, names_in, product, substitute

T = TypeVar("T")

_FEW_VALUES = 64  # trying this many one by one is quicker than reasoning about them
_TRIES_PER_SUBSTITUTION = 100  # a tie is rebuilt for each value, which is slower than evaluating it
_SEARCHED_ALONE = 5_000
_SEARCHED_IN_A_TIE = 16
_FEW_NAMES = 3  # reasoning about more at once takes exponential time
_FIRST_VALUES = 3
_MANY_NAMES = 8
_ROUND_SIZES = (256, 224, 384, 64, 1024)


class Solver(OneNameSolver):
    def __init__(self, most_steps: int = limits.DECISION_STEPS, seconds: float = math.inf) -> None:
        super().__init__(most_steps, seconds)
        self._projections: dict[object, IntSet] = {}
        self._searched: tuple[Condition, Domains, set[str]] = True, {}, set()

    def values(self, name: str, condition: Condition, domains: Domains) -> IntSet:
        """The values of `name` for which the other names have values that satisfy `condition`."""
        self.restart()
        if not isinstance(condition, bool) and len(domains) > _MANY_NAMES:
            if self._searched[:2] != (condition, domains):
                self._searched = condition, dict(domains), self._unlimited(condition, domains)
            if name in self._searched[2]:
                return domains[name]
        return self._project(name, condition, domains)

    def _unlimited(self, condition: Open, domains: Domains) -> set[str]:
        """Names that can take any value, as all the names tied to them can equal it. One search serves them all."""
        found = domains.keys() - condition.names
        for names, parts in connected(conjuncts(condition), lambda part: part.names):
            alike, shared = dict.fromkeys(names, symbol(min(names))), reduce(and_, (domains[n] for n in names))
            try:
                members = self.among(given(all_of(parts), alike), shared)
            except Undecided:
                return set()
            if not members:  # these may have no solution at all
                return set()
            found |= {name for name in names if not domains[name] - members}
        return found

    def smallest(self, condition: Condition, domains: Domains) -> dict[str, int] | None:
        """The first solution in the order of `domains`, for the names in `condition`; None if there is none.

        Where many names are tied, one among everyone's first few values is taken to be the first.
        """
        if isinstance(condition, bool):
            return {} if condition else None
        found: dict[str, int] = {}
        for names, parts in connected(conjuncts(condition), lambda part: part.names):
            rest = all_of(parts)
            own = {name: domains[name] for name in domains if name in names}
            if early := _among_the_first(parts, own, 1 if len(own) <= _FEW_NAMES else _FIRST_VALUES):
                found |= early
                continue
            for name in own:
                value = self._least(name, rest, domains)
                if value is None:
                    return None
                found[name] = value
                rest = given(rest, {name: value})
        return {name: found[name] for name in domains if name in found}

    def satisfiable(self, condition: Condition, domains: Domains) -> bool:
        """Whether `condition` has a solution. Round sizes are tried first, as a network most often works at one."""
        if isinstance(condition, bool):
            return condition
        for size in _ROUND_SIZES if len(condition.names) > 1 else ():
            point = {name: domains[name].after(size) or domains[name].min for name in condition.names}
            if holds(condition, point):
                return True
        return self.smallest(condition, domains) is not None

    def simplified(self, condition: Condition, domains: Domains) -> Condition:
        """`condition` without the parts that `domains` settle at a glance."""
        if isinstance(condition, bool):
            return condition
        if len(condition.names) == 1:
            (name,) = condition.names
            try:
                members = self.among(condition, domains[name])
            except Undecided:
                return along_progressions(condition, domains)
            return bool(members) and (condition if domains[name] - members else True)
        if isinstance(condition, Junction):
            return condition.with_parts(self.simplified(part, domains) for part in condition.parts)
        bounded = within(condition, hulls(domains))
        return bounded if isinstance(bounded, bool) else along_progressions(bounded, domains)

    def _least(self, name: str, condition: Condition, domains: Domains) -> int | None:
        with suppress(Undecided):  # one value leaves a question on fewer names, which is far quicker than the whole set
            if (lowest := self._lowest_alone(name, condition, domains)) is not None:
                return lowest
        try:
            return self.values(name, condition, domains).after(0)
        except Undecided:
            assert not isinstance(condition, bool)
            # The first values can still be tried in order, and a solution among them is the smallest.
            alone = condition.names == {name}
            first = list(islice(domains[name], _SEARCHED_ALONE if alone else _SEARCHED_IN_A_TIE))
            for value in first:
                rest = holds(condition, {name: value}) if alone else given(condition, {name: value})
                if self.smallest(rest, domains) is not None:
                    return value
            if len(first) < domains[name].count():
                raise
        return None

    def _lowest_alone(self, name: str, condition: Condition, domains: Domains) -> int | None:
        """The least value that the conditions on `name` alone allow, if a few tied names can go with it."""
        if isinstance(condition, bool) or name not in condition.names or not 1 < len(condition.names) <= _FEW_NAMES:
            return None
        self.restart()
        members = self.among(all_of(part for part in conjuncts(condition) if part.names == {name}), domains[name])
        if members and self.smallest(given(condition, {name: members.min}), domains) is not None:
            return members.min
        return None

    def _project(self, name: str, condition: Condition, domains: Domains) -> IntSet:
        """`values`, within the current allowance of steps."""
        narrowed = dict(domains)
        ties = self._narrow(condition, narrowed)
        if ties is None:
            return NOTHING
        result = narrowed[name]
        for names, group in connected(ties, lambda tie: tie.names):
            subject = name if name in names else min(names)
            own = {other: narrowed[other] for other in sorted(names)}
            key = (subject, frozenset(group), *own.values())
            if key not in self._projections:
                self._step()
                self._projections[key] = self._untie(subject, group, own)
            if not self._projections[key]:
                return NOTHING
            if subject == name:
                result = self._projections[key]
        return result

    def _narrow(self, condition: Condition, domains: dict[str, IntSet]) -> list[Open] | None:
        """Move conditions on one name into its domain. Returns the ties, or None if nothing is left."""
        while not isinstance(condition, bool):
            ties, put_off = [], []
            for part in conjuncts(condition):
                if len(part.names) > 1:
                    ties.append(part)
                    continue
                (name,) = part.names
                try:
                    domains[name] = self.among(part, domains[name])
                except Undecided:
                    put_off.append((name, part))  # the other conditions may yet bound this name
            for name, part in put_off:
                domains[name] = self.among(part, domains[name])
            if not all(domains.values()):
                return None
            condition = all_of(self.simplified(tie, domains) for tie in ties)
            if not isinstance(condition, bool) and all(len(part.names) > 1 for part in conjuncts(condition)):
                return list(conjuncts(condition))
        return [] if condition and all(domains.values()) else None

    def _untie(self, name: str, ties: list[Open], domains: Domains) -> IntSet:
        """`_project` for one connected group of ties, by the first step that applies."""
        if (multiplied := _without_exact_floor(ties)) is not None:
            return self._project(name, multiplied, domains)
        if self._has_easy_partners(name, ties, domains) or self._has_divisible_partner(name, ties, domains):
            return domains[name]
        if (options := _alternatives(ties)) is not None:
            found = NOTHING
            for option in options:
                found |= self._project(name, option, domains)
                if not domains[name] - found:
                    break
            return found
        comparisons = [tie for tie in ties if isinstance(tie, Comparison)]
        ranges = hulls(domains)
        domains = {other: capped(other, domain, ties, ranges) for other, domain in domains.items()}
        whole = all_of(ties)
        fewest = min(domains, key=lambda other: domains[other].count())
        count = domains[fewest].count()
        if count <= _FEW_VALUES:
            return self._try_each(name, fewest, whole, domains)
        try:
            if (split := _split(comparisons)) is not None:
                return self._by_residue_of(*split, name, whole, domains)
            return self._without_floors(name, comparisons, domains)
        except Undecided:
            if count > limits.DECISION_STEPS:
                raise
        self._try(count * _TRIES_PER_SUBSTITUTION)
        self._steps = 0
        return self._try_each(name, fewest, whole, domains)

    def _has_easy_partners(self, name: str, ties: list[Open], domains: Domains) -> bool:
        """Whether each value of `name` works with the other names at their least, or with all of them equal to it."""
        left, others = domains[name], [other for other in domains if other != name]
        choices: list[tuple[Mapping[str, Size], IntSet]] = [
            ({other: domains[other].min for other in others}, left),
            (dict.fromkeys(others, symbol(name)), reduce(and_, domains.values())),
        ]
        for partners, allowed in choices:
            with suppress(Undecided):
                left -= self.among(given(all_of(ties), partners), allowed & left)
            if not left:
                return True
        return False

    def _has_divisible_partner(self, name: str, ties: list[Open], domains: Domains) -> bool:
        """Whether the only tie says that a product is a multiple of m, and another name's factor can be one."""
        tie, *others = ties
        if others or not affirms(tie, "multiple") or (found := separated(tie.value)) is None:
            return False
        with suppress(Undecided):
            factors = ((other, part) for other, part in found.parts.items() if other != name)
            return any(self.among(divisible(part, tie.modulus), domains[other]) for other, part in factors)
        return False

    def _try_each(self, name: str, other: str, whole: Condition, domains: Domains) -> IntSet:
        self._step(domains[other].count() / 2)
        return _union(
            self._project(name, given(whole, {other: n}), {**domains, other: IntSet.of([n])}) for n in domains[other]
        )

    def _by_residue_of(self, other: str, prime: int, name: str, whole: Condition, domains: Domains) -> IntSet:
        def project(residue: int) -> IntSet:
            if not (members := domains[other].along(prime, residue)):
                return NOTHING
            rewritten = given(whole, {other: symbol(other) * prime + residue})
            return self._project(name, rewritten, {**domains, other: members})

        self._step(prime)
        classes = [project(residue) for residue in range(prime)]
        return IntSet.interleaved(classes) if other == name else _union(classes)

    def _without_floors(self, name: str, ties: list[Comparison], domains: Domains) -> IntSet:
        """Remove another name from polynomial ties."""
        whole = all_of(ties)
        for other in (other for other in domains if other != name):
            slopes = {tie: _slope(tie.value, other) for tie in ties if other in tie.names}
            trends = {_trend(tie, slope, domains) for tie, slope in slopes.items()}
            if trends == {"holds in the end"} and not domains[other].is_finite:
                return self._project(name, all_of(tie for tie in ties if tie not in slopes), domains)
            if trends == {"only gets harder"}:
                return self._project(name, given(whole, {other: domains[other].min}), domains)
            if other in names_in(*slopes.values()):
                continue
            for tie, slope in slopes.items():
                if not affirms(tie, "zero") or not isinstance(slope, int):
                    continue
                rest = tie.value.substitute({other: 0})  # the tie is `slope*other + rest == 0`
                if abs(slope) == 1:
                    solved = rest * -slope
                    inside = membership(solved, domains[other])
                    return self._project(name, all_of([given(whole, {other: solved}), inside]), domains)
                if len(names := names_in(rest)) == 1:
                    return self._by_residue_of(min(names), least_prime(abs(slope)), name, whole, domains)
        raise Undecided(f"it ties sizes together in a way that the method does not cover: {whole}")


def connected(items: Iterable[T], names_of: Callable[[T], frozenset[str]]) -> list[tuple[frozenset[str], list[T]]]:
    """Group items that share names, directly or through others. Items keep their order in a group."""
    named = [(names_of(item), item) for item in items]
    groups = clusters(names for names, _ in named)
    return [(group, [item for names, item in named if names <= group]) for group in groups]


def clusters(links: Iterable[frozenset[str]]) -> list[frozenset[str]]:
    """The sets of names that are linked, directly or through others."""
    groups: list[frozenset[str]] = []
    for names in filter(None, dict.fromkeys(links)):
        touched = [group for group in groups if not group.isdisjoint(names)]
        groups = [*(group for group in groups if group not in touched), names.union(*touched)]
    return groups


def _union(sets: Iterable[IntSet]) -> IntSet:
    return reduce(or_, sets, NOTHING)


def _without_exact_floor(ties: Sequence[Open]) -> Condition | None:
    """The ties with `a//d == b` written as `a == d*b`, if another says that d divides a, as a reshape's -1 does."""
    for tie in (tie for tie in ties if affirms(tie, "zero")):
        for term in tie.value.terms:
            floor = term.floor
            if floor is not None and isinstance(d := floor.divisor, int) and divisible(floor.dividend, d) in ties:
                value = tie.value * d + floor.dividend % d * term.coefficient
                return all_of(equal(value, 0) if each is tie else each for each in ties)
    return None


def _alternatives(ties: Sequence[Open]) -> Iterator[Condition] | None:
    """Simpler conditions of which the ties are the union, if some tie has cases."""
    for tie in ties:
        if (
            isinstance(tie, Junction)
            and (one := next((c for c in comparisons_in(tie) if len(c.names) == 1), None)) is not None
        ):
            # Cutting a domain in two settles the same comparison in every tie, so these cases do not multiply.
            return (
                all_of([side, *(_supposing(each, one, side is one) for each in ties)]) for side in (one, negated(one))
            )
    for tie in ties:
        if (options := _cases_of(tie)) is not None:
            others = [other for other in ties if other is not tie]
            return (all_of([option, *others]) for option in options)
    return None


def _supposing(condition: Open, comparison: Comparison, answer: bool) -> Condition:
    if isinstance(condition, Junction):
        return condition.with_parts(_supposing(part, comparison, answer) for part in condition.parts)
    return answer if condition == comparison else condition


def _among_the_first(conditions: Sequence[Open], domains: Domains, count: int) -> dict[str, int] | None:
    """A solution in which each name has one of its first `count` values, if a short search finds one."""
    names = list(domains)
    position = {name: index for index, name in enumerate(names)}
    due: list[list[Open]] = [[] for _ in names]
    for condition in conditions:
        due[max(position[name] for name in condition.names)].append(condition)
    values: dict[str, int] = {}
    choices = [islice(domains[names[0]], count)]
    for _ in range(_FEW_VALUES * len(names)):
        depth = len(choices) - 1
        if (value := next(choices[-1], None)) is None:
            choices.pop()
            if not choices:
                break
            continue
        values[names[depth]] = value
        if all(holds(condition, values) for condition in due[depth]):
            if depth + 1 == len(names):
                return values
            choices.append(islice(domains[names[depth + 1]], count))
    return None


def _cases_of(tie: Open) -> Iterable[Condition] | None:
    if isinstance(tie, Junction):
        return tie.parts
    value = tie.value
    if affirms(tie, "zero") and (found := as_product(value)):
        number, (first, *others), target = found
        if target == 0:
            return (equal(part, 0) for part in found.parts)
        divisors = [sign * divisor for divisor in sympy.divisors(abs(target)) for sign in (1, -1)]
        rest = product([number, *others])
        return (all_of([equal(first, divisor), equal(rest, target // divisor)]) for divisor in divisors)
    for operation in value.operations():
        if isinstance(operation, Selection):
            cases = selection_cases(operation)
            return (all_of([when, tie.with_value(value.replace(operation, size))]) for when, size in cases)
    return None


def _split(ties: list[Comparison]) -> tuple[str, int] | None:
    """A name and a prime whose residues wear down an innermost floor or a modulus."""
    for tie in ties:
        if (floor := next(tie.value.operations(), None)) is not None:
            divisor, dividend = _constant_divisor(floor), floor.formulas[0]
        elif tie.relation == "multiple":
            divisor, dividend = tie.modulus, tie.value
        else:
            continue
        prime = least_prime(divisor)
        term = next(term for term in dividend.terms if term.coefficient % prime)
        return min(names_in(*map(Formula, term.atoms))), prime
    return None


def _constant_divisor(operation: Operation) -> int:
    if not isinstance(operation, FloorDiv):
        raise no_period(operation)
    if isinstance(operation.divisor, Formula):
        raise Undecided(f"it divides by `{operation.divisor}`, which is not fixed")
    return check_period(operation.divisor)


def _slope(value: Formula, name: str) -> Size:
    """How much a polynomial grows as `name` goes up by 1."""
    return value.substitute({name: symbol(name) + 1}) - value


def _trend(tie: Comparison, slope: Size, domains: Domains) -> Literal["holds in the end", "only gets harder"] | None:
    """What ever larger values of a name do to a tie, whatever the other names are."""
    low, high = _shifted_bounds(slope, hulls(domains))
    if tie.relation == "nonnegative" and high <= 0:
        return "only gets harder"
    if tie.relation == "nonnegative":
        return "holds in the end" if low > 0 else None
    return "holds in the end" if not tie.affirmed and (low > 0 or high < 0) else None


def _shifted_bounds(size: Size, ranges: Mapping[str, Interval]) -> Interval:
    """Bounds with each name counted from its least value, which are tight for a product like `(H - 2)*(W - 2)`."""
    shifted = substitute(size, {name: symbol(name) + int(low) for name, (low, _) in ranges.items()})
    return bounds(shifted, {name: (0, high - low) for name, (low, high) in ranges.items()})
