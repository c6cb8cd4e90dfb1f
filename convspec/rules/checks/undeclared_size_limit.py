"""warning: A free size with no claim fails at values above its minimum.

A name in the input's shape reads as "any size". That a network needs some least
size is no surprise, but one that fails at larger sizes will fail on someone's
data. Claim the sizes that work under `sizes`: the claim documents the limit,
and `check` proves it. The rule also finds sizes of one input that work only
together.

This fails at every odd length:

```yaml bad
convspec: 1
input: [N, 3, L]
layers:
  - {name: down, type: max_pool1d, kernel: 2}
  - {name: up, type: upsample, scale: 2}
  - {type: concat, from: [input, up]}
```

With the limit declared:

```yaml good
convspec: 1
sizes:
  L: {multiple_of: 2}
input: [N, 3, L]
layers:
  - {name: down, type: max_pool1d, kernel: 2}
  - {name: up, type: upsample, scale: 2}
  - {type: concat, from: [input, up]}
```
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from convspec.analysis.verdict import certain, first_to_fail
from convspec.dims import Undecided, all_of, at_least, equal, names_in, negated, symbol
from convspec.dims.intset import IntSet
from convspec.graph import Block, Requirement
from convspec.rules.context import Finding, Lint
from convspec.words import assignments, listed

_MOST_RANGES = 4
_FEED = "feed it only those sizes; `--set NAME=VALUE` checks one of them"


def check(lint: Lint) -> Iterator[Finding]:
    space, graph = lint.space, lint.graph
    limited = {name for condition, _ in space.open for name in condition.names} - graph.claims.keys()
    if not limited or space.hopeless:
        return
    from convspec.dims.ranges import describe

    working: dict[str, IntSet] = {}
    alike: dict[IntSet, list[str]] = {}  # height and width usually fail alike, and then make one finding
    for name in (name for name in graph.sizes if name in limited):
        try:
            working[name] = members = space.values(name, space.runs)
        except Undecided:
            continue
        if not members:  # that is an error already
            return
        if _first_gap(members) is not None:
            alike.setdefault(members, []).append(name)
    by_layer: dict[int, list[tuple[Requirement, dict[str, int], list[str]]]] = {}
    for members, names in alike.items():
        example = {names[0]: _first_gap(members) or 0}
        requirement = first_to_fail([each for each in space.open if names[0] in each[0].names], example)
        by_layer.setdefault(requirement.position, []).append((requirement, example, names))
    for found in by_layer.values():
        (requirement, example, _), groups = found[0], [names for _, _, names in found]
        limits = (f"{listed(g)} must {'each ' * (len(g) > 1)}be {describe(working[g[0]])}" for g in groups)
        message = f"{listed(limits)}, but the file does not say so: the network fails"
        yield _finding(lint, requirement, message, example, _claims(lint, [name for g in groups for name in g]))
    if not alike:
        yield from _ties(lint, working)


def _first_gap(members: IntSet) -> int | None:
    return (~members).after(members.min)


def _ties(lint: Lint, working: dict[str, IntSet]) -> Iterator[Finding]:
    """Sizes of one input that each take any value, but only together. Separate inputs are expected to match."""
    together = [names_in(*tensor.shape or ()) & working.keys() for tensor in lint.graph.inputs.values()]
    for condition, requirement in lint.space.open:
        if len(condition.names) > 1 and any(condition.names <= names for names in together):
            large = (at_least(symbol(name), working[name].min) for name in condition.names)
            if example := lint.space.smallest(all_of([negated(condition), *large])):
                message = f"it needs {condition}, which nothing declares: the network fails"
                alike = condition in (equal(*map(symbol, pair)) for pair in combinations(condition.names, 2))
                hint = "use one name for sizes that must be equal" if alike else "claim the sizes that you use"
                hint = hint if lint.network.is_spec else _FEED
                yield _finding(lint, requirement, message, example, [hint])
                return


def _finding(
    lint: Lint, requirement: Requirement, message: str, example: dict[str, int], help: Iterable[str]
) -> Finding:
    node = lint.named(requirement.layer)
    failures = certain(lint.network.with_settings(example))
    notes = [f"at {assignments(example)}: {failure.requirement.need.message}" for failure in failures[:1]]
    return Finding(node or _block_of(lint, requirement), message, None, example, notes, help, span=requirement.span)


def _block_of(lint: Lint, requirement: Requirement) -> Block | None:
    return next((b for b in lint.graph.layers if isinstance(b, Block) and b.path == requirement.layer), None)


def _claims(lint: Lint, names: Sequence[str]) -> Iterator[str]:
    """A claim of what works without accidents, if it is then proved."""
    from convspec.dims.ranges import as_ranges

    space = lint.space
    ranges = {name: as_ranges(space.values(name, space.runs_as_meant))[-_MOST_RANGES:] for name in names}
    if tried := lint.tryouts.with_claims(ranges):
        yield f"declare it, and `check` will prove it: {tried.text}"
    elif lint.network.is_spec:
        yield "claim the sizes that you use under `sizes`; `convspec sizes` lists those that work"
    else:
        yield _FEED
