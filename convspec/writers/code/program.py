"""A whole network as a flat list of steps, before anything has a name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any, Generic, TypeAlias, TypeVar

from convspec.analysis.space import SizeSpace
from convspec.checking import require_sound, shapes
from convspec.diagnostics import fault
from convspec.diagnostics.words import listed, quoted
from convspec.dims import NotFixed, Shape, shape_text
from convspec.graph import Node, Origin, Tensor
from convspec.graph.network import Network
from convspec.layers import Array, Layer
from convspec.layers.writing import Order, Value
from convspec.writers import copies_in
from convspec.writers.code.definitions import Definitions
from convspec.writers.code.step import CodeStep, WeightLayout, how_to_fix

S = TypeVar("S", bound=CodeStep, covariant=True)
Translations: TypeAlias = Mapping[type[Layer], Callable[[Any, Any], Value]]
"""The code, from a step and a layer, of the built-in types whose own class would be no place for it."""


class Program(Generic[S]):
    """Translates each layer in turn, and keeps the placeholders of the tensors between them."""

    def __init__(self, network: Network, kind: type[S], translations: Translations, definitions: Definitions) -> None:
        require_sound(shapes(network))
        self.network = network
        self.graph = graph = network.graph
        self.space = SizeSpace(graph)
        self.definitions = definitions
        self.translations = translations
        self._kind = kind
        self._numbers = count()
        self.shapes: dict[str, Shape] = {}
        """The real shape of each tensor, by its placeholder."""
        self.inputs = {
            name: self.value(tensor.shape or (), self.native_order(len(tensor.shape or ())))
            for name, tensor in graph.inputs.items()
        }
        self.values = {graph.inputs[name]: value for name, value in self.inputs.items()}
        self.steps = [self._translated(node) for node in graph.nodes]
        if graph.unchecked:
            raise fault(
                "not-convertible",
                f"cannot write code for a network that is only partly checked: {listed(graph.unchecked)}",
            )
        self.outputs = {name: self._returned(tensor) for name, tensor in graph.outputs.items()}

    def placeholder(self, kind: str) -> str:
        return f"${kind}{next(self._numbers)}"

    def value(self, shape: Shape, order: Order) -> Value:
        made = Value(self.placeholder("t"), shape, order)
        self.shapes[made.code] = made.real_shape
        return made

    def native_order(self, rank: int) -> Order:
        """The spec's axes in the order in which the target has them."""
        if rank < 3 or self.graph.dialect.channels_last == self._kind.channels_last:
            return tuple(range(rank))
        return (0, *range(2, rank), 1) if self._kind.channels_last else (0, rank - 1, *range(1, rank - 1))

    def description(self) -> list[str]:
        """Sentences for the model's docstring: the inputs' and outputs' shapes, and what it does not share."""
        sentences = [
            f"{verb} {listed(shape_text(x.real_shape) for x in values.values())}."
            for verb, values in (("Takes", self.inputs), ("Gives", self.outputs))
        ]
        if copies := copies_in(self.graph, quote=""):
            sentences.append(f"Where the source shares weights, this has copies, in {copies}.")
        return sentences

    def _translated(self, node: Node) -> S:
        step = self._kind(self, node, [self.values[tensor] for tensor in node.inputs])
        layer = node.layer
        if layer is None or not node.solved:
            raise step.refuse(listed(self.graph.unchecked) or "its shape is not known")
        if layer.on_trust:
            raise step.refuse("it only stands for a layer, and says nothing of what that computes")
        try:
            result = step.translated(layer)
        except NotFixed as error:
            raise step.refuse(str(error), how_to_fix(error.names)) from None
        if missing := layer.weights(*node.input_shapes).keys() - {weight.name for weight in step.weights}:
            raise step.refuse(f"its code does not say where {quoted(sorted(missing))} is kept")
        for tensor, value in zip(node.outputs, result if isinstance(result, list) else [result], strict=True):
            value = self.values[tensor] = value._replace(shape=tensor.shape or ())
            self.shapes[value.code] = value.real_shape
        return step

    def _returned(self, tensor: Tensor) -> Value:
        step = self._kind(self, Node(len(self.steps), "output", "output", (tensor,), Origin()), ())
        self.steps.append(step)
        return step.native(self.values[tensor])

    def converted_weights(self, weights: Mapping[str, Any] | None) -> Iterator[tuple[WeightLayout, Array]]:
        """Each weight as the target holds it."""
        import numpy as np

        from convspec.execute.weights import GivenWeights

        weights = self.network.stored_weights() if weights is None else weights
        if weights is None:
            raise fault("weights", "the network's file holds no weights, and none were given")
        try:
            graph = self.graph
            given = GivenWeights(graph, weights, np.float32)
        except NotFixed:  # a weight's shape is a formula that has only one value
            graph = self.network.with_settings(self.space.complete(self.space.runs, {}) or {}).graph
            given = GivenWeights(graph, weights, np.float32)
        for step, node in zip(self.steps, graph.nodes, strict=False):
            arrays = given(node, [])
            for weight in step.weights:
                array = arrays[weight.name].transpose(weight.axes) if weight.axes else arrays[weight.name]
                yield weight, np.array(array.reshape(weight.shape or array.shape), order="C")
