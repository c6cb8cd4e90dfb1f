"""Runs every check, and turns what it finds into one diagnostic for each cause."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import suppress

from convspec.analysis.space import SizeSpace
from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import counted, headline
from convspec.dims import NotFixed, Undecided
from convspec.graph import Origin
from convspec.graph.network import Network
from convspec.rules import catalog
from convspec.rules.context import Finding, Lint


def diagnostics(network: Network, space: SizeSpace) -> Iterator[Diagnostic]:
    lint = Lint(network, space)
    for name in filter(network.suits, catalog.checks()):
        check = importlib.import_module(f"{__package__}.checks.{catalog.checks()[name].stem}").check
        causes: dict[object, list[Finding]] = {}
        with suppress(Undecided, NotFixed):  # a rule that cannot tell has nothing to say
            for found in check(lint):
                causes.setdefault((found.rule, _place(found)), []).append(found)
        for alike in causes.values():
            yield _diagnostic(alike[0].rule or name, alike)


def _place(found: Finding) -> object:
    """The same for every use of one written layer."""
    if found.span or found.layer is None:
        return found.span or found.message
    return found.layer.origin.span or found.layer.path


def _diagnostic(rule: str, alike: list[Finding]) -> Diagnostic:
    found = min(alike, key=lambda found: found.severity == "info")
    layer, origin = (found.layer.path, found.layer.origin) if found.layer else (None, Origin())
    others = tuple(dict.fromkeys(each.layer.path for each in alike if each.layer and each.layer is not found.layer))
    notes = [*found.notes, f"likewise in {counted(len(others), 'other use')} of this layer"] if others else found.notes
    help: list[str] = []
    with suppress(Undecided, NotFixed):
        help += found.help
    return Diagnostic(
        rule,
        headline(layer, found.message, found.example),
        found.span or origin.at(found.option),
        found.severity or catalog.rule(rule).severity,
        layer,
        (*found.labels, *origin.use_labels),
        tuple(notes),
        tuple(help),
        found.example or None,
        tuple(node.path for node in found.causes),
        also_in=others,
    )
