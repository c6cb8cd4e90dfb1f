"""Follows a spatial axis of the input through the graph. Geometry and the lint rules all start from this."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from convspec import limits
from convspec.analysis.facts import SizeFacts
from convspec.analysis.space import SizeSpace
from convspec.dims import Size, Undecided, substitute
from convspec.graph import Graph, Node, Tensor
from convspec.layers import Window
from convspec.layers.axes import REDUCED, UNKNOWN, AxisMap, Edge, Move, Reads
from convspec.layers.base import axis_name
from convspec.layers.dialects import GENERIC


class AxisStep(NamedTuple):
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
    steps: Mapping[Tensor, list[AxisStep]]
    """What leads to each tensor, in an order in which the layers can run."""
    sample: Mapping[str, int] = {}

    def at(self, sample: Mapping[str, int]) -> Flow:
        """In numbers, without lowering the network again. What is unknown for free sizes stays unknown."""

        def in_numbers(step: AxisStep) -> AxisStep:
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

    def windows(self) -> Iterator[tuple[AxisStep, Window]]:
        return ((step, step.move) for steps in self.steps.values() for step in steps if isinstance(step.move, Window))


class Spatial(NamedTuple):
    """The spatial axes of an input."""

    axes: Sequence[int]
    lost_in: Node | None = None
    """A layer on the way that regroups the axes, so that a window may slide along one that is not in `axes`."""
    is_guess: bool = False
    """Whether the search stopped at its limit before it met a window."""


class Flows:
    """Follows the axes of one graph's inputs, and remembers each layer's windows."""

    def __init__(self, graph: Graph, facts: SizeFacts | None = None) -> None:
        self.graph = graph
        self.facts = facts or SizeFacts(SizeSpace(graph))
        self._windows: dict[Node, tuple[Window, ...] | None] = {}

    def windows(self, node: Node) -> tuple[Window, ...] | None:
        if node not in self._windows:
            self._windows[node] = node.layer.windows(*node.input_shapes) if node.layer and node.solved else None
        return self._windows[node]

    def axis_maps(self, node: Node, operand: int, axis: int | None, piece: int) -> list[AxisMap]:
        """How `axis` of one input reaches one of the outputs. `axis` is None if an earlier layer removed it."""
        layer, outputs = node.layer, [tensor.shape or () for tensor in node.outputs]
        assert layer is not None
        if layer.on_trust or 0 in outputs[piece] or 0 in (node.inputs[operand].shape or ()):
            return [UNKNOWN]
        if axis is None:
            return [REDUCED]
        edge = Edge(node.input_shapes, outputs, operand, piece, self.windows(node), self.facts.proportion)
        found = layer.axis_map(axis, edge)
        normalised = found.to in layer.normalised_axes(len(outputs[piece]))
        return [found, AxisMap(found.to, Reads.ALL)] if normalised else [found]

    @cached_property
    def spatial(self) -> dict[Tensor, Spatial]:
        """The spatial axes of each input. The layout says which, unless the way to the first window shows otherwise."""
        readers: dict[Tensor, list[tuple[Node, int]]] = {}
        for node in self.graph.nodes:
            for operand in operands(node) if node.solved else ():
                readers.setdefault(node.inputs[operand], []).append((node, operand))
        return {tensor: self._to_first_window(tensor, readers) for tensor in self.graph.inputs.values()}

    def _to_first_window(self, start: Tensor, readers: Mapping[Tensor, list[tuple[Node, int]]]) -> Spatial:
        """An input may be permuted or reshaped before its first window, or hold indices with no channel axis yet."""
        axes, layout = range(len(start.shape or ())), self.graph.dialect.spatial
        origins = {start: {axis: axis for axis in axes}}  # for each axis of a tensor, the input's axis that it is
        pending, lost_in = deque(readers.get(start, ())), None
        expected: Sequence[int] = axes[layout]
        for _ in range(limits.LAYERS_BEFORE_WINDOW // len(self.graph.inputs)):
            if not pending:
                return Spatial(expected, lost_in)
            node, operand = pending.popleft()
            source, role = node.inputs[operand], node.layer and node.layer.role
            known = origins[source]
            if role == "looks_up":
                expected = [known[axis] for axis in sorted(known) if axis > 0]
            if role == "slides":
                slid = [known[axis] for axis in range(len(source.shape or ()))[layout] if axis in known]
                if slid:  # fewer than expected means that one was folded away, as a video's frames can be
                    return Spatial(expected if set(slid) < set(expected) else slid, lost_in)
                continue
            # A layer that says nothing of its axes, such as one with only a shape rule, may regroup them too.
            silent = node.layer is not None and not node.layer.has_forward and self.windows(node) is None
            regroups = role == "regroups" or silent
            for piece, target in enumerate(node.outputs):
                maps = {origin: self.axis_maps(node, operand, axis, piece)[0] for axis, origin in known.items()}
                if regroups and any(move is Reads.UNKNOWN for _, move in maps.values()):
                    lost_in = lost_in or node
                kept = {to: origin for origin, (to, move) in maps.items() if to is not None and move is not Reads.ALL}
                if kept and target not in origins:
                    origins[target] = kept
                    pending += readers.get(target, ())
        return Spatial(expected, lost_in, is_guess=bool(pending))

    def spatial_axes(self, tensor: Tensor) -> Sequence[int]:
        """Those of an input, for what must not rest on a guess. Raises `Undecided`."""
        if self.spatial[tensor].is_guess:
            raise Undecided(f"too many layers come before the first window to tell the axes of `{tensor.name}`")
        return self.spatial[tensor].axes

    def time_axis(self, tensor: Tensor) -> int | None:
        """What `causal` speaks of in an input: its first spatial axis, if that has more than one position."""
        axes = self.spatial_axes(tensor)
        return axes[0] if axes and (tensor.shape or ())[axes[0]] != 1 else None

    @cached_property
    def each(self) -> list[Flow]:
        """One for the first spatial axis of all the inputs, one for the second, and so on."""
        spatial = {tensor: self.spatial_axes(tensor) for tensor in self.graph.inputs.values()}
        return [
            self.follow({tensor: axes[index] for tensor, axes in spatial.items() if index < len(axes)})
            for index in range(max(map(len, spatial.values()), default=0))
        ]

    def follow(self, starts: Mapping[Tensor, int]) -> Flow:
        axes: dict[Tensor, int | None] = dict(starts)
        steps = {}
        for node in self.graph.nodes:
            if not node.solved or not (reached := [index for index in operands(node) if node.inputs[index] in axes]):
                continue
            for piece, target in enumerate(node.outputs):
                found = [
                    (to, AxisStep(node, node.inputs[index], move))
                    for index in reached
                    for to, move in self.axis_maps(node, index, axes[node.inputs[index]], piece)
                ]
                axis = axes[target] = next((to for to, _ in found if to is not None), None)
                # An axis that arrives in two places, as in a sum with a transpose, can be followed in only one.
                steps[target] = [
                    step if to in (axis, None) else step._replace(move=Reads.UNKNOWN) for to, step in found
                ]
        first, axis = next(iter(starts.items()))
        spatial = self.spatial[first].axes
        return Flow(axis_name(spatial.index(axis) + 2, range(len(spatial) + 2), GENERIC), starts, axes, steps)


def operands(node: Node) -> range:
    """The inputs whose values are read."""
    assert node.layer is not None
    return node.layer.operands(len(node.inputs))
