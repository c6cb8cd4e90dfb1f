"""What a run would cost in memory and time, worked out before it starts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from convspec import limits
from convspec.diagnostics import fault
from convspec.dims import fixed
from convspec.graph import Graph, Node, Tensor
from convspec.layers import Window

# A step is one value that a window reads. A matrix product does many multiply-adds in that time.
_MACS_PER_STEP = 50
_STEPS_PER_SCATTER = 10_000
_SMALLER = "use a smaller input; `check` runs nothing, and takes any size"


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
