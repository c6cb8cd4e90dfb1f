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

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from convspec.analysis.verdict import certain_failures, first_to_fail
from convspec.diagnostics import Fix
from convspec.diagnostics.words import assignments, listed
from convspec.dims import Undecided, all_of, at_least, equal, names_in, negated, symbol
from convspec.dims.condition import holds
from convspec.dims.intset import IntSet
from convspec.graph import Block, Requirement
from convspec.rules.context import CheckedChange, Finding, Lint

_MOST_RANGES = 4
_UNDECLARED = "it needs {}, which nothing declares: the network fails"
_FEED = "feed it only the sizes that `convspec sizes` gives; `--set NAME=VALUE` checks one of them"


def check(lint: Lint) -> Iterator[Finding]:
    working = _working(lint)
    if not all(working.values()):  # that is an error already
        return
    alike: dict[IntSet, list[str]] = {}  # height and width usually fail alike, and then make one finding
    for name, members in working.items():
        if _first_gap(members) is not None:
            alike.setdefault(next((each for each in alike if not each ^ members), members), []).append(name)
    by_layer: dict[int, list[_Limit]] = {}
    for members, names in alike.items():
        squares = _tied_squares(lint, names, members)
        example = dict.fromkeys(names if squares else names[:1], _first_gap(squares or members) or 0)
        stated = [(condition, each) for condition, each in lint.space.open if condition.names & example.keys()]
        failing = first_to_fail(stated, example)
        example |= {name: example[names[0]] for name in names if name in failing.need.names}  # for a note in numbers
        limit = _Limit(names, squares or members, example, failing, is_of_squares=bool(squares))
        by_layer.setdefault(failing.position, []).append(limit)
    for limits in by_layer.values():
        message = f"{listed(limit.text for limit in limits)}, but the file does not say so: the network fails"
        help = _claims(lint, [name for limit in limits for name in limit.names])
        yield _finding(lint, limits[0].requirement, message, limits[0].example, help)
    if not alike:
        yield from _ties(lint, working) if working.keys() == _limited(lint) else _unsolved(lint)


class _Limit(NamedTuple):
    """Sizes that work at the same values, and what stops the first value between those."""

    names: list[str]
    members: IntSet
    example: dict[str, int]
    requirement: Requirement
    is_of_squares: bool

    @property
    def text(self) -> str:
        from convspec.dims.ranges import describe

        values = describe(self.members).replace("any ", "a ")
        names = listed(self.names) + ", where equal," * self.is_of_squares
        return f"{names} must {'each be' if len(self.names) > 1 else 'be'} {values}"


def _tied_squares(lint: Lint, names: Sequence[str], members: IntSet) -> IntSet | None:
    """If these sizes work only in certain pairs, as before a linear layer, the values that work for all at once."""
    if len(names) > 1 and any(condition.names >= {*names} for condition, _ in lint.space.open):
        with suppress(Undecided):
            squares = lint.squares(lint.space.runs)
            if squares.keys() == {*names} and (found := squares[names[0]]) ^ members and _first_gap(found) is not None:
                return found
    return None


def _limited(lint: Lint) -> set[str]:
    """The sizes that have no claim, and that some requirement speaks of."""
    return {name for condition, _ in lint.space.open for name in condition.names} - lint.graph.claims.keys()


def _working(lint: Lint) -> dict[str, IntSet]:
    space, limited, found = lint.space, _limited(lint), {}
    for name in lint.graph.sizes:
        if name in limited and not space.always_fails:
            try:
                found[name] = space.values(name, space.runs)
            except Undecided:
                lint.facts.undecided += 1
    return found


def _first_gap(members: IntSet) -> int | None:
    return (~members).after(members.min)


def _ties(lint: Lint, working: dict[str, IntSet]) -> Iterator[Finding]:
    """Sizes of one input that each take any value, but only together. Separate inputs are expected to match."""
    known = working.keys() | lint.graph.claims.keys()
    together = [names_in(*tensor.shape or ()) & known for tensor in lint.graph.inputs.values()]
    for condition, requirement in lint.space.open:
        unclaimed = condition.names & working.keys()
        if unclaimed == {lint.graph.batch}:  # the claims of the others answer for it
            continue
        if unclaimed and len(condition.names) > 1 and any(condition.names <= names for names in together):
            large = (at_least(symbol(name), working[name].min) for name in unclaimed)
            if example := lint.space.smallest(all_of([negated(condition), *large])):
                alike = condition in (equal(*map(symbol, pair)) for pair in combinations(condition.names, 2))
                hint = "use one name for sizes that must be equal" if alike else "claim the sizes that you use"
                help = [hint] if lint.network.is_spec else _claims(lint, sorted(unclaimed))
                yield _finding(lint, requirement, _UNDECLARED.format(condition), example, help)
                return


def _unsolved(lint: Lint) -> Iterator[Finding]:
    """Where the working sizes cannot be listed, show a limit by one size that works and a larger one that fails."""
    space = lint.space
    works = space.some_square(space.runs)
    if works and (example := space.some_square(negated(space.runs), max(works.values()))):
        condition, requirement = next(each for each in space.open if not holds(each[0], example))
        if unclaimed := condition.names - lint.graph.claims.keys() - lint.graph.batch_sizes:
            can_claim = lint.network.is_spec or lint.network.is_code
            help = f"claim the values of {listed(sorted(unclaimed))} that you use" if can_claim else _FEED
            yield _finding(lint, requirement, _UNDECLARED.format(condition), example, [help])


def _finding(
    lint: Lint, requirement: Requirement, message: str, example: dict[str, int], help: Iterable[Fix | str]
) -> Finding:
    node = lint.named(requirement.layer)
    failures = certain_failures(lint.network.with_settings(example))
    notes = [f"at {assignments(example)}: {failure.requirement.need.message}" for failure in failures[:1]]
    return Finding(node or _block_of(lint, requirement), message, None, example, notes, help, span=requirement.span)


def _block_of(lint: Lint, requirement: Requirement) -> Block | None:
    return next((b for b in lint.graph.layers if isinstance(b, Block) and b.path == requirement.layer), None)


def _claims(lint: Lint, names: Sequence[str]) -> Iterator[Fix | str]:
    """Suggest a claim of the sizes that work without accidental broadcasting, if `check` then proves it."""
    from convspec.dims.ranges import as_ranges

    space = lint.space

    def proved(values: Mapping[str, IntSet]) -> CheckedChange | None:
        return lint.with_claims({name: as_ranges(members)[-_MOST_RANGES:] for name, members in values.items()})

    tried = proved({name: space.values(name, space.runs_as_meant) for name in names})
    # Sides that work only together, as before a linear layer, may still have a range in common.
    if tried is None and lint.network.is_code:
        tried = proved(lint.squares(space.runs_as_meant))
    if tried:
        where = " in a `# convspec:` comment above the model" * lint.network.is_code
        yield lint.fix(f"declare it{where}, and `check` will prove it: {tried.text}", tried.lint)
    elif lint.network.is_spec:
        yield "claim the sizes that you use under `sizes`; `convspec sizes` lists those that work"
    else:
        yield _FEED
