"""Runs every check, and turns what it finds into one diagnostic for each cause."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from convspec.analysis.space import Space
from convspec.diagnostics import Diagnostic, Label
from convspec.dims import NotFixed, Undecided
from convspec.graph import Origin
from convspec.network import Network
from convspec.rules import catalog
from convspec.rules.context import Finding, Lint
from convspec.words import assignments, counted


@cache
def checks() -> dict[str, Callable[[Lint], Iterable[Finding]]]:
    modules = sorted(path.stem for path in Path(__file__).with_name("checks").glob("[a-z]*.py"))
    return {name.replace("_", "-"): importlib.import_module(f"convspec.rules.checks.{name}").check for name in modules}


def diagnostics(network: Network, space: Space) -> Iterator[Diagnostic]:
    lint = Lint(network, space)
    for name, check in checks().items():
        if not network.suits(name):
            continue
        causes: dict[object, list[Finding]] = {}
        with suppress(Undecided, NotFixed):  # a rule that cannot tell has nothing to say
            for found in check(lint):
                place = found.span or (found.layer and (found.layer.origin.span or found.layer.path)) or found.message
                causes.setdefault((found.rule, place), []).append(found)
        for alike in causes.values():
            yield _diagnostic(alike[0].rule or name, alike)


def _diagnostic(rule: str, alike: list[Finding]) -> Diagnostic:
    found = min(alike, key=lambda found: found.severity == "info")
    layer, origin = (found.layer.path, found.layer.origin) if found.layer else (None, Origin())
    others = tuple(dict.fromkeys(each.layer.path for each in alike if each.layer and each.layer is not found.layer))
    help: list[str] = []
    with suppress(Undecided, NotFixed):
        help += found.help
    return Diagnostic(
        rule,
        (f"layer `{layer}`: " if layer else "")
        + found.message
        + (f" when {assignments(found.example)}" if found.example else ""),
        found.span or origin.at(found.option),
        found.severity or catalog.rule(rule).severity,
        layer,
        (*found.labels, *(Label(span, "in the block used here") for span in origin.used_at[:2])),
        (*found.notes, *([f"likewise in {counted(len(others), 'other use')} of this layer"] if others else [])),
        tuple(help),
        found.example or None,
        tuple(node.path for node in found.causes),
        also_in=others,
    )
