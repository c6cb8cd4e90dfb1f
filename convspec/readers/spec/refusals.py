"""What a framework refuses under its own name for a layer, though the layer itself would do it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from convspec.dims import Condition, all_of, equal
from convspec.graph import Node
from convspec.graph.strides import can_view
from convspec.layers import Layer
from convspec.layers.needs import Need
from convspec.readers.spec.strides import Strides


def refusals(spelling: str, node: Node, strides: Strides) -> Iterator[Need]:
    """`spelling` is the alias, or else the type, under which a solved node is written."""
    if node.layer and (rule := _RULES.get(spelling)):
        yield rule(node, node.layer, strides)


def _need(condition: Condition, message: str, help: str, option: str = "type", **values: object) -> Need:
    return Need(condition, "unsupported-by-framework", message, values, option, help=help)


def _view(node: Node, layer: Layer, strides: Strides) -> Need:
    x, y = node.input_shapes[0], node.outputs[0].shape or ()
    message = "PyTorch refuses to view {x} as {y}: the axes to merge are not contiguous in memory"
    help = "use `reshape`, which copies what a permute, a slice or an expand has left out of order"
    return _need(can_view((x, strides.of(node.inputs[0])), y), message, help, x=x, y=y)


def _bmm(node: Node, layer: Layer, strides: Strides) -> Need:
    a, b = node.input_shapes
    message = "PyTorch's `bmm` takes two inputs of three axes with the same batch size, but gets {a} and {b}"
    return _need(len(a) == len(b) == 3 and equal(a[0], b[0]), message, "use `matmul`, which broadcasts", a=a, b=b)


def _broadcast_to(node: Node, layer: Layer, strides: Strides) -> Need:
    y, target = node.outputs[0].shape or (), layer.option("shape")
    new = len(y) - len(node.input_shapes[0])
    exact = len(y) == len(target) and all_of(
        axis >= new if n in (None, -1) else equal(n, y[axis]) for axis, n in enumerate(target)
    )
    message, help = "`broadcast_to` needs the whole of the output's shape, {y}", "write that shape, or use `expand`"
    return _need(exact, message, help, "shape", y=y)


def _clamp(node: Node, layer: Layer, strides: Strides) -> Need:
    return _need(bool(layer.given), "PyTorch's `clamp` needs `min` or `max`", "give one, or remove the layer")


def _concatenate(node: Node, layer: Layer, strides: Strides) -> Need:
    clear = layer.dialect.name != "pytorch" or "axis" in layer.given or len(node.input_shapes[0]) == 1
    message = "with no axis, `concatenate` joins the batch axis in PyTorch, but the channels in Keras"
    return _need(clear, message, f"write `axis: {layer.channel_axis}` for the channels, or `axis: 0`")


def _flatten(node: Node, layer: Layer, strides: Strides) -> Need:
    clear = layer.dialect.name != "onnx" or "axis" in node.origin.spellings or len(node.outputs[0].shape or ()) == 2
    message = "ONNX's `Flatten` merges the axes before `axis` too, but `flatten` keeps them"
    return _need(clear, message, "use `reshape` for ONNX's two axes, or write `flatten` in lower case", "axis")


def _wrong_factor(written: str, other: str) -> Callable[[Node, Layer, Strides], Need]:
    def rule(node: Node, layer: Layer, strides: Strides) -> Need:
        message, help = f"`{written}` belongs to `{other}`, not `{layer.type}`", f"write `factor`, or use `{other}`"
        return _need(node.origin.spellings.get("factor", "").lower() != written, message, help, "factor")

    return rule


_RULES = {
    "view": _view,
    "bmm": _bmm,
    "broadcast_to": _broadcast_to,
    "clamp": _clamp,
    "concatenate": _concatenate,
    "Flatten": _flatten,
    "pixel_shuffle": _wrong_factor("downscale_factor", "pixel_unshuffle"),
    "pixel_unshuffle": _wrong_factor("upscale_factor", "pixel_shuffle"),
}
