"""`convspec solve PATH`: the values of a spec's unknowns, or the reason why there are none."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product

from convspec import checking
from convspec.analysis.report import Report
from convspec.analysis.space import SizeSpace
from convspec.analysis.weights import weights_of
from convspec.diagnostics import Diagnostic, NetworkError, has_errors
from convspec.diagnostics.words import listed, quoted
from convspec.dims import Condition, Undecided, equal, substitute
from convspec.fixes.checker import channel_sizes
from convspec.graph import Graph
from convspec.graph.network import Network
from convspec.solve import causal
from convspec.solve.costs import Found
from convspec.solve.search import Search
from convspec.solve.unsolvable import first_span, looks_ahead, whatever_the_unknowns, why_not

_MOST_STRUCTURES = 2_000


def solve(network: Network, *, every: bool = False) -> Report:
    """Find the unknowns. `report.solutions` holds the best solution, or with `every` all of them, best first."""
    try:
        graph = network.graph
        found = sorted(_solutions(network, every)) if graph.unknowns else None
    except NetworkError as error:
        return checking.failed(network, error)._replace(solutions=())
    except Undecided as error:
        message = f"could not solve for {quoted(graph.unknowns)}: {error}"
        return _unsolved(network, Diagnostic("undecided", message, first_span(graph)))
    if found is None:
        refuted = network.causal and causal.objection(network)
        report = checking.check(network) if refuted else checking.shapes(network)
        return report._replace(solutions=() if has_errors(report.diagnostics) else ({},))
    if not found:
        return _unsolvable(network)
    chosen = (dict(each.values) for each in (found if every else found[:1]))
    return _confirmed(network, tuple({name: values[name] for name in graph.unknowns} for values in chosen))


def _confirmed(network: Network, solutions: tuple[dict[str, int], ...]) -> Report:
    """The report of checking and running the network with the first solution."""
    solved = network.with_settings(solutions[0])
    report = checking.shapes(solved)._replace(solutions=solutions)
    if has_errors(report.diagnostics):
        return report
    confirmed = checking.confirmed(report, solved, SizeSpace(solved.graph))
    if any(found.rule == "limit-exceeded" for found in confirmed.diagnostics):
        return report._replace(unchecked=("it is too large to confirm in NumPy",))
    return confirmed


def _unsolvable(network: Network) -> Report:
    report = checking.shapes(network)
    if not has_errors(report.diagnostics):
        with suppress(Undecided):
            if best := min(_solutions(network, every=False, one_shape=False), default=None):
                return checking.shapes(network.with_settings(dict(best.values)))._replace(solutions=())
        return _unsolved(network, _only_by_looking_ahead(network) or why_not(network.graph))
    diagnostics = tuple(whatever_the_unknowns(found, network.graph) for found in report.diagnostics)
    return report._replace(diagnostics=diagnostics, solutions=(), unchecked=())


def _only_by_looking_ahead(network: Network) -> Diagnostic | None:
    """The reason, if it is `causal: true` that leaves no solution."""
    try:
        best = network.causal and min(_solutions(network.changed(causal=None), every=False), default=None)
    except Undecided:  # that nothing works is certain, even if the blame is not
        return None
    return looks_ahead(network, dict(best.values)) if best else None


def _unsolved(network: Network, diagnostic: Diagnostic) -> Report:
    return Report(network.path, (diagnostic,), network, network.source, solutions=())


def _same_weights(graph: Graph) -> Iterator[Condition]:
    """That every claimed size gives each weight the shape that the least does."""
    least = {name: graph.claims[name].members.min for name in graph.claims.keys() - channel_sizes(graph)}
    return (equal(size, substitute(size, least)) for weight in weights_of(graph) for size in weight.shape)


def _solutions(network: Network, every: bool, one_shape: bool = True) -> Iterator[Found]:
    """An unknown that shapes the graph itself, such as a `repeat`, is tried value by value."""
    graph = network.graph
    structural = [name for name in graph.unknowns if name in graph.needs_values]
    if not structural:
        if not all(node.solved for node in graph.nodes) and not SizeSpace(graph).always_fails:
            raise Undecided(listed(graph.unchecked))
        conditions = [requirement.condition for requirement in graph.requirements]
        conditions += _same_weights(graph) if one_shape else ()
        if network.causal:
            yield from islice(causal.solutions(network, conditions), None if every else 1)
        elif every:
            yield from Search(graph).every(conditions)
        elif best := Search(graph).best(conditions):
            yield best
        return
    domains = [graph.unknowns[name].members for name in structural]
    if math.prod(domain.count() for domain in domains) > _MOST_STRUCTURES:
        raise Undecided(
            f"{quoted(structural)} must be tried one by one, and there are more than {_MOST_STRUCTURES:,} choices"
        )
    for values in product(*domains):
        chosen = dict(zip(structural, values, strict=True))
        for cost, rest in _solutions(network.with_settings(chosen), every, one_shape):
            yield Found(cost._replace(others=cost.others + sum(values)), (*chosen.items(), *rest))
