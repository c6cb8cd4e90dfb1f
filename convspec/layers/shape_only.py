"""The layer for a model's operator that has a shape rule and nothing else. The rule itself is in its reader."""

from __future__ import annotations

from convspec.dims import Shape
from convspec.layers.base import Layer, Pointwise
from convspec.layers.dialects import Dialect
from convspec.layers.needs import Needs


class ShapeOnly(Layer):
    """It is checked in full. `run`, `verify` and `convert` name it as what they lack."""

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
