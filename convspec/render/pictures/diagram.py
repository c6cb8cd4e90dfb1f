"""What a network's picture holds, whatever its format: boxes in running order, and the edges between them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from convspec import limits
from convspec.analysis.report import Report
from convspec.diagnostics import Diagnostic, Span, fault
from convspec.diagnostics.words import assignments, counted, shortened
from convspec.dims import shape_text
from convspec.graph import Block, Graph, Node, Tensor
from convspec.graph.network import Network
from convspec.layers import Layer
from convspec.layers.spelling import option_text, shortest
from convspec.layers.windowed import Windowed

_LONGEST_SHAPE = 160
Family = Literal["weights", "resizes", "merges", "keeps", "unknown", "terminal"]

# Options that the shapes on the edges, or the window's own caption, do not already tell.
_WORTH_SHOWING = ("op", "axis", "axes", "factor", "groups", "scale", "cropping", "mode", "padding_mode", "activation")
_SELF_EXPLAINING = ("op", "mode", "padding_mode", "activation")


class Frame(NamedTuple):
    """The outline around the layers of an expanded block."""

    name: str
    caption: str


class ErrorMark(NamedTuple):
    fails: bool
    """Whether this is the layer that fails, rather than a cause."""
    text: str


class Box(NamedTuple):
    name: str
    caption: str
    family: Family
    frames: tuple[Frame, ...] = ()
    """Outermost first."""
    marks: tuple[ErrorMark, ...] = ()
    folded: bool = False

    @property
    def blame(self) -> Literal["failing", "cause"] | None:
        if not self.marks:
            return None
        return "failing" if any(mark.fails for mark in self.marks) else "cause"


class EdgeTensor(NamedTuple):
    """A tensor on an edge."""

    part: str
    """Its name, unless it is the only output of the box that it comes from."""
    shape: str

    def __str__(self) -> str:
        return f"{self.part} {self.shape}".strip()


class DiagramEdge(NamedTuple):
    source: int
    target: int
    tensors: tuple[EdgeTensor, ...]
    """Empty after a failure, when no shape is known."""


class Diagram(NamedTuple):
    title: str
    summary: str
    errors: tuple[str, ...]
    """The errors that belong to no box."""
    boxes: list[Box]
    edges: list[DiagramEdge]


def diagram_of(report: Report, depth: int | None) -> Diagram:
    """`depth` is how many levels of blocks are opened, or None for all."""
    network = report.network
    assert network and network.graph
    builder = _DiagramBuilder(network.graph, depth)
    unplaced = []
    for found in report.diagnostics:
        if found.severity == "error" and not builder.mark(found):
            unplaced.append(_headline(found))
    title = network.name or (PurePath(network.path).stem if network.path != Network.path else "network")
    return Diagram(title, _summary(report), tuple(unplaced), builder.boxes, builder.edges)


def shared_depth(frames: Sequence[Frame], others: Sequence[Frame]) -> int:
    """How many frames two boxes are both in. A frame's name holds those of the frames around it."""
    return sum(frame == other for frame, other in zip(frames, others, strict=False))


