"""The least sizes that satisfy the conditions between them."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from convspec import limits
from convspec.dims import Condition, Undecided, at_least, symbol
from convspec.dims.condition import Open, affirms, conjuncts, holds
from convspec.dims.intset import IntSet

_SLOPE_STEPS = 2_000


class Tie(NamedTuple):
    """A condition on several sizes."""

    condition: Open
    remedies: tuple[str, ...]
    """Where it fails, it also fails at all larger sizes unless one of these has grown."""


def ties_in(condition: Condition, members: Mapping[str, IntSet]) -> list[Tie]:
    """The parts of `condition`, those with the fewest remedies first. An equation is split into two bounds."""
    ties = []
    for part in () if isinstance(condition, bool) else conjuncts(condition):
        bounds: list[Condition] = [part]
        if affirms(part, "zero"):
            bounds = [at_least(part.value, 0), at_least(0, part.value)]
        for bound in bounds:
            if not isinstance(bound, bool):
                ties.append(Tie(bound, tuple(name for name in members if _may_help(name, bound, members))))
    return sorted(ties, key=lambda tie: len(tie.remedies))


def _may_help(name: str, condition: Open, members: Mapping[str, IntSet]) -> bool:
    from convspec.dims.solver import Solver

    if name in condition.names and affirms(condition, "nonnegative"):
        rises = at_least(condition.value.substitute({name: symbol(name) + 1}), condition.value + 1)
        hulls = {other: IntSet.between(members[other].min) for other in sorted(condition.names)}
        with suppress(Undecided):
            return Solver(_SLOPE_STEPS).smallest(rises, hulls) is not None
    return name in condition.names


def least(
    sizes: Mapping[str, int], held: Mapping[str, int], members: Mapping[str, IntSet], ties: Sequence[Tie]
) -> dict[str, int]:
    """Of the solutions that are no smaller than `sizes`, the one with the least product. Raises `ValueError`."""
    pending: list[tuple[int, tuple[int, ...]]] = []
    seen = set()

    def add(lowest: Mapping[str, int]) -> None:
        point = tuple(members[name].after(size) or 0 for name, size in lowest.items())
        if all(point) and point not in seen:
            seen.add(point)
            heapq.heappush(pending, (math.prod(point), point))

    add(sizes)
    while pending and len(seen) <= limits.FIT_STEPS:
        found = dict(zip(sizes, heapq.heappop(pending)[1], strict=True))
        failed = next((tie for tie in ties if not holds(tie.condition, {**held, **found})), None)
        if failed is None:
            return found
        for name in found.keys() & failed.remedies:
            add(found | {name: found[name] + 1})
    raise ValueError(f"no sizes from {dict(sizes)} up " + ("were found to work" if pending else "work"))
