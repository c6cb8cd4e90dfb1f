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

from convspec.analysis.facts import SizeFacts
from convspec.dims import Condition, NotFixed, Size, Undecided, at_most, fixed, maximum, names_in, simplest
from convspec.geometry.causality import lookaheads, looks_ahead
from convspec.geometry.flow import AxisStep, Flow, Flows
from convspec.graph import Graph, Tensor
from convspec.graph.network import Network
from convspec.layers import Window
from convspec.layers.axes import Reads
from convspec.rules.checks import not_causal
from convspec.rules.context import Finding, Lint
from convspec.solve.costs import Assignment
from convspec.solve.search import Search

_FEW_CHOICES = 64
_MOST_TO_CHECK = 2_000


def solutions(network: Network, conditions: list[Condition]) -> Iterator[Assignment]:
    """The solutions of `conditions` for which `check` proves `causal: true`, best first."""
    graph = network.graph
    # A short input can be causal though its windows look ahead, which only checking each solution shows.
    # That is slow, so among many choices it is the last resort.
    if math.prod(unknown.members.count() for unknown in graph.unknowns.values()) > _FEW_CHOICES:
        steered = _proved(network, conditions, list(_never_ahead(graph)))
        if best := next(steered, None):
            yield best
            yield from steered
        if best or not _is_bounded(graph):
            return
    yield from _proved(network, conditions, [])


def _is_bounded(graph: Graph) -> bool:
    """Whether no input can be arbitrarily long."""
    lengths = names_in(*(size for tensor in graph.inputs.values() for size in tensor.shape or ())) - graph.batch_sizes
    return all(name in graph.claims and graph.claims[name].members.is_finite for name in lengths)


def _proved(network: Network, conditions: list[Condition], in_time: list[Condition]) -> Iterator[Assignment]:
    doubt, any_proved = None, False
    for count, found in enumerate(Search(network.graph, eager=in_time).in_order([*conditions, *in_time])):
        if count == _MOST_TO_CHECK:
            raise Undecided(f"more than {_MOST_TO_CHECK:,} solutions must be checked for `causal: true` one by one")
        if (against := objection(network.with_settings(dict(found.values)))) is None:
            any_proved = True
            yield found
        elif against.rule == "undecided":
            doubt = doubt or against
    if doubt and not any_proved:
        raise Undecided(doubt.message)


def objection(network: Network) -> Finding | None:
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
