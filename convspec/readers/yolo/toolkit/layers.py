"""The few layers that YOLO modules need beyond the built-in ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from convspec.dims import Shape, Size, divisible, fixed, minimum, product
from convspec.layers.arrays import Array, Weights, np
from convspec.layers.base import Layer, Pointwise
from convspec.layers.conv import Conv
from convspec.layers.needs import Needs
from convspec.layers.options import Integer, option
from convspec.layers.registry import LayerType


class ConvNorm(Conv):
    """A convolution and the batch norm after it. They are one layer here because a model has hundreds."""

    name = "conv_norm"

    def prepare(self) -> None:
        self.bias = False

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        return super().weights(*inputs) | dict.fromkeys(("norm.weight", "norm.bias"), (self.filters,))

    def as_built_in(self) -> dict[str, tuple[str, Mapping[str, Any]]]:
        return {"conv": ("conv2d", self.given | {"bias": False}), "norm": ("batch_norm", {})}

    def finish(self, y: Array, weights: Weights) -> Array:
        return np.asarray(y * weights["norm.weight"][:, None, None] + weights["norm.bias"][:, None, None])


class BoxBins(Layer):
    """Turns each of four box sides from a distribution over bins into a distance. Later channels pass."""

    name = "box_bins"
    bins: int = option(Integer(), "The bins for each side.")

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        batch, channels, places = inputs[0]
        return batch, channels - 4 * (self.bins - 1), places

    def weights(self, *inputs: Shape) -> dict[str, Shape]:
        return {"weight": (self.bins,)}

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        sides, rest = np.split(inputs[0], [4 * self.bins], 1)
        distances = np.moveaxis(sides.reshape(len(sides), 4, self.bins, -1), 2, -1) @ weights["weight"]
        return np.concatenate([distances, rest], 1)


class StandIn(Pointwise):
    """Has the shape and the parameter count of a part whose values are not modelled, such as one that reads text."""

    name = "stand_in"
    stands_in = True
    count: Size | None = option(Integer(0), "The number of parameters, if it is known.", None)
    filters: Size | None = option(Integer(), "The output's channels. The default is the input's.", None)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        return x if self.filters is None else (x[0], self.filters, *x[2:])

    def params(self, *inputs: Shape) -> Any:
        return self.count

    def macs(self, output: Shape, *inputs: Shape) -> Any:
        return None if self.count is None else 0

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        return x if self.filters is None else x[:, :1].repeat(fixed(self.filters), 1)


class Attention(Layer):
    """Stands in for attention: it parts queries, keys and values by head and area, and passes the values on."""

    name = "attention"
    stands_in = True
    heads: Size = option(Integer(), "The number of heads.")
    filters: Size = option(Integer(), "The channels of the values.")
    areas: int = option(Integer(), "How many equal runs of positions attend separately.", 1)

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        (x,) = inputs
        if self.areas > 1:
            message = "the map is {height}×{width}, which does not divide into {areas} areas"
            whole = divisible(product(x[2:]), self.areas)
            need(whole, "not-divisible", message, option="area", height=x[2], width=x[3], areas=self.areas)
        return (x[0], self.filters, *x[2:])

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        (x,) = inputs
        heads = fixed(self.heads)
        parted = x.reshape(len(x), heads, x.shape[1] // heads, self.areas, -1)
        return parted[:, :, -fixed(self.filters) // heads :].reshape(len(x), -1, *x.shape[2:])


class Decoder(StandIn):
    """Stands in for a transformer decoder: a box, a score and a class for the best pairs of position and class."""

    name = "decoder"
    queries: int = option(Integer(), "The most pairs that are given.")
    classes: int = option(Integer(), "The number of classes.")

    def shape(self, need: Needs, *inputs: Shape) -> Shape:
        batch, _, places = inputs[0]
        return batch, minimum(places * self.classes, self.queries), 6

    def windows(self, *inputs: Shape) -> None:
        return None

    def macs(self, output: Shape, *inputs: Shape) -> Any:
        return None

    def forward(self, weights: Weights, *inputs: Array) -> Array:
        pairs = inputs[0][:, 0, : self.queries].repeat(min(self.classes, self.queries), 1)
        return pairs[:, : self.queries, None].repeat(6, 2)


CONV_NORM = LayerType(ConvNorm.name, ConvNorm, 2)
BOX_BINS, STAND_IN, ATTENTION, DECODER = (LayerType(cls.name, cls) for cls in (BoxBins, StandIn, Attention, Decoder))
