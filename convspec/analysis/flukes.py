"""A `view` in code that runs only by a fluke, at sizes that nobody means. That is an error, as if no size worked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from convspec.analysis.space import SizeSpace
from convspec.dims import Condition, all_of, at_least, evaluate, negated, symbol
from convspec.dims.condition import Open
from convspec.dims.intset import IntSet
from convspec.graph import Requirement, upstream
from convspec.layers.needs import Divisor


class Fluke(NamedTuple):
    requirement: Requirement
    example: dict[str, int]
    """Sizes at which it fails."""
    note: str


def fluke(space: SizeSpace, stated: Sequence[tuple[Open, Requirement]], usual: SizeSpace) -> Fluke | None:
    """`stated` can all hold, and none of their sizes has a claim. `usual` has only sizes that are not tiny."""
    every = [condition for condition, _ in stated]
    for index, (condition, requirement) in enumerate(stated):
        need, others = requirement.need, every[:index] + every[index + 1 :]
        names, note = sorted(condition.names - space.graph.batch_sizes), ""
        if need.rule == "unsupported-by-framework" and names:
            if usual.satisfiable(others) and not usual.satisfiable(every):
                note = "it runs only where the image has shrunk so far that the order in memory makes no difference"
        elif need.option == "shape" and names and _follows_a_window(requirement):
            if all(space.values(name, all_of(every)) == IntSet.between(1, 1) for name in names):
                note = "it runs only on an input of a single position"
        elif need.option == "shape" and not names and _cuts_samples(requirement):
            note = "it runs only at batch sizes whose values happen to fill the rows, and then mixes up the samples"
        failing: list[Condition] = [*every[:index], negated(condition), *(at_least(symbol(name), 2) for name in names)]
        if note and (example := space.smallest(all_of(failing))) is not None:
            return Fluke(requirement, example, note)
    return None


def _follows_a_window(requirement: Requirement) -> bool:
    """A generator's latent vector, which has one position by design, meets none but transposed ones."""
    layers = (node.layer for node in upstream(requirement.tensors) if node.layer and node.layer.spatial)
    kinds = {"output_padding" in layer.declared for layer in layers}
    return kinds == {False}


def _cuts_samples(requirement: Requirement) -> bool:
    """Whether a row of `view(-1, n)` is neither some whole samples nor an even share of one."""
    about = requirement.need.about
    if not isinstance(about, Divisor) or not isinstance(about.divisor, int) or len(requirement.need.names) != 1:
        return False
    sample = evaluate(about.count, dict.fromkeys(requirement.need.names, 1))
    return bool(sample and sample % about.divisor and about.divisor % sample)
