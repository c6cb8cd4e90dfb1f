"""Activations by name: the `activation` layer, and that option of convolutions and dense layers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from convspec.dims import Shape
from convspec.layers import activation, curves, rectifiers, softmax
from convspec.layers.activation import Nameable, Unary
from convspec.layers.arrays import Array
from convspec.layers.base import Layer, types_in
from convspec.layers.needs import Needs
from convspec.layers.options import Choice, option
from convspec.layers.window import Window

if TYPE_CHECKING:
    from convspec.writers.code.step import Step
    from convspec.writers.code.value import Value


FAMILIES = (activation, rectifiers, curves, softmax)
ACTIVATIONS = {cls.name: cls for module in FAMILIES for cls in types_in(vars(module)) if issubclass(cls, Nameable)}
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

    def apply(self, x: Array) -> Array:
        return named_activation(self.activation, self).apply(x)

    def write(self, step: Step) -> Value:
        y: Value = step.translated(named_activation(self.activation, self))
        return y


class Activated(Layer):
    """A layer with an `activation` option."""

    activation: str | None = option(_ACTIVATION, "An activation to apply to the result.", None)

    def activate(self, x: Array) -> Array:
        """It may overwrite `x`."""
        return named_activation(self.activation, self).forward_in_place({}, x) if self.activation else x


def named_activation(name: str, owner: Layer) -> Unary:
    settings = {"slope": owner.dialect.leaky_slope_as_activation} if name == rectifiers.LeakyReLU.name else {}
    return ACTIVATIONS[name](owner.dialect, owner.rank, **settings)
