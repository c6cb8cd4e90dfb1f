"""Other counts: of channels, groups and features, and in a reshape."""

from __future__ import annotations

import math
from collections.abc import Iterator

from convspec.analysis.verdict import Failure
from convspec.diagnostics.words import assignments
from convspec.dims import names_in, product
from convspec.fixes.causes import Cause
from convspec.fixes.change import Change, set_options
from convspec.graph import Node
from convspec.graph.network import Network
from convspec.layers.needs import DeclaredSize, Divisor, Merge
from convspec.layers.reshape import Reshape

_CHECKED_OPTIONS = ("in_features", "in_channels", "normalized_shape", "num_parameters")
_LARGEST_GROUP_COUNT = 4096
_MOST_LISTED = 8


def count_changes(failure: Failure, node: Node | None, cause: Cause) -> Iterator[Change]:
    need, graph = failure.requirement.need, failure.network.graph
    if node is not None and need.option in _CHECKED_OPTIONS and need.mismatch:
        only = f", which fits {assignments(failure.example)}" if failure.conflict and failure.example else ""
        yield set_options(graph, [node], {need.option: need.mismatch.actual}, only)
    if node is not None and isinstance(need.about, Divisor) and need.option in ("groups", "factor"):
        yield from _divisible(failure, node, cause)
    if node is not None and node.type == "reshape" and isinstance(need.about, DeclaredSize | Divisor):
        yield from _reshapes(failure.network, node)
    if cause.axis == "channels" and need.rule == "shape-mismatch":
        wanted = need.about[:2] if isinstance(need.about, Merge) else [need.mismatch.declared] if need.mismatch else []
        for source in cause.blamed:
            for count in wanted:
                yield from _channels(failure.network, source, count)
    if cause.axis == "batch":
        for source in cause.blamed:
            if source.type == "reshape":
                yield from _reshapes(failure.network, source)


def _divisible(failure: Failure, node: Node, cause: Cause) -> Iterator[Change]:
    need = failure.requirement.need
    count, divisor, of_output = need.about
    if not isinstance(count, int) or not isinstance(divisor, int) or node.layer is None:
        return
    for source in [node] if of_output else cause.blamed:
        for multiple in filter(None, (count - count % divisor, count + -count % divisor)):
            yield from _channels(failure.network, source, multiple)
    counts = node.layer.channels(node.input_shapes[0]), node.layer.given.get("filters", count)
    if need.option == "groups" and not names_in(*counts):
        common = math.gcd(*counts)
        divisors = [d for d in range(1, min(common, _LARGEST_GROUP_COUNT) + 1) if common % d == 0]
        shown = ", ".join(map(str, divisors[:_MOST_LISTED])) + (", ..." if len(divisors) > _MOST_LISTED else "")
        tail = f"; the counts that divide its channels are {shown}" if len(divisors) > 1 else ""
        nearest = min(divisors, key=lambda d: abs(d - divisor))
        yield set_options(failure.network.graph, [node], {"groups": nearest}, tail)


def _channels(network: Network, node: Node, count: object) -> Iterator[Change]:
    """Change a channel count where it is really set, which may be a constant."""
    key = "units" if node.type == "dense" else "filters"
    span = node.origin.options.get(key)
    if span is None or network.source is None or not isinstance(count, int):
        return
    written = network.source.line(span.line)[span.column - 1 : span.end_column - 1]
    if written in network.names() and written not in network.graph.sizes and not node.origin.used_at:
        yield Change(f"set the constant `{written}` to {count}", settings={written: count})
    else:
        yield set_options(network.graph, [node], {key: count})


def _reshapes(network: Network, node: Node) -> Iterator[Change]:
    layer, (x,) = node.layer, node.input_shapes
    assert isinstance(layer, Reshape)
    rest = layer.option("shape")[2:]
    if x and -1 not in rest and None not in rest and not names_in(*x[1:], *rest):
        sample = (product(x[1:]) // product(rest), *rest)
        options = {"shape": (x[0], *sample)} if layer.key == "shape" else {layer.key: sample}
        yield set_options(network.graph, [node], options, ", which keeps the batch and puts the rest in the next axis")
