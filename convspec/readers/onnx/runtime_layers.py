"""Layers at the sizes where onnxruntime runs them and a spec does not: empty tensors, and windows past the input."""

from __future__ import annotations

from functools import cache
from typing import Any

from convspec.dims import Condition, Shape, Size, all_of, any_of, at_least, equal, maximum, negated
from convspec.dims.cases import where
from convspec.dims.formula import Formula
from convspec.dims.operations import Greater
from convspec.graph import Node
from convspec.layers import arithmetic, border, conv, merge, norm, pool, resize
from convspec.layers.base import Layer, axis_name
from convspec.layers.needs import Needs
from convspec.layers.registry import LayerType, registry
from convspec.layers.shape_only import ShapeOnly
from convspec.layers.window import Window
from convspec.layers.windowed import Windowed


class _TakesEmpty(Layer):
    def nonempty_axes(self, rank: int) -> range:
        return range(0)


class _Pooling(_TakesEmpty):
    """It takes an empty tensor only if the batch is empty."""

    def require_values(self, need: Needs, x: Shape) -> None:
        for axis, size in enumerate(x[1:], start=1):
            fits, name = any_of([at_least(size, 1), equal(x[0], 0)]), axis_name(axis, x, self.dialect)
            need(fits, "input-too-small", "the {name} would be {size}", axis=axis, name=name, size=size)


class _Pool(_Pooling, pool._Pool):
    """A pool as in onnxruntime, which rounds the number of windows towards zero and lets it be 0.

    So an input that is short of one window by less than a stride gets one, and by less than two gets none.
    """

    def fitted(self, need: Needs, x: Shape) -> tuple[Window, ...]:
        self.require_values(need, x)
        if self.pads_same:
            return super().fitted(need, x)
        found = []
        for index, window in enumerate(self.windows(x)):
            padded, span = window.size + window.before + window.after, window.span
            one, none = (at_least(padded + times * window.stride - 1, span) for times in (1, 2))
            message = "the {name} is {size}, too small for a window of {span}"
            self.needs_room(need, x, index, none, message, span=span)
            if (isinstance(padded, int) and not self.ceil_mode) or one is False:
                message = (
                    "the window of {span} is larger than the input, which onnxruntime runs and ONNX does not allow"
                )
                need.prefer(at_least(padded, span), "runtime-disagrees", message, span=span)
            if not self.ceil_mode and window.stride != 1:
                may_be_empty = need.possible(all_of([any_of([at_least(window.size, 1), equal(x[0], 0)]), negated(one)]))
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


class _GlobalPool(_Pooling, pool._Global):
    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        self.require_values(need, inputs[0])
        return super().shape(need, *inputs)


class _Convolution(_TakesEmpty, Windowed):
    """Padding alone may fill its windows, but it must have one."""

    def fitted(self, need: Needs, x: Shape) -> tuple[Window, ...]:
        for index, window in enumerate(windows := super().fitted(need, x)):
            if window.output == window.size:
                self.needs_room(need, x, index, at_least(window.size, 1), "the {name} would be {size}")
        return windows


class _Upsample(resize.Upsample):
    def nonempty_axes(self, rank: int) -> range:
        return range(0 if self.scale else rank)


class _Pad(_TakesEmpty, border.Pad):
    def needs_room(self, need: Needs, x: Shape, index: int, fits: Condition, message: str, **values: Any) -> None:
        """Nothing is reflected in an empty tensor."""
        super().needs_room(need, x, index, any_of([fits, *(equal(size, 0) for size in x)]), message, **values)


class _Crop(_TakesEmpty, border.Crop):
    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        return self.shaped(x[0], self.channels(x), (window.output for window in self.windows(x)))


class _TakesZero(Layer):
    def check_minimums(self, need: Needs) -> None:
        """A size among its options may be 0, and the builder rules out a negative one."""


_CHANGES: dict[tuple[type[Layer], ...], type[Layer]] = {
    (pool._Pool,): _Pool,
    (pool._Global,): _GlobalPool,
    (conv.Conv, conv.ConvTranspose): _Convolution,
    (resize.Upsample,): _Upsample,
    (border.Pad,): _Pad,
    (border.Crop,): _Crop,
    (norm.InstanceNorm, norm.LocalResponseNorm, resize._Shuffle): _TakesEmpty,
    (arithmetic.Expand, merge.Split): _TakesZero,
}


@cache
def _changed(cls: type[Layer]) -> type[Layer]:
    change = next((change for bases, change in _CHANGES.items() if issubclass(cls, bases)), None)
    return cls if change is None else type(cls.__name__, (change, cls), {})


def runtime_variant(name: str) -> LayerType:
    """The built-in layer of this name, with its class changed if onnxruntime takes more sizes."""
    kind = registry().types[name]
    return kind._replace(cls=_changed(kind.cls))  # type: ignore[arg-type]  # a class is hashable


def restore_built_in(node: Node) -> None:
    """Give a node the built-in layer again, which is what runs and converts, and note where it cannot run."""
    if node.layer and isinstance(node.layer, (*_CHANGES.values(),)):
        node.layer = registry().types[node.type].cls(node.layer.dialect, node.layer.rank, **node.layer.given)
    if node.layer is None or not node.solved:
        return
    inputs, outputs = node.input_shapes, tuple(y.shape or () for y in node.outputs)
    if any(0 in shape for shape in {"slice": inputs, "concat": outputs}.get(node.type, (*inputs, *outputs))):
        node.shape_only = f"`{node.type}` of an empty tensor"
        if not node.layer.weights(*inputs):  # it has no windows to speak of either
            node.layer = ShapeOnly(node.layer.dialect, 0, outputs)
    elif isinstance(node.layer, pool._Pool) and any(window.output == 0 for window in node.layer.windows(*inputs)):
        node.shape_only = f"`{node.type}` of an input that is smaller than its window"
