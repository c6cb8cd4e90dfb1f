"""Other sizes for a `view` in code, which keep its author's way of writing the batch."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import mul
from typing import Any

from convspec.fixes.causes import sources
from convspec.graph import Node
from convspec.graph.network import Network


def other_shapes(network: Network, node: Node) -> Iterator[tuple[Any, ...]]:
    """Shapes that give each sample a row of its own. Squares come first."""
    if (sizes := sample_sizes(node)) is None:
        return
    assert node.layer is not None
    have, want = sizes
    count, found = math.prod(have), [have] if len(have) == len(want) else []
    for axis in range(len(want)):
        found.append([*want[:axis], count * want[axis] // math.prod(want), *want[axis + 1 :]])
    if len(want) == 3:
        found.append([want[0], *[math.isqrt(count // want[0])] * 2])
    # A size that the code works out from the input's is no number to change.
    freed = (each.layer for each in network.with_sizes_unset().freed().graph.nodes if each.path == node.path)
    written = node.layer.option("shape")
    is_number = [isinstance(size, int) for size in (next(freed, None) or node.layer).option("shape")[1:]]
    for shape in sorted(found, key=lambda shape: len(shape) > 2 and shape[-1] != shape[-2]):
        if math.prod(shape) == count and all(
            a == b or free for a, b, free in zip(shape, want, is_number, strict=False)
        ):
            yield written[0], *(old if a == b else a for a, b, old in zip(shape, want, written[1:], strict=True))


def spilling_into(node: Node | None) -> Node | None:
    """The `view` that gives a layer its input, if its rows are neither the samples nor whole axes of them."""
    for source in sources(node.inputs[0], 1) if node and node.inputs else ():
        if (view := source.node) and view.type == "reshape" and source.shape:
            (x,) = view.input_shapes
            return None if source.shape[0] in accumulate(x, mul) else view
        if view and view.params:
            break
    return None


def sample_sizes(node: Node) -> tuple[Sequence[int], Sequence[int]] | None:
    """The shape of one sample before a `view`, and as the `view` has it, if both are plain numbers."""
    (x,) = node.input_shapes
    target: Sequence[Any] = node.layer.option("shape") if node.layer else ()
    if min(len(x), len(target)) < 2 or target[0] not in (-1, None, x[0]) or None in target[len(x) :]:
        return None
    have: list[Any] = [*x[1:]]
    want: list[Any] = [x[axis] if size is None else size for axis, size in enumerate(target) if axis]
    return (have, want) if all(isinstance(size, int) and size > 0 for size in have + want) else None
