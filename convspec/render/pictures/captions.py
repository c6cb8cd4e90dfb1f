"""The few words that say what a layer or a folded block does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

from convspec.diagnostics.words import counted
from convspec.graph import Block, Node
from convspec.layers import Layer
from convspec.layers.spelling import option_text, shortest
from convspec.layers.windowed import Windowed

Family = Literal["weights", "resizes", "merges", "keeps", "unknown", "terminal"]

# Options that the shapes on the edges, or the window's own caption, do not already tell.
_WORTH_SHOWING = ("op", "axis", "axes", "factor", "groups", "scale", "cropping", "mode", "padding_mode", "activation")
_SELF_EXPLAINING = ("op", "mode", "padding_mode", "activation")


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
