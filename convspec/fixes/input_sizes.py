"""The fix that changes no layer: another input size."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from convspec.analysis.flukes import is_tiny
from convspec.analysis.sizes import ValidSizes, valid_sizes
from convspec.analysis.verdict import Failure
from convspec.diagnostics import NetworkError
from convspec.diagnostics.words import listed, quoted
from convspec.dims import Shape, Undecided, names_in
from convspec.dims.intset import IntSet
from convspec.dims.ranges import as_ranges, describe
from convspec.fixes.causes import upsamples
from convspec.fixes.checker import Advice, FixChecker
from convspec.graph import Graph
from convspec.graph.builder import LETTERS
from convspec.graph.network import Network
from convspec.layers.base import axis_name
from convspec.layers.needs import ExpectedShape
from convspec.layers.spelling import claim_text

_LONGEST_FORMULA = 40
_MOST_RANGES = 4
_REMOTE = 4


def advise(checker: FixChecker, failure: Failure) -> Advice:
    """Narrower claims if a claimed size fails, and otherwise the nearest input sizes that work."""
    if not failure.example.keys().isdisjoint(checker.network.graph.claims):
        with suppress(Undecided):  # a claim and the sizes that work may together have too long a period
            return _narrower_claims(checker)
        return Advice()
    requirement, unset = failure.requirement, checker.network.with_sizes_unset()
    if _is_generator(failure.network.graph):
        return Advice()
    loose = unset.freed()
    if advice := _other_sizes(checker, loose) or (checker.network.is_code and _any_sizes(checker, loose)):
        return advice
    if not any(isinstance(each.need.about, ExpectedShape) for each in (requirement, *loose.graph.requirements)):
        return Advice()
    if advice := _other_sizes(checker, unset.freed(expects=True), ", with `expect` changed to match"):
        return advice
    if requirement.need.option != "expect":
        return Advice()
    expects = (each.need.about for each in loose.graph.requirements if each.span == requirement.span)
    shape = next((about.shape for about in expects if isinstance(about, ExpectedShape)), ())
    return Advice(notes=_formula(_Names(loose.graph), shape, f"`{requirement.layer}`'s"))


def some_may_work(checker: FixChecker) -> bool:
    """False only if it is proved that no input size gets past the failure."""
    loose = checker.network.with_sizes_unset().freed()
    try:
        space = checker.space(loose)
        return not space.always_fails and space.satisfiable(condition for condition, _ in space.open)
    except (Undecided, NetworkError):
        return True


def _any_sizes(checker: FixChecker, loose: Network) -> Advice | None:
    """One nearby choice of sizes that works, for where they are tied or no square works."""
    current = {name: value for name, value in loose.graph.freed.items() if name in loose.graph.sizes}
    space, names = checker.space(loose), _Names(loose.graph)
    for reach in (1.25, 2) if current and checker.pay_for_copy() else ():
        near = space.within({name: IntSet.between(math.ceil(n / reach), int(n * reach)) for name, n in current.items()})
        with suppress(Undecided):
            found = near.complete(space.runs_as_meant, {}) or {}
            chosen = {name: found[name] for name in current if name in found}
            if chosen and checker.mends(loose.with_settings(chosen)):
                sizes = listed(f"a {names([name])} of {value}" for name, value in chosen.items())
                message = f"give it, say, {sizes}; `convspec sizes` lists all that work"
                return Advice([checker.fix(message, loose.with_settings(chosen))])
    return None


def _is_generator(graph: Graph) -> bool:
    """Whether it grows an image from a latent vector, whose 1x1 is no size to choose."""
    first = next((node for node in graph.nodes if node.layer and node.layer.spatial), None)
    sizes = {size for tensor in graph.inputs.values() for size in (tensor.shape or ())[graph.dialect.spatial]}
    return first is not None and upsamples(first) and sizes <= {1}


def _other_sizes(checker: FixChecker, loose: Network, tail: str = "") -> Advice | None:
    """The nearest sizes that work. `loose` is the network with its input's sizes free."""
    written = loose.graph.freed | checker.network.graph.fixed
    current = {name: value for name, value in written.items() if name in loose.graph.sizes}
    for varied, groups in _variations(loose, current):
        if nearest := _nearest(checker, varied, groups, current):
            return _worded(checker, nearest, _Names(loose.graph), tail)
    return None


