"""A `view` in code that runs only by a fluke, at sizes that nobody means. That is an error, as if no size worked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from convspec.analysis.space import SizeSpace
from convspec.diagnostics import Diagnostic
from convspec.dims import all_of, at_least, evaluate, negated, symbol
from convspec.dims.condition import Open
from convspec.dims.intset import IntSet
from convspec.graph import Requirement, upstream
from convspec.layers.needs import Divisor
from convspec.layers.windowed import Windowed

_LEAST_MEANT = 8


class Fluke(NamedTuple):
    requirement: Requirement
    example: dict[str, int]
    """Sizes at which it fails."""
    note: str


def fluke(space: SizeSpace, stated: Sequence[tuple[Open, Requirement]], usual: SizeSpace) -> Fluke | None:
    """The first requirement that holds only at sizes that nobody means.

    The requirements in `stated` can all hold, and none of their sizes has a claim.
    `usual` is `space` without its tiny sizes.
    """
    every = [condition for condition, _ in stated]
    for index, (condition, requirement) in enumerate(stated):
        need, others = requirement.need, every[:index] + every[index + 1 :]
        names, note = sorted(condition.names - space.graph.batch_sizes), ""
        if need.rule == "unsupported-by-framework" and names:
            if usual.satisfiable(others) and not usual.satisfiable(every):
                note = "it runs only where the image has shrunk so far that the order in memory makes no difference"
        elif need.option in ("shape", "in_features") and names and _follows_a_window(requirement):
            runs_at_1 = space.complete(all_of(every), dict.fromkeys(names, 1)) is not None
            if runs_at_1 and all(is_tiny(space.values(name, all_of(every))) for name in names):
                note = "it runs only on an input so small that it shrinks to a single position"
        elif need.option == "shape" and not names and _cuts_samples(requirement):
            note = "it runs only at batch sizes whose values happen to fill the rows, and then mixes up the samples"
        large = (at_least(symbol(name), _LEAST_MEANT) for name in names)
        if note and (example := space.smallest(all_of([*every[:index], negated(condition), *large]))) is not None:
            return Fluke(requirement, example, note)
    return None


def is_tiny(sizes: IntSet) -> bool:
    """Whether only sizes below any real image work, 1 among them. A network for a small board refuses 1."""
    return 1 in sizes and sizes.after(_LEAST_MEANT) is None


def _follows_a_window(requirement: Requirement) -> bool:
    """Whether real windows shrink its input. Transposed and 1x1 ones suggest an input that is 1x1 by design."""
    layers = [node.layer for node in upstream(requirement.tensors) if isinstance(node.layer, Windowed)]
    grows = any("output_padding" in layer.declared for layer in layers)
    return not grows and any(set(layer.kernel) != {1} for layer in layers)


def _cuts_samples(requirement: Requirement) -> bool:
    """Whether a row of `view(-1, n)` is neither some whole samples nor an even share of one."""
    about = requirement.need.about
    if not isinstance(about, Divisor) or not isinstance(about.divisor, int) or len(requirement.need.names) != 1:
        return False
    sample = evaluate(about.count, dict.fromkeys(requirement.need.names, 1))
    return bool(sample and sample % about.divisor and about.divisor % sample)


def without_echoes(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Without the warnings that only repeat an error, or a `batch-changed`, at the same `view`."""
    wrong = {found.span for found in diagnostics if found.severity == "error"}
    spilling = {found.span for found in diagnostics if (found.rule, found.severity) == ("batch-changed", "warning")}
    echoes = {"batch-changed": wrong, "undeclared-size-limit": wrong | spilling}
    return [found for found in diagnostics if found.span is None or found.span not in echoes.get(found.rule, ())]
