"""Holds every solved shape against the executor's real one."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from convspec.diagnostics import Diagnostic, NetworkError
from convspec.dims import evaluate, fixed, shape_text
from convspec.execute.run import check_memory, execute
from convspec.execute.weights import RandomWeights
from convspec.network import Network
from convspec.words import assignments


def confirm(network: Network, sizes: Mapping[str, int]) -> None:
    """Run at `sizes`, and raise `NetworkError` at the first shape that differs from its formula."""
    graph = network.with_settings(sizes).graph
    formulas = {tensor.name: tensor.shape for node in network.graph.nodes for tensor in node.outputs}
    where = f" at {assignments(sizes)}" if sizes else ""
    if unsolved := next((node for node in graph.nodes if not node.solved), None):
        message = f"layer `{unsolved.path}` was solved for free sizes, but its rule refuses them{where}"
        raise unsolved.fault("executor-disagrees", message)
    check_memory(graph)
    # Only shapes are compared, and zeros are valid indices too.
    inputs = {
        name: np.zeros([fixed(size) for size in tensor.shape or ()], np.float32)
        for name, tensor in graph.inputs.items()
    }
    for tensor, array in execute(graph, inputs, RandomWeights()):
        solved = tuple(evaluate(size, sizes) for size in formulas.get(tensor.name) or tensor.shape or ())
        if tensor.node is not None and not array.shape == solved == tensor.shape:
            rule = solved if solved != array.shape else tensor.shape or ()
            real, said = shape_text(array.shape), shape_text(rule)
            message = f"layer `{tensor.name}` gives {real} in NumPy, but its shape rule says {said}{where}"
            hint = "this is a fault in the layer's class, not in the network: please report it"
            found = Diagnostic("executor-disagrees", message, tensor.node.origin.span, layer=tensor.node.path)
            raise NetworkError(found._replace(help=(hint,), counterexample=sizes or None))
