"""Tries changes on a graph as it was recorded, without asking its reader again.

A graph holds each option's value and not how it was worked out, so this can be wrong where one follows a size.
Whoever turns a change into text checks that text.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from convspec.diagnostics import ConvspecError
from convspec.dims import NotFixed, Shape, Undecided, equal, substitute
from convspec.dims.condition import given
from convspec.graph import Graph, Node, Requirement, Tensor, upstream
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers import Layer
from convspec.layers.needs import ExpectedShape, Needs, NoShape
from convspec.layers.options import with_sizes
from convspec.layers.registry import LayerType
from convspec.layers.shape_only import ShapeOnly, ShapeOnlyPointwise


def with_options(layer: Layer, options: Mapping[str, Any]) -> Layer:
    """A copy of `layer` with other options. Raises `OptionError`."""
    return type(layer)(layer.dialect, layer.rank, **{**layer.given, **options})


class QuickCheck:
    """Tells quickly whether other layers would get past one failure, at the sizes at which it failed."""

    def __init__(self, failure: Requirement, graph: Graph) -> None:
        self._failure = failure
        own = [node for node in graph.nodes if node.path == failure.layer and node.inputs == failure.tensors]
        self.nodes = sorted({*upstream(failure.tensors), *own}, key=lambda node: node.index)
        """Those that bear on the failure."""
        self.visited = 0
        """How many layers the last question took."""

    def passes(self, layers: Mapping[Node, Layer]) -> bool:
        shapes: dict[Tensor, Shape] = {}
        self.visited = 0
        for node in self.nodes:
            if node.layer and (node in layers or not shapes.keys().isdisjoint(node.inputs)):
                self.visited += 1
                other_rank = any(len(shapes[t]) != len(t.shape or ()) for t in node.inputs if t in shapes)
                if type(node.layer) is ShapeOnly or other_rank:  # only its reader can tell
                    return True
                outputs = _outputs(layers.get(node, node.layer), [shapes.get(t, t.shape) for t in node.inputs])
                if outputs is None:
                    return False
                if node.path == self._failure.layer and not node.solved:
                    return True
                shapes |= {t: new for t, new in zip(node.outputs, outputs, strict=False) if new != t.shape}
        about, tensors = self._failure.need.about, self._failure.tensors
        if isinstance(about, ExpectedShape):
            shape = shapes.get(tensors[0])
            pairs = zip(shape or (), about.wanted, strict=False)
            return bool(shape) and all(isinstance(b, str) or equal(a, b) is not False for a, b in pairs)
        return any(tensor in shapes for tensor in tensors) or self.nodes[-1] in layers


def _outputs(layer: Layer, inputs: Sequence[Shape | None]) -> list[Shape] | None:
    shapes = [shape for shape in inputs if shape is not None]
    if len(shapes) < len(inputs):
        return None
    if isinstance(layer, ShapeOnlyPointwise):
        return shapes[:1]
    need = Needs()
    try:
        layer.check(need)
        result = layer.shape(need, *shapes)
    except (NoShape, NotFixed, Undecided, ConvspecError):
        return None
    outputs = result if isinstance(result, list) else [result]
    return None if any(isinstance(size, int) and size < 1 for shape in outputs for size in shape) else outputs


class RecordedNetwork(Network):
    """A network's graph as a network of its own, which takes edits by its layers' paths, and fixed sizes."""

    def __init__(self, network: Network) -> None:
        self._recorded = network.graph
        self.dialect, self.allows_empty, self.mode = network.dialect, network.allows_empty, network.mode

    def names(self) -> set[str]:
        return set(self._recorded.sizes)

    def lower(self, builder: Builder) -> None:
        old = self._recorded
        for name in old.sizes:
            builder.size(name)
        for name, claim in old.claims.items():
            builder.claim(name, *claim)
        sizes = builder.graph.fixed
        new = {
            t: builder.input(name, with_sizes(t.shape, sizes), dtype=t.dtype)
            for name, t in old.inputs.items()
            if t.shape
        }
        stated: dict[int, list[Requirement]] = {}
        for requirement in old.requirements:
            stated.setdefault(requirement.position, []).append(requirement)
        for node in old.nodes:
            self._restate(builder, stated.pop(node.index, []), node, new)
            inputs = [new.get(tensor, tensor) for tensor in node.inputs]
            new.update(zip(node.outputs, self._add(builder, node, inputs), strict=False))
        self._restate(builder, stated.pop(len(old.nodes), []), None, new)
        for name, tensor in old.outputs.items():
            builder.output(name, new.get(tensor, tensor))
        builder.graph.unchecked += old.unchecked

    def _add(self, builder: Builder, node: Node, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        layer, sizes = node.layer, builder.graph.fixed
        if layer is None:  # it lies past a failure, and its options were not kept
            return builder.add("identity", inputs, None, node.path, node.origin)
        options = {**with_sizes(layer.given, sizes), **self.edits.at(node.path).options}
        if isinstance(layer, ShapeOnlyPointwise) and inputs[0].shape is not None:
            options["shapes"] = (inputs[0].shape,)
        elif isinstance(layer, ShapeOnly):
            options["shapes"] = with_sizes(layer.shapes, sizes)
            if _differ(node.inputs, inputs, sizes):
                builder.unchecked(f"only its reader knows the shape of `{node.path}`")
        return builder.add(LayerType(node.type, type(layer), layer.rank), inputs, options, node.path, node.origin)

    def _restate(
        self, builder: Builder, stated: list[Requirement], following: Node | None, new: Mapping[Tensor, Tensor]
    ) -> None:
        """What the reader required between two layers. The following layer states its own needs again."""
        sizes = builder.graph.fixed
        for each in stated:
            tensors, about = [new.get(tensor, tensor) for tensor in each.tensors], each.need.about
            if isinstance(about, ExpectedShape):
                wanted = [None if isinstance(size, str) else substitute(size, sizes) for size in about.wanted]
                builder.expect(tensors[0], wanted, each.layer or "", each.origin)
            elif following and following.layer and not following.shape_only and each.layer == following.path:
                continue
            elif _differ(each.tensors, tensors, sizes):
                builder.unchecked(f"only its reader knows what `{each.layer}` requires")
            else:
                need = each.need._replace(condition=given(each.condition, sizes))
                builder.require(need, each.layer, each.origin, tensors)


def _differ(old: Sequence[Tensor], new: Sequence[Tensor], sizes: Mapping[str, int]) -> bool:
    return any(with_sizes(a.shape, sizes) != b.shape for a, b in zip(old, new, strict=True))
