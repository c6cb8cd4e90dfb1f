"""A Keras model as plain values. Sequential and Functional models are both a list of calls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from convspec.diagnostics.words import shortened
from convspec.graph import Origin
from convspec.layers import Array
from convspec.readers.importing.errors import invalid
from convspec.readers.keras.values import Declared, Ref


class Layer(NamedTuple):
    name: str
    kind: str
    """Its class. That of a `keras.ops` operation starts with `ops.`, and a custom one with its module."""
    config: Mapping[str, Any]
    built: Any = None
    """The input shape that its weights were made for, if the config says."""
    store: str = ""
    """Where a `.keras` file has its variables. This also tells whether two layers are the same one."""
    owners: tuple[str, ...] = ()
    """The names that lead to it through nested models, by which an `.h5` file has its variables."""
    model: Model | None = None
    parts: Mapping[str, list[Layer]] = {}
    """The layers in its config, by their key: what it wraps, its cells, or its activation."""
    is_keras2: bool = False
    depth: int = 0
    """How many models and wrappers are nested in each other inside it."""

    def input_shape(self) -> Declared:
        shape = self.config.get("batch_shape") or (self.config.get("batch_size"), *self.config["shape"])
        if not all(size is None or type(size) is int for size in shape):
            raise invalid(f"the shape of the input `{shortened(self.name)}` must hold whole numbers or null")
        return tuple(shape)


class InboundNode(NamedTuple):
    """One call of a layer. A shared layer has several, numbered from 0."""

    layer: Layer
    number: int
    args: list[Any]
    kwargs: Mapping[str, Any]
    origin: Origin | None = None
    """Where it is in Python code."""


class Model(NamedTuple):
    name: str
    inputs: list[Layer]
    input_keys: list[str]
    """What a dict of inputs calls each."""
    calls: list[InboundNode]
    outputs: dict[str, Ref]
    declared: Mapping[Ref, Declared]
    """Every tensor that is read, with its shape if the config has it."""
    checks_inputs: bool = True
    """Whether Keras holds it to its inputs' shapes when it is called."""
    reads_sizes: bool = False
    """It is what a layer's own code did at the declared sizes, and that code may do something else at others."""


class Store(Protocol):
    def variable(self, layer: Layer, index: int) -> Array:
        """One of a layer's variables, which count in Keras's order."""
