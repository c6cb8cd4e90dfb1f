"""Fixes that add a layer. Each is worked out on changed copies, so it is already checked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from convspec.analysis.verdict import Failure
from convspec.diagnostics import Fix
from convspec.diagnostics.words import quoted
from convspec.dims import names_in
from convspec.fixes.causes import Branch, branches, tensor_name, upsamples
from convspec.fixes.changes import Change
from convspec.fixes.checker import FixChecker
from convspec.fixes.in_code import checked_as_code
from convspec.graph import Requirement
from convspec.graph.edits import Edit, Insertion, Place
from convspec.layers.needs import ExpectedShape
from convspec.layers.spelling import option_text, shortest
from convspec.layers.window import split
from convspec.readers.python import idioms


def matching(checker: FixChecker, failure: Failure) -> Iterator[Fix]:
    """Make one input of a merge like the other, here and at each later merge that then fails."""
    for kind, verb in (("upsample", "resize"), ("crop", "crop")):
        if fix := _match_everywhere(checker, failure, kind, verb):
            yield fix
            if checker.network.is_code:
                return


def _match_everywhere(checker: FixChecker, failure: Failure, kind: str, verb: str) -> Fix | None:
    edits: dict[Place, Edit] = {}
    failures: list[Failure] | None = [failure]
    done, merges = [], []
    while failures:
        requirement, graph = failures[0].requirement, failures[0].network.graph
        place = requirement.origin.span if checker.network.is_spec else requirement.layer
        if place is None or place in edits or (reads := _to_fit(requirement, kind)) is None:
            return None
        edits[place] = Edit(before=Insertion(kind, {"like": True}, reads))
        source, target = (tensor_name(graph, requirement.tensors[i]) for i in reads)
        done.append((requirement.layer, source, target))
        merges.append((requirement.origin, reads))
        # In code, the later merges are past the end of the recorded graph.
        changed = checker.network.edited(edits) if checker.network.is_code else checker.edited(edits)
        failures = checker.remaining(changed)
    if failures is None or checker.runs_by_accident(changed):
        return None
    (layer, source, target), *others = done
    also = f", and likewise before {quoted(other for other, _, _ in others)}" if others else ""
    if checker.network.is_code:
        resizing = "`layers.Resizing`" if checker.network.dialect.name == "keras" else "`F.interpolate`"
        how = f"with {resizing}" if kind == "upsample" else "around its centre"
        advice = f"before `{layer}`, {verb} what `{source}` gives to the size that `{target}` gives, {how}"
        advice += ", and likewise before each later merge" if others else ""
        return checked_as_code(checker, idioms.resized(merges), advice) if kind == "upsample" else Fix(advice)
    message = f"before `{layer}`, {verb} `{source}` to the size of `{target}` with `{kind}` and `like:`{also}"
    return checker.fix(message, changed)


def _to_fit(requirement: Requirement, kind: str) -> tuple[int, int] | None:
    """Which input of a merge to change, and which to make it like. A skip connection keeps its size if it can."""
    merge, axis = requirement.need.about, requirement.need.axis
    if not requirement.operands or axis is None or names_in(gap := merge.a - merge.b):
        return None
    smaller, larger = requirement.operands if gap < 0 else requirement.operands[::-1]
    small, large = branches((requirement.tensors[smaller], requirement.tensors[larger]), axis)
    if kind == "upsample":
        return (larger, smaller) if _upsampled_at(large) > _upsampled_at(small) else (smaller, larger)
    # Only where unpadded convolutions have eaten the border, as in the first U-Net, is it the skip that is cropped.
    is_unpadded = any(step.window and step.window.stride == 1 and step.before != step.after for step in small.steps)
    return None if _upsampled_at(small) > _upsampled_at(large) and not is_unpadded else (larger, smaller)


def _upsampled_at(branch: Branch) -> int:
    """The index of its last layer that upsamples, or -1."""
    return max((step.node.index for step in branch.steps if upsamples(step.node)), default=-1)


def cropping(checker: FixChecker, failure: Failure, firsts: Iterable[Change]) -> Iterator[Fix]:
    """Crop an output that is too large for its `expect`, after one of `firsts` or with no other change."""
    for first in [Change(""), *firsts]:
        left = checker.remaining(checker.edited(first.edits))
        requirement = left[0].requirement if left else None
        if requirement is None or requirement.span != failure.requirement.span or not requirement.origin.span:
            continue
        about, span = requirement.need.about, requirement.origin.span
        if not isinstance(about, ExpectedShape):  # the `expect` itself is at fault, as with a size that comes to 0
            continue
        shape, wanted = about
        space = checker.network.dialect.spatial
        gaps = [
            0 if isinstance(want, str) else have - want for have, want in zip(shape[space], wanted[space], strict=False)
        ]
        if names_in(*gaps) or not any(gaps) or min(gaps) < 0:
            continue
        amounts = shortest("cropping", tuple(split(gap) for gap in gaps))
        edit = first.edits.get(span, Edit())._replace(after=Insertion("crop", {"cropping": amounts}))
        if checker.mends(changed := checker.network.edited({**first.edits, span: edit})):
            layer = f"{{type: crop, cropping: {option_text(amounts)}}}"
            moved = "`name` and `expect`" if "name" in requirement.origin.options else "`expect`"
            crop = f"put `{layer}` after `{requirement.layer}`, moving its {moved} there"
            yield checker.fix(f"{first.text}, and {crop}" if first.text else crop, changed)
            return
