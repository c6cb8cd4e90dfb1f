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
from convspec.fixes.causes import has_own_cause
from convspec.fixes.changes import CHECKED_OPTIONS, Change
from convspec.fixes.checker import FixChecker
from convspec.graph import Node
from convspec.graph.edits import Edit
from convspec.graph.network import Network
from convspec.readers.python import edits as python


class Confirmed(NamedTuple):
    fix: Fix
    is_whole: bool
    """If not, a later layer then fails for a reason of its own."""


class CodeTrials:
    """The trials for one failure."""

    def __init__(self, checker: FixChecker, failure: Failure) -> None:
        self._checker, self._failure = checker, failure
        self._nodes = {node.path: node for each in (checker.network, failure.network) for node in each.graph.nodes}
        self._left = limits.FIX_TRACES

    def confirmed(self, change: Change) -> Confirmed | None:
        changes = self._for_every_use({path: edit.options for path, edit in change.edits.items()})
        if not changes or not all(python.can_write(*each) for each in changes.items()):
            return None
        if any("shape" in options for options in changes.values()):
            changes |= self._repeated(changes)
        as_code, as_advice = python.with_options(changes, self._nodes.values(), self._failure.requirement.origin)
        source = self._checker.network.rewritten(as_code.edits) if as_code and self._left > 0 else None
        if as_code and source and (found := self._judged(as_code, source, changes)):
            return found
        # Where the source cannot be built again, the code to write is still the clearest advice.
        message = as_code.message if as_code and not self._checker.network.can_be_rewritten else as_advice
        return self._judged(Fix(message), self._retraced(changes), changes)

    def _for_every_use(self, options: Mapping[Any, Mapping[str, Any]]) -> dict[Node, Mapping[str, Any]]:
        """A module that is called twice has one set of options."""
        named = {self._nodes[path]: each for path, each in options.items() if path in self._nodes}
        modules = {(node.origin.name, node.type): each for node, each in named.items() if node.origin.is_module}
        uses = {node: modules.get((node.origin.name, node.type)) for node in self._nodes.values()}
        return {node: each for node, each in uses.items() if each} | named

    def _retraced(self, changes: python.Changes) -> Network:
        return self._checker.network.edited({node.path: Edit(options) for node, options in changes.items()})

    def _remaining(self, changed: Network) -> list[Failure] | None:
        self._left -= 1
        self._checker.budget.cut_short |= self._left < 0
        return self._checker.remaining(changed) if self._left >= 0 else None

    def _repeated(self, changes: python.Changes) -> Iterator[tuple[Node, Mapping[str, Any]]]:
        """The layer after a `view` that states the same size again."""
        sizes = {
            pair
            for node, options in changes.items()
            if node.layer and "shape" in options
            for pair in zip(node.layer.option("shape"), options["shape"], strict=False)
        }
        for later in (self._remaining(self._retraced(changes)) or [])[:1]:
            need = later.requirement.need
            if need.option in CHECKED_OPTIONS and need.mismatch and need.mismatch[::-1] in sizes:
                node = next(node for node in later.network.graph.nodes if node.path == later.requirement.layer)
                if python.can_write(node, options := {str(need.option): need.mismatch.actual}):
                    yield node, options

    def _judged(self, fix: Fix, changed: Network, changes: python.Changes) -> Confirmed | None:
        left = self._remaining(changed)
        if not left:
            return Confirmed(fix, True) if left == [] and not self._checker.runs_by_accident(changed) else None
        failed = self._failure.requirement
        # An option that only describes its input changes no shape, and so causes no other failure.
        keeps_shapes = all(key in CHECKED_OPTIONS for options in changes.values() for key in options)
        for later in left:
            if later.requirement.position <= failed.position or not (
                keeps_shapes or has_own_cause(later, self._failure)
            ):
                return None
        later_one = left[0].requirement.origin.name or "forward"
        return Confirmed(fix._replace(message=f"{fix.message}; `{later_one}` then fails in its turn"), False)


def on_source(checker: FixChecker, as_code: Fix | None, as_advice: str | None) -> Fix | None:
    """For a change that is known to be sound: its edits, if the edited source works."""
    if as_code and not checker.network.can_be_rewritten:
        return Fix(as_code.message)
    source = checker.network.rewritten(as_code.edits) if as_code else None
    return as_code if source and checker.mends(source) else Fix(as_advice) if as_advice else None
