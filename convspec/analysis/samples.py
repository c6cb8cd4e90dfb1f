"""A few small sizes at which to run a network."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from operator import and_

from convspec.analysis.space import SizeSpace
from convspec.dims import Condition, Undecided, all_of, at_least, divisible, equal, negated, symbol
from convspec.dims.condition import given, holds

Sample = dict[str, int]

_SAMPLES = 3
_FAILURES = 12
_MANY_SIZES = 12
_USUAL_SIZES = (32, 224)


def samples(space: SizeSpace, *, may_be_empty: bool = False) -> list[dict[str, int]]:
    """The smallest sizes that work, then larger ones that mix odd and even where they can."""
    if space.graph.value_sizes:  # no array can be made of such a size
        return []
    if not space.domains:
        return [{}]
    base = space.runs_as_meant if _can_hold(space, space.runs_as_meant) else space.runs
    if may_be_empty:  # an empty tensor confirms little
        sizes = {size for node in space.graph.nodes for y in node.outputs for size in y.shape or ()}
        filled = all_of([base, *(at_least(size, 1) for size in sorted(sizes, key=str))])
        base = filled if _can_hold(space, filled) else base
    if len(space.domains) > _MANY_SIZES:
        return _all_at_once(space, base)
    found: list[dict[str, int]] = []
    for _ in range(_SAMPLES if _can_hold(space, base) else 0):
        condition = base
        for wish in _wishes(space, found):
            if _can_hold(space, wished := all_of([condition, wish])):
                condition = wished
        try:
            sample = space.complete(condition, {})
        except Undecided:  # a round size has shown that it can hold, but the least is not known
            sample = space.some_square(condition)
        if sample is not None and sample not in found:
            found.append(sample)
    return found


def _all_at_once(space: SizeSpace, base: Condition) -> list[dict[str, int]]:
    """`samples` for a network with many sizes: each sample has the next value of every size that has one."""
    found: list[dict[str, int]] = []
    with suppress(Undecided):
        while len(found) < _SAMPLES and (sample := space.complete(base, {})) and sample not in found:
            found.append(sample)
            larger = {name: members.within(sample[name] + 1) for name, members in space.domains.items()}
            space = space.within({name: members or space.domains[name] for name, members in larger.items()})
    return found


def without_tiny_sizes(space: SizeSpace) -> SizeSpace:
    """With every size but the batch held to 32 or more, where its domain allows that."""
    sides = space.domains.keys() - space.graph.batch_sizes
    usual = {name: space.domains[name].within(_USUAL_SIZES[0]) for name in sides}
    return space.within({name: members for name, members in usual.items() if members})


def witness_sizes(space: SizeSpace, *, is_complete: bool) -> tuple[list[Sample], list[Sample]]:
    """Where to run a framework's own model: sizes that should work, and sizes that should fail.

    Each of the first requirements has sizes among the latter at which it is the first to fail.
    """
    graph = space.graph
    # The model does not raise for what its author only says of its inputs and outputs.
    errors = [each for each in graph.requirements if each.need.option not in ("input", "expect")]
    conditions = [each.condition for each in errors]
    least_failing = (all_of([*conditions[:n], negated(each)]) for n, each in enumerate(conditions[:_FAILURES]))
    # At the least sizes the real model may fail for a reason of its own, which would hide a false error.
    usual = (space.square(side, batch=2) for side in _USUAL_SIZES)
    fails = [_first(space, condition) for condition in least_failing]
    fails += [sample for sample in usual if sample is not None and not all(holds(each, sample) for each in conditions)]
    works: list[Sample | None] = []
    if not space.domains or is_complete:
        works.append(least := _first(space, space.runs_as_meant) or _first(space, space.runs))
        if least and space.domains:  # no map is 1 by 1 there, where any order in memory would do
            larger = (
                at_least(symbol(name), 2 * size + 1 - (name in graph.batch_sizes)) for name, size in least.items()
            )
            works.append(_first(space, all_of([space.runs, *larger])))
    return [sample for sample in works if sample is not None], [sample for sample in fails if sample is not None]


def _first(space: SizeSpace, condition: Condition) -> Sample | None:
    """The least sizes that meet a condition, with height and width alike if they can be."""
    spatial = [name for name in space.domains if name not in space.graph.batch_sizes]
    with suppress(Undecided):
        if len(spatial) > 1 and (shared := reduce(and_, (space.domains[name] for name in spatial))):
            square = given(condition, dict.fromkeys(spatial[1:], symbol(spatial[0])))
            if sample := space.within({spatial[0]: shared}).complete(square, {}):
                return sample | dict.fromkeys(spatial, sample[spatial[0]])
    with suppress(Undecided):
        return space.complete(condition, {})
    return None


def _wishes(space: SizeSpace, earlier: list[dict[str, int]]) -> Iterator[Condition]:
    """Conditions that would make the next sample a better test, most important first."""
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
