"""Reads a written spec back, and holds it against the graph that it came from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from convspec import readers
from convspec.analysis.facts import SizeFacts
from convspec.analysis.space import SizeSpace
from convspec.diagnostics import Diagnostic, NetworkError
from convspec.diagnostics.source import Source
from convspec.dims import negated
from convspec.graph import Graph, Node, Tensor
from convspec.writers import copies_in
from convspec.writers.spec.entries import stated_options


def read_back(text: str, source: Graph, paths: Mapping[Node, str]) -> Graph:
    """The graph of `text`. Raises `NetworkError` unless it has the layers, wiring, shapes and weights of `source`."""
    try:
        (spec,) = readers.read_text(Source(text))
        graph = spec.graph
    except NetworkError as error:
        first = error.diagnostics[0]
        line = Source(text).line(first.span.line).strip() if first.span else None
        raise _unwritable(first.message, first.layer, *([f"the line would be: {line}"] if line else [])) from None
    for requirement in graph.requirements:
        if requirement.condition is False:
            raise _unwritable(requirement.need.message, requirement.layer)
    for what, layer in _differences(source, graph, paths):
        raise _unwritable(f"read back, it has other {what}", layer)
    return graph


def _differences(source: Graph, graph: Graph, paths: Mapping[Node, str]) -> Iterator[tuple[str, str | None]]:
    if graph.dialect != source.dialect:
        yield "framework rules", None
    if [(name, x.shape) for name, x in source.inputs.items()] != [(name, x.shape) for name, x in graph.inputs.items()]:
        yield "inputs", None
    copies = {node.path: node for node in graph.nodes}
    twins: dict[Tensor, Tensor] = dict(zip(source.inputs.values(), graph.inputs.values(), strict=True))
    for node, path in paths.items():
        copy = copies.get(path)
        if copy is None or copy.layer is None or node.layer is None or copy.type != node.type:
            yield "layers", path
            return
        if tuple(twins[tensor] for tensor in node.inputs) != copy.inputs:
            yield "wiring", path
        if [y.shape for y in node.outputs] != [y.shape for y in copy.outputs]:
            yield "shapes", path
        if node.layer.params(*node.input_shapes) != copy.params:
            yield "parameters", path
        if stated_options(node) != stated_options(copy):
            yield "options", path
        twins.update(zip(node.outputs, copy.outputs, strict=True))
    if list(source.outputs) != list(graph.outputs):
        yield "outputs", None
    for name, tensor in graph.outputs.items():
        renamed = tensor.node.inputs if tensor.node and tensor.node.type == "identity" else ()
        if twins[source.outputs[name]] not in (tensor, *renamed):
            yield "outputs", name


def _unwritable(reason: str, layer: str | None, *notes: str) -> NetworkError:
    message = f"a spec cannot express {f'layer `{layer}`' if layer else 'this network'}: {reason}"
    return NetworkError(Diagnostic("not-convertible", message, layer=layer, notes=notes))


def losses(source: Graph, graph: Graph) -> tuple[Diagnostic, ...]:
    """A warning for each thing that holds of the source and not of its spec."""
    messages = []
    if copies := copies_in(source):
        messages.append(
            f"a spec cannot share weights, so with copies for {copies} "
            f"it has {graph.params} parameters, where the source has {source.params}"
        )
    if extra := sum(node.extra_params or 0 for node in source.nodes):
        messages.append(
            f"the source's count of parameters includes {extra:,} that no layer reads, and the spec's does not"
        )
    stated, facts = {requirement.condition for requirement in graph.requirements}, SizeFacts(SizeSpace(graph))
    for condition in (requirement.condition for requirement in source.requirements):
        if condition not in stated and facts.example(negated(condition)) is not None:
            messages.append(f"the source also requires {condition}, which none of the spec's layers does")
    if facts.undecided:
        messages.append("it could not be decided whether the spec requires all that the source does")
    return tuple(Diagnostic("lost-in-conversion", message, severity="warning") for message in messages)
