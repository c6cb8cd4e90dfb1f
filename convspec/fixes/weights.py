"""The finding for a weight whose shape follows the input's size, with the two ways out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from convspec.analysis.space import SizeSpace
from convspec.analysis.verdict import Verdict
from convspec.analysis.weights import VaryingWeight
from convspec.diagnostics import Diagnostic, Fix, Label, Severity
from convspec.diagnostics.words import assignments, headline, listed, quoted
from convspec.dims import Undecided, names_in, shape_text
from convspec.dims.ranges import Range
from convspec.fixes.checker import FixChecker, varying
from convspec.graph import Node, upstream
from convspec.graph.edits import Edit, Insertion
from convspec.graph.network import Network
from convspec.limits import Budget


def weight_findings(network: Network, space: SizeSpace, verdict: Verdict, budget: Budget) -> Iterator[Diagnostic]:
    checker = FixChecker(network, verdict.failures, budget)
    for each in varying(network, space):
        (node, name, shape, _), first, second = each.weight, each.first, each.second
        severity: Severity = "error" if each.claimed else "warning"
        if second is None:
            message = f"could neither prove nor refute that the shape of its `{name}` is the same at every size"
            found = Diagnostic("undecided", headline(node.path, message), node.origin.span, severity, node.path)
            yield found.with_help(["fix the sizes with `--set NAME=VALUE`"])
            continue
        one, other = (f"{shape_text(each.weight.shape_at(at))} when {assignments(at)}" for at in (first, second))
        claims = (network.graph.claims.get(size) for size in first if first[size] != second[size])
        help = [*_pooling(checker, node), _fixing(checker, each)]
        stopped = budget.take_notes(found_a_fix=any(isinstance(line, Fix) for line in help))
        yield Diagnostic(
            "varying-weight",
            headline(node.path, f"a weight has one shape, but its `{name}` is {one}, and {other}"),
            node.origin.span,
            severity,
            node.path,
            (*(Label(claim.span, "claimed here") for claim in claims if claim and claim.span), *node.origin.labels()),
            (f"its shape is {shape_text(shape)}", *stopped),
            counterexample=second,
        ).with_help(help)


def _pooling(checker: FixChecker, node: Node) -> Iterator[Fix | str]:
    network = checker.network
    flattens = (each for each in upstream(node.inputs) if each.type == "flatten")
    flatten = max(flattens, key=lambda each: each.index, default=None)
    if network.is_spec and flatten and flatten.origin.span:
        changed = network.edited({flatten.origin.span: Edit(before=Insertion("global_avg_pool", {"keepdims": True}))})
        outcome = checker.outcome(changed)
        left = varying(changed, outcome.space) if outcome else []
        if outcome and not outcome.failures and all(each.weight.node.path != node.path for each in left):
            layer = "{type: global_avg_pool, keepdims: true}"
            yield checker.fix(f"pool globally: put `{layer}` before `{flatten.path}`", changed)
            return
    yield "pool globally before it, or give it weights for the channels alone"


def _fixing(checker: FixChecker, found: VaryingWeight) -> Fix | str:
    network = checker.network
    # With no claim, the smallest size that runs is seldom the one that is meant.
    claims = {name: [Range(value, value, 1)] for name, value in found.first.items()}
    with suppress(Undecided):
        if network.is_spec and found.claimed and checker.under_claims(claims):
            written = quoted(f"{name}: {value}" for name, value in found.first.items())
            return checker.fix(f"fix the size: claim only one, as in {written}", network, claims)
    return f"fix the size: give {listed(sorted(names_in(*found.weight.shape)))} a number in the input's shape"
