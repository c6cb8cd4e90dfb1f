"""Decides a network's requirements: each ends proved, refuted at the smallest size, or undecided."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, TypeAlias

from convspec import limits
from convspec.analysis.broadcasts import always_broadcasts
from convspec.analysis.flukes import fluke
from convspec.analysis.space import SizeSpace, conflict
from convspec.dims import Condition, Undecided, all_of, at_least, negated
from convspec.dims.condition import Open, given
from convspec.dims.intset import IntSet
from convspec.graph import Node, Requirement, upstream
from convspec.graph.network import Network

Stated: TypeAlias = list[tuple[Open, Requirement]]
"""Requirements that depend on free sizes, each after its simplified condition."""

SIZE_RULES = ("shape-mismatch", "input-too-small", "not-divisible", "model-error")

_USUAL_SIZE = 256


class Failure(NamedTuple):
    """A requirement that is refuted, and the sizes that refute it."""

    requirement: Requirement
    """A requirement of `network`'s graph that is plainly false."""
    network: Network
    """The network, with the sizes in `example` fixed."""
    example: Mapping[str, int] = {}
    conflict: tuple[Requirement, ...] = ()
    """If no size works at all: the requirements that cannot hold together."""
    always: bool = False
    """It fails at every size, and `example` is only the first."""
    fluke: str = ""
    """If it holds only at sizes that nobody means: which those are."""

    @property
    def node(self) -> Node | None:
        """The layer that fails, if the graph has one."""
        return next((node for node in self.network.graph.nodes if node.path == self.requirement.layer), None)


class UndecidedRequirement(NamedTuple):
    requirement: Requirement
    reason: str
    claimed: bool
    """Whether a claim rests on it, which makes it an error and not a warning."""


class Verdict(NamedTuple):
    failures: list[Failure]
    """Earliest layer first."""
    unsettled: list[UndecidedRequirement]


def decide(network: Network, space: SizeSpace) -> Verdict:
    """The requirements must hold at every claimed size, for some value of each size that has no claim."""
    graph = network.graph
    failures = list(_in_numbers(network, certain_failures(network)))
    unsettled: dict[str | None, UndecidedRequirement] = {}
    if space.open:
        from convspec.dims.solver import connected

        for names, stated in connected(space.open, lambda item: item[0].names):
            claimed = not names.isdisjoint(graph.claims)
            try:
                failures += _refutations(network, space, stated) if claimed else _conflicts(network, space, stated)
            except Undecided as error:
                hardest = _hardest(space, stated)
                # Height and width are undecided alike, so keep one for each layer.
                if hardest.layer not in unsettled or claimed > unsettled[hardest.layer].claimed:
                    unsettled[hardest.layer] = UndecidedRequirement(hardest, str(error), claimed)
    # At the claimed sizes an earlier failure may keep the network from ever getting to a later one.
    earliest = min((failure.requirement.position for failure in failures), default=0)
    reached = [f for f in failures if f.requirement.position == earliest or not f.always or f.network is not network]
    return Verdict(one_per_cause(reached), list(unsettled.values()))


def _in_numbers(network: Network, failures: list[Failure]) -> Iterator[Failure]:
    """Restate each failure at every size for the smallest claimed size, since numbers read better than formulas."""
    least = {name: claim.members.min for name, claim in network.graph.claims.items()}
    in_formulas = [not least.keys().isdisjoint(failure.requirement.need.names) for failure in failures]
    again = certain_failures(network.with_settings(least)) if any(in_formulas) else []
    by_cause = {_cause(failure.requirement): failure for failure in again}
    for failure, reword in zip(failures, in_formulas, strict=True):
        in_numbers = by_cause.get(_cause(failure.requirement), failure)
        yield in_numbers._replace(example=least, always=True) if reword else failure


def _cause(requirement: Requirement) -> tuple[object, ...]:
    return requirement.layer, requirement.need.rule, requirement.need.option


def _refutations(network: Network, space: SizeSpace, stated: Stated) -> Iterator[Failure]:
    """The smallest claimed sizes that fail; then the same for the branches that this failure does not touch."""
    stated = [each for each in stated if not always_broadcasts(each[1], space)]
    for _ in range(limits.ERRORS):
        example = counterexample(space, all_of(condition for condition, _ in stated))
        if example is None:
            return
        fixed = network.with_settings(example)
        still_free = any(not condition.names <= example.keys() for condition, _ in stated)
        failures = decide(fixed, SizeSpace(fixed.graph)).failures if still_free else certain_failures(fixed)
        layers = {requirement.layer for _, requirement in stated}
        first = first_to_fail(stated, example)
        if found := next((failure for failure in failures if failure.requirement.layer in layers), None):
            yield found._replace(example={**example, **found.example})
        else:  # another fault stops the network before it gets there
            yield Failure(first, network, example)
        # What else fails at these very sizes is most likely the same fault.
        stated = [(c, r) for c, r in _unrelated(network, stated, first) if given(c, example) is not False]


def first_to_fail(stated: Stated, example: Mapping[str, int]) -> Requirement:
    """The first requirement that `example` refutes, or else the last."""
    return next((requirement for condition, requirement in stated if given(condition, example) is False), stated[-1][1])


def certain_failures(network: Network) -> list[Failure]:
    """The failures that hold at every size."""
    return [
        Failure(requirement, network) for requirement in network.graph.requirements if requirement.condition is False
    ]


