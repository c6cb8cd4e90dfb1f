"""A graph's layers as the entries of a spec: legal names, and only the options that say something."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from convspec.dims import Size
from convspec.graph import Graph, Node
from convspec.layers import Layer
from convspec.layers.options import LayerName, OptionError
from convspec.layers.spelling import shortest

RESERVED = ("input", "prev")


class LayerEntry(NamedTuple):
    """One layer, or one use of a block. Tensors go by their full names."""

    path: str
    type: str
    reads: tuple[str, ...]
    gives: str | None
    """None if it has several pieces."""
    options: Mapping[str, Any] = {}
    defaults: Mapping[str, Any] = {}
    """What each option that is left out comes to."""
    like: tuple[str, ...] = ()
    """The options that name a layer. They stand for the last of `reads`."""
    channels: Size | None = None
    """What `channels` means here."""

    def option(self, key: str) -> Any:
        return self.options.get(key, self.defaults.get(key))


class Listing(NamedTuple):
    entries: list[LayerEntry]
    paths: dict[Node, str]


def listing(graph: Graph) -> Listing:
    paths = _paths(graph)
    names = {tensor: name for name, tensor in graph.inputs.items()}
    entries = []
    for node, path in paths.items():
        layer, shape = node.layer, next(iter(node.input_shapes), ())
        assert layer is not None
        names.update(zip(node.outputs, _pieces(node, path), strict=True))
        like = tuple(key for key in layer.given if isinstance(layer.declared[key].kind, LayerName))
        options = {key: value for key, value in stated_options(node).items() if key not in like}
        defaults = {key: _spelled(key, layer.option(key)) for key in layer.declared if key not in options}
        reads, gives = tuple(names[tensor] for tensor in node.inputs), path if len(node.outputs) == 1 else None
        entries.append(LayerEntry(path, node.type, reads, gives, options, defaults, like, layer.channels(shape)))
    # A spec's output is called after its layer, so one with a name of its own needs a layer to carry it.
    for name, tensor in graph.outputs.items():
        if names[tensor] != name:
            entries.append(LayerEntry(name, "identity", (names[tensor],), name))
    return Listing(entries, paths)


def _paths(graph: Graph) -> dict[Node, str]:
    """Each node's own path, unless an input, a reserved word or another layer's output has that name."""
    outputs = graph.outputs
    wanted = {node.path for node in graph.nodes}
    taken = {*RESERVED, *graph.inputs}
    paths = {}
    for node in graph.nodes:
        others = (path for n in count(1) if (path := f"{node.path}_{n}") not in wanted)
        for path in chain([node.path or node.type], others):
            pieces = dict(zip(_pieces(node, path), node.outputs, strict=True))
            if all(name not in taken and outputs.get(name) in (None, pieces.get(name)) for name in (path, *pieces)):
                taken.update((path, *pieces))
                paths[node] = path
                break
    return paths


def _pieces(node: Node, path: str) -> list[str]:
    return [path] if len(node.outputs) == 1 else [f"{path}.{index}" for index in range(len(node.outputs))]


def stated_options(node: Node) -> dict[str, Any]:
    """The fewest of the given options that make the same layer."""
    layer, shape = node.layer, next(iter(node.input_shapes), ())
    assert layer is not None
    kept, meaning = dict(layer.given), _meaning(layer, len(shape))
    # Channels follow from the layers before. `in_features` stays: it is what ties a classifier to its input's size.
    if isinstance(layer.channels(shape), int):
        kept.pop("in_channels", None)
    for key in reversed(list(kept)):
        rest = {other: value for other, value in kept.items() if other != key}
        try:
            if _meaning(type(layer)(layer.dialect, layer.rank, **rest), len(shape)) == meaning:
                kept = rest
        except OptionError:
            continue
    first = sorted(layer.declared, key=lambda key: key not in ("filters", "units"))
    return {key: _spelled(key, layer.option(key)) for key in first if key in kept}


def _meaning(layer: Layer, rank: int) -> dict[str, Any]:
    """The options, in a form in which two spellings of one thing are equal."""
    found = {key: _spelled(key, layer.option(key)) for key in layer.declared if key != "in_channels"}
    if along := getattr(layer, "along", None):
        found["axis"] = along(rank) % max(rank, 1)
    keras_rule = layer.dialect.transposed_fills_stride or found.get("padding") == "same"
    if found.get("output_padding") == 0 and not keras_rule:
        found["output_padding"] = None
    return found


def _spelled(key: str, value: Any) -> Any:
    if key == "padding" and value == "valid":
        return 0
    short = shortest(key, value)
    return ["_" if item is None else item for item in short] if isinstance(short, list) else short


def as_layers(entries: Sequence[LayerEntry], prefix: str, inputs: Mapping[str, str]) -> list[dict[str, Any]]:
    """A `layers` list. Paths lose `prefix`, and `inputs` has the names of the tensors that come from outside."""
    names = dict(inputs)
    previous = next(iter(inputs)) if len(inputs) == 1 else None
    layers = []
    for index, entry in enumerate(entries):
        name = entry.path.removeprefix(prefix)
        reads = ["prev" if read == previous else names.get(read) or read.removeprefix(prefix) for read in entry.reads]
        like = {key: reads.pop() for key in reversed(entry.like)}
        layer: dict[str, Any] = {} if name == f"{entry.type}_{index}" else {"name": name}
        layer["type"] = entry.type
        if reads != ["prev"]:
            layer["from"] = reads[0] if len(reads) == 1 else reads
        layers.append(layer | like | dict(entry.options))
        previous = entry.gives
        if previous is not None:
            names[previous] = name
    return layers
