"""Holds every solved shape against the executor's real one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from convspec.diagnostics import Diagnostic, NetworkError, fault
from convspec.diagnostics.words import assignments
from convspec.dims import evaluate, fixed, shape_text
from convspec.execute.run import check_footprint, enough_memory, execute
from convspec.execute.weights import RandomWeights
from convspec.graph import Graph, Node, Tensor
from convspec.graph.network import Network


@enough_memory()
def confirm(network: Network, in_numbers: Network, sizes: Mapping[str, int]) -> None:
    """Run at `sizes`, and raise `NetworkError` at the first shape that differs from its formula."""
    graph = in_numbers.graph
    formulas = {tensor.name: free.shape for tensor, free in _counterparts(graph, network.graph)}
    where = f" at {assignments(sizes)}" if sizes else ""
    if too_large := next((each for each in graph.requirements if each.need.rule == "limit-exceeded"), None):
        raise fault("limit-exceeded", f"it cannot be run{where}: {too_large.need.message}", too_large.origin.span)
    if unsolved := next((node for node in graph.nodes if not node.solved), None):
        message = f"layer `{unsolved.path}` was solved for free sizes, but its rule refuses them{where}"
        raise unsolved.fault("executor-disagrees", message)
    check_footprint(graph)
    # Only shapes are compared, and zeros are valid indices too.
    inputs = {
        name: np.zeros([fixed(size) for size in tensor.shape or ()], np.float32)
        for name, tensor in graph.inputs.items()
    }
    for tensor, array in execute(graph, inputs, RandomWeights(), shapes_only=True):
        solved = tuple(evaluate(size, sizes) for size in formulas.get(tensor.name) or tensor.shape or ())
        if tensor.node is not None and not array.shape == solved == tensor.shape:
            rule = solved if solved != array.shape else tensor.shape or ()
            real, said = shape_text(array.shape), shape_text(rule)
            message = f"layer `{tensor.name}` gives {real} in NumPy, but its shape rule says {said}{where}"
            hint = "this is a fault in the layer's class, not in the network: please report it"
            found = Diagnostic("executor-disagrees", message, tensor.node.origin.span, layer=tensor.node.path)
            raise NetworkError(found._replace(help=(hint,), counterexample=sizes or None))


def _counterparts(graph: Graph, free: Graph) -> Iterator[tuple[Tensor, Tensor]]:
    """The same tensors at fixed sizes and at free ones.

    An importer may need other layers for numbers than for formulas, as for a padding that comes to 0. The names after
    such a layer shift, so from there on only the outputs are known to match.
    """
    for ours, theirs in zip(graph.nodes, () if free.beyond_layers else free.nodes, strict=False):
        if _wiring(ours) != _wiring(theirs):
            break
        yield from zip(ours.outputs, theirs.outputs, strict=True)
    if not free.unchecked and len(graph.outputs) == len(free.outputs):
        yield from zip(graph.outputs.values(), free.outputs.values(), strict=True)


def _wiring(node: Node) -> tuple[str, list[str], list[str]]:
    return node.type, [x.name for x in node.inputs], [y.name for y in node.outputs]
