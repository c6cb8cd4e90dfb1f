"""A change to a spec's options, in words and as edits; and the changes to counts that might mend a failure."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from convspec.analysis.verdict import Failure
from convspec.diagnostics.words import assignments, listed, quoted
from convspec.dims import names_in, product
from convspec.fixes.causes import Cause
from convspec.graph import Graph, Node
from convspec.graph.edits import Edit, Place
from convspec.graph.network import Network, Settings
from convspec.layers.needs import DeclaredSize, Divisor, Merge
from convspec.layers.reshape import Reshape
from convspec.layers.spelling import option_text, shortest

_CHECKED_OPTIONS = ("in_features", "in_channels", "normalized_shape", "num_parameters")
_LARGEST_GROUP_COUNT = 4096
_MOST_LISTED = 8
_MOST_NAMED = 4


class Change(NamedTuple):
    text: str
    edits: Mapping[Place, Edit] = {}
    settings: Settings = {}

    def apply(self, network: Network) -> Network:
        return network.with_settings(self.settings).edited(self.edits)


def set_options(graph: Graph, nodes: Sequence[Node], options: Mapping[str, Any], tail: str = "") -> Change:
    """An option that is None is removed. `tail` ends the sentence."""
    written = {key: shortest(key, value) for key, value in options.items()}
    spellings = nodes[0].origin.spellings if nodes else {}
    spelt = {spellings.get(key, key): value for key, value in written.items()}
    what = listed(f"`{key}: {option_text(value)}`" for key, value in spelt.items() if value is not None)
    if dropped := quoted(key for key, value in spelt.items() if value is None):
        what += f" in place of {dropped}"
    edits: dict[Place, Edit] = {node.origin.span: Edit(written) for node in nodes if node.origin.span}
    return Change(f"set {what} on {_layer_names(graph, nodes)}{tail}", edits)


def _layer_names(graph: Graph, nodes: Iterable[Node]) -> str:
    """The places to edit. One that a block or a repeat uses several times is named by its line."""
    first: dict[object, Node] = {}
    for node in sorted(nodes, key=lambda node: node.index):
        first.setdefault(node.origin.span, node)
    shared = {node.origin.span for node in graph.nodes if first.get(node.origin.span, node) is not node}
    names = [
        f"the `{node.type}` on line {node.origin.span.line}"
        if node.origin.span and span in shared
        else f"`{node.path}`"
        for span, node in first.items()
    ]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"the {len(names) - _MOST_NAMED + 1} other layers written like them"]
    return listed(names)


def count_changes(failure: Failure, node: Node | None, cause: Cause) -> Iterator[Change]:
    need, graph = failure.requirement.need, failure.network.graph
    if node is not None and need.option in _CHECKED_OPTIONS and need.mismatch:
        only = f", which fits {assignments(failure.example)}" if failure.conflict and failure.example else ""
        yield set_options(graph, [node], {need.option: need.mismatch.actual}, only)
    if node is not None and isinstance(need.about, Divisor) and need.option in ("groups", "factor"):
        yield from _divisible(failure, node, cause)
    if node is not None and isinstance(node.layer, Reshape) and isinstance(need.about, DeclaredSize | Divisor):
        yield from _reshapes(failure.network, node)
    if cause.axis == "channels" and need.rule == "shape-mismatch":
        wanted = need.about[:2] if isinstance(need.about, Merge) else [need.mismatch.declared] if need.mismatch else []
        for source in cause.blamed:
            for count in wanted:
                yield from _channels(failure.network, source, count)
    if cause.axis == "batch":
        for source in cause.blamed:
            if isinstance(source.layer, Reshape):
                yield from _reshapes(failure.network, source)


def _divisible(failure: Failure, node: Node, cause: Cause) -> Iterator[Change]:
    need = failure.requirement.need
    count, divisor, of_output = need.about
    if not isinstance(count, int) or not isinstance(divisor, int) or not divisor or not node.layer or not node.inputs:
        return
    for source in [node] if of_output else cause.blamed:
        for multiple in filter(None, (count - count % divisor, count + -count % divisor)):
            yield from _channels(failure.network, source, multiple)
    counts = node.layer.channels(node.input_shapes[0]), node.layer.given.get("filters", count)
    if need.option == "groups" and not names_in(*counts) and any(counts):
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
    written = network.source.at(span)
    if written in network.names() and written not in network.graph.sizes and not node.origin.used_at:
        yield Change(f"set the constant `{written}` to {count}", settings={written: count})
    else:
        yield set_options(network.graph, [node], {key: count})


def _reshapes(network: Network, node: Node) -> Iterator[Change]:
    layer, (x,) = node.layer, node.input_shapes
    assert isinstance(layer, Reshape)
    rest = layer.option("shape")[2:]
    if x and -1 not in rest and None not in rest and not names_in(*x[1:], *rest) and all(rest):
        sample = (product(x[1:]) // product(rest), *rest)
        options = {"shape": (x[0], *sample)} if layer.key == "shape" else {layer.key: sample}
        yield set_options(network.graph, [node], options, ", which keeps the batch and puts the rest in the next axis")
