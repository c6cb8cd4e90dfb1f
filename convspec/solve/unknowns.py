"""`convspec solve PATH`: the values of a spec's unknowns, or the reason why there are none."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import combinations, islice, product

from convspec import checking
from convspec.analysis.space import Space, conflict
from convspec.diagnostics import Diagnostic, Label, NetworkError, Span, has_errors
from convspec.dims import Condition, Undecided, evaluate, names_in
from convspec.dims.condition import given
from convspec.dims.intset import IntSet
from convspec.graph import Graph, Requirement
from convspec.layers.options import sizes_in
from convspec.network import Network
from convspec.report import Report
from convspec.solve.branching import Found
from convspec.solve.costs import prices
from convspec.solve.search import Search
from convspec.words import assignments, listed, quoted

_MOST_STRUCTURES = 2_000
_SIZES_TO_COMPARE = 24
_WIDER_BY = 16


def solve(network: Network, *, every: bool = False) -> Report:
    """Find the unknowns. `report.solutions` holds the best solution, or with `every` all of them, best first."""
    try:
        graph = network.graph
        if not graph.unknowns:
            report = checking.shapes(network)
            return report._replace(solutions=() if has_errors(report.diagnostics) else ({},))
        found = sorted(_solutions(network, every))
    except NetworkError as error:
        return checking.failed(network, error)._replace(solutions=())
    except Undecided as error:
        message = f"could not solve for {quoted(graph.unknowns)}: {error}"
        return _unsolved(network, Diagnostic("undecided", message, _first_span(graph)))
    if not found:
        report = checking.shapes(network)
        if has_errors(report.diagnostics):
            found_anyway = tuple(_whatever_the_unknowns(found, graph) for found in report.diagnostics)
            return report._replace(diagnostics=found_anyway, solutions=(), unchecked=())
        return _unsolved(network, _why_not(network))
    solutions = tuple(
        {name: dict(values)[name] for name in graph.unknowns} for _, values in (found if every else found[:1])
    )
    solved = network.with_settings(solutions[0])
    report = checking.shapes(solved)._replace(solutions=solutions)
    if has_errors(report.diagnostics):
        return report
    confirmed = checking.confirmed(report, solved, Space(solved.graph))
    too_large = [found for found in confirmed.diagnostics if found.rule == "limit-exceeded"]
    return report._replace(unchecked=("it is too large to confirm in NumPy",)) if too_large else confirmed


def _whatever_the_unknowns(found: Diagnostic, graph: Graph) -> Diagnostic:
    """A failure that `check` already sees is unsolvable if it is about sizes that the unknowns set."""
    failed = (r for r in graph.requirements if r.layer == found.layer and r.condition is False)
    used = {name for requirement in failed for name in requirement.need.names}
    if found.severity != "error" or not (names := [name for name in graph.unknowns if name in used]):
        return found
    message = f"{_no_values(names)} `{found.layer}` work"
    return found._replace(rule="unsolvable", message=message, notes=(found.message, *found.notes))


def _no_values(names: list[str]) -> str:
    return f"no value of {quoted(names)} makes" if len(names) == 1 else f"no values of {quoted(names)} make"


def _unsolved(network: Network, diagnostic: Diagnostic) -> Report:
    return Report(network.path, (diagnostic,), network, network.source, solutions=())


def _first_span(graph: Graph) -> Span | None:
    return next(iter(graph.unknowns.values())).span


def _solutions(network: Network, every: bool) -> Iterator[Found]:
    """An unknown that shapes the graph itself, such as a `repeat`, is tried value by value."""
    graph = network.graph
    structural = [name for name in graph.unknowns if name in graph.needs_values]
    if not structural:
        if not all(node.solved for node in graph.nodes) and not Space(graph).hopeless:
            raise Undecided(listed(graph.unchecked))
        search, conditions = Search(Space(graph), prices(graph)), [found.condition for found in graph.requirements]
        yield from search.every(conditions) if every else filter(None, [search.best(conditions)])
        return
    domains = [graph.unknowns[name].members for name in structural]
    if math.prod(domain.count() for domain in domains) > _MOST_STRUCTURES:
        raise Undecided(
            f"{quoted(structural)} must be tried one by one, and there are more than {_MOST_STRUCTURES:,} choices"
        )
    for values in product(*domains):
        chosen = dict(zip(structural, values, strict=True))
        for cost, rest in _solutions(network.with_settings(chosen), every):
            yield Found(cost._replace(others=cost.others + sum(values)), (*chosen.items(), *rest))


def _why_not(network: Network) -> Diagnostic:
    graph = network.graph
    search = Search(Space(graph), prices(graph))
    stated = [(requirement.condition, requirement) for requirement in graph.requirements]
    if search.best(condition for condition, _ in stated):  # the fault lies past a structural unknown
        return Diagnostic(
            "unsolvable", f"no values of {quoted(graph.unknowns)} make the network work", _first_span(graph)
        )
    clashing = conflict(stated, lambda conditions: bool(search.best(conditions)))
    conditions = [requirement.condition for requirement in clashing]
    involved = frozenset().union(*(condition.names for condition in conditions if not isinstance(condition, bool)))
    names = [name for name in graph.unknowns if name in involved] or list(graph.unknowns)
    last = clashing[-1]
    reason = _clash_of_sizes(graph, search, conditions, names, involved)
    return Diagnostic(
        "unsolvable",
        f"{_no_values(names)} {_layers(clashing)} work" + (f": {reason}" if reason else ""),
        last.span,
        layer=last.layer,
        labels=tuple(Label(other.span, "this must hold too") for other in clashing[:-1] if other.span),
        notes=tuple(f"`{other.layer}` needs {other.condition}" for other in clashing),
        help=(_outside_the_ranges(graph, names, involved),),
    )


def _outside_the_ranges(graph: Graph, names: list[str], involved: frozenset[str]) -> str:
    wider = {name: IntSet.between(0, (graph.unknowns[name].members.max or 0) + _WIDER_BY) for name in names}
    try:
        found = Search(Space(graph), prices(graph), wider).best(each.condition for each in graph.requirements)
    except Undecided:
        found = None
    if found is None:
        return "change another layer" + (", or claim fewer sizes" if involved & graph.claims.keys() else "")
    outside = {name: value for name, value in found.values if value not in graph.unknowns[name].members}
    default = "; a range starts at 1 unless it has `min: 0`" if 0 in outside.values() else ""
    return f"widen the ranges, since it works with {assignments(outside)}{default}"


def _layers(requirements: list[Requirement]) -> str:
    return quoted(dict.fromkeys(requirement.layer or "input" for requirement in requirements))


def _clash_of_sizes(
    graph: Graph, search: Search, conditions: list[Condition], names: list[str], involved: frozenset[str]
) -> str | None:
    """One claimed size that nothing serves, or two that nothing serves at once."""
    size = next((name for name in graph.claims if name in involved), None)
    if size is None:
        return None

    def serve(*values: int) -> Mapping[str, int] | None:
        found = search.best(given(condition, {size: value}) for condition in conditions for value in values)
        return dict(found.values) if found else None

    alone = {}
    for value in islice(graph.claims[size].members, _SIZES_TO_COMPARE):
        if (solution := serve(value)) is None:
            return f"nothing in range serves {size}={value}"
        alone[value] = solution
    for a, b in sorted(combinations(alone, 2), key=lambda pair: pair[1] - pair[0]):
        if serve(a, b) is None:
            if merged := _first_merge(graph, size, a, b, alone[a]):
                options = listed(_options_using(graph, names), "or")
                return f"{a} and {b} both shrink to {merged}, so no single {options} restores both"
            needs = (
                f"{size}={value} needs {assignments({name: alone[value][name] for name in names})}" for value in (a, b)
            )
            return listed(needs, "but")
    return None


def _first_merge(graph: Graph, size: str, a: int, b: int, solution: Mapping[str, int]) -> str | None:
    """Where two values of a size first come out the same."""
    for node in graph.nodes:
        for formula in node.outputs[0].shape or ():
            if size in names_in(formula) and names_in(formula) <= {size, *solution}:
                first, second = (evaluate(formula, {**solution, size: value}) for value in (a, b))
                if first == second:
                    return f"{first} at `{node.path}`"
    return None


def _options_using(graph: Graph, names: list[str]) -> list[str]:
    layers = (node.layer for node in graph.nodes if node.layer is not None)
    keys = (
        key for layer in layers for key in layer.given if not names_in(*sizes_in(layer.option(key))).isdisjoint(names)
    )
    return list(dict.fromkeys(keys))
