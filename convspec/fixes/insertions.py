"""Fixes that add a layer. Each is worked out on changed copies, so it is already checked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from convspec.analysis.verdict import Failure
from convspec.diagnostics import Fix
from convspec.diagnostics.words import quoted
from convspec.dims import names_in
from convspec.fixes.causes import tensor_name
from convspec.fixes.changes import Change
from convspec.fixes.checker import FixChecker
from convspec.graph.edits import Edit, Insertion, Place
from convspec.layers.needs import ExpectedShape
from convspec.layers.spelling import option_text, shortest
from convspec.layers.window import split


def matching(checker: FixChecker, failure: Failure) -> Iterator[Fix]:
    """Make one input of a merge like the other, here and at each later merge that then fails."""
    for kind, verb in (("upsample", "resize"), ("crop", "crop")):
        if fix := _match_everywhere(checker, failure, kind, verb):
            yield fix


def _match_everywhere(checker: FixChecker, failure: Failure, kind: str, verb: str) -> Fix | None:
    edits: dict[Place, Edit] = {}
    failures: list[Failure] | None = [failure]
    done = []
    while failures:
        requirement, graph = failures[0].requirement, failures[0].network.graph
        merge, span = requirement.need.about, requirement.origin.span
        if not requirement.operands or span is None or span in edits or names_in(gap := merge.a - merge.b):
            return None
        smaller, larger = requirement.operands if gap < 0 else requirement.operands[::-1]
        index, like = (smaller, larger) if kind == "upsample" else (larger, smaller)
        edits[span] = Edit(before=Insertion(kind, {"like": True}, (index, like)))
        source, target = (tensor_name(graph, requirement.tensors[i]) for i in (index, like))
        done.append((requirement.layer, source, target))
        changed = checker.network.edited(edits)
        failures = checker.remaining(changed)
    if failures is None or checker.broadcasts_by_accident(changed):
        return None
    (layer, source, target), *others = done
    also = f", and likewise before {quoted(other for other, _, _ in others)}" if others else ""
    message = f"before `{layer}`, {verb} `{source}` to the size of `{target}` with `{kind}` and `like:`{also}"
    return checker.fix(message, changed)


def cropping(checker: FixChecker, failure: Failure, firsts: Iterable[Change]) -> Iterator[Fix]:
    """Crop an output that is too large for its `expect`, after one of `firsts` or with no other change."""
    for first in [Change(""), *firsts]:
        left = checker.remaining(first.apply(checker.network))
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
