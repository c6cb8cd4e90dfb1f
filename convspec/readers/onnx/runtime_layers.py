"""Layers at the sizes where onnxruntime runs them and a spec does not: empty tensors, and windows past the input."""

from __future__ import annotations

from convspec.dims import Shape, Size, all_of, at_least, maximum, negated
from convspec.dims.cases import where
from convspec.dims.formula import Formula
from convspec.dims.operations import Greater
from convspec.graph import Node
from convspec.layers import arithmetic, border, merge, norm, pool, resize
from convspec.layers.needs import Needs
from convspec.layers.registry import LayerType, registry
from convspec.layers.shape_only import ShapeOnly
from convspec.layers.window import Window


class _RuntimePool(pool._Pool):
    """A pool as in onnxruntime, which rounds the number of windows towards zero and lets it be 0.

    So an input that is short of one window by less than a stride gets one, and by less than two gets none.
    """

    def nonempty_axes(self, rank: int) -> range:
        return range(1, rank if self.pads_same else 2)

    def fitted(self, need: Needs, x: Shape) -> tuple[Window, ...]:
        if self.pads_same:
            return super().fitted(need, x)
        found = []
        for index, window in enumerate(self.windows(x)):
            padded, span = window.size + window.before + window.after, window.span
            one, none = (at_least(padded + times * window.stride - 1, span) for times in (1, 2))
            message = "the {name} is {size}, too small for a window of {span}"
            self.needs_room(need, x, index, all_of([at_least(window.size, 1), none]), message, span=span)
            if (isinstance(padded, int) and not self.ceil_mode) or one is False:
                message = (
                    "the window of {span} is larger than the input, which onnxruntime runs and ONNX does not allow"
                )
                need.prefer(at_least(padded, span), "runtime-disagrees", message, span=span)
            if not self.ceil_mode and window.stride != 1:
                may_be_empty = need.possible(all_of([at_least(window.size, 1), negated(one)]))
                window = window._replace(output=where(one, _count(window), 0) if may_be_empty else _count(window))
            found.append(window)
        return tuple(found)


def _count(window: Window) -> Size:
    """The number of windows, and at least 1. After another pool, it is `max(H//4, 1)` and not a nested maximum."""
    size = window.size
    if isinstance(size, Formula) and len(size.terms) == 1 and size.terms[0].coefficient == 1:
        inner = size.terms[0].operation
        if isinstance(inner, Greater) and isinstance(window.output, Formula):
            a, b = (window.output.replace(inner, operand) for operand in inner.operands)
            return maximum(a, maximum(b, 1))
    return maximum(window.output, 1)


class RuntimeMaxPool(_RuntimePool, pool.MaxPool):
    pass


class RuntimeAvgPool(_RuntimePool, pool.AvgPool):
    pass


class RuntimeUpsample(resize.Upsample):
    def nonempty_axes(self, rank: int) -> range:
        return range(0 if self.scale else rank)


class RuntimePad(border.Pad):
    def nonempty_axes(self, rank: int) -> range:
        return range(0) if self.mode == "zeros" else super().nonempty_axes(rank)


class RuntimeCrop(border.Crop):
    def nonempty_axes(self, rank: int) -> range:
        return range(0)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        return self.shaped(x[0], self.channels(x), (window.output for window in self.windows(x)))


class RuntimeInstanceNorm(norm.InstanceNorm):
    def nonempty_axes(self, rank: int) -> range:
        return range(1, 2)


class RuntimeExpand(arithmetic.Expand):
    def check_minimums(self, need: Needs) -> None:
        """A size may be 0, and the builder rules out a negative one."""


class RuntimeSplit(merge.Split):
    def check_minimums(self, need: Needs) -> None:
        """As for `RuntimeExpand`."""


_VARIANTS = (
    RuntimeMaxPool,
    RuntimeAvgPool,
    RuntimeUpsample,
    RuntimePad,
    RuntimeCrop,
    RuntimeInstanceNorm,
    RuntimeExpand,
    RuntimeSplit,
)


def runtime_variant(name: str) -> LayerType:
    """The built-in layer of this name, with its class replaced if onnxruntime takes more sizes."""
    kind = registry().types[name]
    return kind._replace(cls=next((cls for cls in _VARIANTS if kind.cls in cls.__bases__), kind.cls))


def restore_built_in(node: Node) -> None:
    """Give a solved node the built-in layer again, which is what runs and converts, and note where it cannot run."""
    if node.layer is None or not node.solved:
        return
    if isinstance(node.layer, _VARIANTS):
        node.layer = registry().types[node.type].cls(node.layer.dialect, node.layer.rank, **node.layer.given)
    inputs, outputs = node.input_shapes, tuple(y.shape or () for y in node.outputs)
    if any(0 in shape for shape in {"slice": inputs, "concat": outputs}.get(node.type, (*inputs, *outputs))):
        node.shape_only = f"`{node.type}` of an empty tensor"
        if not node.layer.weights(*inputs):  # it has no windows to speak of either
            node.layer = ShapeOnly(node.layer.dialect, 0, outputs)
    elif isinstance(node.layer, pool._Pool) and any(window.output == 0 for window in node.layer.windows(*inputs)):
        node.shape_only = f"`{node.type}` of an input that is smaller than its window"
