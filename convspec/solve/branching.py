"""Branch and bound over unknowns.

Conditions on one name narrow its domain. The rest fall into groups that share no name, and each
group's answer is remembered. Along a chain of layers many different choices leave the same group
behind, so the work grows with the number of distinct groups and not with the number of combinations.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise, product, starmap
from operator import attrgetter
from typing import NamedTuple

from convspec import limits
from convspec.analysis.space import SizeSpace
from convspec.analysis.verdict import counterexample
from convspec.dims import Condition, Undecided, all_of, equal
from convspec.dims.condition import Open, affirms, conjuncts, given
from convspec.dims.domains import capped, hulls, raised, within
from convspec.dims.intset import IntSet
from convspec.dims.solver import clusters
from convspec.solve.costs import Assignment, Price, SolutionCost, joined

_FEW_VALUES = 200  # a wider range is narrowed by bounds before its values are tried


class _Subproblem(NamedTuple):
    conditions: frozenset[Open]
    domains: tuple[tuple[str, IntSet], ...]
    """Of the open unknowns, and of the sizes with no claim."""

    def given(self, name: str, value: int) -> list[Condition]:
        return [given(condition, {name: value}) for condition in self.conditions]


class TooManySolutions(Exception):
    """There are more than were asked for at most."""


class Branching:
    def __init__(self, space: SizeSpace, prices: Mapping[str, Price], *, pads: bool) -> None:
        """`pads` says whether any unknown is a padding. If none is, the bound is on the others' values."""
        self._amount = attrgetter("padding" if pads else "others")
        self._space = space
        self._prices = prices
        self._claimed = hulls({name: claim.members for name, claim in space.graph.claims.items()})
        self._best: dict[_Subproblem, Assignment] = {}
        self._more_than: dict[_Subproblem, float] = {}
        """The highest bound under which a group is known to have no solution."""
        self._every: dict[_Subproblem, list[Assignment]] = {}
        self._settled: dict[Open, bool] = {}
        self._tries = 0

    def trimmed(self, conditions: Iterable[Condition], domains: Mapping[str, IntSet]) -> dict[str, IntSet]:
        """`domains` without the ends that bounds rule out, so that a tie across many layers prunes from the start."""
        ties = [part for part in _parts(all_of(conditions)) if not isinstance(part, bool)]
        # Along a chain each equation repeats the one before it, and their difference is about one layer alone.
        zeros = [tie.value for tie in ties if affirms(tie, "zero")]
        ties += [tie for tie in starmap(equal, pairwise(zeros)) if not isinstance(tie, bool)]
        trimmed = dict(domains)
        for trim in (capped, raised, capped):
            ranges = self._claimed | hulls(trimmed)
            for name, members in trimmed.items():
                own = [tie for tie in ties if name in tie.names]
                trimmed[name] = trim(name, members, own, ranges) or members  # the search finds that none is left
        return trimmed

    def best(
        self, conditions: Iterable[Condition], domains: Mapping[str, IntSet], most: float = math.inf
    ) -> Assignment | None:
        """The cheapest solution, unless it is above the bound `most`."""
        groups = self._groups(conditions, dict(domains))
        if groups is None:
            return None
        parts = []
        for group in groups:
            if (part := self._best_of(group, most)) is None:
                return None
            parts.append(part)
            most -= self._amount(part.cost)
        return joined(parts)

    def every(self, conditions: Iterable[Condition], domains: Mapping[str, IntSet], most: int) -> list[Assignment]:
        groups = self._groups(conditions, dict(domains))
        if groups is None or not all(self._best_of(group, math.inf) for group in groups):
            return []
        parts = [self._every_of(group, most) for group in groups]
        if math.prod(map(len, parts)) > most:
            raise TooManySolutions
        return [joined(chosen) for chosen in product(*parts)]

    def _best_of(self, group: _Subproblem, most: float) -> Assignment | None:
        if group not in self._best and most > self._more_than.get(group, -1):
            if (found := self._branch(group, most)) is None:
                self._more_than[group] = most
            else:
                self._best[group] = found
        best = self._best.get(group)
        return best if best and self._amount(best.cost) <= most else None

    def _branch(self, group: _Subproblem, most: float) -> Assignment | None:
        if (choice := self._choose(group)) is None:
            only_sizes = self._space.within(dict(group.domains))
            return Assignment(SolutionCost(), ()) if works(only_sizes, all_of(group.conditions)) else None
        name, members, others = choice
        best = None
        for value in members:
            own = Assignment(self._prices[name](value), ((name, value),))
            if self._amount(own.cost) > most or (best and own.cost >= best.cost):
                continue
            self._tries += 1
            if self._tries > limits.SOLVE_STEPS:
                raise Undecided(f"the search needs more than {limits.SOLVE_STEPS:,} steps; narrow the ranges")
            if rest := self.best(group.given(name, value), others, most - self._amount(own.cost)):
                found = joined([own, rest])
                best = min(best or found, found)
                most = self._amount(best.cost)
        return best

    def _every_of(self, group: _Subproblem, most: int) -> list[Assignment]:
        """For a group that has a solution."""
        if group not in self._every:
            if (choice := self._choose(group)) is None:
                return [Assignment(SolutionCost(), ())]
            name, members, others = choice
            found = []
            for value in members:
                own = Assignment(self._prices[name](value), ((name, value),))
                found += [joined([own, rest]) for rest in self.every(group.given(name, value), others, most)]
                if len(found) > most:
                    raise TooManySolutions
            self._every[group] = found
        return self._every[group]

    def _choose(self, group: _Subproblem) -> tuple[str, IntSet, dict[str, IntSet]] | None:
        """The next unknown, its values and the other domains. Layers go in order, but a wide range goes last."""
        domains = dict(group.domains)
        counts = {name: domain.count() for name, domain in domains.items() if name in self._prices}
        if not counts:
            return None
        name = min(counts, key=lambda name: (counts[name] > 1, max(counts[name], _FEW_VALUES)))
        members = domains.pop(name)
        if counts[name] > _FEW_VALUES:
            members = capped(name, members, group.conditions, self._claimed | hulls(domains))
        return name, members, domains

    def _groups(self, conditions: Iterable[Condition], domains: dict[str, IntSet]) -> list[_Subproblem] | None:
        """What is left to solve once `domains` are narrowed; None if some condition cannot hold."""
        ties = []
        for condition in _parts(all_of(conditions)):
            if isinstance(condition, bool):
                return None
            names = condition.names
            if names.isdisjoint(domains):
                if not self._holds_for_claims(condition):
                    return None
            elif len(names) == 1:
                (name,) = names
                self._space.solver.restart()
                domains[name] = self._space.solver.among(condition, domains[name])
                if not domains[name]:
                    return None
            else:
                ties.append(condition)
        ranges = self._claimed | hulls(domains)
        rest = _parts(all_of(within(tie, ranges) for tie in ties))
        left = {condition: condition.names for condition in rest if not isinstance(condition, bool)}
        if len(left) < len(rest):
            return None
        if any(names.isdisjoint(domains) for names in left.values()):
            return self._groups(left, domains)
        links = [names.difference(self._claimed) for names in left.values()]
        linked = frozenset().union(*links)
        loose = [frozenset([name]) for name in domains if name in self._prices and name not in linked]
        return [
            _Subproblem(
                frozenset(condition for condition, own in left.items() if not names.isdisjoint(own)),
                tuple(item for item in domains.items() if item[0] in names),
            )
            for names in (*clusters(links), *loose)
        ]

    def _holds_for_claims(self, condition: Open) -> bool:
        if condition not in self._settled:
            self._settled[condition] = counterexample(self._space, condition) is None
        return self._settled[condition]


def works(space: SizeSpace, condition: Condition) -> bool:
    """Whether `condition` holds at every claimed size, for some value of each size with no claim."""
    return space.satisfiable([condition]) and counterexample(space, condition) is None


def _parts(condition: Condition) -> tuple[Condition, ...]:
    if isinstance(condition, bool):
        return () if condition else (False,)
    return conjuncts(condition)
