"""Layers that hold a matrix."""

from __future__ import annotations

from convspec.dims import Shape, Size, product
from convspec.layers.activations import Activated
from convspec.layers.arrays import Array, Refused, Weights, np
from convspec.layers.axes import REDUCED, AxisMap, Edge
from convspec.layers.base import Layer
from convspec.layers.dialects import Refusal
from convspec.layers.needs import Needs
from convspec.layers.options import Flag, Integer, option
from convspec.layers.window import Window
from convspec.layers.writing import KerasWriteStep, TorchWriteStep, Value, WriteStep


class Dense(Activated):
    """Multiplies the last axis by a learned matrix."""

    name = "dense"
    aliases = ("linear",)
    units: Size = option(Integer(), "The size of the output's last axis.", aliases="out_features")
    bias: bool = option(Flag(), "Whether a learned offset is added.", True, "use_bias")
    in_features: Size | None = option(Integer(), "The size of the input's last axis, checked if given.", None)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        need(len(x) > 0, "shape-mismatch", "`dense` needs an axis to multiply, but gets a scalar")
        self.unless_refused(
            need, Refusal.DENSE_OF_VECTOR, len(x) > 1, "a dense layer with no batch axis", "add one", "units"
        )
        if self.in_features is not None:
            found = "{actual} features come in"
            need.as_declared("in_features", self.in_features, x[-1], found, axis=len(x) - 1, stops=False)
        return (*x[:-1], self.units)

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        features = inputs[0][-1] if self.in_features is None else self.in_features
        weight = (features, self.units) if self.dialect.dense_inputs_first else (self.units, features)
        return {"weight": weight} | ({"bias": (self.units,)} if self.bias else {})

    def macs(self, output: Shape, *inputs: Shape) -> Size:
        return product(inputs[0]) * self.units

    def windows(self, *inputs: Shape) -> tuple[Window, ...] | None:
        return self.unmoved(inputs[0]) if self.dialect.channels_last else None

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return REDUCED if axis == len(edge.x) - 1 else AxisMap(axis)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        y = inputs[0] @ (weights["weight"] if self.dialect.dense_inputs_first else weights["weight"].T)
        return self.activate(y + weights["bias"] if self.bias else y)

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        x = _last_axis_last(step, step.input)
        sizes = {
            "in_features": step.fixed(x.shape[-1], "the number of input features"),
            "out_features": step.fixed(self.units, "`units`"),
        }
        y = step.apply(step.construct("nn.Linear", sizes, bias=self.bias), x, step.shape)
        step.keep("weight", axes=(1, 0) if self.dialect.dense_inputs_first else None)
        step.keep("bias")
        return step.activated(self, y)

    def write_keras(self, step: KerasWriteStep) -> Value:
        if step.input.rank < 2:
            raise step.refuse("it needs a batch axis and at least one more")
        x = step.known(_last_axis_last(step, step.input), [-1], "the number of input features")
        units = {"units": step.fixed(self.units, "`units`")}
        y = step.apply(step.construct("layers.Dense", units, use_bias=self.bias, activation=None), x, step.shape)
        step.keep("weight", axes=None if self.dialect.dense_inputs_first else (1, 0))
        step.keep("bias")
        return step.activated(self, y)


def _last_axis_last(step: WriteStep, x: Value) -> Value:
    return x if x.axis(-1) == x.rank - 1 else step.as_written(x)


class Embedding(Layer):
    """Looks up a learned vector for each index, along a new last axis."""

    name = "embedding"
    role = "looks_up"
    num_embeddings: Size = option(
        Integer(), "The number of different indices.", aliases="input_dim vocabulary vocab_size"
    )
    embedding_dim: Size = option(Integer(), "The length of each vector.", aliases="output_dim units")

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        return (*inputs[0], self.embedding_dim)

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        return {"weight": (self.num_embeddings, self.embedding_dim)}

    def axis_map(self, axis: int, edge: Edge) -> AxisMap:
        return AxisMap(axis)

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        indices = inputs[0].astype(np.intp)
        if (indices != inputs[0]).any() or indices.min() < 0 or indices.max() >= len(weights["weight"]):
            raise Refused(f"its input must hold whole numbers from 0 to {len(weights['weight']) - 1}")
        return np.asarray(weights["weight"][indices])

    def write_pytorch(self, step: TorchWriteStep) -> Value:
        x = step.as_written(step.input)
        return self._look_up(step, "nn.Embedding", step.emit(f"{x.code}.long()", x))

    def write_keras(self, step: KerasWriteStep) -> Value:
        return self._look_up(step, "layers.Embedding", step.as_written(step.input))

    def _look_up(self, step: WriteStep, kind: str, indices: Value) -> Value:
        sizes = {name: step.fixed(self.option(name), f"`{name}`") for name in ("num_embeddings", "embedding_dim")}
        y = step.apply(step.construct(kind, sizes), indices, step.shape)
        step.keep("weight")
        return y
