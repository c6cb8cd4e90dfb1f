"""Runs a graph on real arrays, layer by layer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from convspec.diagnostics import NetworkError
from convspec.dims import fixed
from convspec.execute.footprint import enough_memory, last_uses
from convspec.graph import Graph, Node, Tensor
from convspec.layers import Array, Refused, Weights

REFUSALS = (Refused, ValueError, IndexError)  # the last two are how NumPy refuses


class _Refusal(NetworkError):
    """A layer's forward pass refused its arguments. The cause says why."""


def execute(
    graph: Graph,
    inputs: Mapping[str, Array],
    weights: Callable[[Node, list[Array]], Weights],
    *,
    in_place: bool = False,
    shapes_only: bool = False,
) -> Iterator[tuple[Tensor, Array]]:
    """Every tensor with its value, in order. An array is let go after its last use.

    With `in_place`, that last use may overwrite it, unless it is an input or an output of the network.
    With `shapes_only`, the values are arbitrary, so a layer that refuses its own is given zeros.
    """
    last_use = last_uses(graph)
    kept = set(graph.outputs.values())
    live = {tensor: inputs[name] for name, tensor in graph.inputs.items()}
    own: set[Tensor] = set()  # those whose memory nothing else refers to
    yield from list(live.items())
    for node in graph.nodes:
        arrays = [live[tensor] for tensor in node.inputs]
        with enough_memory(node):
            given = weights(node, arrays)
        spare = any(first in own and last_use[first] is node for first in set(node.inputs[:1]) - set(node.inputs[1:]))
        try:
            results = forward(node, given, arrays, in_place=spare)
        except _Refusal as refusal:
            # If zeros of the same shapes run, the values were at fault, as an index past an embedding's table is.
            results = forward(node, given, [np.zeros_like(array) for array in arrays])
            if not shapes_only:
                raise node.fault("input", f"layer `{node.path}` refuses its input: {refusal.__cause__}") from None
        if in_place:
            if _overlap(results, [*arrays[spare:], *given.values()]):
                own.difference_update(node.inputs)
            elif len(results) == 1 and node.outputs[0] not in kept and _is_plain(results[0]):
                own.add(node.outputs[0])
        for tensor in node.inputs:
            if last_use[tensor] is node:
                live.pop(tensor, None)
        for tensor, array in zip(node.outputs, results, strict=True):
            if tensor in last_use:
                live[tensor] = array
            yield tensor, array
        del arrays, given, results


def _overlap(some: list[Array], others: list[Array]) -> bool:
    return any(np.may_share_memory(one, other) for one in some for other in others)


def _is_plain(array: Array) -> bool:
    """False for a view, such as a broadcast one, in which several entries may be the same memory."""
    return array.flags.writeable and array.transpose(np.argsort(array.strides)).flags.f_contiguous


def forward(node: Node, weights: Weights, arrays: list[Array], *, in_place: bool = False) -> list[Array]:
    assert node.layer is not None
    if node.shape_only:  # zeros, so that the layers after it can still be confirmed
        return [np.zeros([fixed(size) for size in tensor.shape or ()], np.float32) for tensor in node.outputs]
    try:
        with enough_memory(node), np.errstate(all="ignore"):
            result = (node.layer.forward_in_place if in_place else node.layer.forward)(weights, *arrays)
        results = result if isinstance(result, list) else [result]
        if len(results) != len(node.outputs):
            raise Refused(f"it gives {len(results)} outputs, not {len(node.outputs)}")
        if any(array.size == 0 and 0 not in (y.shape or ()) for array, y in zip(results, node.outputs, strict=True)):
            raise Refused("its output is empty")
    except REFUSALS as error:
        found = node.fault("executor-disagrees", f"layer `{node.path}` does not run in NumPy: {error}")
        raise _Refusal(*found.diagnostics) from error
    return results