def counterexample(space: SizeSpace, whole: Condition) -> dict[str, int] | None:
    """The smallest claimed sizes at which `whole` fails, whatever the sizes with no claim are."""
    if isinstance(whole, bool):  # two requirements that deny each other make it False
        return None if whole else {name: space.domains[name].min for name in space.graph.claims}
    claimed = [name for name in space.domains if name in space.graph.claims and name in whole.names]
    if whole.names <= set(claimed):
        return space.smallest(negated(whole))
    # Nobody picks a batch size to suit the image, so a claim must hold at the smallest that ever works.
    batch = space.graph.batch
    if claimed and batch and batch in whole.names and batch not in claimed and (sample := space.smallest(whole)):
        least = {batch: sample[batch]}
        found = counterexample(space, given(whole, least))
        return found and least | found
    return _without_partner(space, whole, claimed) if claimed else None


def _without_partner(space: SizeSpace, condition: Condition, claimed: list[str]) -> dict[str, int] | None:
    """The smallest `claimed` sizes for which no value of the other sizes satisfies `condition`."""
    name, *others = claimed
    domain = space.domains[name]
    if not others:
        lacking = (domain - space.values(name, condition)).after(0)
        return None if lacking is None else {name: lacking}
    for value in islice(domain, limits.TIED_CLAIM_VALUES):
        if (rest := _without_partner(space, given(condition, {name: value}), others)) is not None:
            return {name: value} | rest
    if domain.count() > limits.TIED_CLAIM_VALUES:
        raise Undecided("it ties several claimed sizes to one that has no claim")
    return None


def _unrelated(network: Network, stated: Stated, failed: Requirement) -> Stated:
    """The requirements that are neither upstream nor downstream of `failed`."""
    before = upstream(failed.tensors)
    tainted = {node for node in network.graph.nodes if node.path == failed.layer}
    tainted |= {tensor.node for tensor in failed.tensors if failed.need.option == "expect" and tensor.node}
    for node in network.graph.nodes:
        if any(tensor.node in tainted for tensor in node.inputs):
            tainted.add(node)
    paths = {failed.layer, None, *(node.path for node in before | tainted)}
    return [
        (c, r) for c, r in stated if r.layer not in paths and not any(tensor.node in tainted for tensor in r.tensors)
    ]


def _conflicts(network: Network, space: SizeSpace, stated: Stated) -> Iterator[Failure]:
    """The failure among requirements on sizes with no claim. There is one only if no value works."""
    if space.satisfiable(condition for condition, _ in stated):
        if network.is_code and network.mode.claims:  # `sizes` lists whatever runs
            yield from _flukes(network, space, stated)
        return
    try:
        yield _first_to_conflict(network, space, stated)
    except Undecided:  # that nothing works is certain, even if the blame is not
        yield Failure(stated[-1][1], network, conflict=tuple(requirement for _, requirement in stated))


def _flukes(network: Network, space: SizeSpace, stated: Stated) -> Iterator[Failure]:
    with suppress(Undecided):
        if found := fluke(space, stated, _usual(space)):
            failures = certain_failures(network.with_settings(found.example))
            same = (failure for failure in failures if failure.requirement.span == found.requirement.span)
            yield next(same, Failure(found.requirement, network))._replace(example=found.example, fluke=found.note)


def _usual(space: SizeSpace) -> SizeSpace:
    return space.within(dict.fromkeys(space.domains.keys() - space.graph.batch_sizes, IntSet.between(_USUAL_SIZE)))


def _first_to_conflict(network: Network, space: SizeSpace, stated: Stated) -> Failure:
    """The failure at the smallest sizes that get as far as any do."""
    clashing = conflict(stated, space.satisfiable)
    # A merge that only tiny inputs get through is the fault, though it is a later layer that stops those.
    usual = _usual(space)
    last = conflict(stated, usual.satisfiable)[-1]
    if last.operands and last.position < clashing[-1].position:
        space = usual
    else:
        last = clashing[-1]
    *passed, failing = (condition for condition, _ in stated[: [each for _, each in stated].index(last) + 1])
    names = failing.names.union(*(condition.names for condition in passed))
    sample = _just_above(space, last, all_of(passed)) or space.complete(all_of(passed), {}) or {}
    example = {name: value for name, value in sample.items() if name in names}
    in_numbers = certain_failures(network.with_settings(example))
    found = (failure for failure in in_numbers if failure.requirement.layer == last.layer)
    return next(found, Failure(last, network))._replace(example=example, conflict=tuple(clashing))


def _just_above(space: SizeSpace, requirement: Requirement, passed: Condition) -> dict[str, int] | None:
    """The least sizes that give more than a declared number which no size gives. They make the clearest example."""
    mismatch = requirement.need.mismatch
    if mismatch and not isinstance(mismatch.declared, tuple) and requirement.need.names <= space.domains.keys():
        with suppress(Undecided):
            return space.complete(all_of([passed, at_least(mismatch.actual, mismatch.declared)]), {})
    return None


def _hardest(space: SizeSpace, stated: Stated) -> Requirement:
    """The first requirement that is undecided even alone; else the first tie."""
    for condition, requirement in stated:
        try:
            space.values(min(condition.names), condition)
        except Undecided:
            return requirement
    return next((requirement for condition, requirement in stated if len(condition.names) > 1), stated[-1][1])


def one_per_cause(failures: list[Failure]) -> list[Failure]:
    """The first failure of each cause. Height and width fail alike, and so does every use of a faulty block."""
    kept = []
    seen: set[tuple[object, ...]] = set()
    for failure in sorted(failures, key=lambda failure: failure.requirement.position):
        requirement = failure.requirement
        keys = {_cause(requirement)} if requirement.layer else set()
        if span := requirement.origin.declared(requirement.need.option):
            keys.add((span, requirement.need.rule, requirement.need.template))
        if seen.isdisjoint(keys):
            kept.append(failure)
        seen |= keys
    return kept
