"""The smooth activations, and their hard approximations."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from convspec.layers.activation import Nameable
from convspec.layers.arrays import Array, np
from convspec.layers.options import Choice, Number, option

if TYPE_CHECKING:
    from convspec.writers.code.value import Value
    from convspec.writers.keras.step import KerasStep
    from convspec.writers.pytorch.step import TorchStep


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 * np.tanh(0.5 * x) + 0.5)


def _softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(x, 0))


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def erf(x: Array) -> Array:
    """NumPy has none. Abramowitz and Stegun, 7.1.26: the error is below 1.5e-7."""
    t = 1 / (1 + 0.3275911 * np.abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return np.asarray(np.sign(x) * (1 - series * np.exp(-x * x)))


class ELU(Nameable):
    """`x`, or `alpha * (exp(x) - 1)` below 0."""

    name = "elu"
    alpha: float = option(Number(), "The limit below 0, negated.", 1)

    def apply(self, x: Array) -> Array:
        return _elu(x, self.alpha)

    def write_pytorch(self, step: TorchStep) -> Value:
        return step.activation("F.elu", "nn.ELU", alpha=None if self.alpha == 1 else float(self.alpha))

    def write_keras(self, step: KerasStep) -> Value:
        if self.alpha == 1:
            return step.activation("elu")
        return step.apply(step.construct("layers.ELU", {"alpha": float(self.alpha)}), step.input)


class SELU(Nameable):
    """An ELU scaled to keep mean and variance."""

    name = "selu"
    in_pytorch = "F.selu", "nn.SELU"
    in_keras = "selu"

    def apply(self, x: Array) -> Array:
        return 1.0507009873554805 * _elu(x, 1.6732632423543772)


class GELU(Nameable):
    """`x` times the normal distribution function of `x`."""

    name = "gelu"
    approximate: str = option(Choice("none", "tanh"), "Whether to use the `tanh` approximation.", "none")

    def apply(self, x: Array) -> Array:
        if self.approximate == "tanh":
            return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
        return np.asarray(0.5 * x * (1 + erf(x / math.sqrt(2))))

    def write_pytorch(self, step: TorchStep) -> Value:
        return step.activation("F.gelu", "nn.GELU", approximate="tanh" if self.approximate == "tanh" else None)

    def write_keras(self, step: KerasStep) -> Value:
        if self.approximate == "tanh":
            return step.mapped(step.input, "ops.gelu", approximate=True)
        return step.activation("gelu")


class SiLU(Nameable):
    """`x * sigmoid(x)`."""

    name = "silu"
    aliases = ("swish",)
    in_pytorch = "F.silu", "nn.SiLU"
    in_keras = "silu"

    def apply(self, x: Array) -> Array:
        return np.asarray(x * _sigmoid(x))


class Mish(Nameable):
    """`x * tanh(softplus(x))`."""

    name = "mish"
    in_pytorch = "F.mish", "nn.Mish"
    in_keras = "mish"

    def apply(self, x: Array) -> Array:
        return np.asarray(x * np.tanh(_softplus(x)))


class Sigmoid(Nameable):
    """`1 / (1 + exp(-x))`."""

    name = "sigmoid"
    in_pytorch = "torch.sigmoid", "nn.Sigmoid"
    in_keras = "sigmoid"

    def apply(self, x: Array) -> Array:
        return _sigmoid(x)


class HardSigmoid(Nameable):
    """`slope * x + 1/2`, limited to 0 and 1."""

    name = "hard_sigmoid"
    slope: float = option(Number(), "1/6, or 0.2 in ONNX.", None, "alpha")

    def prepare(self) -> None:
        if self.slope is None:
            self.slope = self.dialect.hard_sigmoid_slope

    def apply(self, x: Array) -> Array:
        return np.clip(self.slope * x + 0.5, 0, 1)

    def write_pytorch(self, step: TorchStep) -> Value:
        if self.slope == 1 / 6:
            return step.activation("F.hardsigmoid", "nn.Hardsigmoid")
        scaled = step.combined("multiply", [self.slope, step.input])
        return step.clipped(step.combined("add", [scaled, 0.5]), 0, 1)

    def write_keras(self, step: KerasStep) -> Value:
        if self.slope == 1 / 6:
            return step.activation("hard_sigmoid")
        line = step.apply(step.construct("layers.Rescaling", {"slope": self.slope}, offset=0.5), step.input)
        return step.mapped(line, "ops.clip", 0.0, 1.0)


class HardSwish(Nameable):
    """`x * relu6(x + 3) / 6`."""

    name = "hard_swish"
    aliases = ("hard_silu",)
    in_pytorch = "F.hardswish", "nn.Hardswish"
    in_keras = "hard_swish"

    def apply(self, x: Array) -> Array:
        return np.asarray(x * np.clip(x + 3, 0, 6) / 6)


class Tanh(Nameable):
    """The hyperbolic tangent."""

    name = "tanh"
    in_pytorch = "torch.tanh", "nn.Tanh"
    in_keras = "tanh"

    def apply(self, x: Array) -> Array:
        return np.asarray(np.tanh(x))


class Softplus(Nameable):
    """`log(1 + exp(x))`."""

    name = "softplus"
    only_as = {"beta": 1, "threshold": 20}
    in_pytorch = "F.softplus", "nn.Softplus"
    in_keras = "softplus"

    def apply(self, x: Array) -> Array:
        return _softplus(x)


class Softsign(Nameable):
    """`x / (1 + |x|)`."""

    name = "softsign"
    in_pytorch = "F.softsign", "nn.Softsign"
    in_keras = "softsign"

    def apply(self, x: Array) -> Array:
        return np.asarray(x / (1 + np.abs(x)))
