"""Follows a spatial axis of the input through the graph. Geometry and the lint rules all start from this."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from convspec.analysis.facts import SizeFacts
from convspec.analysis.space import SizeSpace
from convspec.dims import Size, substitute
from convspec.geometry.axis_map import axis_maps, operands
from convspec.geometry.spatial import Spatial, spatial_axes
from convspec.graph import Graph, Node, Tensor
from convspec.layers import Window
from convspec.layers.axes import Move, Reads
from convspec.layers.base import axis_name
from convspec.layers.dialects import GENERIC


class Step(NamedTuple):
    """One layer on an axis's way, with the positions of `source` that each output reads."""

    node: Node
    source: Tensor
    move: Move

    @property
    def fill(self) -> str:
        """What a window's padding holds: `zeros`, or the way in which it copies the input."""
        return self.node.layer.fill if self.node.layer else "zeros"


class Flow(NamedTuple):
    """One spatial axis of the inputs, followed through every layer that depends on it."""

    name: str
    """`height`, `length` and so on."""
    starts: Mapping[Tensor, int]
    axes: Mapping[Tensor, int | None]
    """Every tensor that depends on the axis, and where it has it. None once it is pooled away or lost."""
    steps: Mapping[Tensor, list[Step]]
    """What leads to each tensor, in an order in which the layers can run."""
    sample: Mapping[str, int] = {}

    def at(self, sample: Mapping[str, int]) -> Flow:
        """In numbers, without lowering the network again. What is unknown for free sizes stays unknown."""

        def in_numbers(step: Step) -> Step:
            if not isinstance(window := step.move, Window):
                return step
            move = Window._make((*(substitute(size, sample) for size in window.sizes), window.transposed))
            is_empty = any(isinstance(size, int) and size < 1 for size in move[:2])
            return step._replace(move=Reads.UNKNOWN if is_empty else move)

        steps = {tensor: list(map(in_numbers, steps)) for tensor, steps in self.steps.items()}
        return self._replace(steps=steps, sample=sample)

    def size(self, tensor: Tensor) -> Size:
        """A tensor without the axis counts as having one position."""
        axis = self.axes[tensor]
        return 1 if axis is None else substitute((tensor.shape or ())[axis], self.sample)

    def windows(self) -> Iterator[tuple[Step, Window]]:
        return ((step, step.move) for steps in self.steps.values() for step in steps if isinstance(step.move, Window))


class Flows:
    """The flows of one graph."""

    def __init__(self, graph: Graph, facts: SizeFacts | None = None) -> None:
        self.graph = graph
        self.facts = facts or SizeFacts(SizeSpace(graph))
        self._windows: dict[Node, tuple[Window, ...] | None] = {}

    def windows(self, node: Node) -> tuple[Window, ...] | None:
        if node not in self._windows:
            self._windows[node] = node.layer.windows(*node.input_shapes) if node.layer and node.solved else None
        return self._windows[node]

    @cached_property
    def spatial(self) -> dict[Tensor, Spatial]:
        """Of each input."""
        return spatial_axes(self.graph, self.windows, self.facts)

    def time_axis(self, tensor: Tensor) -> int | None:
        """What `causal` speaks of in an input: its first spatial axis, if that has more than one position."""
        axes = self.spatial[tensor].axes
        return axes[0] if axes and (tensor.shape or ())[axes[0]] != 1 else None

    @cached_property
    def each(self) -> list[Flow]:
        """One for the first spatial axis of all the inputs, one for the second, and so on."""
        count = max((len(spatial.axes) for spatial in self.spatial.values()), default=0)
        return [
            self.follow({tensor: axes[index] for tensor, (axes, _) in self.spatial.items() if index < len(axes)})
            for index in range(count)
        ]

    def follow(self, starts: Mapping[Tensor, int]) -> Flow:
        axes: dict[Tensor, int | None] = dict(starts)
        steps = {}
        for node in self.graph.nodes:
            if not node.solved or not (reached := [index for index in operands(node) if node.inputs[index] in axes]):
                continue
            for piece, target in enumerate(node.outputs):
                found = [
                    (to, Step(node, node.inputs[index], move))
                    for index in reached
                    for to, move in axis_maps(node, index, axes[node.inputs[index]], piece, self.windows, self.facts)
                ]
                axis = axes[target] = next((to for to, _ in found if to is not None), None)
                # An axis that arrives in two places, as in a sum with a transpose, can be followed in only one.
                steps[target] = [
                    step if to in (axis, None) else step._replace(move=Reads.UNKNOWN) for to, step in found
                ]
        first, axis = next(iter(starts.items()))
        spatial = self.spatial[first].axes
        return Flow(axis_name(spatial.index(axis) + 2, range(len(spatial) + 2), GENERIC), starts, axes, steps)
