"""Runs a graph on real arrays, layer by layer, and works out beforehand whether that is within the limits."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from convspec import limits
from convspec.diagnostics import NetworkError, fault
from convspec.dims import fixed
from convspec.graph import Graph, Node, Tensor
from convspec.layers import Array, Refused, Weights, Window

REFUSALS = (Refused, ValueError, IndexError)  # the last two are how NumPy refuses
# A step is one value that a window reads. A matrix product does many multiply-adds in that time.
_MACS_PER_STEP = 50
_STEPS_PER_SCATTER = 10_000
_SMALLER = "use a smaller input; `check` runs nothing, and takes any size"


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


# The cost of a run in memory and time


def check_footprint(graph: Graph, itemsize: int = 4) -> None:
    """Refuse a run that would need too much memory or time, before anything is allocated. Sizes must be fixed."""
    last_use = last_uses(graph)
    live = sum(map(_count, graph.inputs.values()))
    for node in graph.nodes:
        assert node.layer is not None
        windows = node.layer.windows(*node.input_shapes) or ()
        if (needed := (live + _values_made(node, windows)) * itemsize) > limits.EXECUTOR_BYTES:
            limit = f"the limit of {limits.EXECUTOR_BYTES // 2**30} GiB"
            message = f"running `{node.path}` needs about {needed // 2**30 + 1:,} GiB of memory, above {limit}"
            raise fault("limit-exceeded", message, node.origin.span, _SMALLER)
        if (steps := _steps(node, windows)) > limits.EXECUTOR_STEPS:
            limit = f"the limit of {limits.EXECUTOR_STEPS:,} for a layer"
            message = f"running `{node.path}` takes about {steps:,} steps, above {limit}"
            raise fault("limit-exceeded", message, node.origin.span, _SMALLER)
        live += sum(_count(tensor) for tensor in node.outputs if tensor in last_use)
        live -= sum(_count(tensor) for tensor in set(node.inputs) if last_use[tensor] is node)


@contextmanager
def enough_memory(node: Node | None = None) -> Iterator[None]:
    """A machine may have less than the limit."""
    try:
        yield
    except MemoryError:
        what, span = (f"`{node.path}`", node.origin.span) if node else ("the network", None)
        raise fault("limit-exceeded", f"running {what} ran out of memory", span, _SMALLER) from None


def _values_made(node: Node, windows: tuple[Window, ...]) -> int:
    """The outputs, the weights, and a padded copy of the input or an uncropped one of the output."""
    assert node.layer is not None
    made = sum(map(_count, node.outputs))
    copied = made if any(window.transposed for window in windows) else sum(map(_count, node.inputs[:1]))
    for window in windows:
        count, length = map(fixed, (window.size, window.output) if window.transposed else (window.output, window.size))
        reach = (count - 1) * fixed(window.stride) + fixed(window.span)
        copied = copied * max(reach, length + fixed(window.before + window.after), length) // max(length, 1)
    weights = node.layer.weights(*node.input_shapes).values()
    return made + max(copied, made) + sum(math.prod(map(fixed, shape)) for shape in weights)


def _steps(node: Node, windows: tuple[Window, ...]) -> int:
    taps, macs = math.prod(fixed(window.kernel) for window in windows), fixed(node.macs or 0)
    if any(window.transposed for window in windows):
        per_tap = max(_count(node.inputs[0]), _STEPS_PER_SCATTER if macs else 0)
    else:
        per_tap = _count(node.inputs[0])
        for window in windows:
            per_tap = per_tap * fixed(window.output) // fixed(window.size)
    return max(taps * per_tap, macs // _MACS_PER_STEP)


def _count(tensor: Tensor) -> int:
    return math.prod(map(fixed, tensor.shape or ()))


def last_uses(graph: Graph) -> dict[Tensor, Node]:
    return {tensor: node for node in graph.nodes for tensor in node.inputs}