def _narrower_claims(checker: FixChecker) -> Advice:
    """For each size, the part of its claim that works; failing that, whatever does."""
    if not checker.pay_for_copy():
        return Advice()
    valid = valid_sizes(checker.space(checker.network.unclaimed()))
    claims = {name: claim.members for name, claim in checker.network.graph.claims.items()}
    if valid.undecided or not all(map(valid.meant, claims)):
        return Advice()
    if valid.ties:
        notes = [f"the sizes must satisfy {tie}" for tie in valid.ties]
        return Advice(["claim only what works; `convspec sizes` lists it"], notes)
    wrong = {name: members for name, members in claims.items() if members - valid.values[name]}
    kept = {
        name: as_ranges(members & valid.meant(name) or valid.meant(name))[-_MOST_RANGES:]
        for name, members in wrong.items()
    }
    written = quoted(f"{name}: {claim_text(spans)}" for name, spans in kept.items())
    notes = [f"{name} can be {describe(valid.meant(name))}" for name in wrong]
    message = f"claim only what works, as in {written}"
    is_bounded = any(valid.meant(name).is_finite for name in wrong)
    return Advice([checker.fix(message, checker.network, kept)], notes, is_bounded) if wrong else Advice()


def _variations(loose: Network, current: Mapping[str, int]) -> Iterator[tuple[Network, list[list[str]]]]:
    """Networks in which some sizes vary. Sizes that are equal now, like a square's sides, stay equal."""
    by_value: dict[int, list[str]] = {}
    for name, value in current.items():
        if name not in loose.graph.batch_sizes:
            by_value.setdefault(value, []).append(name)
    groups = list(by_value.values())
    for varying in [*([group] for group in groups), *([groups] if len(groups) > 1 else [])]:
        kept = {name: value for name, value in current.items() if not any(name in group for group in varying)}
        yield loose.with_settings({**kept, **{name: group[0] for group in varying for name in group[1:]}}), varying


class _Nearest(NamedTuple):
    network: Network
    valid: ValidSizes
    choices: dict[tuple[str, ...], list[int]]
    """For each group of equal sizes that must change, the working values on either side."""
    is_endless: bool
    is_remote: bool
    closest: Network
    """At the choice that changes the sizes least, which the edits make."""


def _nearest(
    checker: FixChecker, varied: Network, groups: list[list[str]], current: Mapping[str, int]
) -> _Nearest | None:
    if not checker.pay_for_copy():
        return None
    valid = valid_sizes(checker.space(varied))
    leaders = [group[0] for group in groups]
    if valid.undecided or not all(name in valid.values and valid.meant(name) for name in leaders):
        return None
    if checker.network.is_code and any(is_tiny(valid.meant(name)) for name in leaders):
        return None
    sides = {name: list(dict.fromkeys(n for n in valid.near(name, current[name]) if n is not None)) for name in leaders}
    ends = [{name: near[index] for name, near in sides.items()} for index in (0, -1)]
    choices = {tuple(group): sides[group[0]] for group in groups if sides[group[0]] != [current[group[0]]]}
    if not choices or not all(checker.mends(varied.with_settings(end)) for end in ends):
        return None
    closest = min(reversed(ends), key=lambda end: sum(abs(end[name] - current[name]) for name in end))
    is_endless = not any(valid.values[name].is_finite for name in leaders)
    is_remote = any(size > _REMOTE * current[name] for name, size in closest.items())
    return _Nearest(varied, valid, choices, is_endless, is_remote, varied.with_settings(closest))


