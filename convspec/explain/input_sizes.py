"""The fix that changes no layer: another input size."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from convspec.analysis.sizes import ValidSizes, valid_sizes
from convspec.builder import LETTERS
from convspec.dims import Shape, names_in
from convspec.dims.ranges import as_ranges, describe
from convspec.explain.mending import Advice, Mending
from convspec.layers.base import axis_name
from convspec.network import Network
from convspec.words import listed, quoted
from convspec.writing import claim_text

_LONGEST_FORMULA = 40
_MOST_RANGES = 4


def advise(trials: Mending) -> Advice:
    if trials.failure.example:
        return _narrower_claims(trials)
    failure, unset = trials.failure.requirement, trials.network.with_sizes_unset()
    loose = unset.freed()
    if advice := _other_sizes(trials, loose):
        return advice
    if failure.need.option != "expect":
        return Advice()
    if advice := _other_sizes(trials, unset.freed(expects=True), ", with `expect` changed to match"):
        return advice
    expects = (each.need.values for each in loose.graph.requirements if each.span == failure.span)
    shape = next((values["shape"] for values in expects if "wanted" in values), ())
    return Advice(notes=_formula(loose, shape, f"`{failure.layer}`'s"))


def _other_sizes(trials: Mending, loose: Network, tail: str = "") -> Advice | None:
    """`loose` is the network with its input's sizes free."""
    written = loose.graph.freed | trials.network.graph.fixed
    current = {name: value for name, value in written.items() if name in loose.graph.sizes}
    found = (_nearest(trials, varied, groups, current, tail) for varied, groups in _variations(loose, current))
    return next(filter(None, found), None)


def _narrower_claims(trials: Mending) -> Advice:
    """For each size, the part of its claim that works; failing that, whatever does."""
    valid = valid_sizes(trials.space(trials.network.unclaimed()))
    claims = {name: claim.members for name, claim in trials.network.graph.claims.items()}
    if valid.undecided or not all(map(valid.meant, claims)):
        return Advice()
    if valid.ties:
        notes = [f"the sizes must satisfy {tie}" for tie in valid.ties]
        return Advice(["claim only what works; `convspec sizes` lists it"], notes)
    wrong = {name: members for name, members in claims.items() if members - valid.values[name]}
    kept = {name: as_ranges(members & valid.meant(name) or valid.meant(name)) for name, members in wrong.items()}
    written = quoted(f"{name}: {claim_text(spans[-_MOST_RANGES:])}" for name, spans in kept.items())
    notes = [f"{name} can be {describe(valid.meant(name))}" for name in wrong]
    return Advice([f"claim only what works, as in {written}"], notes) if wrong else Advice()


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


def _nearest(
    trials: Mending, varied: Network, groups: list[list[str]], current: Mapping[str, int], tail: str
) -> Advice | None:
    valid = valid_sizes(trials.space(varied))
    leaders = [group[0] for group in groups]
    if valid.undecided or not all(name in valid.values and valid.meant(name) for name in leaders):
        return None
    sides = {name: list(dict.fromkeys(n for n in valid.near(name, current[name]) if n is not None)) for name in leaders}
    choices = [{name: near[index] for name, near in sides.items()} for index in (0, -1)]
    changed = [group for group in groups if sides[group[0]] != [current[group[0]]]]
    if not changed or not all(trials.mends(varied.with_settings(choice)) for choice in choices):
        return None
    parts = [f"{_subject(group)} {listed(sides[group[0]], 'or')}" for group in changed]
    notes = [_range_note(valid, group) for group in changed]
    if not any(valid.values[name].is_finite for name in leaders):
        notes += _formula(varied, list(varied.graph.outputs.values())[-1].shape or (), "the output's")
    return Advice([f"make the input's {listed(parts)}{tail}"], notes)


def _subject(group: Sequence[str]) -> str:
    words = {letter: word for word, letter in LETTERS.items()}
    return listed(words.get(name, name) for name in group)


def _range_note(valid: ValidSizes, group: Sequence[str]) -> str:
    accidental = valid.accidental[group[0]]
    others = f"; {describe(accidental)} would also run, but only by accidental broadcasting" if accidental else ""
    return f"the {_subject(group)} can be {describe(valid.meant(group[0]))}{others}"


def _formula(network: Network, shape: Shape, owner: str) -> list[str]:
    """How the first size that changes on the way depends on the input, if that is short enough to help."""
    for axis, size in enumerate(shape):
        text, names = str(size), names_in(size)
        if len(names) == 1 and text not in names and len(text) <= _LONGEST_FORMULA:
            name, axis_word = min(names), axis_name(axis, shape, network.dialect)
            return [f"for an input {_subject([name])} of {name}, {owner} {axis_word} is {text}"]
    return []