class _DiagramBuilder:
    """Makes the boxes and edges of a graph, and remembers which box holds what."""

    def __init__(self, graph: Graph, depth: int | None) -> None:
        self.boxes: list[Box] = []
        self.edges: list[DiagramEdge] = []
        self._graph = graph
        self._box_of: dict[Node | Tensor, int] = {}
        self._box_at: dict[str, int] = {}
        """By a layer's path."""
        self._gives: list[list[str]] = []
        """The names of each box's outputs."""
        for name, tensor in graph.inputs.items():
            self._box_of[tensor] = self._add(Box(name, "" if name == "input" else "input", "terminal"), [], [tensor])
        for layer, frames in _visible(graph.layers, (), depth):
            self._add_layer(layer, frames)
        self._add_outputs()

    def _add_outputs(self) -> None:
        """Add the network's outputs. Those from one box share an end box, which names them unless that repeats."""
        made_by: dict[int | None, dict[str, Tensor]] = {}
        for name, tensor in self._graph.outputs.items():
            made_by.setdefault(self._source(tensor), {})[name] = tensor
        for source, outputs in made_by.items():
            said = ("output", "" if source is None else self.boxes[source].name)
            names = ", ".join(name for name in outputs if name not in said or len(outputs) > 1)
            self._add(Box("outputs" if len(outputs) > 1 else "output", names, "terminal"), list(outputs.values()))

    def _add_layer(self, layer: Node | Block, frames: tuple[Frame, ...]) -> None:
        nodes = list(layer.nodes()) if isinstance(layer, Block) else [layer]
        # What its layers really read, which a block may pick from its inputs or find elsewhere.
        read = [tensor for node in nodes for tensor in node.inputs]
        words = caption(layer)
        box = Box(layer.path, "" if words == layer.path else words, family(layer), frames, folded=len(nodes) > 1)
        index = self._add(box, read if nodes and layer.outputs[0].node else [*read, *layer.inputs], layer.outputs)
        self._box_of |= dict.fromkeys(nodes, index)
        self._box_at |= dict.fromkeys([layer.path, *(node.path for node in nodes), *(f.name for f in frames)], index)

    def _add(self, box: Box, read: Sequence[Tensor], gives: Sequence[Tensor] = ()) -> int:
        index = len(self.boxes)
        if index == limits.PICTURE_BOXES:
            message = f"the picture would have more than the limit of {limits.PICTURE_BOXES:,} boxes"
            raise fault("limit-exceeded", message, None, "group layers into blocks, and leave out `--expand`")
        carried: dict[int, dict[EdgeTensor, None]] = {}
        for tensor in read:
            if (source := self._source(tensor)) is not None:
                tensors = carried.setdefault(source, {})
                if shape := _shape(tensor):
                    tensors[EdgeTensor("" if self._gives[source] == [tensor.name] else tensor.name, shape)] = None
        self.edges += [DiagramEdge(source, index, tuple(tensors)) for source, tensors in carried.items()]
        self._gives.append([tensor.name for tensor in gives])
        self.boxes.append(box)
        return index

    def _source(self, tensor: Tensor) -> int | None:
        """A layer that failed before it had a node leaves a tensor with only its path."""
        if tensor.node is None and tensor not in self._box_of:
            return self._at(tensor.name)
        return self._box_of.get(tensor.node or tensor)

    def _at(self, path: str) -> int | None:
        """The box of the layer at `path`, or else of the nearest block around it."""
        while path and path not in self._box_at:
            path = path.rpartition(".")[0]
        return self._box_at.get(path)

    def mark(self, found: Diagnostic) -> bool:
        """Mark the layer that fails and its causes. False if no box holds that layer."""
        for path in found.causes:
            places, named = _places(self._graph.layers, path), re.compile(rf"[` ]{re.escape(path)}[`: ]")
            labels = (label.text for label in found.labels if label.span in places and named.search(label.text))
            self._put(path, ErrorMark(False, f"cause: {next(labels, f'`{path}`')}"))
        return self._put(found.layer or "", ErrorMark(True, _headline(found)))

    def _put(self, path: str, mark: ErrorMark) -> bool:
        index = self._at(path)
        if index is not None and mark not in (box := self.boxes[index]).marks:
            self.boxes[index] = box._replace(marks=(*box.marks, mark))
        return index is not None


def _visible(
    layers: Sequence[Node | Block], frames: tuple[Frame, ...], depth: int | None
) -> Iterator[tuple[Node | Block, tuple[Frame, ...]]]:
    for layer in layers:
        if isinstance(layer, Node):
            yield layer, frames
        elif next(layer.nodes(), None) is None:
            if layer.outputs[0] not in layer.inputs:  # or it is switched off, and its input goes straight on
                yield layer, frames
        elif depth is None or len(frames) < depth:
            yield from _visible(layer.children, (*frames, Frame(layer.path, kind(layer))), depth)
        else:
            yield layer, frames


def _places(layers: Sequence[Node | Block], path: str) -> list[Span | None]:
    """Where the layer at `path` and its options are written. Each use of a block has the same places."""
    for layer in layers:
        if layer.path == path:
            return [layer.origin.span, *layer.origin.options.values()]
        if isinstance(layer, Block) and path.startswith(layer.path) and (inner := _places(layer.children, path)):
            return inner
    return []


