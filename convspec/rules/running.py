"""Runs every check, and turns what it finds into one diagnostic for each cause."""

from __future__ import annotations

import importlib
from collections.abc import Iterator

from convspec.analysis.space import SizeSpace
from convspec.diagnostics import Diagnostic, Fix
from convspec.diagnostics.words import counted, headline, quoted
from convspec.dims import NotFixed, Undecided
from convspec.graph import Origin
from convspec.graph.network import Network
from convspec.limits import Budget
from convspec.rules import catalog
from convspec.rules.context import Finding, Lint


def findings(network: Network, space: SizeSpace, budget: Budget) -> Iterator[Diagnostic]:
    """The diagnostics of every lint rule, and last one that names the rules that could not finish."""
    lint = Lint(network, space, budget)
    unfinished = []
    for name in filter(network.suits, catalog.checks()):
        check = importlib.import_module(f"{__package__}.checks.{catalog.checks()[name].stem}").check
        causes: dict[object, list[Finding]] = {}
        unanswered = lint.facts.undecided
        try:
            for found in check(lint):
                causes.setdefault((found.rule, _place(found)), []).append(found)
        except (Undecided, NotFixed):
            lint.facts.undecided += 1
        if lint.facts.undecided > unanswered:
            unfinished.append(name)
        for alike in causes.values():
            yield _diagnostic(alike[0].rule or name, alike, budget)
    if unfinished:
        message = f"{quoted(unfinished)} could not decide everything for these sizes, and may have missed a finding"
        yield Diagnostic("undecided", message, severity="info", help=("check one size with `--set NAME=VALUE`",))


def _place(found: Finding) -> object:
    """The key under which findings are merged: it is the same for every use of one written layer."""
    if found.span or found.layer is None:
        return found.span or found.message
    return found.layer.origin.written or found.layer.path


def _diagnostic(rule: str, alike: list[Finding], budget: Budget) -> Diagnostic:
    found = min(alike, key=lambda found: found.severity == "info")
    layer, origin = (found.layer.path, found.layer.origin) if found.layer else (None, Origin())
    others = tuple(dict.fromkeys(each.layer.path for each in alike if each.layer and each.layer is not found.layer))
    notes = [*found.notes, f"likewise in {counted(len(others), 'other use')} of this layer"] if others else found.notes
    help: list[Fix | str] = []
    try:
        help += found.help
    except (Undecided, NotFixed):
        notes = [*notes, "the search for fixes stopped at a condition that could not be decided"]
    # In code, what is amiss with a module's options stands where they are written, and is suppressed there.
    of_option = origin.is_module and origin.declared_at and found.option not in (None, "from")
    origin = origin._replace(span=origin.declared(found.option), used_at=(), declared_at=()) if of_option else origin
    return Diagnostic(
        rule,
        headline(layer, found.message, found.example),
        found.span or origin.at(found.option),
        found.severity or catalog.rule(rule).severity,
        layer,
        (*found.labels, *origin.labels(found.option)),
        (*notes, *budget.take_notes(found_a_fix=any(isinstance(line, Fix) for line in help))),
        counterexample=found.example or None,
        causes=tuple(node.path for node in found.causes),
        also_in=others,
    ).with_help(help)
