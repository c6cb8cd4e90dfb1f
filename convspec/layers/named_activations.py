"""Activations by name: Keras's `Activation`, and the `activation` option of convolutions and dense layers."""

from __future__ import annotations

from typing import Any

from convspec.dims import Shape
from convspec.layers.activations import ELU, GELU, PLAIN, HardSigmoid, HardTanh, Identity, LeakyReLU, ReLU, ReLU6, Unary
from convspec.layers.arrays import Array
from convspec.layers.axes import AxisMap, Edge
from convspec.layers.base import Layer
from convspec.layers.needs import Needs
from convspec.layers.options import Choice, option
from convspec.layers.softmax import LogSoftmax, Softmax
from convspec.layers.window import Window
from convspec.layers.writing import Value, WriteStep

ACTIVATIONS: dict[str, type[Unary]] = {
    cls.name: cls
    for cls in (Identity, ReLU, ReLU6, HardTanh, LeakyReLU, ELU, GELU, HardSigmoid, *PLAIN, LogSoftmax, Softmax)
}
"""Those that the `activation` option can name."""
_SPELLINGS = {name.replace("_", ""): name for name in ACTIVATIONS} | {
    alias: name for name, cls in ACTIVATIONS.items() for alias in cls.aliases if isinstance(alias, str)
}
_ACTIVATION = Choice(*ACTIVATIONS, **_SPELLINGS, linear="identity")


class Activation(Unary):
    """Applies an activation by name, as Keras's `Activation` does."""

    name = "activation"
    activation: str = option(_ACTIVATION, "Which activation.")

    def prepare(self) -> None:
        self.per_value = ACTIVATIONS[self.activation].per_value

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        return named_activation(self.activation, self).shape(need, *inputs)

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        return named_activation(self.activation, self).windows(*inputs)

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return AxisMap(axis)

    def normalised_axes(self, rank: int) -> tuple[int, ...]:
        return named_activation(self.activation, self).normalised_axes(rank)

    def apply(self, x: Array) -> Array:
        return named_activation(self.activation, self).apply(x)

    def write(self, step: WriteStep) -> Value:
        y: Value = step.translated(named_activation(self.activation, self))
        return y


class Activated(Layer):
    """A layer with an `activation` option."""

    activation: str | None = option(_ACTIVATION, "An activation to apply to the result.", None)

    def normalised_axes(self, rank: int) -> tuple[int, ...]:
        return named_activation(self.activation, self).normalised_axes(rank) if self.activation else ()

    def activate(self, x: Array) -> Array:
        """It may overwrite `x`."""
        return named_activation(self.activation, self).forward_in_place({}, x) if self.activation else x


def named_activation(name: str, owner: Layer) -> Unary:
    """Naming an activation is Keras's way. Its softmax takes the last axis, which in its layout is the channels."""
    cls, dialect = ACTIVATIONS[name], owner.dialect
    settings: dict[str, Any] = {"slope": dialect.leaky_slope_as_activation} if cls is LeakyReLU else {}
    if issubclass(cls, LogSoftmax) and not dialect.softmax_last:
        on_last_axis = owner.rank == 0 or (isinstance(owner, Activated) and not owner.spatial)  # as `dense` works
        settings["axis"] = -1 if on_last_axis else owner.channel_axis
    return cls(dialect, owner.rank, **settings)
