"""What makes one solution better than another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeAlias

from convspec.dims import Size, evaluate, names_in
from convspec.graph import Graph


class SolutionCost(NamedTuple):
    """What solutions are ranked by, in this order."""

    padding: int = 0
    squares: int = 0
    """Least when the padding is spread evenly."""
    lopsided: int = 0
    before: int = 0
    """So that an odd pixel goes after."""
    others: int = 0
    """How far the unknowns that are not padding are above their least values."""


class Assignment(NamedTuple):
    """Values for some unknowns. The cheapest sorts first."""

    cost: SolutionCost
    values: tuple[tuple[str, int], ...]


Price: TypeAlias = Callable[[int], SolutionCost]


def joined(parts: Sequence[Assignment]) -> Assignment:
    return Assignment(_total(part.cost for part in parts), tuple(value for part in parts for value in part.values))


def _total(costs: Iterable[SolutionCost]) -> SolutionCost:
    return SolutionCost(*map(sum, zip(*costs, strict=True)))


def paddings(graph: Graph) -> list[tuple[Size, Size]]:
    """The amounts before and after that depend only on unknowns. Cropping and output padding count as padding."""
    pairs: list[tuple[Size, Size]] = []
    for layer in (node.layer for node in graph.nodes if node.layer is not None):
        for key in layer.given.keys() & {"padding", "cropping"}:
            pairs += [pair for pair in layer.option(key) if isinstance(pair, tuple)]
        if "output_padding" in layer.given:
            pairs += [(0, extra) for extra in layer.option("output_padding")]
    return [pair for pair in pairs if names_in(*pair) and names_in(*pair) <= graph.unknowns.keys()]


def cost_of(graph: Graph) -> Callable[[Mapping[str, int]], SolutionCost] | None:
    """The cost of a whole solution, if `prices` do not add up to it: when one amount depends on several unknowns."""
    pairs = paddings(graph)
    if all(len(names_in(side)) < 2 for pair in pairs for side in pair):
        return None
    others = graph.unknowns.keys() - names_in(*(side for pair in pairs for side in pair))

    def cost(values: Mapping[str, int]) -> SolutionCost:
        amounts = ((evaluate(before, values), evaluate(after, values)) for before, after in pairs)
        rest = SolutionCost(others=sum(values[name] - graph.unknowns[name].members.min for name in others))
        return _total([rest, *(_of_padding(before, after, before - after) for before, after in amounts)])

    return cost


def _of_padding(before: int, after: int, gap: int) -> SolutionCost:
    return SolutionCost(before + after, before**2 + after**2, gap**2, before)


def prices(graph: Graph) -> dict[str, Price]:
    """The cost of each value of each unknown."""
    least = {name: unknown.members.min for name, unknown in graph.unknowns.items()}
    pairs = paddings(graph)

    def price(name: str, own: list[tuple[Size, Size]], value: int) -> SolutionCost:
        costs = [] if own else [SolutionCost(others=value - least[name])]
        for pair in own:
            before, after = (evaluate(side, least | {name: value}) if name in names_in(side) else 0 for side in pair)
            gap = evaluate(pair[0] - pair[1], {name: value}) if names_in(*pair) == {name} else 0
            costs.append(_of_padding(before, after, gap))
        return _total(costs)

    return {name: cache(partial(price, name, [pair for pair in pairs if name in names_in(*pair)])) for name in least}
