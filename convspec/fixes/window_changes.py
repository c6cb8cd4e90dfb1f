"""Other paddings, kernels and roundings for the windows that a wrong size went through."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from convspec import limits
from convspec.dims import fixed, names_in
from convspec.fixes.changes import Change, set_options
from convspec.graph import Node
from convspec.graph.network import Network
from convspec.layers.options import sizes_in
from convspec.layers.window import slide, span_of, split
from convspec.layers.windowed import Windowed


def window_changes(network: Network, suspects: Sequence[Node], budget: limits.Budget) -> Iterator[Change]:
    """Changes to the suspects: first to all the layers that are written alike, then to each alone."""
    distinct: dict[object, tuple[Node, Windowed]] = {}
    for node in suspects:
        if layer := _windowed(node):
            distinct.setdefault(network.place(node), (node, layer))
    tried = []
    for alone in (False, True):
        for node, layer in budget.shortlist(distinct.values(), limits.FIX_CANDIDATES):
            group = [node] if alone else [other for other in network.graph.nodes if _geometry(other) == _geometry(node)]
            for options in budget.shortlist(_exact_options(layer), limits.FIX_CANDIDATES):
                if (change := set_options(network, group, options)).edits not in tried:
                    tried.append(change.edits)
                    yield change


def instead_of_same(network: Network, node: Node) -> Iterator[Change]:
    """The paddings that can stand for a `same` which the framework refuses."""
    layer = _windowed(node)
    if layer is None or not layer.pads_same or not node.solved:
        return
    if "output_padding" in layer.declared:
        yield set_options(network, [node], next(_exact_options(layer)), ", which gives the size times the stride")
        return
    windows = layer.windows(*node.input_shapes)
    pairs = tuple((window.before, window.after) for window in windows)
    exact = "same_upper" if names_in(*sizes_in(pairs)) else pairs
    yield set_options(network, [node], {"padding": exact}, ", which is what Keras's `same` does here")
    for rounding in (1, 0):
        even = tuple(((fixed(window.span) - rounding) // 2,) * 2 for window in windows)
        outputs = (
            slide(w.size, w.kernel, w.stride, w.dilation, (a, b)).output
            for w, (a, b) in zip(windows, even, strict=True)
        )
        if even != pairs and all(output == window.output for output, window in zip(outputs, windows, strict=True)):
            yield set_options(network, [node], {"padding": even}, ": the same size, but other values than Keras's")
            return


def _windowed(node: Node) -> Windowed | None:
    """The node's layer, if it is a window whose options are plain numbers."""
    layer = node.layer
    return layer if isinstance(layer, Windowed) and not names_in(*sizes_in(tuple(layer.per_axis()))) else None


def _geometry(node: Node) -> tuple[object, ...] | None:
    if not isinstance(layer := node.layer, Windowed):
        return None
    return node.type, layer.per_axis(), layer.given.get("output_padding"), layer.given.get("ceil_mode")


def _exact_options(layer: Windowed) -> Iterator[dict[str, Any]]:
    """Options under which the layer scales its input by exactly its stride, or rounds the other way."""
    if "ceil_mode" in layer.declared:
        yield {"ceil_mode": not layer.option("ceil_mode")}
    if layer.dialect.name == "keras":  # it has no numbers for padding
        yield {"padding": "same"} | _no_output_padding(layer)
    elif "output_padding" in layer.declared:
        yield from _exact_transposed(layer)
    else:
        yield from _exact_forward(layer)


def _exact_transposed(layer: Windowed) -> Iterator[dict[str, Any]]:
    halves, extras = symmetric_crops(_excess(layer))
    if any(extras) or "output_padding" in layer.given:
        yield {"padding": halves, "output_padding": extras}
    else:
        yield {"padding": halves}
    if set(extras) == {1} and set(layer.dilation) == {1}:
        yield {"kernel": tuple(span + 1 for span in _spans(layer)), "padding": halves} | _no_output_padding(layer)
    yield from ({"output_padding": extra} for extra in range(min(map(fixed, layer.stride))))


def _exact_forward(layer: Windowed) -> Iterator[dict[str, Any]]:
    spans = _spans(layer)
    even = any(span % 2 == 0 for span in spans)
    if even and set(layer.stride) != {1}:
        yield {"padding": symmetric_crops(_excess(layer))[0]}
        return
    if even:
        yield {"padding": "same"}
    if not even or layer.dialect.name != "pytorch":  # whose layers take one number for both sides
        yield {"padding": tuple(split(span - 1) for span in spans)}
    if even and set(layer.dilation) == {1}:
        yield {"kernel": tuple(span | 1 for span in spans), "padding": tuple(span // 2 for span in spans)}


def symmetric_crops(totals: Sequence[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The `padding` and the `output_padding` with which a transposed window crops so much of each axis."""
    halves = tuple(max(total + 1, 0) // 2 for total in totals)
    return halves, tuple(2 * half - total for half, total in zip(halves, totals, strict=True))


def _spans(layer: Windowed) -> list[int]:
    return [fixed(span_of(kernel, dilation)) for kernel, dilation in zip(layer.kernel, layer.dilation, strict=True)]


def _excess(layer: Windowed) -> list[int]:
    return [span - fixed(stride) for span, stride in zip(_spans(layer), layer.stride, strict=True)]


def _no_output_padding(layer: Windowed) -> dict[str, Any]:
    return {"output_padding": None} if "output_padding" in layer.given else {}