class _Names:
    """Words for the inputs' sizes. A freed size's letter is convspec's own, so it goes by its axis."""

    def __init__(self, graph: Graph) -> None:
        self.dialect = graph.dialect
        self._axes = {letter: word for word, letter in LETTERS.items()}
        self._inputs: dict[str, list[str]] = {}
        has_windows = any(node.layer and node.layer.spatial for node in graph.nodes)
        for input_name, tensor in graph.inputs.items():
            for axis, size in enumerate(tensor.shape or ()):
                if str(size) in graph.freed:
                    name = axis_name(axis, tensor.shape or (), graph.dialect)
                    self._axes[str(size)] = "last axis" if (name, axis, has_windows) == ("length", 2, False) else name
                    self._inputs.setdefault(str(size), []).append(input_name)
        self._count = len(graph.inputs)

    def axes(self, group: Sequence[str]) -> str:
        return listed(dict.fromkeys(self._axes.get(name, name) for name in group))

    def owners(self, group: Sequence[str]) -> str:
        """Nothing, unless only some of the inputs have these sizes."""
        inputs = dict.fromkeys(each for name in group for each in self._inputs.get(name, ()))
        return f" of {quoted(inputs)}" if 0 < len(inputs) < self._count else ""

    def __call__(self, group: Sequence[str]) -> str:
        return self.axes(group) + self.owners(group)


def _worded(checker: FixChecker, nearest: _Nearest, names: _Names, tail: str) -> Advice:
    parts = [f"{names(group)} {listed(values, 'or')}" for group, values in nearest.choices.items()]
    notes = [f"the {names(group)} can be {_values(nearest.valid, group[0])}" for group in nearest.choices]
    if nearest.is_endless:
        notes += _formula(names, list(nearest.network.graph.outputs.values())[-1].shape or (), "the output's")
    if checker.network.is_code:
        return _worded_for_code(checker, nearest, names, notes, tail)
    whose = "the" if any(map(names.owners, nearest.choices)) else "the input's"
    fix = checker.fix(f"make {whose} {listed(parts)}{tail}", nearest.closest)
    return Advice([fix], notes, not nearest.is_endless, nearest.is_remote)


def _worded_for_code(checker: FixChecker, nearest: _Nearest, names: _Names, notes: list[str], tail: str) -> Advice:
    """`_worded` for a model in code, where no size is written and so there is nothing to edit."""
    parts: dict[str, list[str]] = {}
    for note, (group, values) in zip([*notes], nearest.choices.items(), strict=False):
        meant, text = nearest.valid.meant(group[0]), listed(values, "or")
        if len(ranges := as_ranges(meant)) == 1 and ranges[0][2] == 1:
            text = describe(meant) if meant.is_finite else f"{meant.min} or more"
            notes.remove(note)
        owner = names.owners(group).removeprefix(" of ") or "it"
        what = "images" if (owner, names.axes(group)) == ("it", "height and width") else f"a {names.axes(group)}"
        parts.setdefault(owner, []).append(f"{what} of {text}")
    message = f"give {listed(f'{owner} {listed(own)}' for owner, own in parts.items())}{tail}"
    return Advice([checker.fix(message, nearest.closest)], notes)


def _values(valid: ValidSizes, name: str) -> str:
    accidental = valid.accidental[name]
    others = f"; {describe(accidental)} would also run, but only by accidental broadcasting" if accidental else ""
    return describe(valid.meant(name)) + others


def _formula(names: _Names, shape: Shape, owner: str) -> list[str]:
    """How the first size that changes on the way depends on the input, if that is short enough to help."""
    for axis, size in enumerate(shape):
        text, free = str(size), sorted(names_in(size))
        if len(free) == 1 and text not in free and len(text) <= _LONGEST_FORMULA:
            given = f"a {names(free)} equal to" if names.owners(free) else f"an input {names(free)} of"
            name = axis_name(axis, shape, names.dialect).replace("channels", f"axis {axis}")  # they may be tokens
            return [f"for {given} {free[0]}, {owner} {name} is {text}"]
    return []
