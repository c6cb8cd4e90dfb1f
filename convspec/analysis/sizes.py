"""Exactly which input sizes work."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from convspec.analysis.space import SizeSpace
from convspec.dims import Condition, Undecided, all_of
from convspec.dims.condition import Open, conjuncts, holds
from convspec.dims.intset import IntSet

_MOST_TO_TRY = 5_000


class ValidSizes(NamedTuple):
    values: Mapping[str, IntSet]
    """For each free size, the values that work with some choice of the others."""
    accidental: Mapping[str, IntSet]
    """Those of `values` that run only by accidental broadcasting."""
    ties: tuple[Open, ...]
    """Conditions that must also hold between the sizes."""
    undecided: tuple[Open, ...]
    """Conditions that could not be solved. If there are any, `values` may hold too much."""

    def meant(self, name: str) -> IntSet:
        return self.values[name] - self.accidental[name]

    def near(self, name: str, size: int) -> tuple[int | None, int | None]:
        """The nearest size that works on each side, or `size` twice if it works itself."""
        members = self.meant(name)
        doubts = all_of(condition for condition in self.undecided if name in condition.names)
        if not isinstance(doubts, bool) and len(doubts.names) > 1:
            return None, None

        def first(member_from: Callable[[int], int | None], direction: int) -> int | None:
            n = member_from(size)
            for _ in range(_MOST_TO_TRY):
                if n is None or holds(doubts, {name: n}):
                    return n
                n = member_from(n + direction)
            return None

        return first(members.before, -1), first(members.after, 1)


def valid_sizes(space: SizeSpace) -> ValidSizes:
    runs = _solve(space, space.runs)
    meant = runs if space.runs_as_meant == space.runs else _solve(space, space.runs_as_meant)
    accidental = {name: members - meant.values[name] for name, members in runs.values.items()}
    return ValidSizes(runs.values, accidental, _ties(space, runs), runs.left_out)


class _Solved(NamedTuple):
    values: dict[str, IntSet]
    kept: Condition
    """The part of a condition that `values` satisfy."""
    left_out: tuple[Open, ...] = ()


def _solve(space: SizeSpace, condition: Condition) -> _Solved:
    """Each size's values under `condition`, or under as much of it as can be decided."""

    def values_under(part: Condition) -> dict[str, IntSet]:
        return {name: space.values(name, part) for name in space.domains}

    try:
        return _Solved(values_under(condition), condition)
    except Undecided:
        assert not isinstance(condition, bool)
    values, left_out = dict(space.domains), []
    kept: Condition = True
    for part in sorted(conjuncts(condition), key=lambda part: len(part.names)):
        try:
            values = values_under(all_of([kept, part]))
            kept = all_of([kept, part])
        except Undecided:
            left_out.append(part)
    return _Solved(values, kept, tuple(left_out))


def _ties(space: SizeSpace, solved: _Solved) -> tuple[Open, ...]:
    """The conditions on several sizes that do not follow from each size's own values."""
    if isinstance(solved.kept, bool) or not all(solved.values.values()):
        return ()
    narrowed = space.within(solved.values)
    simpler = (narrowed.simplified(part) for part in conjuncts(solved.kept) if len(part.names) > 1)
    return tuple(tie for tie in simpler if not isinstance(tie, bool))
