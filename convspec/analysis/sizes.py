"""Exactly which input sizes work."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from operator import and_
from typing import NamedTuple

from convspec.analysis.space import SizeSpace
from convspec.analysis.ties import least, ties_in
from convspec.diagnostics import UsageError
from convspec.diagnostics.words import did_you_mean, quoted
from convspec.dims import Condition, Undecided, all_of, symbol
from convspec.dims.condition import Open, conjuncts, given, holds
from convspec.dims.intset import IntSet

_MOST_TO_TRY = 5_000
_MOST_TO_PRUNE = 16


class Alike(NamedTuple):
    """The values that work when tied sizes are all equal, as for a square image."""

    names: tuple[str, ...]
    members: IntSet


class ValidSizes(NamedTuple):
    values: Mapping[str, IntSet]
    """For each free size, the values that work with some choice of the others."""
    accidental: Mapping[str, IntSet]
    """Those of `values` that run only by accidental broadcasting."""
    ties: tuple[Open, ...]
    """Conditions that must also hold between the sizes."""
    undecided: tuple[Open, ...]
    """Conditions that could not be solved. If there are any, `values` may hold too much.

    Those on several sizes are also among `ties`, so only one on a single size leaves the answer incomplete.
    """
    together: Condition = True
    """All that must hold for the network to work as meant, besides each size being one of `meant`."""
    batch: str | None = None
    alike: Alike | None = None

    def __str__(self) -> str:
        if not self.any_work:
            return "no size works"
        verb = "may be" if self.undecided else "is"
        lines = [f"{name} {verb} {self.meant(name)}" for name in self.values]
        lines += (f"and together they must satisfy {tie}" for tie in self.ties)
        lines += (f"and, undecided: {condition}" for condition in self.undecided)
        return "\n".join(lines) or "it has no free size"

    def accepts(self, /, **sizes: int) -> bool:
        """Whether the network works at these sizes, and not only by accidental broadcasting."""
        held, ties = self._asked(sizes)
        fit_alone = all(size in self.meant(name) for name, size in sizes.items())
        return self.any_work and fit_alone and all(holds(tie, held | sizes) for tie in ties)

    def fit(self, /, **sizes: int) -> dict[str, int]:
        """The least sizes that it `accepts` and that are no smaller. Raises `ValueError` if there are none."""
        held, ties = self._asked(sizes)
        if not self.any_work:
            raise ValueError("no size works")
        members = {name: self.meant(name) for name in self.values}
        return least(sizes, held, members, ties_in(all_of(ties), members))

    @property
    def any_work(self) -> bool:
        return self.together is not False and all(map(self.meant, self.values))

    def _asked(self, sizes: Mapping[str, int]) -> tuple[dict[str, int], list[Open]]:
        """The least batch, which stands in for one that is left out, and the ties that bear on `sizes`."""
        if unknown := [name for name in sizes if name not in self.values]:
            raise UsageError(f"there is no free size `{unknown[0]}`{did_you_mean(unknown[0], self.values)}")
        held = {self.batch: self.meant(self.batch).after(1) or 1} if self.batch else {}
        every = () if isinstance(self.together, bool) else conjuncts(self.together)
        ties = [tie for tie in every if not tie.names.isdisjoint(sizes)]
        if missing := sorted({name for tie in ties for name in tie.names} - {*held, *sizes}):
            raise UsageError(f"these sizes depend on {quoted(missing)}, so give that too")
        return held, ties

    def meant(self, name: str) -> IntSet:
        """The values of `name` that work without accidental broadcasting."""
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
    ties = _ties(space, runs)
    own = ties if meant is runs else _ties(space, meant)
    together = not space.always_fails and all_of([*own, *meant.left_out])
    return ValidSizes(
        runs.values, accidental, ties, runs.left_out, together, space.graph.batch, _alike(space, meant, own)
    )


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
    whole = all_of([solved.kept, *solved.left_out])
    if isinstance(whole, bool) or not all(solved.values.values()):
        return ()
    narrowed = space.within(solved.values)
    simpler = (narrowed.simplified(part) for part in conjuncts(whole) if len(part.names) > 1)
    ties = [*dict.fromkeys(tie for tie in simpler if not isinstance(tie, bool))]
    if 1 < len(ties) <= _MOST_TO_PRUNE:
        from convspec.dims.assumptions import Assumptions

        for tie in ties[:]:
            others = [other for other in ties if other is not tie]
            ties = others if reduce(Assumptions.given, others, Assumptions(solved.values)).always(tie) else ties
    return tuple(ties)


def _alike(space: SizeSpace, meant: _Solved, ties: tuple[Open, ...]) -> Alike | None:
    tied = {name for tie in ties for name in tie.names}
    names = tuple(name for name in space.domains if name in tied)
    if not names or tied & space.graph.batch_sizes or any(len(each.names) == 1 for each in meant.left_out):
        return None
    with suppress(Undecided):  # the time limit may have gone on the general question
        shared = reduce(and_, (meant.values[name] for name in names))
        equal = given(all_of(ties), dict.fromkeys(names, symbol(names[0])))
        return Alike(names, SizeSpace(space.graph).within({names[0]: shared}).values(names[0], equal))
    return None
