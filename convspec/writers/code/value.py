"""A tensor of the generated code, and where its axes really are."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from convspec.dims import Shape

Order: TypeAlias = tuple[int, ...]


class Value(NamedTuple):
    """A tensor's variable and shape. Axes are transposed only when a layer needs it, so their order may be any."""

    code: str
    shape: Shape
    """In the spec's order."""
    order: Order
    """For each axis of the generated tensor, which of the spec's axes it is."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def real_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order)

    def axis(self, axis: int) -> int:
        """Where the spec's `axis` really is."""
        return self.order.index(axis % self.rank)

    def renumbered(self, axes: Sequence[int]) -> Value:
        """The result of `permute(axes)`, with no code to run: only the spec's numbering of the axes changes."""
        return Value(self.code, tuple(self.shape[axis] for axis in axes), tuple(map(axes.index, self.order)))

    def with_shape(self, shape: Shape | None) -> Value:
        """A template for a result of this shape, if one is given. At another rank its axes are in the spec's order."""
        if shape is None:
            return self
        return self._replace(shape=shape) if len(shape) == self.rank else written(shape)

    def without(self, axes: Collection[int]) -> Value:
        """A template for the result of squeezing or reducing the spec's `axes`."""
        kept = [axis for axis in range(self.rank) if axis not in axes]
        order = tuple(kept.index(axis) for axis in self.order if axis in kept)
        return Value("", tuple(self.shape[axis] for axis in kept), order)


def written(shape: Shape) -> Value:
    """A template for a result whose axes are in the spec's order."""
    return Value("", shape, tuple(range(len(shape))))
