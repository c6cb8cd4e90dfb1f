"""The sizes at which a graph runs. Checking, listing and sampling all ask this one object."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from convspec.analysis.broadcasts import broadcast_cautions
from convspec.dims import Condition, all_of
from convspec.dims.condition import Open, given, holds
from convspec.dims.intset import NOTHING, IntSet
from convspec.graph import Graph, Requirement

if TYPE_CHECKING:
    from convspec.dims.solver import Solver

_LARGEST_SQUARE = 300


class SizeSpace:
    """Each size ranges over what is claimed for it, or else over everything from 1."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.domains = graph.domains

    def within(self, domains: Mapping[str, IntSet]) -> SizeSpace:
        """The same graph, with some sizes held to fewer values."""
        other = SizeSpace(self.graph)
        other.domains |= domains
        other.solver = self.solver
        return other

    @cached_property
    def solver(self) -> Solver:
        from convspec.dims.solver import Solver

        return Solver(seconds=self.graph.seconds)

    def simplified(self, condition: Condition) -> Condition:
        """`condition` without the parts that the sizes' ranges settle at a glance."""
        if isinstance(condition, bool):
            return condition
        self.solver.restart()
        return self.solver.simplified(condition, self.domains)

    @cached_property
    def open(self) -> list[tuple[Open, Requirement]]:
        """The requirements on free sizes that are not plainly true, leaving out those on unknowns."""
        found = []
        for requirement in self.graph.requirements:
            condition = requirement.condition
            if not isinstance(condition, bool) and condition.names <= self.domains.keys():
                simpler = self.simplified(condition)
                if simpler is not True:
                    found.append((condition if simpler is False else simpler, requirement))
        return found

    @cached_property
    def always_fails(self) -> bool:
        """Whether some requirement fails whatever the sizes are."""
        return any(requirement.condition is False for requirement in self.graph.requirements)

    @cached_property
    def runs(self) -> Condition:
        """The condition under which the network runs."""
        return not self.always_fails and all_of(condition for condition, _ in self.open)

    @cached_property
    def runs_as_meant(self) -> Condition:
        """`runs`, without the sizes that get through only by accidental broadcasting."""
        return all_of([self.runs, *(self.simplified(each.condition) for each in broadcast_cautions(self.graph))])

    def values(self, name: str, condition: Condition) -> IntSet:
        """The values of `name` at which `condition` can hold. Raises `Undecided`."""
        if isinstance(condition, bool):
            return self.domains[name] if condition else NOTHING
        return self.solver.values(name, condition, self.domains)

    def smallest(self, condition: Condition) -> dict[str, int] | None:
        """The smallest sizes, of those in `condition`, at which it holds. Raises `Undecided`."""
        if isinstance(condition, bool):
            return {} if condition else None
        return self.solver.smallest(condition, self.domains)

    def complete(self, condition: Condition, chosen: Mapping[str, int]) -> dict[str, int] | None:
        """A value for every size, keeping `chosen`, at which `condition` holds."""
        rest = self.smallest(given(condition, chosen))
        if rest is None:
            return None
        loose = {name: domain.min for name, domain in self.domains.items()}
        return loose | rest | dict(chosen)

    def square(self, side: int, batch: int | None = None) -> dict[str, int] | None:
        """Every size but the batch at `side`, if their domains allow that. The batch is by default its least."""
        sizes = dict.fromkeys(self.domains, side)
        sizes |= {name: batch or self.domains[name].min for name in self.graph.batch_sizes & sizes.keys()}
        return sizes if all(size in self.domains[name] for name, size in sizes.items()) else None

    def some_square(self, condition: Condition, start: int = 1, stop: int = _LARGEST_SQUARE) -> dict[str, int] | None:
        """A small `square` at which `condition` holds. It only tries some, so None proves nothing."""
        squares = map(self.square, range(start, stop))
        return next((sizes for sizes in squares if sizes is not None and holds(condition, sizes)), None)

    def satisfiable(self, conditions: Iterable[Condition]) -> bool:
        condition = all_of(conditions)
        return condition if isinstance(condition, bool) else self.solver.satisfiable(condition, self.domains)


def conflict(
    stated: Sequence[tuple[Condition, Requirement]], satisfiable: Callable[[list[Condition]], bool]
) -> list[Requirement]:
    """A minimal subset of requirements that cannot all hold: the one whose last requirement comes earliest."""
    conditions = [condition for condition, _ in stated]
    needed: list[int] = []
    while satisfiable(kept := [conditions[index] for index in needed]):
        # The first `low` hold with those kept; the first `high` do not.
        low, high = 0, needed[0] if needed else len(stated)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if satisfiable([*kept, *conditions[:middle]]) else (low, middle)
        needed.insert(0, low)
    return [stated[index][1] for index in needed]
