"""The activations that work along an axis."""

from __future__ import annotations

from typing import Any

from convspec.dims import Shape, Size, fixed
from convspec.layers.activations import Unary
from convspec.layers.arrays import Array, np, real_axes
from convspec.layers.axes import AxisMap, Edge
from convspec.layers.needs import Needs
from convspec.layers.options import Integer, ListOf, OptionError, Schema, option
from convspec.layers.window import Window
from convspec.layers.writing import KerasWriteStep, TorchWriteStep, Value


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
