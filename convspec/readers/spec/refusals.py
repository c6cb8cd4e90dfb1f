"""What a framework refuses under its own name for a layer, though the layer itself would do it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from convspec.dims import Condition, Shape, Size, all_of, equal, evaluate, names_in
from convspec.dims.condition import holds
from convspec.graph import Graph, Node, Tensor
from convspec.graph.strides import Layout, can_view, channels_last, dense, is_channels_last, like, viewed
from convspec.layers import Layer, Pointwise
from convspec.layers.arithmetic import Arithmetic
from convspec.layers.merge import Elementwise
from convspec.layers.needs import Need
from convspec.layers.norm import LocalResponseNorm
from convspec.layers.reshape import Permute, Slice


def refusals(spelling: str, node: Node, strides: Strides) -> Iterator[Need]:
    """What a solved node needs because it is written as `spelling`, which is its alias or else its type."""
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


# The strides that PyTorch gives a spec's tensors on a CPU, which decide whether a `view` works

_TYPICAL_SIZE = 2**10 * 315  # stands for a free size where strides are put in order
_SAME_MEMORY = ("identity", "dropout", "split", "crop")
_RESHAPES = ("reshape", "flatten", "squeeze", "unsqueeze")
_ADAPTIVE_OR_AVERAGE = ("avg_pool{n}d", "adaptive_avg_pool{n}d", "adaptive_max_pool{n}d")
_FROM_2D = (
    *("conv{n}d", "depthwise_conv{n}d", "separable_conv{n}d", "conv_transpose{n}d", "max_pool{n}d"),
    *("concat", "batch_norm", "group_norm", "upsample", "pad", "channel_shuffle"),
)
_KEEP_CHANNELS_LAST = {
    3: _ADAPTIVE_OR_AVERAGE,
    4: (*_ADAPTIVE_OR_AVERAGE, *_FROM_2D, "pixel_shuffle", "pixel_unshuffle"),
    5: _FROM_2D,
}
"""By rank, the layers whose output has its channels innermost in memory if their input has."""


class Strides:
    """Each tensor's strides, in a graph that is growing. Unless a layer is known to do otherwise, it is contiguous."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._done = 0
        self._strided: dict[Tensor, Shape] = {}

    def of(self, tensor: Tensor) -> Shape:
        for node in self._graph.nodes[self._done :]:
            for output in node.outputs if node.solved else ():
                y = output.shape or ()
                if (strides := self._after(node, y)) and strides != dense(y):
                    self._strided[output] = strides
        self._done = len(self._graph.nodes)
        return self._known(tensor)

    def _known(self, tensor: Tensor) -> Shape:
        return self._strided.get(tensor) or dense(tensor.shape or ())

    def _after(self, node: Node, y: Shape) -> Shape | None:
        layer, x, strides = node.layer, node.input_shapes[0], self._known(node.inputs[0])
        assert layer is not None
        if isinstance(layer, Permute):
            return tuple(strides[axis] for axis in layer.order(len(x)))
        if isinstance(layer, Slice):
            along = layer.along(len(x)) % len(x)
            return tuple(stride * layer.step if axis == along else stride for axis, stride in enumerate(strides))
        if node.type in _SAME_MEMORY:
            return strides
        if node.type == "expand":
            kept = (stride if a == b else 0 for stride, a, b in zip(strides, x, y[len(y) - len(x) :], strict=True))
            return (*[0] * (len(y) - len(x)), *kept)
        if not any(tensor in self._strided for tensor in node.inputs):
            return None
        if node.type in _RESHAPES:
            return viewed((x, strides), y, _TYPICAL)
        if layer.name in _KEEP_CHANNELS_LAST.get(len(y), ()) and layer.fill != "circular":
            operands = (self._layout(node.inputs[index]) for index in layer.operands(len(node.inputs)))
            return channels_last(y) if _TYPICAL.always(all_of(map(is_channels_last, operands))) else None
        if isinstance(layer, Elementwise | Arithmetic | LocalResponseNorm) or (
            isinstance(layer, Pointwise) and layer.per_value and layer.name != "batch_norm"
        ):
            return like(y, [*map(self._layout, node.inputs)], _TYPICAL)
        return None

    def _layout(self, tensor: Tensor) -> Layout:
        return tensor.shape or (), self._known(tensor)


class _AtTypicalSizes:
    """A spec's strides are put in order as they are at a large, round size."""

    def typical(self, size: Size) -> int:
        return evaluate(size, dict.fromkeys(names_in(size), _TYPICAL_SIZE))

    def always(self, condition: Condition) -> bool:
        return (
            condition
            if isinstance(condition, bool)
            else holds(condition, dict.fromkeys(condition.names, _TYPICAL_SIZE))
        )

    def equal(self, a: Size, b: Size) -> Condition:
        return self.typical(a) == self.typical(b)


_TYPICAL = _AtTypicalSizes()
