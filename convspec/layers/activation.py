"""What every activation shares, and the two that pass their input on."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from convspec.layers.arrays import Array, Weights
from convspec.layers.base import Alias, Pointwise
from convspec.layers.dialects import Refusal
from convspec.layers.needs import Needs
from convspec.layers.options import Number, option

if TYPE_CHECKING:
    from convspec.writers.code.value import Value
    from convspec.writers.keras.step import KerasStep
    from convspec.writers.pytorch.step import TorchStep


class Unary(Pointwise):
    """A function of its input alone, with no weights."""

    per_value = True

    def apply(self, x: Array) -> Array:
        raise NotImplementedError

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return self.apply(inputs[0])

    def forward_in_place(self, weights: Weights, *inputs: Array) -> Array:
        return self.apply(inputs[0])


class Nameable(Unary):
    """An activation that the `activation` option can name. It gives these names, or writes its own code."""

    in_pytorch: ClassVar[tuple[str, str]]
    """Its function and its module."""
    in_keras: ClassVar[str]

    def write_pytorch(self, step: TorchStep) -> Value:
        return step.activation(*self.in_pytorch)

    def write_keras(self, step: KerasStep) -> Value:
        return step.activation(self.in_keras)


class Identity(Nameable):
    """Passes its input on."""

    name = "identity"

    def apply(self, x: Array) -> Array:
        return x

    def write_pytorch(self, step: TorchStep) -> Value:
        return step.apply(step.construct("nn.Identity"), step.input) if step.wants_module else step.input

    def write_keras(self, step: KerasStep) -> Value:
        return step.input


class Dropout(Unary):
    """Passes its input on, as at inference time."""

    name = "dropout"
    aliases = (
        *(Alias("dropout1d", ranks=(0, 1)), "dropout2d", "dropout3d"),
        *(Alias(f"spatial_dropout{n}d", ranks=(n,)) for n in (1, 2, 3)),
    )
    rate: float = option(Number(), "The share of values dropped in training.", 0.5, "p")

    def check(self, need: Needs) -> None:
        what, instead = f"a dropout rate of {self.rate}", "use a share from 0 to below 1"
        self.unless_refused(need, Refusal.DROPOUT_OUTSIDE_0_TO_1, 0 <= self.rate <= 1, what, instead, "rate")
        self.unless_refused(need, Refusal.DROPOUT_OF_EVERYTHING, self.rate != 1, what, instead, "rate")

    def apply(self, x: Array) -> Array:
        return x

    def write_pytorch(self, step: TorchStep) -> Value:
        if not 0 <= self.rate <= 1:
            raise step.refuse("its `rate` must be from 0 to 1")
        return step.apply(step.construct("nn.Dropout", {"p": self.rate}), step.input)

    def write_keras(self, step: KerasStep) -> Value:
        if not 0 <= self.rate < 1:
            raise step.refuse("its `rate` must be from 0 to below 1")
        return step.apply(step.construct("layers.Dropout", {"rate": float(self.rate)}), step.input)
