"""A few small sizes at which to run a network."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise

from convspec.analysis.space import SizeSpace
from convspec.dims import Condition, Undecided, all_of, at_least, divisible, equal, symbol
from convspec.graph.network import Network

_SAMPLES = 3


def samples(space: SizeSpace) -> list[dict[str, int]]:
    """The smallest sizes that work, then larger ones that mix odd and even where they can."""
    if not space.domains:
        return [{}]
    base = space.runs_as_meant if _can_hold(space, space.runs_as_meant) else space.runs
    found: list[dict[str, int]] = []
    for _ in range(_SAMPLES if _can_hold(space, base) else 0):
        condition = base
        for wish in _wishes(space, found):
            if _can_hold(space, wished := all_of([condition, wish])):
                condition = wished
        sample = space.complete(condition, {})
        if sample is not None and sample not in found:
            found.append(sample)
    return found


def witnessed(network: Network, space: SizeSpace) -> list[str]:
    """Hold the verdict against the framework's own model. A clause for where it disagrees, if it does."""
    clause = network.disagreement(samples(space), [])
    return [clause] if clause else []


def _wishes(space: SizeSpace, earlier: list[dict[str, int]]) -> Iterator[Condition]:
    """What would make the next sample worth running, most important first."""
    batch = space.graph.batch_sizes
    others = [name for name in space.domains if name not in batch]
    if any(len(condition.names - batch) > 1 for condition, _ in space.open):
        # Under a flatten the smallest height goes with an absurd width.
        yield from (equal(symbol(a), symbol(b)) for a, b in pairwise(others))
    yield from (at_least(symbol(name), 1 + len(earlier) % 2) for name in batch)
    last: Mapping[str, int] = earlier[-1] if earlier else {}
    for index, name in enumerate(others if earlier else ()):
        # The last sample makes the sizes differ, so that a rule that swaps two axes shows.
        leap = last[name] // 2 if index % 2 and len(earlier) == _SAMPLES - 1 else 0
        yield at_least(symbol(name), last[name] + 1 + leap)
        yield divisible(symbol(name) + last[name] + 1, 2)


def _can_hold(space: SizeSpace, condition: Condition) -> bool:
    try:
        return space.satisfiable([condition])
    except Undecided:
        return False
