"""Confirms a change to a model that is code, and gives it as code.

The recorded graph ends where the model failed. So a change that gets past that point is tried on the whole model:
on its edited source, or where there can be no edit, by tracing it again with the layers changed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from convspec import limits
from convspec.analysis.verdict import Failure
from convspec.diagnostics import Fix
from convspec.diagnostics.words import assignments
from convspec.fixes.causes import has_own_cause
from convspec.fixes.changes import CHECKED_OPTIONS, Change
from convspec.fixes.checker import FixChecker
from convspec.graph import Node, Origin
from convspec.graph.edits import Edit
from convspec.graph.network import Network
from convspec.readers.python import edits as python


class Confirmed(NamedTuple):
    fix: Fix
    is_whole: bool
    """If not, a later layer then fails for a reason of its own."""


class CodeChecker:
    """Tries changes for one failure on the model's own code."""

    def __init__(self, checker: FixChecker, failure: Failure) -> None:
        self._checker, self._failure = checker, failure
        self._nodes = {node.path: node for each in (checker.network, failure.network) for node in each.graph.nodes}
        self._left = limits.FIX_TRACES

    def confirmed(self, change: Change) -> Confirmed | None:
        changes = for_every_use({path: edit.options for path, edit in change.edits.items()}, self._nodes)
        is_restated = all(key in (*CHECKED_OPTIONS, "shape") for options in changes.values() for key in options)
        if not changes:
            return None
        if self._left <= 0 and not is_restated:
            self._checker.budget.narrowed = True
            return None
        if any("shape" in options for options in changes.values()):
            changes |= self._repeated(changes)
        for fix, changed in versions(self._checker.network, changes, self._nodes, self._failure.requirement.origin):
            if found := self._judged(fix._replace(message=fix.message + self._only(changes)), changed, changes):
                return found
        return None

    def recounted(self) -> Iterator[Fix]:
        """The fix for the declared features of a module that is no layer of the graph, such as an LSTM."""
        need, _, origin, tensors, _ = self._failure.requirement
        actual, declared = need.mismatch or (None, None)
        if need.option in origin.spellings and isinstance(actual, int) and isinstance(declared, int):
            as_code, advice = python.with_count(origin, str(need.option), declared, actual, python.parts_of(tensors[0]))
            source = self._checker.network.rewritten(as_code.edits) if as_code else None
            yield (as_code and if_it_gets_past(self._checker, self._failure, as_code, source)) or Fix(advice)

    def _only(self, changes: python.Changes) -> str:
        """The clause "which fits H=32", for a count that follows free sizes and is right for the example alone."""
        failure = self._failure
        sizes = {name: n for name, n in failure.example.items() if name not in self._checker.network.graph.batch_sizes}
        follows = any(key in ("shape", "in_features") for options in changes.values() for key in options)
        return f", which fits {assignments(sizes)}" if sizes and follows and (failure.conflict or failure.fluke) else ""

    def _remaining(self, changed: Network) -> list[Failure] | None:
        self._left -= 1
        return self._checker.remaining(changed)

    def _repeated(self, changes: python.Changes) -> Iterator[tuple[Node, Mapping[str, Any]]]:
        """The layer after a `view` that states the same size again."""
        sizes = {
            pair
            for node, options in changes.items()
            if node.layer and "shape" in options
            for pair in zip(node.layer.option("shape"), options["shape"], strict=False)
        }
        for later in (self._remaining(_retraced(self._checker.network, changes)) or [])[:1]:
            need, node = later.requirement.need, later.node
            if need.option in CHECKED_OPTIONS and need.mismatch and need.mismatch[::-1] in sizes:
                options = {str(need.option): need.mismatch.actual}
                if node and python.can_write(node, options):
                    yield node, options

    def _judged(self, fix: Fix, changed: Network, changes: python.Changes) -> Confirmed | None:
        left = self._remaining(changed)
        if not left:
            return Confirmed(fix, True) if left == [] and not self._checker.runs_by_accident(changed) else None
        # An option that only describes its input changes no shape, and so causes no other failure.
        keeps_shapes = all(key in CHECKED_OPTIONS for options in changes.values() for key in options)
        for later in left:
            is_later = later.requirement.position > self._failure.requirement.position
            if not is_later or not (keeps_shapes or has_own_cause(later, self._failure)):
                return None
        return Confirmed(_short_of(fix, left[0]), False)


def for_every_use(options: Mapping[Any, Mapping[str, Any]], nodes: Mapping[str, Node]) -> dict[Node, Mapping[str, Any]]:
    """Options by path, given to every call of each module. Empty if any of them cannot be written as code."""
    named = {nodes[path]: each for path, each in options.items() if path in nodes}
    modules = {(node.origin.name, node.type): each for node, each in named.items() if node.origin.is_module}
    uses = {node: each for node in nodes.values() if (each := modules.get((node.origin.name, node.type)))} | named
    return uses if all(python.can_write(*each) for each in uses.items()) else {}


def versions(
    network: Network, changes: python.Changes, nodes: Mapping[str, Node], failing: Origin
) -> Iterator[tuple[Fix, Network]]:
    """The change as edits and then as advice, each with the network that it makes."""
    as_code, advice = python.with_options(changes, nodes.values(), failing)
    if as_code and (source := network.rewritten(as_code.edits)):
        yield as_code, source
    # Where the source cannot be built again, the code to write is still the clearest advice.
    yield Fix(as_code.message if as_code and not network.can_be_rewritten else advice), _retraced(network, changes)


def _retraced(network: Network, changes: python.Changes) -> Network:
    return network.edited({node.path: Edit(options) for node, options in changes.items()})


def checked_as_code(checker: FixChecker, as_code: Fix | None, advice: str) -> Fix:
    """A sound change as edits if the edited source works, and otherwise as `advice`."""
    if as_code and not checker.network.can_be_rewritten:
        return Fix(as_code.message)
    source = checker.network.rewritten(as_code.edits) if as_code else None
    return as_code if as_code and source and checker.mends(source) else Fix(advice)


def if_it_gets_past(checker: FixChecker, failure: Failure, fix: Fix, changed: Network | None) -> Fix | None:
    """`fix`, if the failing layer runs in `changed`. Only for a change that keeps that layer's output as meant."""
    left, failed = checker.remaining(changed) if changed else None, failure.requirement
    if left is None or any(
        later.requirement.layer == failed.layer or later.requirement.position < failed.position for later in left
    ):
        return None
    return _short_of(fix, left[0]) if left else fix


def _short_of(fix: Fix, later: Failure) -> Fix:
    origin, seen_from = later.requirement.origin, fix.edits[0].span if fix.edits else None
    what = python.line_of(origin.span, seen_from) if origin.span and not origin.is_module else f"`{origin.name}`"
    return fix._replace(message=f"{fix.message}; {what} then fails for a reason of its own")
