"""Layers that have a shape and no values: one that a reader has worked out, and one that is taken on trust."""

from __future__ import annotations

from convspec.dims import Shape, Size, fixed
from convspec.layers.arrays import Array, Weights, np
from convspec.layers.base import Layer, Pointwise
from convspec.layers.dialects import Dialect
from convspec.layers.needs import Needs
from convspec.layers.options import Integer, ListOf, OrNull, option
from convspec.layers.reshape import filled_in


class ShapeOnly(Layer):
    """An operator whose shape rule is in its reader. It is checked in full, but cannot be run or converted."""

    name = "shape_only"
    arity = (0, None)

    def __init__(self, dialect: Dialect, rank: int, /, shapes: tuple[Shape, ...]) -> None:
        super().__init__(dialect, rank)
        self.shapes = shapes

    def shape(self, need: Needs, *inputs: Shape) -> Shape | list[Shape]:
        return self.shapes[0] if len(self.shapes) == 1 else list(self.shapes)

    def macs(self, output: Shape, *inputs: Shape) -> int | None:
        return None


class ShapeOnlyPointwise(ShapeOnly, Pointwise):  # type: ignore[misc]
    """Each value of its output depends on one value of its first input, in the same place."""

    per_value = True

    def macs(self, output: Shape, *inputs: Shape) -> int | None:
        return 0


class Opaque(Layer):
    """Stands for a layer that convspec lacks. Its shape is taken on trust, so the result is `partial`."""

    name = "opaque"
    arity = (1, None)
    on_trust = True
    role = "regroups"
    declared_shape: tuple[Size | None, ...] | None = option(
        ListOf(OrNull(Integer())),
        "The output's shape; `_` keeps the size at that position. The default is the input's.",
        None,
        key="shape",
    )
    declared_params: Size = option(Integer(0), "The number of parameters.", 0, key="params")

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        return filled_in(need, self.declared_shape or inputs[0], inputs[0])

    def params(self, *inputs: Shape) -> Size:
        return self.declared_params

    def macs(self, output: Shape, *inputs: Shape) -> None:
        return None

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        """Zeros of the declared shape, so that the layers after it can still be confirmed."""
        x = inputs[0]
        sizes = enumerate(self.declared_shape or x.shape)
        return np.zeros([x.shape[axis] if size is None else fixed(size) for axis, size in sizes], x.dtype)
