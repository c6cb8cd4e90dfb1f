"""What the sets that names range over settle about a condition at a glance, without solving it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from itertools import islice
from typing import TypeAlias

from convspec import limits
from convspec.dims.bounds import bounds
from convspec.dims.condition import Condition, Junction, Open, all_of, any_of, given
from convspec.dims.formula import Interval, symbol
from convspec.dims.functions import at_least, at_most, divisible, equal
from convspec.dims.intset import IntSet
from convspec.dims.ranges import as_ranges
from convspec.dims.size import Size, Undecided

Domains: TypeAlias = Mapping[str, IntSet]
"""The values that each name can take. No set is empty."""


def membership(size: Size, members: IntSet) -> Condition:
    """The condition that `size` is one of `members`."""

    def inside(low: int, high: int | None, step: int) -> Condition:
        if low == high:
            return equal(size, low)
        return all_of([at_least(size, low), high is None or at_most(size, high), divisible(size - low, step)])

    return any_of(inside(*span) for span in as_ranges(members))


def hulls(domains: Domains) -> dict[str, Interval]:
    """Each name's least and greatest value."""
    return {name: _hull(members) for name, members in domains.items()}


@lru_cache(maxsize=256)
def _hull(members: IntSet) -> Interval:
    highest = members.max
    return members.min, math.inf if highest is None else highest


def within(condition: Condition, ranges: Mapping[str, Interval]) -> Condition:
    """`condition`, with what bounds alone can settle replaced by True or False."""
    if isinstance(condition, bool):
        return condition
    if isinstance(condition, Junction):
        return condition.with_parts(within(part, ranges) for part in condition.parts)
    low, high = bounds(condition.value, ranges)
    if low == high:
        return condition.with_value(int(low))
    if condition.relation == "nonnegative" and (low >= 0 or high < 0):
        return low >= 0
    if condition.relation == "zero" and (low > 0 or high < 0):
        return not condition.affirmed
    return condition


def capped(name: str, members: IntSet, ties: Collection[Open], ranges: Mapping[str, Interval]) -> IntSet:
    """`members`, cut off where bounds show that no larger value of `name` can satisfy the ties."""

    def always_fails(start: int) -> bool:
        return any(within(tie, {**ranges, name: (start, math.inf)}) is False for tie in ties)

    high = members.max or limits.INTEGER
    return members.within(0, _edge(always_fails, high, -1) - 1) if always_fails(high) else members


def raised(name: str, members: IntSet, ties: Collection[Open], ranges: Mapping[str, Interval]) -> IntSet:
    """`members`, without the least values of `name`, where bounds show that they cannot satisfy the ties."""
    low = members.min

    def always_fails(end: int) -> bool:
        return any(within(tie, {**ranges, name: (low, end)}) is False for tie in ties)

    beyond = (members.max or limits.INTEGER) + 1
    return members.within(_edge(always_fails, low, beyond) + 1) if always_fails(low) else members


def _edge(test: Callable[[int], bool], passed: int, beyond: int) -> int:
    """By bisection, a number that passes `test` and lies as far from `passed` towards `beyond` as can be found."""
    while abs(beyond - passed) > 1:
        middle = (passed + beyond) // 2
        passed, beyond = (middle, beyond) if test(middle) else (passed, middle)
    return passed


def along_progressions(condition: Open, domains: Domains) -> Condition:
    """`condition`, without the names of `domains` if they cancel once each is written as `first + step*k`.

    Where sizes are multiples of what divides them, every floor goes that way.
    """
    names = condition.names & domains.keys()
    try:
        result = given(condition, {name: _progression(name, domains[name]) for name in names})
    except Undecided:
        return condition
    return result if isinstance(result, bool) or result.names.isdisjoint(names) else condition


@lru_cache(maxsize=256)
def _progression(name: str, members: IntSet) -> Size:
    """A formula in `name` that takes every member's value, and as few others as it can."""
    first, *others = islice(members, 3)
    step = math.gcd(*(n - first for n in others))
    if step > 1 and members - IntSet.between(first, None, step):
        step = 1
    return first + symbol(name) * step
