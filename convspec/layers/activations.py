"""Activations, as layers and by name."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

from convspec.dims import Shape, Size, any_of, equal, fixed
from convspec.layers.arrays import Array, Refused, Weights, erf, np, real_axes
from convspec.layers.axes import AxisMap, Edge
from convspec.layers.base import Layer, Pointwise
from convspec.layers.dialects import Refusal
from convspec.layers.needs import DeclaredSize, Needs
from convspec.layers.options import Choice, Integer, ListOf, Number, OptionError, Schema, option
from convspec.layers.window import Window
from convspec.layers.writing import KerasWriteStep, TorchWriteStep, Value, WriteStep


class Unary(Pointwise):
    """A function of its input alone, with no weights."""

    per_value = True
    in_pytorch: ClassVar[tuple[str, str]]
    """Its function and its module. Keras has it under its `name`."""

    def apply(self, x: Array) -> Array:
        raise NotImplementedError

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        return self.apply(inputs[0])

    def forward_in_place(self, weights: Weights, *inputs: Array) -> Array:
        return self.apply(inputs[0])

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        return step.activation(*self.in_pytorch)

    def write_keras(self, step: KerasWriteStep) -> Value:
        return step.activation(self.name)


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 * np.tanh(0.5 * x) + 0.5)


def _softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(x, 0))


def _hard_swish(x: Array) -> Array:
    return np.asarray(x * np.clip(x + 3, 0, 6) / 6)


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def _leaky(x: Array, slope: float | Array) -> Array:
    return np.where(x > 0, x, slope * x)


def _plain(name: str, doc: str, module: str, function: Callable[[Array], Any], **more: Any) -> type[Unary]:
    """An activation with no options. `module` is its name in `torch.nn`."""
    home = "torch" if name in ("sigmoid", "tanh") else "F"
    fields = {"name": name, "__doc__": doc, "in_pytorch": (f"{home}.{module.lower()}", f"nn.{module}"), **more}
    return type(module, (Unary,), fields | {"apply": lambda _, x: np.asarray(function(x))})


_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
PLAIN = (
    _plain("selu", "An ELU scaled to keep mean and variance.", "SELU", lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA)),
    _plain("silu", "`x * sigmoid(x)`.", "SiLU", lambda x: x * _sigmoid(x), aliases=("swish",)),
    _plain("mish", "`x * tanh(softplus(x))`.", "Mish", lambda x: x * np.tanh(_softplus(x))),
    _plain("sigmoid", "`1 / (1 + exp(-x))`.", "Sigmoid", _sigmoid),
    _plain("hard_swish", "`x * relu6(x + 3) / 6`.", "Hardswish", _hard_swish, aliases=("hard_silu",)),
    _plain("tanh", "The hyperbolic tangent.", "Tanh", lambda x: np.tanh(x)),
    _plain("softplus", "`log(1 + exp(x))`.", "Softplus", _softplus, only_as={"beta": 1, "threshold": 20}),
    _plain("softsign", "`x / (1 + |x|)`.", "Softsign", lambda x: x / (1 + np.abs(x))),
)
globals().update({cls.__name__: cls for cls in PLAIN})  # where pickle looks for them


class Identity(Unary):
    """Passes its input on."""

    name = "identity"

    def apply(self, x: Array) -> Array:
        return x

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        return step.apply(step.construct("nn.Identity"), step.input) if step.wants_module else step.input

    def write_keras(self, step: KerasWriteStep) -> Value:
        return step.input


class _Clipping(Unary):
    def bounds(self) -> tuple[float, float]:
        raise NotImplementedError

    def apply(self, x: Array) -> Array:
        return x.clip(*self.bounds())

    def forward_in_place(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        x.clip(*self.bounds(), out=x)
        return x


class ReLU(_Clipping):
    """`max(x, 0)`."""

    name = "relu"
    max_value: float | None = option(Number(), "The highest value, as in Keras.", None)
    negative_slope: float = option(Number(), "The slope below the threshold, as in Keras.", 0)
    threshold: float = option(Number(), "Values up to this give 0, or follow the slope, as in Keras.", 0)

    def prepare(self) -> None:
        for key in self.given:
            if self.option(key) < 0:
                raise OptionError(f"`{key}` must not be negative", key)

    def bounds(self) -> tuple[float, float]:
        return 0, math.inf if self.max_value is None else self.max_value

    @property
    def only_clips(self) -> bool:
        return not self.negative_slope and not self.threshold

    def apply(self, x: Array) -> Array:
        y = super().apply(x)
        return y if self.only_clips else np.where(x > self.threshold, y, self.negative_slope * (x - self.threshold))

    def forward_in_place(self, weights: Weights, *inputs: Array) -> Array:
        return super().forward_in_place(weights, *inputs) if self.only_clips else self.apply(inputs[0])

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        if self.threshold:
            y = step.mapped(step.input, "F.threshold", float(self.threshold), 0.0)
            if self.negative_slope:
                below = step.clipped(step.combined("subtract", [step.input, self.threshold]), None, 0)
                y = step.combined("add", [y, step.combined("multiply", [self.negative_slope, below])])
        elif self.negative_slope:
            y = step.activation("F.leaky_relu", "nn.LeakyReLU", negative_slope=float(self.negative_slope))
        else:
            y = step.activation("F.relu", "nn.ReLU")
        return step.clipped(y, None, self.max_value)

    def write_keras(self, step: KerasWriteStep) -> Value:
        if self.max_value is None and self.only_clips:
            return step.activation("relu")
        below = {"negative_slope": self.negative_slope or None, "threshold": self.threshold or None}
        return step.apply(step.construct("layers.ReLU", max_value=self.max_value, **below), step.input)


class ReLU6(_Clipping):
    """`min(max(x, 0), 6)`."""

    name = "relu6"
    in_pytorch = "F.relu6", "nn.ReLU6"

    def bounds(self) -> tuple[float, float]:
        return 0, 6


class Clip(_Clipping):
    """Limits values to a range."""

    name = "clip"
    aliases = ("clamp",)
    min: float | None = option(Number(), "The lowest value.", None, "min_val")
    max: float | None = option(Number(), "The highest value.", None, "max_val")

    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    def write(self, step: WriteStep) -> Value:
        return step.clipped(step.input, self.min, self.max)


class HardTanh(_Clipping):
    """Limits values to a range that is not empty, by default from -1 to 1."""

    name = "hard_tanh"
    min: float = option(Number(), "The lowest value.", -1, "min_val")
    max: float = option(Number(), "The highest value.", 1, "max_val")

    def prepare(self) -> None:
        if self.min >= self.max:
            key = "min" if "min" in self.given else "max"
            raise OptionError(f"the lowest value, {self.min}, must be below the highest, {self.max}", key)

    def bounds(self) -> tuple[float, float]:
        return self.min, self.max

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        return step.activation("F.hardtanh", "nn.Hardtanh", min_val=float(self.min), max_val=float(self.max))

    def write_keras(self, step: KerasWriteStep) -> Value:
        return step.activation("hard_tanh") if self.bounds() == (-1, 1) else step.clipped(step.input, *self.bounds())


class LeakyReLU(Unary):
    """`x`, or `slope * x` below 0."""

    name = "leaky_relu"
    slope: float = option(Number(), "0.01; in Keras 0.3, or 0.2 as an `activation`.", None, "negative_slope alpha")

    def prepare(self) -> None:
        if self.slope is None:
            self.slope = self.dialect.leaky_slope

    def check(self, need: Needs) -> None:
        what, instead = "a negative slope", "use a positive one, which keeps the values below 0 negative"
        self.unless_refused(need, Refusal.NEGATIVE_SLOPE, self.slope >= 0, what, instead, "slope")

    def apply(self, x: Array) -> Array:
        return _leaky(x, self.slope)

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        return step.activation("F.leaky_relu", "nn.LeakyReLU", negative_slope=float(self.slope))

    def write_keras(self, step: KerasWriteStep) -> Value:
        x = step.input
        if self.slope == 0.2:
            return step.activation("leaky_relu")
        if self.slope >= 0:
            return step.apply(step.construct("layers.LeakyReLU", {"slope": float(self.slope)}), x)
        below = step.combined("multiply", [step.clipped(x, None, 0), self.slope - 1])  # the layer refuses such a slope
        return step.combined("add", [x, below])


class PReLU(Pointwise):
    """A leaky ReLU with learned slopes: one in all, or in Keras one for each element of a sample."""

    name = "prelu"
    per_value = True
    num_parameters: Size | None = option(Integer(), "1, or the number of channels for a slope each.", None)
    shared_axes: tuple[Size, ...] | None = option(
        ListOf(Integer()), "Axes along which the slope is shared, as in Keras.", None
    )

    @property
    def per_element(self) -> bool:
        return self.num_parameters is None and (self.dialect.prelu_per_element or self.shared_axes is not None)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        for axis in self.shared_axes or ():
            self.axis_in(need, axis, len(x), "shared_axes")
        if (count := self.num_parameters) is not None:
            actual, message = self.channels(x) if len(x) > 1 else 1, "{declared} slopes do not fit {actual} channels"
            fits = any_of([equal(count, 1), equal(count, actual)])
            need(
                fits, "shape-mismatch", message, option="num_parameters", stops=False, about=DeclaredSize(actual, count)
            )
        return x

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        if self.per_element:
            shared = self.shared_axes or ()
            return {"weight": tuple(1 if axis in shared else n for axis, n in enumerate(inputs[0][1:], start=1))}
        return {"weight": (1 if self.num_parameters is None else self.num_parameters,)}

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,), slope = inputs, weights["weight"]
        real_axes(x, set(self.shared_axes or ()))
        if x.ndim < 2:
            if slope.size > 1:
                raise Refused("there are no channels to give a slope each")
            slope = slope.reshape(())
        elif not self.per_element and not self.dialect.channels_last:
            slope = slope.reshape(-1, *[1] * (x.ndim - 2))
        return _leaky(x, np.broadcast_to(slope, x.shape))

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        x, slopes = step.input, self._fixed_slopes(step)
        if self.per_element:
            y = step.apply(step.construct("ElementwisePReLU", {"shape": slopes}), step.as_written(x))
        else:
            y = step.apply(step.construct("nn.PReLU", {"channels": slopes[0]}), x if slopes == (1,) else step.native(x))
        step.keep("weight")
        return y

    def write_keras(self, step: KerasWriteStep) -> Value:
        x, slopes = step.input, self._fixed_slopes(step)
        if x.rank < 2:
            raise step.refuse("it needs a batch axis and at least one more")
        if self.per_element:
            x = step.as_written(x)
        else:
            x, slopes = step.native(x), (*[1] * (x.rank - 2), *slopes)
        shared = tuple(axis for axis, n in enumerate(slopes, start=1) if n == 1)
        x = step.known(x, [x.order[axis] for axis in range(1, x.rank) if axis not in shared], "the shape of its slopes")
        y = step.apply(step.construct("layers.PReLU", shared_axes=shared or None), x)
        step.keep("weight", shape=slopes)
        return y

    def _fixed_slopes(self, step: WriteStep) -> tuple[int, ...]:
        return tuple(step.each_fixed(self.weights(step.input.shape)["weight"], "the shape of its slopes"))


class ELU(Unary):
    """`x`, or `alpha * (exp(x) - 1)` below 0."""

    name = "elu"
    alpha: float = option(Number(), "The limit below 0, negated.", 1)

    def apply(self, x: Array) -> Array:
        return _elu(x, self.alpha)

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        return step.activation("F.elu", "nn.ELU", alpha=None if self.alpha == 1 else float(self.alpha))

    def write_keras(self, step: KerasWriteStep) -> Value:
        if self.alpha == 1:
            return step.activation("elu")
        return step.apply(step.construct("layers.ELU", {"alpha": float(self.alpha)}), step.input)


class GELU(Unary):
    """`x` times the normal distribution function of `x`."""

    name = "gelu"
    approximate: str = option(Choice("none", "tanh"), "Whether to use the `tanh` approximation.", "none")

    def apply(self, x: Array) -> Array:
        if self.approximate == "tanh":
            return np.asarray(0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
        return np.asarray(0.5 * x * (1 + erf(x / math.sqrt(2))))

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        return step.activation("F.gelu", "nn.GELU", approximate="tanh" if self.approximate == "tanh" else None)

    def write_keras(self, step: KerasWriteStep) -> Value:
        if self.approximate == "tanh":
            return step.mapped(step.input, "ops.gelu", approximate=True)
        return step.activation("gelu")


class HardSigmoid(Unary):
    """`slope * x + 1/2`, limited to 0 and 1."""

    name = "hard_sigmoid"
    slope: float = option(Number(), "1/6, or 0.2 in ONNX.", None, "alpha")

    def prepare(self) -> None:
        if self.slope is None:
            self.slope = self.dialect.hard_sigmoid_slope

    def apply(self, x: Array) -> Array:
        return np.clip(self.slope * x + 0.5, 0, 1)

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        if self.slope == 1 / 6:
            return step.activation("F.hardsigmoid", "nn.Hardsigmoid")
        scaled = step.combined("multiply", [self.slope, step.input])
        return step.clipped(step.combined("add", [scaled, 0.5]), 0, 1)

    def write_keras(self, step: KerasWriteStep) -> Value:
        if self.slope == 1 / 6:
            return step.activation("hard_sigmoid")
        line = step.apply(step.construct("layers.Rescaling", {"slope": self.slope}, offset=0.5), step.input)
        return step.mapped(line, "ops.clip", 0.0, 1.0)


# Along an axis


class _OneAxis(Integer):
    """Keras's softmax takes a list of axes too."""

    def schema(self) -> Schema:
        return ListOf(Integer(self.minimum)).schema()

    def convert(self, value: Any, rank: int) -> Any:
        axis, *others = ListOf(Integer(self.minimum)).convert(value, rank)
        if others:
            raise OptionError("can name only one axis; merge them with `reshape` first, and part them again after")
        return axis


