"""Routes a diagram's edges around its single column of boxes.

An edge between neighbours goes straight down. Any other leaves its box to the right, runs down a lane beside the
column, and comes back. Since every box has a row to itself, no edge can meet a box on the way.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from convspec.render.pictures.diagram import Edge, EdgeTensor


@dataclass(frozen=True, eq=False)
class Skip:
    """The edges that take the same tensors from one box to boxes further down, and so share a line."""

    source: int
    tensors: tuple[EdgeTensor, ...]
    targets: list[int]
    lane: int


def skips_of(edges: Sequence[Edge]) -> list[Skip]:
    """`edges` are ordered by their target."""
    shared: dict[tuple[int, tuple[EdgeTensor, ...]], list[int]] = {}
    for edge in edges:
        if edge.target > edge.source + 1:
            shared.setdefault((edge.source, edge.tensors), []).append(edge.target)
    skips = []
    busy_until: list[int] = []
    # Whichever ends first gets the inner lane, so skips that nest, as a U-Net's do, never cross.
    for (source, tensors), targets in sorted(shared.items(), key=lambda item: (item[1][-1], -item[0][0])):
        lane = next((lane for lane, last in enumerate(busy_until) if last <= source), len(busy_until))
        busy_until[lane : lane + 1] = [targets[-1]]
        skips.append(Skip(source, tensors, targets, lane))
    return skips
