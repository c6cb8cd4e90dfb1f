"""Replaces the layers that only a reader has, such as a YOLO file's, by ones that a spec can name."""

from __future__ import annotations

from collections.abc import Iterable

from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import quoted
from convspec.graph import Block, Graph, Node, Tensor
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.registry import registry


def with_public_layers(network: Network) -> tuple[Graph, tuple[Diagnostic, ...]]:
    """A graph with the same shapes and parameter counts, and a warning if its values may differ."""
    source = network.graph
    private = [node for node in source.nodes if node.type not in registry().types]
    if not private and not network.shapes_only:
        return source, ()
    builder = Builder(source.dialect, {})
    for name in source.sizes:
        builder.size(name)
    builder.graph.claims.update(source.claims)
    copies = {tensor: builder.input(name, tensor.shape or ()) for name, tensor in source.inputs.items()}
    _copy(source.layers, builder, copies)
    for name, tensor in source.outputs.items():
        builder.output(name, copies[tensor])
    messages = ["the source describes shapes and parameters, not values, so the spec lacks its activations"]
    if opaque := dict.fromkeys(node.type for node in private if not (node.layer and node.layer.as_built_in())):
        messages.append(f"its layers of type {quoted(opaque)} become `opaque`, so the spec checks as `partial`")
    if source.params is None:
        messages.append("parameters whose number is not known are left out of the count")
    return builder.graph, (Diagnostic("lost-in-conversion", "; ".join(messages), severity="warning"),)


def _copy(layers: Iterable[Node | Block], builder: Builder, copies: dict[Tensor, Tensor]) -> None:
    for layer in layers:
        if isinstance(layer, Block):
            with builder.block(layer.path, layer.type, []):
                _copy(layer.children, builder, copies)
        else:
            outputs = _substitute(layer, [copies[tensor] for tensor in layer.inputs], builder)
            builder.graph.nodes[-1].shares = layer.shares
            copies.update(zip(layer.outputs, outputs, strict=True))


def _substitute(node: Node, inputs: list[Tensor], builder: Builder) -> tuple[Tensor, ...]:
    assert node.layer is not None
    if node.type in registry().types:
        return builder.add(node.type, inputs, node.layer.given, node.path)
    if parts := node.layer.as_built_in():
        with builder.block(node.path, node.type, []):
            for name, (type, given) in parts.items():
                inputs = list(builder.add(type, inputs, given, f"{node.path}.{name}"))
        return tuple(inputs)
    before, after = node.input_shapes[0], node.outputs[0].shape or ()
    shape = [None if before[axis : axis + 1] == (size,) else size for axis, size in enumerate(after)]
    options = {"shape": None if before == after else shape, "params": node.params}
    return builder.add("opaque", inputs, options, node.path)
