"""`convspec solve PATH`: the values of a spec's unknowns, or the reason why there are none."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations, islice, product

from convspec import checking, limits
from convspec.analysis.report import Report
from convspec.analysis.space import SizeSpace, conflict
from convspec.analysis.weights import weights_of
from convspec.diagnostics import Diagnostic, Label, NetworkError, Span, fault, has_errors
from convspec.diagnostics.words import assignments, listed, quoted
from convspec.dims import Condition, Undecided, equal, evaluate, names_in, substitute
from convspec.dims.condition import given
from convspec.dims.intset import IntSet
from convspec.fixes.checker import channel_sizes
from convspec.graph import Graph, Requirement
from convspec.graph.network import Network
from convspec.solve.branching import TooManySolutions
from convspec.solve.causal import causal_finding, causal_solutions
from convspec.solve.costs import Assignment
from convspec.solve.search import Search, names_by_option

_SIZES_TO_COMPARE = 24
_WIDER_BY = 16


def solve(network: Network, *, every: bool = False) -> Report:
    """Find the unknowns. `report.solutions` holds the best solution, or with `every` all of them, best first."""
    caveats: list[str] = []
    try:
        graph = network.graph
        found = sorted(_solutions(network, caveats, every=every)) if graph.unknowns else None
    except NetworkError as error:
        return checking.failed(network, error)._replace(solutions=())
    except TooManySolutions:
        message = f"there are more solutions than the limit of {limits.SOLUTIONS:,}"
        too_many = fault("limit-exceeded", message, None, "narrow the ranges" + ", or leave out `--all`" * every)
        return checking.failed(network, too_many)._replace(solutions=())
    except Undecided as error:
        message = f"could not solve for {quoted(graph.unknowns)}: {error}"
        return _unsolved(network, Diagnostic("undecided", message, _first_span(graph)))
    if found is None:
        refuted = network.causal and causal_finding(network)
        report = checking.check(network) if refuted else checking.shapes(network)
        return report._replace(solutions=() if has_errors(report.diagnostics) else ({},))
    if not found:
        return _unsolvable(network)
    chosen = (dict(each.values) for each in (found if every else found[:1]))
    report = _confirmed(network, tuple({name: values[name] for name in graph.unknowns} for values in chosen))
    return report._replace(unchecked=(*report.unchecked, *dict.fromkeys(caveats)))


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
        with suppress(Undecided, TooManySolutions):
            if best := min(_solutions(network, [], one_shape=False), default=None):
                return checking.shapes(network.with_settings(dict(best.values)))._replace(solutions=())
        return _unsolved(network, _only_by_looking_ahead(network) or _why_unsolvable(network.graph))
    diagnostics = tuple(_as_unsolvable(found, network.graph) for found in report.diagnostics)
    return report._replace(diagnostics=diagnostics, solutions=(), unchecked=())


def _only_by_looking_ahead(network: Network) -> Diagnostic | None:
    """The reason, if it is `causal: true` that leaves no solution."""
    try:
        best = network.causal and min(_solutions(network.changed(causal=None), []), default=None)
    except Undecided:  # that nothing works is certain, even if the blame is not
        return None
    return _not_causal(network, dict(best.values)) if best else None


def _unsolved(network: Network, diagnostic: Diagnostic) -> Report:
    return Report(network.path, (diagnostic,), network, network.source, solutions=())


def _same_weights(graph: Graph) -> Iterator[Condition]:
    """That every claimed size gives each weight the shape that the least does."""
    least = {name: graph.claims[name].members.min for name in graph.claims.keys() - channel_sizes(graph)}
    return (equal(size, substitute(size, least)) for weight in weights_of(graph) for size in weight.shape)


def _solutions(
    network: Network, caveats: list[str], *, every: bool = False, one_shape: bool = True
) -> Iterator[Assignment]:
    """An unknown that shapes the graph itself, such as a `repeat`, is tried value by value.

    `caveats` is given the reasons why the solutions may not be all, or not the best.
    """
    graph = network.graph
    structural = [name for name in graph.unknowns if name in graph.needs_values]
    if not structural:
        if not all(node.solved for node in graph.nodes) and not SizeSpace(graph).always_fails:
            raise Undecided(listed(graph.unchecked))
        conditions = [requirement.condition for requirement in graph.requirements]
        conditions += _same_weights(graph) if one_shape else ()
        if network.causal:
            yield from islice(causal_solutions(network, conditions, caveats), None if every else 1)
        elif every:
            yield from Search(graph).every(conditions, limits.SOLUTIONS)
        else:
            yield from islice(Search(graph).in_order(conditions, caveats), 1)
        return
    domains = [graph.unknowns[name].members for name in structural]
    if math.prod(domain.count() for domain in domains) > limits.SOLVE_ONE_BY_ONE:
        choices = f"more than {limits.SOLVE_ONE_BY_ONE:,} choices"
        raise Undecided(f"{quoted(structural)} must be tried one by one, and there are {choices}")
    for values in product(*domains):
        chosen = dict(zip(structural, values, strict=True))
        for cost, rest in _solutions(network.with_settings(chosen), caveats, every=every, one_shape=one_shape):
            yield Assignment(cost._replace(others=cost.others + sum(values)), (*chosen.items(), *rest))


# Why no values work


def _as_unsolvable(found: Diagnostic, graph: Graph) -> Diagnostic:
    """An error of `check`, reworded as `unsolvable` if it is about sizes that the unknowns set."""
    failed = (r for r in graph.requirements if r.layer == found.layer and r.condition is False)
    used = {name for requirement in failed for name in requirement.need.names}
    if found.severity != "error" or not (names := [name for name in graph.unknowns if name in used]):
        return found
    message = f"{_no_values(names)} `{found.layer}` work"
    return found._replace(rule="unsolvable", message=message, notes=(found.message, *found.notes))


def _no_values(names: list[str]) -> str:
    return f"no value of {quoted(names)} makes" if len(names) == 1 else f"no values of {quoted(names)} make"


def _first_span(graph: Graph) -> Span | None:
    return next(iter(graph.unknowns.values())).span


def _why_unsolvable(graph: Graph) -> Diagnostic:
    """The error for a graph whose unknowns are known to have no solution."""
    try:
        found = _conflicting(graph)
    except Undecided:  # that nothing works is certain, even if the blame is not
        found = None
    return found or Diagnostic("unsolvable", f"{_no_values(list(graph.unknowns))} the network work", _first_span(graph))


def _not_causal(network: Network, best: Mapping[str, int]) -> Diagnostic:
    """The error for a network that has solutions, such as `best`, only without its `causal: true`."""
    names = list(network.graph.unknowns)
    values = assignments({name: best[name] for name in names})
    found = causal_finding(network.with_settings(best))
    return Diagnostic(
        "unsolvable",
        f"{_no_values(names)} the network work without looking ahead",
        network.causal,
        notes=(f"the shapes fit with {values}" + (f", but {found.message}" if found else ""),),
        help=("give each window room to pad only before, as in `padding: [[p, 0]]`",),
    )


def _conflicting(graph: Graph) -> Diagnostic | None:
    search = Search(graph)
    stated = [(requirement.condition, requirement) for requirement in graph.requirements]
    if search.best(condition for condition, _ in stated):  # the fault lies past an unknown that shapes the graph
        return None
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
        found = Search(graph, wider).best(each.condition for each in graph.requirements)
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
    return list(dict.fromkeys(key for key, used in names_by_option(graph) if not used.isdisjoint(names)))
