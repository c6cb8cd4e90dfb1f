"""Finds values for unknowns under which every claimed size works.

Two things keep the search small. It serves only a few claimed sizes and leaves out the "large enough"
conditions, until a solution breaks a condition at some size; that instance then joins, and it searches again.
And unknowns that matter only through their sum, as the paddings along a chain do, are searched as that sum.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

from convspec import limits
from convspec.analysis.space import SizeSpace
from convspec.analysis.verdict import counterexample
from convspec.dims import Condition, all_of, names_in, symbol
from convspec.dims.condition import Open, affirms, conjuncts, given
from convspec.dims.intset import IntSet
from convspec.dims.solver import connected
from convspec.graph import Graph
from convspec.layers.options import sizes_in
from convspec.solve.branching import Branching, TooManySolutions, works
from convspec.solve.costs import Assignment, Price, SolutionCost, cost_of, joined, paddings, prices

_LARGE = 2**20 + 1  # no padding makes up for a wrong stride at such a size
_MOST_VALUES_TO_SUM = 64  # an unknown with more is searched on its own


class Search:
    """The search for one graph's unknowns. It raises `Undecided` when it or a condition is past its limits."""

    def __init__(self, graph: Graph, ranges: Mapping[str, IntSet] = {}, eager: Collection[Condition] = ()) -> None:
        """`ranges` replace the unknowns' own. `eager` conditions apply from the start, since few values meet them."""
        self._eager = eager
        self._space = SizeSpace(graph)
        self._prices = prices(graph)
        self._unclaimed = {name: domain for name, domain in self._space.domains.items() if name not in graph.claims}
        self._least = {name: claim.members.min for name, claim in graph.claims.items()}
        self._large = {name: claim.members.before(_LARGE) or self._least[name] for name, claim in graph.claims.items()}
        # In the layers' order, different choices for the first layers often leave the same question for the rest.
        used = [name for _, names in names_by_option(graph) for name in sorted(names & graph.unknowns.keys())]
        self._unknowns = {name: ranges.get(name, graph.unknowns[name].members) for name in (*used, *graph.unknowns)}
        self._pads = bool(paddings(graph))
        self._whole_cost = cost_of(graph)

    def best(self, conditions: Iterable[Condition]) -> Assignment | None:
        whole = all_of(conditions)
        if whole is False:
            return None
        stated = () if whole is True else conjuncts(whole)
        active = self._sampled(stated)
        while (found := self._best_of_sums(active)) is not None:
            if not (broken := self._broken(stated, dict(found.values), active)):
                return found
            active += broken
        return None

    def every(self, conditions: Iterable[Condition], most: int) -> list[Assignment]:
        """Every solution, best first. Raises `TooManySolutions` if there are more than `most`."""
        whole = all_of(conditions)
        if self.best([whole]) is None:
            return []
        stated = [whole, *self._sampled(() if isinstance(whole, bool) else conjuncts(whole))]
        branching = Branching(self._space, self._prices, pads=self._pads)
        found = branching.every(stated, branching.trimmed(stated, self._unknowns | self._unclaimed), most)
        if cost := self._whole_cost:
            found = [Assignment(cost(dict(values)), values) for _, values in found]
        return sorted(found)

    def in_order(self, conditions: list[Condition], caveats: list[str]) -> Iterator[Assignment]:
        """`every`, but the others are looked for only if the best will not do. Adds to `caveats` if that is a guess."""
        if self._whole_cost:
            try:
                yield from self.every(conditions, limits.SOLVE_ONE_BY_ONE)
                return
            except TooManySolutions:
                caveats.append("a solution with less padding may exist, since one amount depends on several unknowns")
        if best := self.best(conditions):
            yield best
            others = self.every(conditions, limits.SOLUTIONS)
            yield from (found for found in others if dict(found.values) != dict(best.values))

    def _sampled(self, stated: Iterable[Open]) -> list[Condition]:
        """The conditions to start from, at two claimed sizes: in numbers they prune far better."""
        first = (part for part in stated if not self._is_lazy(part))
        return [self._at(part, sizes) for part in first for sizes in (self._least, self._large)]

    def _is_lazy(self, condition: Open) -> bool:
        """Whether to leave `condition` out until a solution breaks it.

        Most lower bounds hold by themselves. But one on unclaimed sizes alone sets their range.
        """
        large_enough = affirms(condition, "nonnegative")
        return large_enough and condition not in self._eager and not condition.names <= self._unclaimed.keys()

    def _at(self, condition: Open, sizes: Mapping[str, int]) -> Condition:
        """`condition` at these claimed sizes. One on an unclaimed size stays whole, since that may vary with them."""
        return given(condition, sizes) if condition.names.isdisjoint(self._unclaimed) else condition

    def _broken(self, stated: Iterable[Open], values: Mapping[str, int], active: list[Condition]) -> list[Condition]:
        """Conditions beyond the `active` ones that every solution must meet, and that `values` do not."""
        left = {part: given(part, values) for part in stated}
        broken = [
            self._at(part, self._least | (counterexample(self._space, rest) or {}))
            for part, rest in left.items()
            if not works(self._space, rest)
        ]
        if broken := [condition for condition in broken if condition not in active]:
            return broken
        # Conditions on a size with no claim can fail together though each holds alone.
        on_sizes = [(rest, part) for part, rest in left.items() if not isinstance(rest, bool)]
        for _, group in connected(on_sizes, lambda item: item[0].names):
            if not works(self._space, all_of(rest for rest, _ in group)):
                broken += [part for _, part in group if part not in active]
        return broken

    def _best_of_sums(self, conditions: list[Condition]) -> Assignment | None:
        """The first unknown of each class stands for the class's sum, and the others are taken as 0."""
        classes = [names for names in self._summed(all_of(conditions)) if len(names) > 1]
        splits = {names[0]: self._splits(names) for names in classes}
        zeros = {name: 0 for names in classes for name in names[1:]}
        domains = {name: members for name, members in self._unknowns.items() if name not in zeros}
        domains |= {name: IntSet.of(table) for name, table in splits.items()}
        own_prices = {name: _price_of(splits[name]) if name in splits else self._prices[name] for name in domains}
        branching = Branching(self._space, own_prices, pads=self._pads)
        of_sums = [given(condition, zeros) for condition in conditions]
        found = branching.best(of_sums, branching.trimmed(of_sums, domains | self._unclaimed))
        if found is None:
            return None
        parts = (splits[name][value].values if name in splits else ((name, value),) for name, value in found.values)
        return Assignment(found.cost, tuple(item for part in parts for item in part))

    def _summed(self, whole: Condition) -> list[list[str]]:
        """Classes of unknowns between which an amount can move without changing any condition."""
        parts = () if isinstance(whole, bool) else conjuncts(whole)
        classes: dict[frozenset[Open], list[list[str]]] = {}
        for name, members in self._unknowns.items():
            own = frozenset(part for part in parts if name in part.names)
            if own and members.count() <= _MOST_VALUES_TO_SUM:
                for names in classes.setdefault(own, []):
                    total = symbol(names[0]) + symbol(name)
                    if all(given(given(part, {name: 0}), {names[0]: total}) == part for part in own):
                        names.append(name)
                        break
                else:
                    classes[own].append([name])
        return [names for found in classes.values() for names in found]

    def _splits(self, names: list[str]) -> dict[int, Assignment]:
        """The cheapest way to make each sum."""
        table = {0: Assignment(SolutionCost(), ())}
        for name in names:
            longer: dict[int, Assignment] = {}
            for value in self._unknowns[name]:
                own = Assignment(self._prices[name](value), ((name, value),))
                for total, so_far in table.items():
                    found = joined([so_far, own])
                    longer[total + value] = min(longer.get(total + value, found), found)
            table = longer
        return table


def _price_of(table: Mapping[int, Assignment]) -> Price:
    return lambda total: table[total].cost


def names_by_option(graph: Graph) -> Iterator[tuple[str, frozenset[str]]]:
    """Each option that a layer is given, in the layers' order, with the names in its value."""
    for layer in (node.layer for node in graph.nodes if node.layer is not None):
        yield from ((key, names_in(*sizes_in(layer.option(key)))) for key in layer.given)