def _shape(tensor: Tensor) -> str | None:
    """A failed `expect` takes the shape from its readers, but the layer still has the one that it gives."""
    made = tensor.node.outputs if tensor.node and tensor.shape is None else ()
    shape = next((output.shape for output in made if output.name == tensor.name), tensor.shape)
    return None if shape is None else shortened(shape_text(shape), _LONGEST_SHAPE)


def _headline(found: Diagnostic) -> str:
    return f"error[{found.rule}]: {found.message}"


def _summary(report: Report) -> str:
    network, graph = report.network, report.graph
    assert network and graph
    params = graph.params
    errors = sum(found.severity == "error" for found in report.diagnostics)
    parts = [
        f"{network.variant_kind} {network.variant}" if network.variant else "",
        assignments(network.settings),
        counted(len(graph.nodes), "layer") if params is not None else "",  # blocks after a failure may be incomplete
        counted(params, "parameter") if isinstance(params, int) else "",
        counted(errors, "error") if errors else "",
        "only partly checked" if report.unchecked and not errors else "",
    ]
    return " · ".join(filter(None, parts))


# Captions: the few words that say what a layer or a folded block does


def family(layer: Node | Block) -> Family:
    nodes = list(layer.nodes()) if isinstance(layer, Block) else [layer]
    if _joins(layer):
        return "merges"
    if any(node.layer and {"filters", "units", "embedding_dim"} & node.layer.declared.keys() for node in nodes):
        return "weights"
    if any(node.shape_only and node.extra_params for node in nodes):
        return "weights"
    if layer.outputs[0].shape is None or any(node.layer and node.layer.on_trust for node in nodes):
        return "unknown"
    return "keeps" if [x.shape for x in layer.inputs] == [y.shape for y in layer.outputs] else "resizes"


def caption(layer: Node | Block) -> str:
    details = _contents(layer) if isinstance(layer, Block) else _details(layer)
    return " · ".join(filter(None, [kind(layer), details]))


def kind(layer: Node | Block) -> str:
    children = layer.children if isinstance(layer, Block) else []
    repeated = len(children) > 1 and all(child.type == layer.type for child in children)
    return f"{layer.type} ×{len(children)}" if repeated else layer.type


def _contents(block: Block) -> str:
    nodes = list(block.nodes())
    copies = len(nodes) == 1 or all(node.type == block.type for node in nodes)
    if copies and len(alike := set(map(_details, nodes))) == 1:
        return alike.pop()
    if block.outputs[0].shape is None:  # a block that failed may be missing some of its layers
        return ""
    joins = sum(map(_joins, nodes))
    return counted(len(nodes), "layer") + (f", {counted(joins, 'join')}" if joins else "")


def _details(node: Node) -> str:
    return ", ".join(_options(node.layer)) if node.layer else ""


def _joins(layer: Node | Block) -> bool:
    """An input that only lends its size, through `like`, is not joined."""
    lends = isinstance(layer, Node) and layer.layer is not None and "like" in layer.layer.given
    return len(layer.inputs) > 1 and not lends


def window_caption(kernel: Any, stride: Any, dilation: Any, padding: Any) -> Iterator[str]:
    """Each has one entry per axis, except for padding that is a word."""
    yield "×".join(map(str, kernel)) if len(kernel) > 1 else f"kernel {kernel[0]}"
    for name, sizes in (("stride", stride), ("dilation", dilation)):
        if any(size != 1 for size in sizes):
            yield f"{name} {'×'.join(map(str, sizes if len(set(sizes)) > 1 else sizes[:1]))}"
    if (amounts := shortest("padding", padding)) not in (0, "valid"):
        yield f"padding {option_text(amounts)}"


def _options(layer: Layer) -> Iterator[str]:
    if isinstance(layer, Windowed):
        yield from window_caption(layer.kernel, layer.stride, layer.dilation, layer.padding)
    elif "padding" in layer.given:
        yield option_text(shortest("padding", layer.option("padding")))
    for name in _WORTH_SHOWING:
        if name in layer.given and layer.given[name] != layer.declared[name].default:
            value = option_text(shortest(name, layer.option(name)))
            yield value if name in _SELF_EXPLAINING else f"{name} {value}"
