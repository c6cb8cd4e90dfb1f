"""Says why no values of a spec's unknowns work."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations, islice

from convspec.analysis.space import conflict
from convspec.diagnostics import Diagnostic, Label, Span
from convspec.diagnostics.words import assignments, listed, quoted
from convspec.dims import Condition, Undecided, evaluate, names_in
from convspec.dims.condition import given
from convspec.dims.intset import IntSet
from convspec.graph import Graph, Requirement
from convspec.graph.network import Network
from convspec.solve.causal import objection
from convspec.solve.search import Search, names_by_option

_SIZES_TO_COMPARE = 24
_WIDER_BY = 16


def whatever_the_unknowns(found: Diagnostic, graph: Graph) -> Diagnostic:
    """A failure that `check` already sees is unsolvable if it is about sizes that the unknowns set."""
    failed = (r for r in graph.requirements if r.layer == found.layer and r.condition is False)
    used = {name for requirement in failed for name in requirement.need.names}
    if found.severity != "error" or not (names := [name for name in graph.unknowns if name in used]):
        return found
    message = f"{_no_values(names)} `{found.layer}` work"
    return found._replace(rule="unsolvable", message=message, notes=(found.message, *found.notes))


def _no_values(names: list[str]) -> str:
    return f"no value of {quoted(names)} makes" if len(names) == 1 else f"no values of {quoted(names)} make"


def first_span(graph: Graph) -> Span | None:
    return next(iter(graph.unknowns.values())).span


def why_not(graph: Graph) -> Diagnostic:
    """For a graph whose unknowns are known to have no solution."""
    try:
        found = _conflicting(graph)
    except Undecided:  # that nothing works is certain, even if the blame is not
        found = None
    return found or Diagnostic("unsolvable", f"{_no_values(list(graph.unknowns))} the network work", first_span(graph))


def looks_ahead(network: Network, best: Mapping[str, int]) -> Diagnostic:
    """For a network that has solutions, such as `best`, only without its `causal: true`."""
    names = list(network.graph.unknowns)
    values = assignments({name: best[name] for name in names})
    found = objection(network.with_settings(best))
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
