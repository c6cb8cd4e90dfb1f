"""A network's outputs for given inputs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from convspec.analysis.space import SizeSpace
from convspec.diagnostics import fault
from convspec.diagnostics.words import quoted
from convspec.dims import Shape, Undecided, all_of, equal, shape_text
from convspec.execute.run import check_footprint, enough_memory, execute
from convspec.execute.weights import GivenWeights, RandomWeights, real_array
from convspec.graph import Graph
from convspec.graph.network import Network
from convspec.layers import Array


@enough_memory()
def as_inputs(graph: Graph, inputs: Any) -> dict[str, Array]:
    """Arrays by input name, as float32 unless one needs float64."""
    given = dict(inputs) if isinstance(inputs, Mapping) else {"input": inputs}
    if len(graph.inputs) == 1 and given.keys() == {"input"}:
        given = dict.fromkeys(graph.inputs, given["input"])
    if given.keys() != graph.inputs.keys():
        raise fault(
            "input", f"the network's inputs are {quoted(graph.inputs)}, but it was given {quoted(given) or 'none'}"
        )
    arrays = {name: real_array(value, f"the input `{name}`", "input") for name, value in given.items()}
    double = any(map(_needs_float64, arrays.values()))
    dtype = np.float64 if double else np.float32
    return {name: array.astype(dtype, copy=False) for name, array in arrays.items()}


def _needs_float64(array: Array) -> bool:
    """Past 2**24, float32 would round an index to its neighbour."""
    return array.dtype.type is np.float64 or (array.dtype.kind in "iu" and int(array.max(initial=0)) > 2**24)


def fitted(network: Network, arrays: Mapping[str, Array]) -> Network:
    """`network`, with its free sizes fixed to those of the arrays."""
    graph = (network.unclaimed() if network.graph.claims else network).graph
    conditions = []
    for name, tensor in graph.inputs.items():
        declared, real = tensor.shape or (), arrays[name].shape
        conditions.append(len(declared) == len(real) and all_of(map(equal, declared, real)))
        try:
            sizes = SizeSpace(graph).smallest(all_of(conditions))
        except Undecided:
            sizes = None
        if sizes is None:
            message = f"the input `{name}` is {shape_text(real)}, which does not fit {shape_text(declared)}"
            raise fault("input", message, graph.input_spans[name], *_how_to_fit(declared, real))
    return network.with_settings(sizes or {})


def _how_to_fit(declared: Shape, real: tuple[int, ...]) -> list[str]:
    batched = (1, *real) if len(real) == len(declared) - 1 else real
    if len(batched) != len(declared):
        return []
    batch, *rest = batched
    steps = ["add the batch axis"] if batched != real else []
    for move, axes in ((None, rest), ("first", [*rest[-1:], *rest[:-1]]), ("last", [*rest[1:], *rest[:1]])):
        if all_of(map(equal, declared, (batch, *axes))) is not False:
            steps += [f"put the channels {move}"] if move else []
            return [f"{' and '.join(steps)}, to get {shape_text((batch, *axes))}"] if steps else []
    return []


@enough_memory()
def outputs_of(
    network: Network, arrays: Mapping[str, Array], weights: Mapping[str, Any] | None, seed: int
) -> dict[str, Array]:
    """Run a sound network whose sizes are fixed."""
    graph = network.graph
    for node in graph.nodes:
        if node.layer is None or node.layer.on_trust or node.layer.stands_in or node.shape_only or not node.solved:
            message = f"convspec knows no values for layer `{node.path}` ({node.type}), so the network cannot run"
            raise node.fault("unsupported-layer", message)
    dtype = next(iter(arrays.values())).dtype
    check_footprint(graph, dtype.itemsize)
    weights = network.stored_weights() if weights is None else weights
    source = RandomWeights(seed) if weights is None else GivenWeights(graph, weights, dtype)
    wanted = set(graph.outputs.values())
    values = {tensor: array for tensor, array in execute(graph, arrays, source, in_place=True) if tensor in wanted}
    return {name: np.array(values[tensor], order="C") for name, tensor in graph.outputs.items()}