class LogSoftmax(Unary):
    """The logarithm of `softmax`."""

    name = "log_softmax"
    per_value = False
    axis: Size | None = option(
        _OneAxis(None),
        "The axis: the channels, but 0 at rank 3 in PyTorch, and the last in Keras and ONNX.",
        None,
        "dim",
    )

    def along(self, rank: int) -> int:
        if self.axis is not None:
            return fixed(self.axis)
        if self.dialect.softmax_last or self.dialect.channels_last:
            return -1
        if rank == 3 and self.dialect.name == "pytorch":  # `nn.Softmax()` takes three axes for one unbatched image
            return 0
        return self.axis_or_channels(None, rank)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        self.axis_in(need, self.along(len(inputs[0])), len(inputs[0]))
        return inputs[0]

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        rank = len(inputs[0])
        return super().windows(*inputs) if self.along(rank) % rank in (0, self.channel_axis % rank) else None

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return AxisMap(axis)

    def normalised_axes(self, rank: int) -> tuple[int, ...]:
        return (self.along(rank) % rank,)

    def apply(self, x: Array) -> Array:
        (axis,) = real_axes(x, [self.along(x.ndim)])
        shifted = x - x.max(axis, keepdims=True)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        return step.activation("F.log_softmax", "nn.LogSoftmax", dim=self.real_axis(step.input))

    def write_keras(self, step: KerasWriteStep) -> Value:
        x, axis = step.input, self.real_axis(step.input)
        return step.activation("log_softmax") if axis == x.rank - 1 else step.mapped(x, "ops.log_softmax", axis=axis)

    def real_axis(self, x: Value) -> int:
        return int(x.axis(self.along(x.rank)))


class Softmax(LogSoftmax):
    """Turns one axis into probabilities."""

    name = "softmax"

    def apply(self, x: Array) -> Array:
        return np.asarray(np.exp(super().apply(x)))

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        return step.activation("F.softmax", "nn.Softmax", dim=self.real_axis(step.input))

    def write_keras(self, step: KerasWriteStep) -> Value:
        x, axis = step.input, self.real_axis(step.input)
        if axis == x.rank - 1:
            return step.activation("softmax")
        return step.apply(step.construct("layers.Softmax", axis=axis), x)


# By name: Keras's `Activation`, and the `activation` option of convolutions and dense layers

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
