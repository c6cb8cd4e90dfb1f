"""What `causal: true` asks of a spec's unknowns.

How far each output sees ahead is a formula in the unknowns, which steers the search. It leaves out what it
cannot express, such as an unknown stride, so the rule that `check` applies has the last word on each solution.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import reduce

from convspec import limits
from convspec.analysis.facts import SizeFacts
from convspec.diagnostics.words import assignments
from convspec.dims import Condition, NotFixed, Size, Undecided, at_most, fixed, maximum, names_in, simplest
from convspec.geometry.causality import lookaheads, looks_ahead
from convspec.geometry.flow import AxisStep, Flow, Flows
from convspec.graph import Graph, Tensor
from convspec.graph.network import Network
from convspec.layers import Window
from convspec.layers.axes import Reads
from convspec.rules.checks import not_causal
from convspec.rules.context import Finding, Lint
from convspec.solve.branching import TooManySolutions
from convspec.solve.costs import Assignment
from convspec.solve.search import Search

_FEW = 64  # choices or solutions, which are quick to check one by one


def causal_solutions(network: Network, conditions: list[Condition], caveats: list[str]) -> Iterator[Assignment]:
    """The solutions of `conditions` for which `check` proves `causal: true`, best first.

    A short input can be causal though its windows look ahead, which only checking each solution shows. That is slow,
    so among many solutions it is the last resort, and `caveats` is told where it was left out.
    """
    graph = network.graph
    if math.prod(unknown.members.count() for unknown in graph.unknowns.values()) > _FEW:
        may_be_short = _has_bounded_time(graph)
        if not may_be_short or _has_many_solutions(graph, conditions):
            steered = _proved(network, conditions, list(_never_ahead(graph)), caveats)
            if best := next(steered, None):
                if may_be_short:
                    caveats.append("solutions that are causal only because the input is short were not looked for")
                yield best
                yield from steered
            if best or not may_be_short:
                return
    yield from _proved(network, conditions, [], caveats)


def _has_bounded_time(graph: Graph) -> bool:
    """Whether the time axis of some input has a greatest length."""
    flows, domains = Flows(graph), graph.domains
    times = ((x.shape or ())[axis] for x in graph.inputs.values() if (axis := flows.time_axis(x)) is not None)
    return any(all(domains[name].is_finite for name in names_in(time) & domains.keys()) for time in times)


def _has_many_solutions(graph: Graph, conditions: list[Condition]) -> bool:
    try:
        Search(graph).every(conditions, _FEW)
    except (TooManySolutions, Undecided):
        return True
    return False


def _proved(
    network: Network, conditions: list[Condition], in_time: list[Condition], caveats: list[str]
) -> Iterator[Assignment]:
    doubt, any_proved = None, False
    for count, found in enumerate(Search(network.graph, eager=in_time).in_order([*conditions, *in_time], caveats)):
        if count == limits.SOLVE_ONE_BY_ONE:
            raise Undecided(f"more than {count:,} solutions must be checked for `causal: true` one by one")
        if (against := causal_finding(network.with_settings(dict(found.values)))) is None:
            any_proved = True
            yield found
        elif against.rule == "undecided" and not doubt:
            doubt = against
            caveats.append(f"it is undecided whether {assignments(dict(found.values))} is causal too")
    if doubt and not any_proved:
        raise Undecided(doubt.message)


def causal_finding(network: Network) -> Finding | None:
    """What `check` says against the claim, for a network with no unknown left."""
    return next(not_causal.check(Lint(network)), None)


def _never_ahead(graph: Graph) -> Iterator[Condition]:
    """Conditions without which the claim cannot be proved for every length."""
    with suppress(Undecided, NotFixed):
        flows = Flows(graph)
        for tensor in graph.inputs.values():
            if (axis := flows.time_axis(tensor)) is not None:
                yield from _outputs_in_time(graph, flows.follow({tensor: axis}), flows.facts)


def _outputs_in_time(graph: Graph, flow: Flow, facts: SizeFacts) -> Iterator[Condition]:
    """`lookaheads`, in formulas. A formula is a whole number, so it counts in the finest step of any grid."""
    strides = {tensor: bound.stride for tensor, bound in lookaheads(flow, facts).items() if not bound.unsure}
    unit = math.lcm(*(stride.denominator for stride in strides.values()))
    ahead: dict[Tensor, Size] = dict.fromkeys(flow.starts, 0)
    for target, steps in flow.steps.items():
        known = [step for step in steps if step.source in ahead and step.move is not Reads.ALL]
        if known and strides.get(target):
            paths = [ahead[step.source] + _reach(step, strides[step.source] * unit, facts) for step in known]
            # What the paths share stays outside the maximum, or each residual block would double the formula.
            shared = simplest(paths)
            ahead[target] = shared + reduce(maximum, (path - shared for path in paths))
    for output in graph.outputs.values():
        if output in ahead:
            yield at_most(ahead[output], unit // strides[output].denominator - 1)


def _reach(step: AxisStep, stride: Fraction, facts: SizeFacts) -> Size:
    """`looks_ahead` times the source's stride, as if any padding were zeros."""
    window = step.move
    if not isinstance(window, Window):
        return math.floor(looks_ahead(step, facts) * stride)
    if window.transposed:
        return window.before * int(stride / fixed(window.stride))
    return (window.span - 1 - window.before) * int(stride)
